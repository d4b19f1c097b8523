"""Running short of file descriptors gracefully. Each answer takes two: its reader's and its model's.

A process that has none left resets new connections, and can reach neither its model nor its database.
So new answers are refused first, then new streams, and the last descriptors are kept for ourselves.
"""

import logging
import os
import resource
import sys
from time import monotonic

from ..errors import Overloaded

logger = logging.getLogger(__name__)

# Each of these needs that many descriptors to spare, or that share of a limit of 1,024 or less.
ANSWER, STREAM, CONNECTION = 256, 128, 64
REPORT_SECONDS = 30

_next_report = 0.0


def short_of(need: int) -> bool:
    """The system hands out the lowest free number, so a high one means that all below it are in use."""
    try:
        os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return True
    return lowest_free >= usable(need)


def usable(need: int) -> int:
    limit = _limit()
    return limit - need * min(limit, 1024) // 1024


def most_answers() -> int:
    return usable(ANSWER) // 2


def require_room_for_answer(running: int) -> None:
    # Also by count, because an answer opens its descriptors only after it was let in.
    if running >= most_answers() or short_of(ANSWER):
        raise _shortage()


def require_room_for_stream() -> None:
    if short_of(STREAM):
        raise _shortage()


def _limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


def _shortage() -> Overloaded:
    global _next_report
    if monotonic() > _next_report:
        _next_report = monotonic() + REPORT_SECONDS
        logger.warning(
            "Refusing work: this process may open only %d files. Raise its hard limit (ulimit -Hn, or"
            " LimitNOFILE under systemd), or add workers.",
            _limit(),
        )
    return Overloaded()
