"""How each server is made to go on from the start of a reply, and which of them are known to."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from yarl import URL

from ..base import Prefill


class Dialect(NamedTuple):
    prefill: Prefill
    message: dict[str, Any] = {}  # fields of the last message
    body: dict[str, Any] = {}
    path: str = ""  # if another than the usual one


OPEN_ENDED = {"continue_final_message": True, "add_generation_prompt": False}
# A server that knows none of these ignores or refuses them, and either is noticed.
UNKNOWN = Dialect(Prefill.PERHAPS, {"prefix": True, "partial": True}, OPEN_ENDED)
SELF_HOSTED = Dialect(Prefill.CONTINUES, body=OPEN_ENDED)
BY_DOMAIN = {
    "api.openai.com": Dialect(Prefill.NEVER),
    "openai.azure.com": Dialect(Prefill.NEVER),
    "api.deepseek.com": Dialect(Prefill.CONTINUES, {"prefix": True}, path="/beta/chat/completions"),
    "api.mistral.ai": Dialect(Prefill.ECHOES, {"prefix": True}),
    "api.moonshot.ai": Dialect(Prefill.CONTINUES, {"partial": True}),
    "api.moonshot.cn": Dialect(Prefill.CONTINUES, {"partial": True}),
    # Only some of the models at these hosts go on.
    "aliyuncs.com": Dialect(Prefill.PERHAPS, {"partial": True}),
    "api.groq.com": Dialect(Prefill.PERHAPS),
    "generativelanguage.googleapis.com": Dialect(Prefill.PERHAPS),
}
SAMPLE = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": "One, two"}]


async def dialect_at(url: URL, model: str, fetch: Callable[[URL, Any], Awaitable[Any]]) -> Dialect:
    """`url` is that of chat completions. `fetch` gives a reply's JSON, or None if there is none."""
    for domain, dialect in BY_DOMAIN.items():
        if f".{url.host}".endswith(f".{domain}"):
            return dialect
    base = url.parent.parent
    owners = set()
    with contextlib.suppress(TypeError, KeyError):
        listed = await fetch((base / "models").with_query(url.query), None)
        owners = {each["owned_by"] for each in listed["data"]}
    if owners in ({"vllm"}, {"sglang"}):
        return SELF_HOSTED
    if owners == {"llamacpp"}:
        # It depends on the version, the options and the template. So ask what the model would be shown.
        root = base.parent if base.name == "v1" else base
        match await fetch(root / "apply-template", {"model": model, "messages": SAMPLE, **OPEN_ENDED}):
            case {"prompt": str(prompt)} if prompt.endswith(SAMPLE[-1]["content"]):
                return SELF_HOSTED
    return UNKNOWN
