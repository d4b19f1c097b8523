"""No statement reads more of a table as the table grows."""

import json
import re

from tests.support.model_server import SILENCE

PACK = "from sessions_app.store import packing; list(packing.pack_ended(0))"
READ_WHOLE = re.compile(
    r"SCAN (?:sessions_app_(?:session|conversation|event|eventpack|usagerecord)|pack|[TU]\d+)\b"
    r"(?:.* INDEX (\w+))?"
)
ROWS_SCANNED = """
from django.db import transaction
from sessions_app.models import EventPack
from sessions_app.store import log, packing, sql
with transaction.atomic():
    next(packing.pack_ended(0))
    assert list(log.pages(EventPack.objects.earliest("number").session_id))
    print(sql.rows("SELECT sum(seq_tup_read) FROM pg_stat_xact_user_tables WHERE relname ~ 'event'")[0][0])
"""


def test_postgres_packs_and_replays_a_log_without_scanning_the_others(make_site):
    site = make_site("postgres")
    site.python("-m", "tests.support.bulk", 100)
    every = "FROM sessions_app_session, generate_series(100, 599) n"
    columns = "session_id, number, at, type, data, note"
    site.sql(f"INSERT INTO sessions_app_event ({columns}) SELECT id, n, n, '', '', '' {every}")
    site.sql("UPDATE sessions_app_session SET last_event_id = 599; ANALYZE")
    assert int(site.manage("shell", "-c", ROWS_SCANNED).stdout.split()[-1]) < 100


def test_no_statement_of_everyday_work_reads_a_growing_table_whole(make_site, model):
    """SQLite uses a partial index only if a query words its condition alike, which Django may change."""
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
