"""What each request to a model costs. It is stored as the request leaves, so a crash loses none."""

from ...conf import Model
from ...protocol.events import Usage
from ...protocol.journal import Requested, Used
from ...protocol.text import estimate_tokens
from ...store.open_log import OpenLog


def open_charge(log: OpenLog, model: Model, input_tokens: int) -> int:
    cached = model.input_price if model.cached_input_price is None else model.cached_input_price
    prices = (model.input_price, cached, model.output_price)
    return log.remember(Requested(model.name, input_tokens, log.said_bytes, prices))


def close_charge(log: OpenLog, charge: int, usage: Usage | None) -> None:
    log.remember(Used(charge, usage))


def charge_lost_requests(log: OpenLog) -> None:
    """Estimate those that never reported, by what they sent and by the text that came since."""
    for charge, request in log.progress.journal.open_requests.items():
        written = estimate_tokens(max(0, log.said_bytes - request.said_bytes))
        close_charge(log, charge, Usage(request.input_tokens, written, estimated=True))
