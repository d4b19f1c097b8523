"""SQLite uses a partial index only if a query words its condition alike, and Django's wording can change."""

import json
import re

from tests.support.model_server import SILENCE

PACK = "from sessions_app.store import packing; list(packing.pack_ended(0))"
READ_WHOLE = re.compile(
    r"SCAN (?:sessions_app_(?:session|conversation|event|eventpack|usagerecord)|pack|[TU]\d+)\b"
    r"(?:.* INDEX (\w+))?"
)


def test_no_statement_of_everyday_work_reads_a_growing_table_whole(make_site, model):
    site = make_site(**model.settings, env={"DJANGO_SETTINGS_MODULE": "tests.operations.traced_settings"})
    server = site.serve()
    alice = server.client()
    first = alice.create()
    alice.finish(first)
    alice.finish(alice.follow_up(first))
    stopped = alice.create(model.script([SILENCE]))
    alice.cancel(stopped)
    alice.until(stopped, "cancelled")
    alice.get("/conversations").raise_for_status()
    alice.delete(f"/conversations/{alice.snapshot(stopped)['conversationId']}").raise_for_status()
    site.manage("shell", "-c", PACK)
    alice.finish(first)
    site.manage("prune_sessions")
    server.kill()

    statements = set(map(json.loads, (site.folder / "statements.jsonl").read_text().splitlines()))
    queries = [each for each in statements if each.startswith(("SELECT", "WITH", "UPDATE", "DELETE"))]
    assert any("UNION ALL" in each for each in queries)  # the worker's poll
    partial = {name for (name,) in site.sql("SELECT name FROM sqlite_master WHERE sql LIKE '%INDEX%WHERE%'")}
    assert not {
        (step, query)
        for query in queries
        for *_, step in site.sql(f"EXPLAIN QUERY PLAN {query}")
        if (scan := READ_WHOLE.match(step)) and scan[1] not in partial
    }
