"""The Chinese catalogue is complete, and its compiled form is current."""

import gettext
import io
import os
import re
import shutil
import subprocess
import sys

from tests.support.site import ROOT
from tests.support.waiting import program

CATALOGUE = "locale/zh_Hans/LC_MESSAGES/django"


def messages(compiled):
    return {key: text for key, text in gettext.GNUTranslations(io.BytesIO(compiled))._catalog.items() if key}


def test_every_message_is_translated_and_compiled(tmp_path):
    for folder in ("templates/sessions_app", "sessions_app/web/pages", "sessions_app/locale"):
        shutil.copytree(ROOT / folder, tmp_path / folder.removeprefix("sessions_app/"))
    msgfmt = program("msgfmt")
    extract = [sys.executable, "-m", "django", "makemessages", "--locale", "zh_Hans"]
    subprocess.run(extract, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True)
    merged = subprocess.run(
        [msgfmt, "--check-format", "--statistics", "-o", "-", tmp_path / f"{CATALOGUE}.po"],
        env={"LC_ALL": "C"},
        capture_output=True,
        check=True,
    )
    assert re.fullmatch(rb"\d+ translated messages\.\n", merged.stderr)
    assert messages(merged.stdout) == messages((ROOT / f"sessions_app/{CATALOGUE}.mo").read_bytes())
