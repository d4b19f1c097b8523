"""Storing a new session with its `start` event, behind any that its conversation is still answering."""

from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from msgspec import UNSET

from .. import tracing
from ..errors import Busy, NotFound, Refusal
from ..models import LIVE, Conversation, Session
from ..protocol.events import Note, Record, Start
from ..protocol.phases import Phase
from . import access, db, decisions, files, limits, sql
from .claims import Claim
from .commit import Append, insert
from .intake import Ask, NewSession
from .log import Entry, now_ms
from .prepared import first, prepared
from .progress import Progress

TITLE_LENGTH = 80
MOST_QUEUED = 100  # in one conversation, for callers whom no other limit holds


class Holder(NamedTuple):
    """The worker that runs the session from its start, unless it has to queue."""

    id: UUID
    name: str


class Created(NamedTuple):
    session: Session
    claim: Claim | None  # None if it was stored before, or is left for any worker to claim


def create(new: NewSession, holder: Holder | None = None, *, replace_waiting: bool = True) -> Created:
    """Every refusal comes before the first change.

    With `replace_waiting`, an answer that only waits for a person, or is being stopped, is not "busy".
    """
    with tracing.span("start_session") as span:
        new.request.trace = tracing.carried()
        created = _create(new, holder, replace_waiting)
        span.set(lambda: {"unbroken.session.id": str(created.session.id)})
        return created


def _create(new: NewSession, holder: Holder | None, replace_waiting: bool) -> Created:
    ask = new.ask
    with db.transaction(limits.lock_name(ask.caller.owner_id, "starts")):
        if stored := earlier(ask):
            return Created(stored, None)
        conversation = _locked_conversation(new)
        newest = first(_newest(conversation=conversation.id)) if conversation else None
        parent_id = _parent(new, conversation, newest)
        ahead = dict(_live(conversation=conversation.id)) if conversation else {}
        replaced = _to_stop(ask, ahead, replace_waiting)
        tokens = limits.admit(new, replaced)

        for session_id in replaced:
            decisions.cancel(session_id, ask.caller.name)
        if conversation:
            sql.update(Conversation, {"id": conversation.id}, updated_at=timezone.now())
        else:
            sql.insert(conversation := _new_conversation(new))
        if new.request.files and not ask.continues:
            files.attach(conversation.id, new.request.files)
        queued = bool(ahead) or ask.background
        holder = None if queued else holder
        last_model = newest.model if newest and newest.model in new.model_names else None
        session = Session(
            id=ask.id,
            conversation=conversation,
            number=newest.number + 1 if newest else 1,
            parent_id=parent_id,
            owner_id=ask.caller.owner_id,
            guest=new.guest,
            background=ask.background,
            assistant=new.place.assistant,
            model=new.model or last_model or new.model_names[0],
            phase=Phase.QUEUED if queued else Phase.STREAMING,
            tokens=tokens,
            worker_id=holder.id if holder else None,
            epoch=1 if holder else 0,
            free=not (holder or ahead),  # otherwise the ending of the one ahead frees it
            idempotency_key=ask.key_hash,
            request_hash=ask.idempotency_key and ask.request_hash,
            client_key=ask.client_key,
            **new.request.to_columns(),
        )
        sql.insert(session)
        session.guest_marks = ask.caller.marks or ()
        entries = [Entry(Record.of(1, Start(session.model)), now_ms(), holder and Note(worker=holder.name))]
        insert([Append(session, entries)])
        return Created(session, holder and Claim(session, Progress(entries), interrupted=False))


def earlier(ask: Ask) -> Session | None:
    """The session that was stored under the same idempotency key."""
    if not ask.idempotency_key:
        return None
    stored = first(_keyed(key=ask.key_hash))
    if stored and stored.request_hash != ask.request_hash:
        raise Refusal(422, "idempotency_mismatch", "This Idempotency-Key was used with another request.")
    return stored


def _to_stop(ask: Ask, ahead: dict[UUID, str], replace_waiting: bool) -> list[UUID]:
    if ask.when_busy == "queue":
        if len(ahead) > MOST_QUEUED:
            raise Refusal(
                429, "too_many_queued", f"At most {MOST_QUEUED} messages can queue in a conversation.", 2
            )
        return []
    giving_way = (Phase.WAITING, Phase.CANCELLING) if replace_waiting else ()
    if ask.when_busy == "refuse" and any(phase not in giving_way for phase in ahead.values()):
        raise Busy
    return list(ahead)


def _locked_conversation(new: NewSession) -> Conversation | None:
    if new.conversation_id:
        if found := first(_locked(key=new.conversation_id)):
            return found
        raise NotFound("conversation")
    # A request with the same key has created it since this one was prepared, perhaps for another assistant.
    if new.ask.conversation_key and access.keyed(new.ask.caller, new.ask.conversation_key).exists():
        raise Busy
    return None


def _new_conversation(new: NewSession) -> Conversation:
    words = new.request.text or ", ".join(file.name for file in new.request.files)
    return Conversation(
        owner_id=new.ask.caller.owner_id,
        guest=new.guest,
        background=new.ask.background,
        scope=new.ask.caller.scope or "",
        title=" ".join(words.lstrip("\ufeff").split(maxsplit=TITLE_LENGTH))[:TITLE_LENGTH],
        client_key=new.ask.conversation_key,
        data=new.data,
        **new.place._asdict(),
    )


def _parent(new: NewSession, conversation: Conversation | None, newest: Session | None) -> UUID | None:
    if new.parent_id is UNSET:
        return newest.id if newest else None
    if new.parent_id and not (conversation and _member(conversation=conversation.id, key=new.parent_id)):
        raise NotFound("parent session in this conversation")
    return new.parent_id


@prepared
def _keyed(*, key: str) -> QuerySet[Session]:
    # The redundant `gt` lets SQLite use the partial index.
    keyed = Session.objects.filter(idempotency_key=key, idempotency_key__gt="")
    return keyed.only("conversation_id", "owner_id", "phase", "request_hash")


@prepared
def _locked(*, key: UUID) -> QuerySet[Conversation]:
    return Conversation.objects.filter(id=key, hidden=False).select_for_update(no_key=True)


@prepared
def _newest(*, conversation: UUID) -> QuerySet[Session]:
    return Session.objects.filter(conversation=conversation).only("number", "model").order_by("-number")[:1]


@prepared
def _live(*, conversation: UUID) -> QuerySet[Session, tuple[UUID, str]]:
    return Session.objects.filter(LIVE, conversation=conversation).values_list("id", "phase")


@prepared
def _member(*, conversation: UUID, key: UUID) -> QuerySet[Session, tuple[UUID]]:
    return Session.objects.filter(conversation=conversation, id=key).values_list("id")
