"""The examples of docs/operations.md."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import manual
from tests.support.site import ROOT

PAGE = manual.text_of("operations.md")


def examples(heading, language="sh"):
    return manual.examples("operations.md", language, heading)


def run(script, site, folder, path=(), **env):
    search = os.pathsep.join(map(str, [Path(sys.executable).parent, *path, os.environ["PATH"]]))
    script = script.replace("manage.py", str(ROOT / "manage.py"))
    done = subprocess.run(
        ["sh", "-ec", script],
        env=site.env | env | {"PATH": search},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
