"""Each interface on a large database and on a tenth of it: nothing may grow faster than its job."""

import contextlib
import statistics
import time
import uuid

from tests.support.client import Client
from tests.support.model_server import SILENCE, ModelServer

from . import targets
from .table import print_table

SIZES = (10_000, 100_000)
ADMIN = "/admin/sessions_app"
API_TIMING = """
import django, time; django.setup()
from django.contrib.auth.models import User
from sessions_app import api
user, began = User.objects.get(username="alice"), time.perf_counter()
for _ in range(20):
    api.start("hello", user=user).snapshot()
print((time.perf_counter() - began) * 50)
"""


def median_ms(action, before=lambda: None, times=5):
    taken = []
    for _ in range(times):
        prepared, began = before(), time.perf_counter()
        action(*filter(None, [prepared]))
        taken.append(time.perf_counter() - began)
    return round(statistics.median(taken) * 1000)


def fill(site, sessions):
    """Give alice the busiest user's twentieth of the sessions."""
    site.python("-m", "tests.support.bulk", sessions, "--long-log", 20_000)
    user = "(SELECT id FROM auth_user WHERE username = '{}')".format
    for table in ("conversation", "session", "usagerecord"):
        site.sql(
            f"UPDATE sessions_app_{table} SET owner_id = {user('alice')} WHERE owner_id = {user('user0')}"
        )
    if site.database_url:
        site.sql("VACUUM ANALYZE")


def stored_bytes(site):
    query = (
        "SELECT pg_database_size(current_database())"
        if site.database_url
        else "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    )
    return site.sql(query)[0][0]


def measure(site, model):
    def one(column, where):
        return uuid.UUID(
            str(site.sql(f"SELECT {column} FROM sessions_app_session WHERE {where} LIMIT 1")[0][0])
        )

    def get(client, path):
        return median_ms(lambda: client.get(path).raise_for_status())

    def stop(session):
        alice.cancel(session)
        alice.until(session, "cancelled")

    def answer(**fields):
        alice.until(alice.create("hello", **fields), "done")

    long_log, history = one("id", "prompt = 'the long log'"), one("conversation_id", "number = 200")
    for table, key in (("conversation", "id"), ("session", "conversation_id")):
        owner = "(SELECT id FROM auth_user WHERE username = 'alice')"
        site.sql(f"UPDATE sessions_app_{table} SET owner_id = {owner} WHERE {key} = '{history.hex}'")
    site.sql(f"UPDATE sessions_app_session SET model = 'scripted' WHERE conversation_id = '{history.hex}'")
    usual = one("id", f"conversation_id = '{history.hex}'")
    server = site.serve()
    yield "Start-up", median_ms(server.restart, times=3)
    alice, page, admin = (
        server.client(),
        Client(server.url).sign_in("alice"),
        Client(server.url).sign_in("admin"),
    )
    yield "Create", median_ms(alice.create)
    yield "A whole short answer after 200 turns", median_ms(lambda: answer(conversationId=str(history)))
    yield "Stop, until `cancelled`", median_ms(stop, lambda: alice.create(model.script([SILENCE])))
    yield "Snapshot", get(alice, f"/sessions/{usual}")
    yield "Replay of 20,000 events", get(alice, f"/sessions/{long_log}/stream")
    yield "Chat page", get(page, "/")
    yield "Chat page of 200 turns", get(page, f"/c/{history}")
    yield "Search that finds nothing", get(alice, "/conversations?q=没有这个词")
    yield "Admin: sessions", get(admin, f"{ADMIN}/session/")
    yield "Admin: search that finds nothing", get(admin, f"{ADMIN}/session/?q=nowhere")
    yield "Admin: a session of 20,000 events", get(admin, f"{ADMIN}/session/{long_log}/change/")
    yield "Admin: overview", get(admin, f"{ADMIN}/usagerecord/")
    yield "`/metrics`", get(admin, "/metrics")
    server.kill()
    yield (
        "`replay_session`, 20,000 events",
        median_ms(lambda: site.manage("replay_session", long_log), times=3),
    )
    yield "`api.start` and a snapshot", round(float(site.python("-c", API_TIMING).stdout))


def report(kinds):
    rows = {}
    for kind in kinds:
        for size in SIZES:
            with contextlib.ExitStack() as stack:
                model = stack.enter_context(ModelServer())
                site, _ = targets.new_site(stack, kind, **model.settings)
                fill(site, size)
                rows.setdefault("Stored bytes a session", []).append(stored_bytes(site) // size)
                for name, figure in measure(site, model):
                    rows.setdefault(name, []).append(figure)
                model.shutdown()
    heading = ["Milliseconds", *(f"{kind}, {size:,}" for kind in kinds for size in SIZES)]
    print_table(heading, [(name, *figures) for name, figures in rows.items()])
