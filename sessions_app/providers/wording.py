"""What servers mean by their errors. Codes and statuses differ too much, so the words decide."""

import contextlib
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


BAD_KEY = any_of(r"api[ _-]?key[ _](not valid|invalid|expired)", r"(invalid|incorrect|valid)[ _]api[ _-]?key")
NO_MODEL = any_of(r"model[ _]not[ _](found|exist)", "not a valid model", "invalid model")
NO_CREDIT = any_of(r"insufficient[ _](quota|balance|credits)", "credit balance", "arrearage", "余额不足")
# DashScope reports its limit of tokens a minute with OpenAI's code for an empty account.
BY_THE_MINUTE = any_of(r"(?<!free )allocated quota", "token-limit", "throttling", "per.minute", r"\b[TR]PM\b")
FILTERED = any_of(
    r"content[ _](filter|policy|management|exists risk)",
    "moderation",
    r"data_?inspection_?failed",
    r"(inappropriate|sensitive|unsafe|prohibited)[ _]content",
    r"violat\w+ (our|the) usage polic",
    "considered high risk",
    "敏感内容",
)
PASSING = any_of(
    "overloaded",
    r"rate[ _]limit",
    r"(server|internal|api|network)[ _]error",
    "unavailable",
    r"time(d )?out",
    r"connection (reset|closed|lost)",
    "finish reason",
)
NEEDS_RESPONSES = any_of(
    r"(use|only supported in|only available (in|on|via)) (the )?(/?v1/responses|responses api)"
)
_PART = (
    r"\b(images?|image_url|vision|multi-?modal|files?|pdfs?|documents?|media|content\W*(\d\W*)?(part|type))\b"
)
_LACKING = r"(unsupported|not (\w+ )?(supported|enabled|allowed)|only supported|(not|n't|that) support\b)"
# The server takes no part of that type at all, as opposed to this one file.
FILE_NOT_TAKEN = any_of(
    rf"{_LACKING}(?! image).{{0,40}}{_PART}|support image|{_PART}.{{0,40}}{_LACKING}",
    r"unknown (variant|part type)\W+(image_url|file)|not a multi-?modal|invalid message format",
    r"content\W.{0,40}(must be|expected|should be) a (valid )?string|must have a .type. field",
    r"不支持.{0,10}(图片|图像|文件|多模态)",
)

_CERTAINLY_TOO_LARGE = any_of(
    r"context[ _](length|size|window|limit|overflow)",
    r"(prompt|input|request|payload|entity|body|message|conversation)s?[ _]((is|are|was) )?"
    r"too[ _](long|large|big)",
    r"max(imum)? (model|prompt|input|sequence) length",
    r"reduce the length",
    r"range of input length",
)
_SIZE = r"(tokens?|prompt|input|messages?|payload|(request|body) size|characters)"
_PROBABLY_TOO_LARGE = any_of(
    rf"\b{_SIZE}\b.{{0,60}}(exceed|too (long|large|big)|(longer|larger|greater|more) than|must be <=)",
    rf"(exceed\w*|too many|over the)\b.{{0,40}}\b{_SIZE}\b",
    r"(输入|上下文|提示|消息|prompt|tokens?).{0,20}(过长|超长|太长|超过|超出)",
)
_OF_SOMETHING_ELSE = any_of(
    r"\btools?\b|tool_call|function|schema|quota|rate[ _]limit|per (minute|day)|please wait",
    r"^\W*max_\w*tokens",
)
_LIMITS = [
    re.compile(pattern.replace("N", r"(\d[\d,]{2,11})"), re.IGNORECASE)
    for pattern in (
        r"N maximum",  # Anthropic
        r"\[1, ?N\]",  # DashScope
        r"(?:context (?:length|size|window)|(?:model|prompt|input) length|n_ctx)(?: is| of| only)*[ :=(]+N",
        r"N (?:tokens? )?maximum context",  # Mistral
        r"(?:\blimit(?: is| of)?|tokens allowed|must be <=|max size)[ :(]+N"
        r"(?![\d,]* ?(?:bytes|char|[KM]i?B))",
    )
]
_DELAY = re.compile(
    r"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:[\d.]{1,12} ?[a-z]{1,12})+)", re.I
)
_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}


def is_too_large(status: int, said: str) -> bool:
    """Whether this request can never pass as it is, however long one waits."""
    if status == 413 or _CERTAINLY_TOO_LARGE.search(said):
        return True
    return status != 429 and bool(_PROBABLY_TOO_LARGE.search(said)) and not _OF_SOMETHING_ELSE.search(said)


def stated_limit(said: str) -> int:
    """The most tokens that the server says it takes, or 0."""
    found = next(filter(None, (pattern.search(said) for pattern in _LIMITS)), None)
    return int(found[1].replace(",", "")) if found else 0


def delay(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that the server asks us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    with contextlib.suppress(ValueError, KeyError):
        if found := _DELAY.search(body):
            amounts = re.findall(r"([\d.]+) ?([a-z]+)", found[1].lower())
            return sum(float(amount) * _UNITS[unit[:3]] for amount, unit in amounts)
    return None


def message_in(body: Any) -> str:
    """The part of an error's body that is meant for people."""
    match body:
        # OpenRouter's own message is "Provider returned error".
        case {"metadata": {"raw": str(raw)}, "message": str(message)}:
            return f"{message}: {raw}"
        # pydantic's errors also quote the input, which is the user's text.
        case [{"loc": list(), "msg": str()}, *_]:
            return "; ".join(map(message_in, body[:10]))
        case {"loc": list(place), "msg": str(text)}:
            return f"{'.'.join(map(str, place))}: {text}"
        case {"error": dict(inner)} | {"Error": dict(inner)} | [dict(inner), *_]:
            return message_in(inner)
        case {"message": dict(inner) | list(inner)} | {"detail": dict(inner) | list(inner)}:
            return message_in(inner)
        case (
            {"message": str(text)}
            | {"Message": str(text)}
            | {"error": str(text)}
            | {"detail": str(text)}
            | str(text)
        ):
            return "" if re.match(r"\s*<[!?a-zA-Z]", text) else text  # a gateway's HTML page says nothing
    return str(body) if body else ""


def labels_in(body: Any) -> list[str]:
    """The parts that are meant for programs."""
    match body:
        case [dict(inner), *_]:
            return labels_in(inner)
        case dict():
            own = [str(body[name]) for name in ("code", "Code", "type", "param", "status") if body.get(name)]
            return own + labels_in(body.get("error") or body.get("Error"))
    return []
