"""What each request to a model costs. It is stored as the request leaves, so a crash loses none."""

import asyncio
import contextlib

from ...conf import Model
from ...errors import Unavailable
from ...protocol.events import Usage
from ...protocol.journal import Requested, Used
from ...protocol.text import estimate_tokens
from ...store import db, limits
from ...store.open_log import OpenLog


async def reserve(log: OpenLog, input_tokens: int) -> None:
    """Set a request's input aside in the day's budget. If it does not fit, a `Refusal` ends the answer."""
    while limits.has_budget(log.session):
        used = log.progress.journal.usage or Usage(0, 0)
        with contextlib.suppress(Unavailable):
            await db.write(limits.reserve, log.session, used.input_tokens + used.output_tokens, input_tokens)
            return
        await asyncio.sleep(db.RETRY_SECONDS)


def prices_of(model: Model) -> tuple[float, float, float]:
    cached = model.input_price if model.cached_input_price is None else model.cached_input_price
    return model.input_price, cached, model.output_price


def open_charge(log: OpenLog, model: Model, input_tokens: int) -> int:
    return log.remember(Requested(model.name, input_tokens, log.said_bytes, prices_of(model)))


def close_charge(log: OpenLog, charge: int, usage: Usage | None) -> None:
    log.remember(Used(charge, usage))


def charge_lost_requests(log: OpenLog) -> None:
    """Estimate those that never reported, by what they sent and by the text that came since."""
    for charge, request in log.progress.journal.open_requests.items():
        written = estimate_tokens(max(0, log.said_bytes - request.said_bytes))
        close_charge(log, charge, Usage(request.input_tokens, written, estimated=True))
