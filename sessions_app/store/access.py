"""The one place that decides who may see and do what, for every interface.

What a caller may not read is as unknown as what does not exist. These functions call the host's `can`
and `has_perm`, so they run on the request's own thread, and outside our transactions.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.auth.models import Permission
from django.db.models import Q, QuerySet

from .. import assistants
from ..assistants import Action
from ..conf import config
from ..errors import BadRequest, Forbidden, NotFound
from ..models import NAME_LENGTH, Conversation, Session, StoredFile
from ..protocol.text import clean
from . import files
from .guests import Marks
from .prepared import first, prepared

OwnerId = Any  # the user model's primary key, or None


class Caller(NamedTuple):
    """Who acts, and in which scope."""

    user: Any  # None for a guest, whose only key to a conversation is its random id
    scope: str | None = ""  # None for Python code that names no scope
    site: bool = False  # Python code that acts for nobody, and so also reaches what has no owner
    remembered: Sequence[str] = ()  # the conversations that a guest's browser has started
    marks: Marks | None = None  # a guest's, whose share of the limits follows them

    @property
    def owner_id(self) -> OwnerId:
        return None if self.user is None else self.user.pk

    @property
    def name(self) -> str:
        """As the log names whoever decided or stopped."""
        if self.user:
            return clean(str(self.user.get_username()))[:NAME_LENGTH]
        return "(site)" if self.site else "(guest)"


class Place(NamedTuple):
    """An assistant and a subject: what an embedded chat is about."""

    assistant: str
    subject_type: str = ""
    subject_id: str = ""


class Listing(NamedTuple):
    """A list's candidates. Only those that pass `readable` may be shown."""

    candidates: QuerySet[Conversation]
    readable: Callable[[Conversation], bool]
    scope: str
    owner_id: OwnerId  # of them all, if that is one user


def parse_id(text: object, what: str = "session") -> UUID:
    try:
        return UUID(str(text))
    except ValueError:
        raise NotFound(what) from None


def optional_id(text: object, what: str) -> UUID | None:
    return None if text is None else parse_id(text, what)


def checked_scope(scope: object) -> str:
    text = "" if scope is None else str(scope)
    if len(text) > NAME_LENGTH or text != clean(text):  # cut short or cleaned, two tenants could become one
        raise BadRequest(f"A scope must be text of at most {NAME_LENGTH} characters.", "bad_scope")
    return text


def may(caller: Caller, action: Action, conversation: Conversation) -> bool:
    if not _in_scope(caller, conversation):
        return False
    if not caller.user:
        return conversation.guest or (caller.site and conversation.owner_id is None)
    assistant = assistants.find(conversation.assistant) or assistants.Assistant()
    return bool(assistant.can(caller.user, action, conversation))


def may_decide(caller: Caller, conversation: Conversation, approver: str) -> bool:
    """An approver needs only the permission and the scope: they see the call, not the conversation."""
    if not approver:
        return may(caller, "write", conversation)
    return bool(caller.user and _in_scope(caller, conversation) and caller.user.has_perm(approver))


def permission_name(permission: str) -> str | None:
    """Its name for people, if the database has such a permission."""
    app_label, _, codename = permission.partition(".")
    known = Permission.objects.filter(content_type__app_label=app_label, codename=codename)
    return known.values_list("name", flat=True).first()


def _in_scope(caller: Caller, conversation: Conversation) -> bool:
    if conversation.hidden:
        return False
    if caller.scope is None:
        return conversation.owner_id == caller.owner_id or not (conversation.scope or config().scope)
    return conversation.scope == caller.scope


def require(caller: Caller, action: Action, found: Conversation | None, what: str) -> Conversation:
    if found and may(caller, action, found):
        return found
    if found and action == "write" and may(caller, "read", found):
        raise Forbidden("You may read this conversation, but not write in it.", "read_only")
    raise NotFound(what)


def conversation(caller: Caller, conversation_id: UUID, action: Action = "read") -> Conversation:
    return require(caller, action, first(_conversation(key=conversation_id)), "conversation")


@prepared
def _conversation(*, key: UUID) -> QuerySet[Conversation]:
    return Conversation.objects.filter(id=key)


