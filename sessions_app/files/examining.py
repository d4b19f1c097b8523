"""Having a child process read a file. A parser that hangs, crashes or swells then takes no server along."""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
from typing import IO

import msgspec

from .child import IMAGE, PDF, START_BYTES
from .facts import Facts, Unreadable, too_complex

logger = logging.getLogger(__name__)

CPU_SECONDS = 20
SECONDS = 60
MEMORY_BYTES = 768 * 2**20
OUTPUT_BYTES = 32 * 2**20
SMALL_BYTES = 2**18
CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")  # all but white space and a log's colours

_children = threading.BoundedSemaphore(4)


def examine(source: IO[bytes], output: IO[bytes]) -> Facts:
    """Both must be real files. Raises `Unreadable`."""
    if facts := _small_utf8(source):
        return facts
    limits = map(str, (CPU_SECONDS, MEMORY_BYTES, OUTPUT_BYTES))
    try:
        with _children:
            child = subprocess.run(
                [sys.executable, "-P", "-m", f"{__package__}.child", str(output.fileno()), *limits],
                stdin=source,
                capture_output=True,
                pass_fds=[output.fileno()],
                env=_environment(),
                process_group=0,  # a Ctrl-C lets the server finish its requests, and so this too
                timeout=SECONDS,
            )
    except subprocess.TimeoutExpired:  # with CPU time to spare, so the file is not to blame
        raise Unreadable(
            "could not be read in time: the server is busy. Try again.", "overloaded", 503
        ) from None
    # PDFium aborts when it runs out of memory.
    if -child.returncode in (signal.SIGXCPU, signal.SIGKILL, signal.SIGABRT, signal.SIGTRAP, signal.SIGILL):
        raise too_complex()
    if child.returncode < 0:
        logger.warning("The process that read a file died of signal %d.", -child.returncode)
        raise Unreadable("is damaged, and cannot be read.")
    if child.returncode:
        raise RuntimeError(f"A file could not be examined: {child.stderr.decode(errors='replace')[-2000:]}")
    told: Facts | tuple[str, str, int] = msgspec.json.decode(child.stdout, type=Facts | tuple[str, str, int])
    if isinstance(told, tuple):
        raise Unreadable(*told)
    return told


def _small_utf8(source: IO[bytes]) -> Facts | None:
    """Such a text needs no parser, and so no child."""
    source.seek(0)
    content = source.read(SMALL_BYTES + 1)
    start = content[:START_BYTES]
    if len(content) > SMALL_BYTES or CONTROLS.search(content) or IMAGE.match(start) or PDF.match(start):
        return None
    try:
        return Facts("text", "text/plain", "utf-8-sig", len(content.decode("utf-8-sig").encode()))
    except UnicodeDecodeError:
        return None


def _environment() -> dict[str, str]:
    """Enough to start Python, and none of the server's keys."""
    needed = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    # Each of glibc's arenas would count toward the limit on memory.
    return needed | {"PYTHONPATH": path, "MALLOC_ARENA_MAX": "1"}
