"""`manage.py` with short timeouts for silent connections and idle threads, and its own figures at /vitals."""

import asyncio
import gc
import json
import sys
import threading

import django
import psutil
from django.core.management import execute_from_command_line

from sessions_app.server import start


def vitals(server):
    from twisted.internet import reactor

    gc.collect()
    process = psutil.Process()
    return {
        "tasks": len(asyncio.all_tasks()),
        "threads": threading.active_count(),
        "files": process.num_fds(),
        "memory": process.memory_info().rss,
        "objects": len(gc.get_objects()),
        "requests": len(server.connections),
        "unsent": sum(
            len(each.dataBuffer) - each.offset + each._tempDataLen for each in reactor.getWriters()
        ),
    }


def run(application, port):
    async def observed(scope, receive, send):
        if scope["path"] == "/failing":
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"half", "more_body": True})
            raise RuntimeError("A body fails.")
        if scope["path"] != "/vitals":
            return await application(scope, receive, send)
        await send({"type": "http.response.start", "status": 200})
        return await send({"type": "http.response.body", "body": json.dumps(vitals(server)).encode()})

    from sessions_app.server import daphne_server
    from sessions_app.store import lanes

    daphne_server.SILENCE_SECONDS = lanes.IDLE_SECONDS = silence_seconds
    server = daphne_server.DrainingServer(observed, port, None)
    server.run()


if __name__ == "__main__":
    django.setup()
    silence_seconds = float(sys.argv.pop(1))
    start.run = run
    execute_from_command_line()
