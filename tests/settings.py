"""For tests that use Django in the test's own process: the bundled settings, on a file of their own."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="unbroken-test-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

# A developer's own settings, and above all their database, stay out of the tests.
os.environ["PYTHON_DOTENV_DISABLED"] = "1"
for _name in list(os.environ):
    if _name.startswith("UNBROKEN_") or _name in ("DATABASE_URL", "REDIS_URL"):
        del os.environ[_name]
os.environ["UNBROKEN_DATA_DIR"] = _folder
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")

from config.settings import *  # noqa: E402, F403
from config.settings import DATABASES  # noqa: E402

if not os.environ["DATABASE_URL"]:
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}  # in memory would hide thread faults
