"""What went wrong with a model, in words that say what to fix and hold no key."""

import contextlib
import json
import re
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from ..conf import Model
from .base import ProviderError

MOST_CALLS = 128
DETAIL_LENGTH = 500
SHORTEST_SECRET = 8  # of header and query values, most of which are not secret

# Failures that the same messages would cause again.
CAUSED_BY_CONTENT = frozenset({"context_length", "content_filter", "model_refused"})

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(prompt|input) is too long|input token count|maximum model length"
    r"|too many (input )?tokens|reduce the length|request too large",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content[ _](filter|policy|management|exists risk)|moderation", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"api[ _-]?key[ _](not valid|invalid|expired)|(invalid|incorrect|valid)[ _]api[ _-]?key", re.I
)
_NO_MODEL = re.compile(r"model[ _]not[ _](found|exist)|not a valid model|invalid model", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|balance|credits)|credit balance", re.IGNORECASE)
_PASSING = re.compile(r"overloaded|rate[ _]limit|server[ _]error|unavailable", re.IGNORECASE)


def refusal(model: Model, status: int, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """For an error reply, or, with status 200, for an error inside a stream."""
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        body = json.loads(body)
    if status == 200 and isinstance(body, dict) and re.fullmatch(r"[45]\d\d", str(body.get("code"))):
        status = int(body["code"])
    said = str(body)[:20_000]
    code, advice = _diagnose(model, status, said)
    # A refusal of a key often quotes a part of it.
    detail = "" if code == "model_auth" else " ".join(redact(model, _message_in(body)).split())
    message = f"{advice} It said: {detail[:DETAIL_LENGTH]}" if detail else advice
    passing = status in (408, 409) or status >= 500 or (status == 200 and bool(_PASSING.search(said)))
    retryable = code == "rate_limited" or (code == "model_error" and passing)
    return ProviderError(message, code, retryable, _retry_after(headers or {}))


def _diagnose(model: Model, status: int, said: str) -> tuple[str, str]:
    server = f"The server of the model {model.name}"
    if status == 401 or (status in (400, 403) and _BAD_KEY.search(said)):
        return "model_auth", f"{server} did not accept the API key ({status}). Check its API_KEY."
    if status == 402 or _NO_CREDIT.search(said):
        return "model_quota", f"{server} says that the account has no credit left."
    if status == 429:
        return "rate_limited", f"{server} is getting too many requests (429)."
    if status == 413 or _TOO_LONG.search(said):
        return "context_length", (
            f"The conversation is too long for the context of the model {model.name}. Start a new one, "
            f"or {'lower' if model.context_tokens else 'set'} CONTEXT_TOKENS to leave out the oldest turns."
        )
    if status < 500 and _FILTERED.search(said):
        return "content_filter", f"{server} refused the content."
    if status == 403:
        return "model_forbidden", f"{server} denied access (403). Check what its API_KEY may use."
    if status == 407:
        return "model_unreachable", "The proxy wants credentials (407). Check HTTP_PROXY and HTTPS_PROXY."
    if status in (404, 405) or _NO_MODEL.search(said):
        return "model_not_found", (
            f"{server} has no such model or path ({status}). Check the MODEL name {model.model}, "
            "and BASE_URL, which usually ends in /v1."
        )
    if 300 <= status < 400:
        return "model_not_found", f"{server} redirects ({status}). Set BASE_URL to the final address."
    if status in (400, 422):
        return "model_refused", f"{server} refused the request ({status})."
    return "model_error", f"{server} failed." if status == 200 else f"{server} failed ({status})."


def _message_in(body: Any) -> str:
    match body:
        # OpenRouter's own message is "Provider returned error".
        case {"metadata": {"raw": str(raw)}, "message": str(message)}:
            return f"{message}: {raw}"
        case {"error": dict(inner)} | [dict(inner), *_]:
            return _message_in(inner)
        case {"message": str(text)} | {"error": str(text)} | {"detail": str(text)} | str(text):
            return "" if text.lstrip().startswith("<") else text  # a gateway's HTML page says nothing
    return str(body) if body else ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


def redact(model: Model, text: str) -> str:
    for secret in sorted(filter(None, _secrets(model)), key=len, reverse=True):
        for form in {secret, quote(secret, safe=""), json.dumps(secret)[1:-1].replace("/", r"\/")}:
            # A placeholder key such as `x` is hidden only where it stands alone.
            pattern = re.escape(form) if len(form) >= SHORTEST_SECRET else rf"(?<!\w){re.escape(form)}(?!\w)"
            text = re.sub(pattern, "[hidden]", text)
    return text


def _secrets(model: Model) -> Iterator[str]:
    url = urlsplit(model.base_url)
    yield from (model.api_key.strip(), unquote(url.password or ""))
    for value in (*model.headers.values(), *dict(parse_qsl(url.query)).values()):
        yield from (word for word in value.split() if len(word) >= SHORTEST_SECRET)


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
