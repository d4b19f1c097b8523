"""The examples of docs/operations.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.site import ROOT

PAGE = (ROOT / "docs/operations.md").read_text()


def examples(heading, language="sh"):
    section = re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^##|\Z)", PAGE)[1]
    return re.findall(rf"(?s)```{language}\n(.*?)```", section)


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
