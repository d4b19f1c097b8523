"""Settings as people really give them: in the environment, or in a `.env` file from any editor."""

import json
import re
import stat

import msgspec
import pytest

from sessions_app.conf import Config, McpServer, Model
from tests.support.site import ROOT, Site

pytestmark = pytest.mark.processes

SHOW = (
    "import django, msgspec; django.setup(); from sessions_app.conf import config;"
    "print(msgspec.json.encode(config()).decode())"
)
CLEAN = "UNBROKEN_MODEL=模型\nUNBROKEN_BASE_URL=http://127.0.0.1:9/v1\nUNBROKEN_GUESTS=on\nUNBROKEN_LEASE_SECONDS=2.5\n"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "data", env={"PYTHON_DOTENV_DISABLED": ""})


@pytest.mark.parametrize(
    "saved",
    [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.replace("=", " = ").replace("\n", "  \n\n")],
    ids=["clean", "BOM and CRLF", "stray spaces"],
)
def test_a_dotenv_file_fills_the_setting(site, saved):
    (site.folder / ".env").write_bytes(saved.encode())
    read = json.loads(site.python("-c", SHOW).stdout)
    assert (read["MODEL"], read["BASE_URL"]) == ("模型", "http://127.0.0.1:9/v1")
    assert (read["GUESTS"], read["LEASE_SECONDS"]) == (True, 2.5)


def test_a_dotenv_file_in_another_encoding_is_named(site):
    (site.folder / ".env").write_bytes(CLEAN.encode("utf-16"))
    run = site.manage("check", check=False)
    assert run.returncode == 1
    assert run.stderr.strip() == "Save .env as UTF-8: it is in another encoding."


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("UNBROKEN_MAX_ACTIVE_PER_USER", "many", "MAX_ACTIVE_PER_USER"),
        ("UNBROKEN_GUESTS", "maybe", "on or off"),
        ("UNBROKEN_MODELS", "{fast}", "not JSON"),
        ("DATABASE_URL", "nosuch://me:hunter2@127.0.0.1/x", "DATABASE_URL"),
        ("DATABASE_URL", "postgres://me:hunter2@127.0.0.1", "names no database"),
        *[
            ("DATABASE_URL", f"postgres://me:{password}@127.0.0.1/x", "write # as %23")
            for password in ("hunter2#1", "12/hunter2", "12?hunter2")
        ],
        ("REDIS_URL", "redis://:12#hunter2@127.0.0.1", "write # as %23"),
        ("DJANGO_LOG_LEVEL", "loud", "DEBUG, INFO"),
    ],
)
def test_a_wrong_variable_is_named_without_a_traceback(site, variable, value, cause):
    site.env[variable] = value
    run = site.manage("check", check=False)
    assert run.returncode == 1
    assert cause in run.stderr
    assert "Traceback" not in run.stderr
    assert "hunter2" not in run.stderr


def test_the_defaults_are_private(tmp_path):
    site = Site(tmp_path)
    site.env["UNBROKEN_DATA_DIR"] = str(folder := tmp_path / "new" / "data")
    site.manage("migrate")
    assert site.python("-c", "from config import settings; print(settings.DEBUG)").stdout == "False\n"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert {"db.sqlite3", "secret_key"} <= modes.keys()
    assert not {name for name, mode in modes.items() if mode & 0o077}


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    names = {
        field.encode_name for shape in (Config, Model, McpServer) for field in msgspec.structs.fields(shape)
    }
    assert names - {"NAME"} <= set(re.findall(r"`([A-Z_]+)`", manual))
