"""The CPU time of one short message under the default limits, from a hundred users in turn."""

import contextlib
import itertools
from functools import partial

import uvloop

from . import agents, breadth, targets, wire
from .table import print_table

USERS = 100


def measure(kind):
    with contextlib.ExitStack() as stack:
        model_url, _ = targets.paced_model(stack)
        with targets.on_server_core():
            settings = {"MODEL": "paced", "BASE_URL": model_url, "ASSISTANTS": breadth.ASSISTANTS}
            site, database = targets.new_site(stack, kind, limits={}, **settings)
            breadth.in_site(site, "set_up()")
            tokens = breadth.printed_in(site, f"tokens_of_new_users({USERS})").split()
            server = site.serve()
        processes = [server.process, *database]
        users = [
            targets.Target(server.port, processes, server, {"Authorization": f"Bearer {each}"})
            for each in tokens
        ]
        turns, conversations = itertools.cycle(users), {}

        async def send(assistant, follows):
            user = next(turns)
            place = {"conversationId": conversations[user]} if follows else {"assistant": assistant}
            created = (
                await wire.fetch(user, "POST", "/sessions", {"prompt": breadth.PROMPT, **place})
            ).json()
            conversations[user] = created["conversationId"]
            assert (await wire.fetch(user, "GET", f"/sessions/{created['id']}/stream")).whole(1)

        for assistant, follows in itertools.product(("plain", "hooked"), (False, True)):
            timed = partial(agents.milliseconds_each, partial(send, assistant, follows), users[0].cpu_seconds)
            _, median, _ = sorted(uvloop.run(timed()) for _ in range(3))
            yield f"{'A follow-up' if follows else 'A first message'}, {assistant}", median


def report(kinds):
    columns = [dict(measure(kind)) for kind in kinds]
    print_table(
        ["Milliseconds of CPU", *kinds], [(name, *(each[name] for each in columns)) for name in columns[0]]
    )
