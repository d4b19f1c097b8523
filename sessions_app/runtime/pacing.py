"""A token costs little and a wake-up much, so a busy worker reads each model's socket less often."""

import asyncio
from collections.abc import Callable
from time import monotonic

from ..store import db

READS_A_SECOND = 3000
UNPACED_ANSWERS = 40
USUAL_LONGEST_PAUSE = 0.168
# Sockets wake in groups, and each group's events share a commit. PostgreSQL's takes six round trips.
SLOT_SECONDS = 0.014 if db.SQLITE else 0.028
COMMIT_DELAY = 0.002  # into a slot, by when its sockets are being read

# Past its capacity a loop falls behind, and Stop would queue with the tokens. So the pauses
# stretch until it keeps up: every answer arrives in larger pieces, and requests stay prompt.
LOOK_SECONDS = 0.1
TOLERATED_LAG = 0.04
STRETCH, RELAX = 1.2, 0.98
LONGEST_STRETCH = 8


class Pacing:
    def __init__(self, answers: Callable[[], int]) -> None:
        self._answers = answers
        self._lag = 0.0  # a running mean, so that one pause of the process changes nothing
        self._stretch = 1.0
        self._watching = False

    @property
    def overloaded(self) -> bool:
        """Slowing down no longer helps."""
        return self._stretch >= LONGEST_STRETCH

    def until_next_read(self) -> float:
        answers = self._answers()
        if answers <= UNPACED_ANSWERS:
            return 0
        if not self._watching:
            self._look_later()
        pause = min(SLOT_SECONDS + answers / READS_A_SECOND, USUAL_LONGEST_PAUSE) * self._stretch
        return pause - (monotonic() + pause) % SLOT_SECONDS

    def between_commits(self) -> float:
        """A commit costs as much as a dozen events, so there is one in each slot."""
        if self._answers() <= UNPACED_ANSWERS:
            return 0
        return SLOT_SECONDS - (monotonic() - COMMIT_DELAY) % SLOT_SECONDS

    def _look_later(self) -> None:
        self._watching = True
        asyncio.get_running_loop().call_later(LOOK_SECONDS, self._look, monotonic() + LOOK_SECONDS)

    def _look(self, due: float) -> None:
        if self._answers() <= UNPACED_ANSWERS:
            self._lag, self._stretch, self._watching = 0, 1, False
            return
        self._lag += (min(monotonic() - due, 3 * TOLERATED_LAG) - self._lag) / 4
        self._stretch *= STRETCH if self._lag > TOLERATED_LAG else RELAX
        self._stretch = min(max(self._stretch, 1), LONGEST_STRETCH)
        self._look_later()
