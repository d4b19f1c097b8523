"""Sign-in links, the first admin and the commands, from an empty data folder."""

import os
import pty
import re
import subprocess
import sys

import pytest

from tests.support.callers import at_once, statuses
from tests.support.client import Client
from tests.support.site import ROOT, Site

pytestmark = pytest.mark.processes

LINK = re.compile(r"http://\S+/accounts/link/\S+")


def last_line(site, *command):
    return site.manage(*command).stdout.splitlines()[-1]


@pytest.fixture
def empty(tmp_path):
    site = Site(tmp_path / "new")
    yield site
    site.close()


def test_a_link_signs_in_once_even_in_a_race(shared_server, database):
    server = shared_server(database)
    path = last_line(server.site, "sign_in_link", " bob\r")
    secret = path.removeprefix("/accounts/link/")
    assert secret not in str(server.site.sql("SELECT * FROM accounts_signinlink"))
    checker = Client(server.url)
    assert checker.post(path).status_code == 405
    assert (checker.head(path).status_code, checker.get("/conversations").status_code) == (200, 401)
    browsers = [Client(server.url) for _ in range(8)]
    replies = at_once(lambda browser: browser.get(path), browsers)
    assert statuses(replies) == [302] + [410] * 7
    assert statuses(browser.get("/conversations") for browser in browsers) == [200] + [401] * 7
    assert [reply.headers["Location"] for reply in replies if reply.is_redirect] == ["/"]
    for reply in replies:
        assert reply.headers["Referrer-Policy"] == "no-referrer"
        assert "no-store" in reply.headers["Cache-Control"]
        assert secret not in reply.text
    assert secret not in server.output


def test_a_link_lasts_ten_minutes(server):
    path = last_line(server.site, "sign_in_link", "bob")
    left = "SELECT (julianday(max(expires_at)) - julianday('now')) * 24 * 60 FROM accounts_signinlink"
    assert 9 < server.site.sql(left)[0][0] <= 10
    server.site.sql("UPDATE accounts_signinlink SET expires_at = datetime(expires_at, '-10 minutes')")
    for dead in (path, "/accounts/link/%00", "/accounts/link/%ed%a0%80"):
        assert Client(server.url).get(dead).status_code == 410


def test_a_fault_does_not_log_the_link(server):
    path = last_line(server.site, "sign_in_link", "bob")
    server.site.sql(
        "CREATE TRIGGER fault BEFORE DELETE ON accounts_signinlink BEGIN SELECT RAISE(ABORT, ''); END"
    )
    try:
        reply = Client(server.url).get(path)
    finally:
        server.site.sql("DROP TRIGGER fault")
    assert (reply.status_code, "Something went wrong" in reply.text) == (500, True)
    assert "Internal Server Error: /accounts/link/" in server.output
    assert path not in server.output


def test_an_inactive_user_gets_neither_link_nor_token(server):
    server.site.manage("create_token", "leaver")
    path = last_line(server.site, "sign_in_link", "leaver")
    server.site.sql("UPDATE auth_user SET is_active = false WHERE username = 'leaver'")
    assert Client(server.url).get(path).status_code == 410
    for command in ("sign_in_link", "create_token"):
        assert "leaver is inactive" in server.site.manage(command, "leaver", check=False).stderr


@pytest.mark.parametrize("command", ["sign_in_link", "create_token"])
def test_an_impossible_name_is_explained(server, command):
    run = server.site.manage(command, "no one\x1b\udcff", check=False)
    assert (run.returncode, run.stdout) == (1, "")
    assert re.fullmatch(r"CommandError: [^\x1b]*'no one.*\n", run.stderr)


def test_a_first_run_prints_one_link_to_a_log_and_more_only_to_a_terminal(empty):
    token = last_line(empty, "create_token", "carol", "--staff")
    server = empty.serve()
    [link] = LINK.findall(server.output)
    admin = Client(server.url)
    assert admin.get(link).status_code == 302
    assert admin.get("/admin/auth/user/").status_code == 200

    assert token not in str(empty.sql("SELECT * FROM sessions_app_token"))
    carol = Client(server.url)
    assert carol.get("/conversations", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    carol.get(last_line(empty, "sign_in_link", "carol"))
    assert carol.get("/admin/sessions_app/session/").status_code == 200
    assert carol.get("/admin/auth/user/").status_code == 403

    assert LINK.findall(server.restart().output) == [link]
    assert LINK.search(serve_to_terminal(empty))
    empty.sql("UPDATE auth_user SET password = 'chosen'")
    assert not LINK.search(serve_to_terminal(empty))


def serve_to_terminal(site):
    """What `serve` prints up to the moment that it answers."""
    screen, terminal = pty.openpty()
    command = [sys.executable, ROOT / "manage.py", "serve", "--port", "0"]
    with os.fdopen(screen) as lines, subprocess.Popen(command, env=site.env, stdout=terminal) as process:
        os.close(terminal)
        try:
            first = lines.readline()
            Client(re.search(r"http://\S+", first)[0]).get("/healthz")
            os.set_blocking(screen, False)
            return first + lines.readline()
        finally:
            process.kill()


def test_a_user_named_admin_is_not_promoted(empty):
    empty.manage("create_token", "admin")
    assert "Sign in as admin2" in empty.serve().output
    assert empty.sql("SELECT username FROM auth_user WHERE is_superuser") == [("admin2",)]


def test_commands_may_race_on_an_empty_folder(empty):
    commands = [("sign_in_link", "admin"), ("create_token", "carol"), ("create_token", "carol")]
    path, *tokens = at_once(lambda command: last_line(empty, *command), commands)
    assert path.startswith("/accounts/link/")
    assert len(set(tokens)) == 2
    assert sorted(empty.sql("SELECT username, is_superuser FROM auth_user")) == [("admin", 1), ("carol", 0)]
