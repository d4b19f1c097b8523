"""A project with a user model of its own, and without time zones."""

from config.settings import *  # noqa: F403
from config.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.operations.host"]
AUTH_USER_MODEL = "host.Member"
MIGRATION_MODULES = dict.fromkeys(["accounts", "admin", "auth", "contenttypes", "sessions", "sessions_app"])
USE_TZ = False
ALLOWED_HOSTS = ["testserver"]
