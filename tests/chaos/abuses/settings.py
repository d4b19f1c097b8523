from config.settings import *  # noqa: F403
from config.settings import MIDDLEWARE

MIDDLEWARE = [*MIDDLEWARE, "tests.chaos.abuses.host.pass_through"]
ROOT_URLCONF = "tests.chaos.abuses.urls"
