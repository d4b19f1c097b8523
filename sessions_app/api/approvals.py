"""The tool calls that wait for a user."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import UUID

from asgiref.sync import sync_to_async
from django.http import HttpRequest
from msgspec import UNSET

from ..models import Session
from ..store import decisions
from ..store.access import Caller
from .callers import caller_of
from .handle import record


@dataclass(frozen=True)
class Approval:
    session_id: UUID
    conversation_id: UUID
    call_id: str
    name: str
    input: Any
    approver: str  # the permission that it takes, or empty if it is the user's own
    _session: Session = field(repr=False, compare=False)
    _caller: Caller = field(repr=False, compare=False)

    @cached_property
    def asked_by(self) -> Any:
        return self._session.owner

    @property
    def subject(self) -> Any:
        return self._session.conversation.subject

    def decide(self, *, approved: bool, reason: str = "") -> None:
        record(decisions.verdict(self._caller, self.session_id, self.call_id, approved, reason))

    async def adecide(self, *, approved: bool, reason: str = "") -> None:
        await sync_to_async(self.decide)(approved=approved, reason=reason)


def approvals(
    user: Any = UNSET, scope: object = None, *, request: HttpRequest | None = None
) -> list[Approval]:
    """Oldest first: the user's own calls, and those in the scope that need a permission of theirs."""
    caller = caller_of(user, scope, request)
    return [
        Approval(
            session.id,
            session.conversation_id,
            call.tool_call_id,
            call.name,
            call.input,
            call.approver,
            session,
            caller,
        )
        for session, call in decisions.open_approvals(caller)
    ]


aapprovals = sync_to_async(approvals)
