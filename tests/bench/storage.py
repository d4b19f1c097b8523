"""What an answer costs to keep and to replay, and how fast it is found: `python -m tests.bench.storage`."""

import argparse
import contextlib
import time
from functools import partial

import uvloop

from tests.support.client import Client
from tests.support.model_server import STOP, ModelServer
from tests.support.waiting import wait_for

from . import load, targets, texts, wire
from .scale import ADMIN, median_ms

TOKENS, QUIET = 1000, 30
UNPACKED = "SELECT 1 FROM sessions_app_session WHERE NOT packed"
SEARCHES = {
    "a very common word": "the",
    "a common word": "function",
    "an uncommon word": "generator",
    "a word of one session": "1000061",
    "a word of none": "nowhere",
    "a word that only others use": "walrus",
    "a common and a rare word": "order 1000061",
    "common Chinese": "错误",
    "absent Chinese": "没有这个词",
    "common Thai": "ข้อมูล",
    "absent Thai": "อากาศดี",
}
PACKING_CPU = """
import django, sys, time; django.setup()
from sessions_app.store import packing
from tests.bench.texts import tokens
from tests.operations.logs import ended, saying
words, step = tokens("en"), int(sys.argv[1])
for start in range(0, 80_000, 1000):
    ended(saying(*("".join(words[at : at + step]) for at in range(start, start + 1000, step))))
began = time.process_time()
list(packing.pack_ended(0))
print((time.process_time() - began) * 1000 / 80)
"""


def bytes_on_disk(site):
    if not site.database_url:
        return sum(file.stat().st_size for file in site.folder.glob("db.sqlite3*"))
    return site.sql("SELECT pg_database_size(current_database())")[0][0]


def stored(stack, kind, args):
    """Answers of 1,000 tokens in 20 s. Of up to 30, each token comes alone, and so is an event."""
    together = -(-args.answers // QUIET)
    model = stack.enter_context(ModelServer())
    stack.callback(model.shutdown)
    for language in ("en", "zh_Hans"):
        site, _ = targets.new_site(stack, kind, **model.settings)
        before, words = bytes_on_disk(site), texts.tokens(language)
        alice = site.serve().client()
        starts = [n * (len(words) - TOKENS) // args.answers for n in range(args.answers)]
        scripts = [
            [
                step
                for at in range(start, start + TOKENS, together)
                for step in ("".join(words[at : at + together]), 0.02 * together)
            ]
            for start in starts
        ]
        sessions = [alice.create(model.script([*script, STOP])) for script in scripts]
        size = sum(len(alice.answer(session)["text"].encode()) for session in sessions)
        time.sleep(60)
        yield f"{language}: bytes to text, a minute later", round((bytes_on_disk(site) - before) / size, 1)
        site.close()
        if site.database_url:
            site.sql("VACUUM FULL")
            packed = bytes_on_disk(site)
            site.sql("TRUNCATE sessions_app_conversation, sessions_app_usagerecord CASCADE")
            yield f"{language}: the same without free space", round((packed - bytes_on_disk(site)) / size, 1)


def packing(stack, kind, _):
    for step in (1, 8):
        site, _ = targets.new_site(stack, kind)
        name = f"The worker's CPU to pack and index 1,000 tokens in {1000 // step:,} events, ms"
        yield name, round(float(site.python("-c", PACKING_CPU, step).stdout), 1)


def replay(stack, kind, _):
    async def read(target, path):
        taken = []
        for _ in range(15):
            began = time.perf_counter()
            await wire.fetch(target, "GET", path)
            taken.append(time.perf_counter() - began)
        return load.percentile_ms(taken, 0.5)

    site, _ = targets.new_site(stack, kind)
    site.python("-m", "tests.support.bulk", 1, "--long-log", 20_000)
    site.sql(
        "UPDATE sessions_app_conversation SET owner_id = (SELECT id FROM auth_user WHERE username = 'alice')"
    )
    ((session,),) = site.sql("SELECT id FROM sessions_app_session WHERE prompt = 'the long log'")
    server = site.serve()
    wait_for(lambda: not site.sql(UNPACKED), 60)
    target = targets.Target(
        server.port, [], server, {"Authorization": server.client().headers["Authorization"]}
    )
    yield "Replay of 20,000 events, ms", uvloop.run(read(target, f"/sessions/{session}/stream"))


def search(stack, kind, args):
    site, _ = targets.new_site(stack, kind)
    site.python("-m", "tests.bench.many_sessions", args.sessions)
    yield from searches(site.serve())


def searches(server):
    askers = {
        "Sidebar, a twentieth of the sessions": (server.client("alice"), "/conversations"),
        "Sidebar, a hundred sessions": (server.client("bob"), "/conversations"),
        "Admin site, the whole page": (Client(server.url).sign_in("admin"), f"{ADMIN}/session/"),
    }
    for asker, (client, path) in askers.items():
        for name, query in {"no search": "", **SEARCHES}.items():
            ask = partial(client.get, path, params={"q": query})
            yield f"{asker}: {name}, ms", median_ms(lambda ask=ask: ask().raise_for_status())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stored, packing, replay, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--on", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"])
    parser.add_argument("--sessions", type=int, default=1_000_000, help="to search")
    parser.add_argument("--answers", type=int, default=QUIET, help="to store")
    args = parser.parse_args()
    for kind in args.on:
        for part in args.parts:
            with contextlib.ExitStack() as stack:
                for name, figure in parts[part](stack, kind, args):
                    print(f"| {kind} | {name} | {figure:,} |", flush=True)
