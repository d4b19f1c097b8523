"""A token costs little and a wake-up much, so a busy worker reads each model's socket less often."""

from collections.abc import Callable
from time import monotonic

READS_A_SECOND = 6500
UNPACED_ANSWERS = 40
LONGEST_PAUSE = 0.16
SLOT_SECONDS = 0.02  # sockets wake in groups, and each group's events share a commit
COMMIT_GAP = 0.004


class Pacing:
    def __init__(self, answers: Callable[[], int]) -> None:
        self._answers = answers

    def until_next_read(self) -> float:
        answers = self._answers()
        if answers <= UNPACED_ANSWERS:
            return 0
        pause = min(SLOT_SECONDS + answers / READS_A_SECOND, LONGEST_PAUSE)
        return pause - (monotonic() + pause) % SLOT_SECONDS

    def between_commits(self) -> float:
        return COMMIT_GAP if self._answers() > UNPACED_ANSWERS else 0