def session(caller: Caller, session_id: UUID, action: Action = "read") -> Session:
    """With its conversation, and without the columns that only search and history read."""
    found = (
        Session.objects.select_related("conversation").defer("text", "notes").filter(id=session_id).first()
    )
    require(caller, action, found.conversation if found else None, "session")
    assert found
    return found


def require_session(caller: Caller, session_id: UUID, action: Action = "read") -> Conversation:
    """The same check without loading the session. Returns its conversation."""
    return require(caller, action, conversation_of(session_id), "session")


def conversation_of(session_id: UUID) -> Conversation | None:
    """Unchecked: pass it to `may`, `may_decide` or `require`."""
    return first(_conversation_of(key=session_id))


@prepared
def _conversation_of(*, key: UUID) -> QuerySet[Conversation]:
    return Conversation.objects.filter(id=Session.objects.filter(id=key).values("conversation")[:1])


def file(caller: Caller, file_id: UUID) -> StoredFile:
    found = files.present().filter(id=file_id).first()
    if not (found and _may_read_file(caller, found)):
        raise NotFound("file")
    return found


def attachable(caller: Caller, file_ids: Sequence[UUID], to: Conversation | None) -> list[StoredFile]:
    """The caller's own uploads, and those that the conversation has already, as for an edit."""
    found = files.present().in_bulk(file_ids)
    there = set(to.attachments.filter(file__in=file_ids).values_list("file_id", flat=True)) if to else ()
    for file_id in file_ids:
        each = found.get(file_id)
        if not (each and (file_id in there or (_uploaded(caller, each) and _may_read_file(caller, each)))):
            raise NotFound("file")
    return [found[file_id] for file_id in file_ids]


def own_file(caller: Caller, digest: str) -> StoredFile | None:
    """One that the caller has given before. Another guest's would be a key to their conversation's file."""
    if not (caller.user or caller.site or caller.marks):
        return None
    browser = caller.marks.browser if caller.marks else ""
    same = files.present().filter(owner=caller.owner_id, digest=digest, browser=browser)
    return next((each for each in same if _uploaded(caller, each) and _may_read_file(caller, each)), None)


def _uploaded(caller: Caller, found: StoredFile) -> bool:
    return found.owner_id == caller.owner_id and bool(caller.user or caller.site or found.guest)


def _may_read_file(caller: Caller, found: StoredFile) -> bool:
    """Once it is attached, the conversations decide, also for whoever uploaded it."""
    if found.expires_at:
        return _uploaded(caller, found) and caller.scope in (None, found.scope)
    return any(may(caller, "read", each) for each in Conversation.objects.filter(attachments__file=found))


def keyed(caller: Caller, client_key: str) -> QuerySet[Conversation]:
    """The caller's own conversation, if there is one, that a foreign client knows by this key."""
    # The redundant `gt` lets SQLite use the partial index.
    own = Conversation.objects.filter(owner=caller.owner_id, scope=caller.scope or "", hidden=False)
    return own.filter(client_key=client_key, client_key__gt="")


def listed(caller: Caller, place: Place | None = None) -> Listing:
    """The caller's own conversations; at a place, all there that the caller may read."""
    scope = caller.scope or ""
    # Given `=`, SQLite prefers the scope's index to the owner's, and reads through everyone's conversations.
    in_scope = Q(scope=scope) if place else Q(scope__range=(scope, scope))
    among = Conversation.objects.filter(in_scope, hidden=False, background=False)
    own = Q(owner=caller.owner_id) if caller.user else Q(guest=True, id__in=caller.remembered)
    shared = False
    if place is None:
        among = among.filter(own, assistant__in=["", *(each.name for each in assistants.offered())])
    else:
        assistant = assistants.find(place.assistant)
        here = Q(assistant=place.assistant, subject_type=place.subject_type, subject_id=place.subject_id)
        if place.subject_type:
            here &= Q(subject_type__gt="")
        elif place.assistant == assistants.default_name():
            here |= own & Q(assistant="", subject_type="")  # from before the site had assistants
        shared = bool(caller.user and assistant and assistants.overrides(assistant, "can"))
        among = among.filter(here if shared else here & own)
    owner_id = None if shared else caller.owner_id
    return Listing(among, lambda each: may(caller, "read", each), scope, owner_id)
