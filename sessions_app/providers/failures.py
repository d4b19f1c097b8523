"""What went wrong with a model, in words that say what to fix and hold no key."""

import contextlib
import json
import re
import socket
import ssl
from collections.abc import Mapping
from typing import Any

from ..conf import Model
from . import wording
from .base import ProviderError
from .redaction import redact

MOST_CALLS = 128
DETAIL_LENGTH = 500
READ_LENGTH = 4000  # of what a server said


def refusal(model: Model, status: int, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """For an error reply, or, with status 200, for an error inside a stream."""
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        body = json.loads(body)
    try:
        words, labels, whole = wording.message_in(body), wording.labels_in(body), str(body)
    except RecursionError:
        words, labels, whole = "", [], ""
    words = " ".join(redact(model, words).split())[:READ_LENGTH]
    said = " ".join([words, *labels])[: 2 * READ_LENGTH]
    if status == 200:
        status = next((int(label) for label in labels if re.fullmatch(r"[45]\d\d", label)), status)
    delay = wording.delay(headers or {}, whole[: 5 * READ_LENGTH])
    code, advice = _diagnose(model, status, said, asks_to_wait=delay is not None)
    # A refusal of a key often quotes a part of it.
    message = f"{advice} It said: {words[:DETAIL_LENGTH]}" if words and code != "model_auth" else advice
    passing = (
        status in (408, 409, 424, 498) or status >= 500 or (status == 200 and wording.PASSING.search(said))
    )
    retryable = code == "rate_limited" or (code == "model_error" and bool(passing))
    return ProviderError(message, code, retryable, delay, said=said, status=status)


def _diagnose(model: Model, status: int, said: str, asks_to_wait: bool) -> tuple[str, str]:
    server = f"The server of the model {model.name}"
    if status == 401 or (status in (400, 403) and wording.BAD_KEY.search(said)):
        return "model_auth", f"{server} did not accept the API key ({status}). Check its API_KEY."
    if model.provider == "chat-completions" and wording.NEEDS_RESPONSES.search(said):
        return "model_setup", (
            f"The model {model.name} needs the Responses API. Set UNBROKEN_PROVIDER=pydantic-ai and "
            f"UNBROKEN_MODEL=openai:{model.model} (in an entry of MODELS, PROVIDER and MODEL), "
            "and pip install 'django-unbroken[pydantic-ai]'."
        )
    passes_soon = status == 429 and (asks_to_wait or wording.BY_THE_MINUTE.search(said))
    if status == 402 or (wording.NO_CREDIT.search(said) and not passes_soon):
        return "model_quota", f"{server} says that the account has no credit left."
    if wording.is_too_large(status, said):
        return "context_length", (
            f"This message is too long for the context of the model {model.name}, even without the "
            "earlier ones. Send a shorter one."
        )
    if status == 429:
        return "rate_limited", f"{server} is getting too many requests (429)."
    if wording.FILTERED.search(said) and not (status >= 500 and wording.PASSING.search(said)):
        return "content_filter", f"{server} refused the content."
    if status == 403:
        return "model_forbidden", f"{server} denied access (403). Check what its API_KEY may use."
    if status == 407:
        return "model_unreachable", "The proxy wants credentials (407). Check HTTP_PROXY and HTTPS_PROXY."
    if status in (404, 405) or wording.NO_MODEL.search(said):
        return "model_not_found", (
            f"{server} has no such model or path ({status}). Check the MODEL name {model.model}, "
            "and BASE_URL, which usually ends in /v1."
        )
    if 300 <= status < 400:
        return "model_not_found", f"{server} redirects ({status}). Set BASE_URL to the final address."
    if status in (400, 422):
        return "model_refused", f"{server} refused the request ({status})."
    return "model_error", f"{server} failed." if status == 200 else f"{server} failed ({status})."


def unreachable(model: Model, error: BaseException, proxied: bool = False) -> ProviderError:
    """The error's own text is left out: it holds addresses, and can hold a proxy's password."""
    causes, cause = [error], error
    while (cause := cause.__cause__ or cause.__context__) and cause not in causes:  # type: ignore[assignment]
        causes.append(cause)

    def caused_by(kind: type[BaseException]) -> bool:
        return any(isinstance(cause, kind) for cause in causes)

    if caused_by(ssl.SSLCertVerificationError):
        advice = "its certificate is not trusted. Check BASE_URL, or name your CA's file in SSL_CERT_FILE"
    elif caused_by(ssl.SSLError):
        advice = "TLS failed. Check whether BASE_URL should start with http:// or https://"
    elif proxied:
        advice = (
            "the connection through the proxy failed. Check HTTP_PROXY, HTTPS_PROXY, NO_PROXY and BASE_URL"
        )
    elif caused_by(socket.gaierror):
        advice = "its host name was not found. Check BASE_URL"
    else:
        advice = "the connection failed. Check BASE_URL, and that the server is running"
    message = f"The server of the model {model.name} could not be reached: {advice}."
    return ProviderError(message, "model_unreachable", retryable=not caused_by(ssl.SSLCertVerificationError))


def cut_off() -> ProviderError:
    return ProviderError("The model's reply broke off before its end.", "model_cut_off", retryable=True)


def unreadable(model: Model, what: str) -> ProviderError:
    return ProviderError(f"The server of the model {model.name} sent {what}.", "model_protocol")


def check_call_count(count: int) -> None:
    if count > MOST_CALLS:
        raise ProviderError(f"The model made more than {MOST_CALLS} tool calls at once.", "tool_calls")
