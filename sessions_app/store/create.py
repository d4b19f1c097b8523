"""Storing a new session with its `start` event."""

import hashlib
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.utils import timezone
from msgspec import UNSET, UnsetType

from ..conf import config
from ..errors import BadRequest, Busy, NotFound, Refusal
from ..models import Conversation, Session
from ..protocol.events import Note, Record, Start
from ..protocol.phases import Phase
from ..protocol.text import clean
from . import access, db, decisions, limits, sql
from .commit import Append, insert
from .leases import Claim
from .log import Entry, now_ms
from .progress import Progress

TITLE_LENGTH = 80


class NewSession(msgspec.Struct, kw_only=True):
    owner_id: access.OwnerId
    prompt: str
    conversation_id: UUID | None = None
    parent_id: UUID | UnsetType | None = UNSET  # unset: the conversation's newest session
    model: str | None = None
    idempotency_key: str = ""  # must say whose it is
    # A foreign client's own ids. The conversation of that key is created if it is missing.
    conversation_key: str = ""
    client_key: str = ""
    id: UUID = msgspec.field(default_factory=uuid4)

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, str) or not self.prompt.replace("\ufeff", "").strip():
            raise BadRequest("prompt is required", "prompt_required")
        self.prompt = clean(self.prompt)
        offered = config().offered_models
        if self.model is not None and self.model not in offered:
            raise BadRequest(f"There is no such model. Choose from: {', '.join(offered)}.", "unknown_model")
        if self.parent_id and not (self.conversation_id or self.conversation_key):
            raise BadRequest("parentId needs the conversationId that it belongs to.")

    @property
    def request_hash(self) -> str:
        return _digest(
            repr((self.prompt, self.conversation_id, self.conversation_key, self.parent_id, self.model))
        )


class Holder(NamedTuple):
    """The worker that runs the session from its start."""

    id: UUID
    name: str


class Created(NamedTuple):
    session: Session
    claim: Claim | None  # None if it was stored before, or is left for any worker to claim


class Stopping(NamedTuple):
    """Nothing was created: try again once this session, which is being cancelled, has ended."""

    session_id: UUID


def create(new: NewSession, holder: Holder | None = None) -> Created | Stopping:
    with db.transaction(limits.lock_name(new.owner_id, "starts")):
        if new.idempotency_key and (stored := earlier(new)):
            return Created(stored, None)
        conversation = _existing_conversation(new)
        newest = conversation.sessions.only("number", "phase").latest("number") if conversation else None
        parent_id = _parent(new, conversation, newest)
        if newest and newest.phase == Phase.STREAMING:
            raise Busy
        if newest and newest.phase == Phase.CANCELLING:
            return Stopping(newest.id)
        limits.check_start(new.owner_id)
        if newest and newest.phase == Phase.WAITING:
            decisions.cancel(newest.id)
            return Stopping(newest.id)
        if conversation:
            sql.update(Conversation, {"id": conversation.id}, updated_at=timezone.now())
        else:
            title = " ".join(new.prompt.lstrip("\ufeff").split(maxsplit=TITLE_LENGTH))[:TITLE_LENGTH]
            conversation = Conversation(owner_id=new.owner_id, title=title, client_key=new.conversation_key)
            sql.insert(conversation)
        return _insert(new, conversation, parent_id, newest.number + 1 if newest else 1, holder)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def earlier(new: NewSession) -> Session | None:
    """The session that was stored under the same idempotency key."""
    # The redundant `gt` lets SQLite use the partial index.
    keyed = Session.objects.filter(idempotency_key=_digest(new.idempotency_key), idempotency_key__gt="")
    stored = keyed.only("conversation_id", "owner_id", "request_hash").first()
    if stored and stored.request_hash != new.request_hash:
        raise Refusal(422, "idempotency_mismatch", "This Idempotency-Key was used with another request.")
    return stored


def _existing_conversation(new: NewSession) -> Conversation | None:
    if new.conversation_id:
        return access.conversation(new.owner_id, new.conversation_id, lock=True)
    if new.conversation_key:
        return (
            access.keyed_conversations(new.owner_id, new.conversation_key)
            .select_for_update(no_key=True)
            .first()
        )
    return None


def _parent(new: NewSession, conversation: Conversation | None, newest: Session | None) -> UUID | None:
    if new.parent_id is UNSET:
        return newest.id if newest else None
    if new.parent_id and not (conversation and conversation.sessions.filter(id=new.parent_id).exists()):
        raise NotFound("parent session in this conversation")
    return new.parent_id


def _insert(
    new: NewSession, conversation: Conversation, parent_id: UUID | None, number: int, holder: Holder | None
) -> Created:
    session = Session(
        id=new.id,
        conversation_id=conversation.id,
        number=number,
        parent_id=parent_id,
        owner_id=new.owner_id,
        prompt=new.prompt,
        model=new.model or config().default_model,
        worker_id=holder.id if holder else None,
        epoch=1 if holder else 0,
        pending=not holder,
        idempotency_key=new.idempotency_key and _digest(new.idempotency_key),
        request_hash=new.idempotency_key and new.request_hash,
        client_key=new.client_key,
    )
    sql.insert(session)
    entries = [Entry(Record.of(1, Start(session.model)), now_ms(), holder and Note(worker=holder.name))]
    insert([Append(session, entries)])
    return Created(session, holder and Claim(session, Progress(entries), interrupted=False))
