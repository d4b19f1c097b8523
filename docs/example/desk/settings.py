import os
import secrets
from pathlib import Path

import dj_database_url
import platformdirs

DATA_DIR = Path(os.environ.get("HELPDESK_DATA_DIR") or platformdirs.user_data_dir("unbroken-helpdesk"))
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)

# Only a checkout needs this: in the wheel, Unbroken's templates and static files are inside its app.
CHECKOUT = Path(__file__).resolve().parents[3]

UNBROKEN = {
    "ASSISTANTS": {"helpdesk": "desk.assistants.Helpdesk", "triage": "desk.assistants.Triage"},
    "AUTHENTICATE": "desk.auth.user_of",
    "SCOPE": "desk.auth.organisation_of",
    "SUBJECT_MODELS": ["desk.Ticket"],
}
if os.environ.get("UNBROKEN_MODEL"):
    UNBROKEN |= {name: os.environ.get(f"UNBROKEN_{name}", "") for name in ("MODEL", "BASE_URL", "API_KEY")}
else:
    UNBROKEN["MODELS"] = {"scripted": {"LABEL": "Scripted model", "PROVIDER": "desk.scripted.Scripted"}}

if not (DATA_DIR / "secret_key").exists():
    (DATA_DIR / "secret_key").write_text(secrets.token_urlsafe(50))
SECRET_KEY = (DATA_DIR / "secret_key").read_text()
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]

INSTALLED_APPS = [
    "desk",
    "sessions_app",
    "rest_framework",
    "rest_framework.authtoken",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "desk.auth.tenant_middleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [CHECKOUT / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "db.sqlite3"}}
if os.environ.get("HELPDESK_DATABASE_URL"):
    DATABASES["default"] = dj_database_url.config("HELPDESK_DATABASE_URL")
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

ROOT_URLCONF = "desk.urls"
ASGI_APPLICATION = "desk.asgi.application"
STATIC_URL = "/static/"
STATICFILES_DIRS = [CHECKOUT / "static"]
TIME_ZONE = "UTC"
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "tickets"
# Browsers share cookies between ports, so the usual name would sign you out of other local projects.
SESSION_COOKIE_NAME = "helpdesk_session"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
