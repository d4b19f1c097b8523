"""The manual's commands, as they are written there."""

import re

import pytest

from tests.support.model_server import SILENCE, STOP
from tests.support.site import ROOT
from tests.support.waiting import program

from .logs import page_of
from .manual import PAGE, examples, run

pytestmark = pytest.mark.slow


def test_a_backup_of_a_running_site_restores(make_site, database, model, request, tmp_path):
    site = make_site(database, **model.settings, LEASE_SECONDS=2)
    tools = [request.getfixturevalue("postgres").bin] if site.database_url else [program("sqlite3")]
    back_up, restore = examples("PostgreSQL" if site.database_url else "SQLite")
    server = site.serve()
    alice = server.client()
    events = alice.finish(finished := alice.create(model.script(["上海 🎉", STOP])))
    alice.until(running := alice.create(model.script(["half", SILENCE], ["whole", STOP])), "text_delta")
    run(back_up, site, tmp_path, tools)
    assert all(not file.stat().st_mode & 0o077 for file in tmp_path.iterdir())
    alice.finish(later := alice.create())
    server.kill()

    run(restore, site, tmp_path, tools)
    server.start()
    assert alice.finish(finished) == events
    assert alice.get(f"/sessions/{later}").status_code == 404
    assert alice.answer(running)["text"] == "whole"
    assert alice.answer(alice.follow_up(finished))["phase"] == "completed"
    server.kill()

    elsewhere = make_site(database)
    run(restore, elsewhere, tmp_path, tools)
    assert elsewhere.manage("replay_session", finished, "--verify").stdout == "上海 🎉\n"


def test_the_replay_examples(server, alice, staff_of, tmp_path):
    alice.finish(session := alice.create("weather", model="demo"))
    (tmp_path / f"session-{session}.jsonl").write_bytes(
        staff_of(server).get(page_of(session, "export/")).content
    )
    printed = run(examples("Replay")[0], server.site, tmp_path, ID=session)
    assert printed.count(examples("Replay", "text")[0]) == 3


def test_the_retention_example(make_site, tmp_path):
    site = make_site()
    site.python("-m", "tests.support.bulk", 100, "--days", 500)
    would, _, did = run(examples("Retention")[0], site, tmp_path).splitlines()
    assert would.removeprefix("Would remove") == did.removeprefix("Removed")
    assert not re.search(r"\b0 ", did)


def test_the_metrics_example_and_table(make_site, tmp_path):
    program("curl")
    server = make_site().serve()
    script = examples("Metrics")[0].replace("http://127.0.0.1:8000", server.url)
    served = re.findall(r"# TYPE (\w+)", run(script, server.site, tmp_path, no_proxy="*"))
    assert set(served) == set(re.findall(r"\| `(unbroken_\w+)`", PAGE))


def test_the_production_set_up_checks_clean(make_site, tmp_path):
    assert "no issues (0 silenced)" in run(examples("System checks")[0], make_site(), tmp_path)


def test_every_check_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "sessions_app/checks").glob("*.py"))
    assert set(re.findall(r"\b[EW]0\d\d\b", source)) == set(re.findall(r"\| `([EW]0\d\d)`", PAGE))
