"""A worker's process under the supervisor. Importing this needs no Django set-up."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import threading
import time

import django

from . import start
from .port import Port

PULSE_SECONDS = 0.25
ORPHAN_SECONDS = 10  # to hand over, once the supervisor is gone


def main(port: Port, pulse: ctypes.c_uint64) -> None:
    """`pulse` is memory shared with the supervisor, which the worker's event loop keeps raising."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback for Ctrl-C during start-up
    threading.Thread(target=_follow_supervisor, name="unbroken-orphan", daemon=True).start()
    start.prepare_process()
    django.setup(set_prefix=False)
    from ..runtime.tasks import forever, spawn

    async def show_life() -> None:
        pulse.value += 1
        await asyncio.sleep(PULSE_SECONDS)

    def on_start() -> None:
        spawn(forever(show_life), "pulse")

    start.run(start.application(), port, on_start)


def _follow_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)
