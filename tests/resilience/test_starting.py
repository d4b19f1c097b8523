"""What keeps `serve` from starting is told in one line, with its cause and its cure."""

import subprocess
import sys

import pytest

from tests.support.site import ROOT, Site
from tests.support.waiting import free_port, program

SERVE = ["serve", "--port", "0"]


def assert_one_line(run, *words):
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1), run.stderr
    assert [word for word in words if word not in run.stderr] == [], run.stderr
    assert "hunter2" not in run.stderr


@pytest.mark.parametrize(("command", "damaged_from"), [(SERVE, 0), (["create_token", "alice"], 100)])
def test_a_damaged_database(make_site, command, damaged_from):
    site = make_site()
    with (site.folder / "db.sqlite3").open("r+b") as file:
        file.seek(damaged_from)
        file.write(b"?" * 5000)
    assert_one_line(site.manage(*command, check=False, timeout=60), "db.sqlite3", "restore a backup")


def test_a_command_before_the_first_migration(tmp_path):
    assert_one_line(Site(tmp_path).manage("changepassword", check=False), "no such table", "migrate")


@pytest.mark.slow
@pytest.mark.parametrize("used_before", [False, True], ids=["new", "used"])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [("mount -o remount,ro,bind disk", ["ead-only", "write"]), ("cat /dev/zero >disk/rest", ["ree space"])],
    ids=["read-only", "full"],
)
def test_a_data_folder_that_takes_no_writes(make_site, used_before, spoil, words):
    site = make_site(DATA_DIR="disk")
    (site.folder / "disk").mkdir()
    (site.folder / "secret_key").write_text("secret")
    # A small file system that only this process sees.
    private = [program("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=4m tmpfs disk"
    if subprocess.run([*private, mount], cwd=site.folder, capture_output=True).returncode:
        pytest.skip("this system allows no private mounts")
    fill = "cp db.sqlite3 secret_key disk" if used_before else ":"
    script = f'{mount}; {fill}; {spoil} 2>/dev/null; exec "$@"'
    command = [*private, script, "sh", sys.executable, ROOT / "manage.py", *SERVE]
    run = subprocess.run(command, cwd=site.folder, env=site.env, capture_output=True, text=True, timeout=60)
    assert_one_line(run, *words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "cure"),
    [
        ("me:hunter2@127.0.0.1:{unused}/x", "Start the server"),
        ("postgres@127.0.0.1:{port}/nothing", "Create the database"),
        ("nobody:hunter2@127.0.0.1:{port}/postgres", "Create the user"),
        ("postgres@127.0.0.1:{port}/seeded?options=-cdefault_transaction_read_only%3Don", "the primary"),
    ],
)
def test_a_postgres_that_cannot_be_used(postgres, tmp_path, address, cure):
    site = Site(tmp_path, "postgres://" + address.format(port=postgres.port, unused=free_port()))
    assert_one_line(site.manage(*SERVE, check=False, timeout=60), cure)


def test_no_migrate_leaves_a_hosts_tables_alone_but_needs_ours(make_site):
    site = make_site()
    (site.folder / "host.py").write_text(
        "from config.settings import *\ndel INSTALLED_APPS[0]\nROOT_URLCONF = 'sessions_app.urls'"
    )
    site.env |= {"DJANGO_SETTINGS_MODULE": "host", "PYTHONPATH": f"{ROOT}:{site.folder}"}
    site.sql("DELETE FROM django_migrations WHERE app = 'admin'")
    site.serve("--no-migrate").kill()
    assert site.sql("SELECT count(*) FROM django_migrations WHERE app = 'admin'") == [(0,)]
    site.sql("DELETE FROM django_migrations WHERE app = 'sessions_app' AND name > '0002'")
    run = site.manage(*SERVE, "--no-migrate", check=False, timeout=60)
    assert_one_line(run, "lacks sessions_app.0002", "Run `migrate`")
