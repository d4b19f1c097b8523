"""Putting streamed tool calls together."""

import json
from typing import Any

import msgspec

from ..base import ToolCall
from ..failures import check_call_count
from .chunks import CallPiece, Function


class _Draft(msgspec.Struct):
    id: str
    name: str = ""
    pieces: list[str] = []
    extra: Any = None


class CallDrafts:
    """Servers leave out `index` or `id`, give every call the same one, or repeat the name in each piece."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}

    def add(self, piece: CallPiece) -> int:
        """Return how much it added."""
        function = piece.function or Function()
        call_id, name, text = str(piece.id or ""), function.name or "", function.arguments
        if not isinstance(text, str):
            text = "" if text is None else json.dumps(text)
        if not (call_id or name or text or piece.extra_content):
            return 0
        draft = self._continued(piece.index, call_id, name, text)
        if draft is None:
            self._drafts.append(draft := _Draft(call_id))
            check_call_count(len(self._drafts))
        self._by_index[piece.index] = self._by_index[None] = draft
        before = len(draft.name)
        draft.id = draft.id or call_id
        # A name comes whole, again and again, or in pieces.
        draft.name = name if name.startswith(draft.name) else draft.name + name
        draft.extra = piece.extra_content or draft.extra
        if text:
            draft.pieces.append(text)
        return len(text) + len(draft.name) - before

    def _continued(self, index: int | None, call_id: str, name: str, text: str) -> _Draft | None:
        draft = self._by_index.get(index)
        if index is None and call_id:
            draft = next((each for each in reversed(self._drafts) if each.id == call_id), draft)
        if draft is None or not (name and draft.name):
            return draft
        if call_id and draft.id and call_id != draft.id:
            return None
        may_begin = name != draft.name or text.startswith("{") or (not text and index is None)
        return None if may_begin and _is_whole(draft) else draft

    def whole(self) -> list[ToolCall]:
        return [ToolCall(each.name, "".join(each.pieces), each.id, each.extra) for each in self._drafts]


def _is_whole(draft: _Draft) -> bool:
    if not draft.pieces or not draft.pieces[-1].rstrip().endswith("}"):
        return False
    try:
        msgspec.json.decode("".join(draft.pieces).encode(errors="replace"), type=msgspec.Raw)
    except msgspec.DecodeError, RecursionError:
        return False
    return True
