import os

from config.settings import *  # noqa: F403
from config.settings import MIDDLEWARE, UNBROKEN

DESK = "tests.hosting.desk"

MIDDLEWARE = [*MIDDLEWARE, f"{DESK}.tenant"]
if os.environ.get("ASYNC_MIDDLEWARE"):
    MIDDLEWARE.insert(3, f"{DESK}.tracing")
SESSION_SAVE_EVERY_REQUEST = True
ROOT_URLCONF = "tests.hosting.urls"
UNBROKEN = UNBROKEN | {
    "ASSISTANTS": {"helpdesk": f"{DESK}.Helpdesk", "survey": f"{DESK}.Survey"},
    "AUTHENTICATE": f"{DESK}.user_of",
    "SCOPE": f"{DESK}.organisation_of",
}
