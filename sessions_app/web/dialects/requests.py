"""Reading other protocols' requests. What would change the answer is carried out or refused."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar
from uuid import UUID

import msgspec
from django.http import HttpRequest

from ...errors import BadRequest, Refusal
from ...models import Decision
from ...store import decisions
from ...store.access import Caller
from .. import sessions
from ..bodies import converted, json_body

KEY_LENGTH = 255
EMPTY: tuple[object, ...] = (None, "", [], {})
# A client that sends these beside its messages expects the model to get them.
FOR_THE_MODEL = ("system", "instructions", "tools", "temperature")

Key = Annotated[str, msgspec.Meta(min_length=1, max_length=KEY_LENGTH)]
Shape = TypeVar("Shape", bound=msgspec.Struct)


class Unsupported(BadRequest):
    def __init__(self, what: str, advice: str = "") -> None:
        message = f"This server does not support {what}, and ignoring it would change the answer. {advice}"
        super().__init__(message.strip(), "unsupported")


class Verdict(NamedTuple):
    call_id: str
    approved: bool
    reason: str | None = None


class Reply(NamedTuple):
    """To a question."""

    request_id: str
    value: Any


class Declined(NamedTuple):
    request_id: str


def shaped(
    value: Any, shape: type[Shape], ignored: Collection[str] | None = None, defaults: Mapping[str, Any] = {}
) -> Shape:
    """With `ignored`, refuse any other field beyond the shape's unless it is empty or as in `defaults`."""
    result = converted(value, shape)
    if ignored is not None:
        for name, given in value.items():
            known = name in shape.__struct_encode_fields__ or name in ignored
            if not known and given not in (*EMPTY, defaults.get(name)):
                raise Unsupported(f"the field `{name[:100]}`")
    return result


def body_of(
    request: HttpRequest, shape: type[Shape], ignored: Collection[str], defaults: Mapping[str, Any] = {}
) -> Shape:
    return shaped(json_body(request, dict[str, Any]), shape, ignored, defaults)


def data_of(
    fields: Mapping[str, Any], shape: type[msgspec.Struct], ignored: Collection[str] = ()
) -> dict[str, Any]:
    """The assistant's data: the fields that the shape does not know, and those of an object named `data`."""
    for name in FOR_THE_MODEL:
        if fields.get(name) not in EMPTY:
            raise Unsupported(f"the field `{name}`")
    known = {*shape.__struct_encode_fields__, *ignored, *FOR_THE_MODEL}
    data = {name: value for name, value in fields.items() if name not in known}
    if isinstance(data.get("data"), dict):
        data.update(data.pop("data"))
    return data


class Content(msgspec.Struct):
    """One part of a user's message."""

    type: str
    text: str = ""


def prompt_of(content: str | Iterable[Content]) -> str:
    if isinstance(content, str):
        return content
    texts = []
    for part in content:
        if part.type not in ("text", "input_text"):
            raise Unsupported(f"a message part of type `{part.type[:100]}`", "Send text only.")
        texts.append(part.text)
    return "\n\n".join(texts)


def refuse_instructions(roles: Iterable[str]) -> None:
    if not {"system", "developer"}.isdisjoint(roles):
        raise Unsupported("a system message from the client", "Set SYSTEM_PROMPT on the server.")


def decide(caller: Caller, session_id: UUID, replies: Iterable[Verdict | Reply | Declined]) -> None:
    """All are checked before any is stored. A repeat is dropped, so each call costs one write at most."""
    distinct = {(type(each), repr(each[:2])): each for each in replies}.values()
    checked = [_decision(caller, session_id, each) for each in distinct if not isinstance(each, Declined)]
    if len(checked) < len(distinct):  # a run cannot go on without its answer
        sessions.stop(caller, session_id)
        return
    for decision in checked:
        try:
            sessions.decide(decision)
        except Refusal as refusal:
            # The stream then shows that the call was not run, which frees the client from asking again.
            if refusal.code != "ended":
                raise


def _decision(caller: Caller, session_id: UUID, given: Verdict | Reply) -> Decision:
    if isinstance(given, Reply):
        return decisions.reply(caller, session_id, given.request_id, given.value)
    return decisions.verdict(caller, session_id, given.call_id, given.approved, given.reason or "")
