"""Waiting before a request is sent again."""

import asyncio
import logging
import random

from ...providers.base import ProviderError
from .listener import Listener

logger = logging.getLogger(__name__)

RETRY_SECONDS = (0.5, 1.0, 2.0)
LONGEST_WAIT_SECONDS = 60  # a person would rather be told than wait longer


class Retries:
    def __init__(self, listener: Listener, background: bool) -> None:
        self._listener = listener
        self._background = background
        self._failures = 0
        self._rate_limits = 0

    def reset(self) -> None:
        self._failures = self._rate_limits = 0

    async def wait_after(self, error: ProviderError) -> bool:
        """False if the request is not to be sent again as it is."""
        if self._background and error.code == "rate_limited":
            # Until the answer's own time is up. The spread keeps a batch from coming back all at once.
            self._rate_limits += 1
            usual = min(RETRY_SECONDS[0] * 2 ** min(self._rate_limits, 10), LONGEST_WAIT_SECONDS)
            seconds = max(error.retry_after or usual, RETRY_SECONDS[0]) * random.uniform(1, 1.25)
        elif error.retryable and self._failures < len(RETRY_SECONDS):
            usual = RETRY_SECONDS[self._failures] * random.uniform(0.75, 1.25)
            seconds = usual if error.retry_after is None else error.retry_after
            if seconds > LONGEST_WAIT_SECONDS:
                error.message += f" Try again in {seconds:,.0f} s."
                error.args = (error.message,)
                return False
            self._failures += 1
        else:
            return False
        logger.info("session=%s %s: retrying in %.1f s", self._listener.session_id, error.code, seconds)
        if seconds:
            self._listener.show("retrying", {"seconds": round(seconds, 1), "code": error.code})
            await asyncio.sleep(seconds)
            self._listener.show("retrying", None)
        return True
