"""Storing a title that a model wrote, and what it cost."""

import uuid

from django.utils import timezone

from ..models import Conversation, GuestSession, Session, UsageRecord
from ..protocol.events import Usage
from . import db, limits, sql, word_index


def save(session: Session, title: str, model: str, usage: Usage, cost: float) -> None:
    """An empty title leaves the old one. So does any, if a user has renamed the conversation meanwhile."""
    record = UsageRecord(
        session_id=uuid.uuid4(),
        owner_id=session.owner_id,
        guest=session.guest,
        background=True,  # so it counts toward budgets, but not as a start
        scope=session.conversation.scope,
        assistant=session.assistant,
        model=model,
        reason="title",
        started_at=session.created_at,
        duration_ms=0,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        estimated=usage.estimated,
        cost=cost,
        recoveries=0,
    )
    untitled = Conversation.objects.filter(id=session.conversation_id, titled=False, hidden=False)
    with db.transaction(word_index.LOCK):
        # The feed tells open pages of a row whose `updated_at` is new.
        if title and untitled.update(title=title, titled=True, updated_at=timezone.now()):
            word_index.retitle(session.conversation_id)
        sql.insert(record)
        if marks := limits.marks_of(session):
            sql.insert(GuestSession(session_id=record.pk, started_at=session.created_at, **marks._asdict()))
