"""A request's `input`: a new message or replies, perhaps after the whole history."""

import re
from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID

import msgspec

from ....errors import BadRequest
from ...sessions import Reason
from ..calls import Call
from ..encoder import Json
from ..prompts import Attachment, Content, data_url, text_of
from ..replies import Output, Reply, Value, Verdict
from ..requests import SYSTEM_ROLES

OUR_ID = re.compile(r"(?:msg|rs|fc|mcp|mcpr)_([0-9a-f]{32})_")
APPROVAL_ID = re.compile(r"^mcpr_(?:[0-9a-f]{32}_)?")
REPLY_TYPES = ("mcp_approval_response", "function_call_output")


class _Part(Content):
    file_id: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    image_url: str | None = None
    filename: str | None = None

    def attachment(self) -> Attachment | None:
        if self.type not in ("input_file", "input_image"):
            return None
        url = data_url(self.file_data) if self.file_data else self.file_url or self.image_url
        return Attachment(self.file_id, url, self.filename)


class InputItem(msgspec.Struct):
    type: str = "message"
    id: str | None = None
    role: str = ""
    content: str | list[_Part] | None = None
    name: str | None = None
    arguments: str | None = None
    approval_request_id: str | None = None
    approve: bool | None = None
    reason: Reason | None = None
    call_id: str | None = None
    output: str | list[Content] | None = None

    @property
    def session_id(self) -> UUID | None:
        """If it is an item of one of our responses."""
        match = OUR_ID.match(self.id or "")
        return UUID(match[1]) if match else None

    @property
    def replies_to(self) -> str:
        return self.call_id or APPROVAL_ID.sub("", self.approval_request_id or "")

    def reply(self, call: Call) -> Reply | None:
        """None if it is not the kind of reply that the call waits for."""
        if not call.client_answers:
            return None if self.approve is None else Verdict(call.id, self.approve, self.reason)
        if self.output is None:
            return None
        text = text_of(self.output)
        if call.front_end:
            return Output(call.id, text)
        # An output is always text. Where the question wants anything else, it is that value's JSON.
        try:
            is_text = call.input["schema"].get("type") == "string"
            return Value(call.id, text if is_text else msgspec.json.decode(text))
        except msgspec.DecodeError, RecursionError:
            return Value(call.id, text)

    def in_short(self) -> Json:
        texts: dict[str, Any] = {"content": self.content, "output": self.output}
        fields = {"role": self.role or self.type, "name": self.name, "arguments": self.arguments}
        fields |= {name: text_of(text) for name, text in texts.items() if text}
        return {name: value for name, value in fields.items() if value}


class Input:
    def __init__(self, given: str | list[InputItem]) -> None:
        items = [InputItem(role="user", content=given)] if isinstance(given, str) else given
        self.system = [text_of(item.content or "") for item in items if item.role in SYSTEM_ROLES]
        items = [item for item in items if item.role not in SYSTEM_ROLES]
        self._earlier, self.said = _split(items, [item.role == "user" for item in items])
        _, self.replies = _split(self._earlier, [item.type in REPLY_TYPES for item in self._earlier])
        self.last_session_id = _session_of(self._earlier)
        if self._earlier and not (self.said or self.replies):
            raise BadRequest("`input` must end with the user's message, a tool's output or an approval.")

    def content(self) -> list[Content]:
        """Of the new message, which may be several."""
        contents = (item.content or "" for item in self.said)
        return [
            part for each in contents for part in ([Content("text", each)] if isinstance(each, str) else each)
        ]

    def history_beyond(self, known: Collection[UUID]) -> str:
        """The earlier turns that are not among these sessions, as JSON."""
        turns: list[list[InputItem]] = []
        for item in self._earlier:
            if not turns or (item.role == "user" and turns[-1][-1].role != "user"):
                turns.append([])
            turns[-1].append(item)
        unknown = [
            item.in_short()
            for turn in turns
            if _session_of(turn) not in known and not all(item.type in REPLY_TYPES for item in turn)
            for item in turn
        ]
        return msgspec.json.encode(unknown).decode() if unknown else ""


def _split(items: list[InputItem], belongs: Sequence[bool]) -> tuple[list[InputItem], list[InputItem]]:
    """The second list is the run of items at the end that belong."""
    start = max((at + 1 for at, each in enumerate(belongs) if not each), default=0)
    return items[:start], items[start:]


def _session_of(items: Sequence[InputItem]) -> UUID | None:
    return next(filter(None, (item.session_id for item in reversed(items))), None)
