"""`pip install -e .`, which is how the tests' own environment has the package."""

import sys

from .installs import run

HOST = """
import django
from django.conf import settings
settings.configure(
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "sessions_app"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    STATIC_URL="/static/",
)
django.setup()
from django.contrib.staticfiles import finders
from django.template.loader import get_template
print(get_template("sessions_app/refused.html").origin, finders.find("sessions_app/admin/admin.css"))
"""


def test_a_host_project_finds_the_templates_and_static_files(tmp_path):
    template, stylesheet = run(sys.executable, "-c", HOST, cwd=tmp_path).split()
    assert (template.endswith("refused.html"), stylesheet.endswith("admin.css")) == (True, True)
