"""A session's log and row as one value, for those who look into any user's sessions."""

import re
from typing import Any, Self
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from ..models import Conversation, Session
from ..protocol.answer import Answer, decode_answer
from ..protocol.events import TERMINAL_TYPES
from . import log
from .log import Entry

_WHOLE_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_START_OF_ID = re.compile(r"[0-9a-f]{8,32}")


def undeleted_sessions() -> QuerySet[Session]:
    """Everyone's sessions, without those of conversations that wait to be purged."""
    return Session.objects.exclude(conversation__in=Conversation.objects.filter(hidden=True))


def id_range(typed: str) -> tuple[UUID, UUID] | None:
    """The lowest and highest id that this may mean: an id, eight or more of its digits, or an address."""
    typed = typed.replace("\ufeff", "").strip().lower()
    in_address = _WHOLE_ID.findall(typed) if "/" in typed else []
    digits = (in_address[-1] if in_address else typed).replace("-", "")
    if not _START_OF_ID.fullmatch(digits):
        return None
    return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))


def saved_text(session: Session) -> str:
    """The text of its saved fold, or none if that is damaged."""
    try:
        return decode_answer(session.answer).text
    except msgspec.DecodeError:
        return ""


def _files_of(session: Session) -> Any:
    try:
        return msgspec.to_builtins(session.asked.files)
    except msgspec.DecodeError:  # the log is still of use
        return []


def row_of(session_id: UUID) -> dict[str, Any]:
    """The session's row, in a snapshot's names. Raises `Session.DoesNotExist`."""
    row = undeleted_sessions().defer("notes").get(id=session_id)
    return {
        "id": str(row.id),
        "conversationId": str(row.conversation_id),
        "createdAt": row.created_at.isoformat(),
        "model": row.model,
        "assistant": row.assistant or None,
        "phase": row.phase,
        "lastEventId": row.last_event_id and str(row.last_event_id),
        "pruned": row.pruned,
        "prompt": row.prompt,
        "files": _files_of(row),
        "text": row.text or (saved_text(row) if row.packed else ""),
        "answer": row.answer,  # once it has ended, its saved fold
    }


class Recording(msgspec.Struct):
    entries: list[Entry] = []
    session: dict[str, Any] = {}  # as `row_of` gives it; empty for a file of bare frames

    @property
    def last_id(self) -> int:
        return self.entries[-1].record.id if self.entries else 0

    @property
    def ended(self) -> bool:
        return bool(self.entries) and self.entries[-1].record.type in TERMINAL_TYPES

    @property
    def pruned(self) -> bool:
        return bool(self.session.get("pruned")) and not self.ended  # it may have been read just before

    @property
    def saved_answer(self) -> Answer | None:
        saved = self.session.get("answer")
        return decode_answer(str(saved)) if saved else None

    def catch_up(self, session_id: UUID) -> None:
        """Read what is new in the database. Raises `Session.DoesNotExist`."""
        # The row is read between two reads of the log, so it is neither behind the log nor ahead of it.
        self.entries += log.entries(session_id, self.last_id)
        self.session = row_of(session_id)
        if self.session["lastEventId"]:
            self.entries += log.entries(session_id, self.last_id)

    @classmethod
    def of(cls, session_id: UUID) -> Self:
        recording = cls()
        recording.catch_up(session_id)
        return recording
