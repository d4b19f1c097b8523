"""Starting a session, and finding one."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from asgiref.sync import sync_to_async
from django.http import HttpRequest
from msgspec import UNSET, UnsetType

from ..conf import config
from ..errors import TooLarge
from ..protocol.request import File
from ..protocol.text import byte_length
from ..runtime.from_threads import hint
from ..store import access, uploads
from ..store.access import Caller
from ..store.create import create, earlier
from ..store.intake import Ask, WhenBusy, check_file_count, prepare
from ..web.callers import marked, remember_for_guest
from .callers import caller_of
from .handle import SessionHandle, in_transaction

Id = UUID | str


def start(
    prompt: str = "",
    *,
    user: Any = UNSET,
    conversation_id: Id | None = None,
    parent_id: Id | UnsetType | None = UNSET,
    model: str | None = None,
    idempotency_key: str = "",
    assistant: str | None = None,
    subject: Any = None,
    context: Any = UNSET,
    scope: object = None,
    files: Sequence[Any] = (),
    when_busy: WhenBusy = "refuse",
    background: bool = False,
    request: HttpRequest | None = None,
    data: dict[str, Any] | None = None,
) -> SessionHandle:
    """Store a session for a worker to answer, once the caller's transaction has committed.

    With `request` and `data`, the assistant's hooks give the subject and the context, as over HTTP.
    Each of `files` is a `Path`, an open file, a Django `File`, or an upload or its id.
    """
    caller = caller_of(user, scope, request)
    if data is not None if request is None else subject is not None or context is not UNSET:
        raise TypeError("Give either request= and data=, or subject= and context=.")
    if isinstance(prompt, str) and byte_length(prompt) > config().max_body_bytes:
        raise TooLarge(config().max_body_bytes)
    check_file_count(len(files))
    uploader = marked(request, caller) if request is not None and files else caller
    ask = Ask(
        caller=caller,
        prompt=prompt,
        files=[_stored(uploader, each) for each in files],
        conversation_id=access.optional_id(conversation_id, "conversation"),
        parent_id=parent_id if parent_id is UNSET else access.optional_id(parent_id, "parent session"),
        model=model,
        idempotency_key=idempotency_key and f"python {caller.owner_id}\n{idempotency_key}",
        assistant=assistant,
        data=data,
        when_busy=when_busy,
        from_python=True,
        background=background,
        subject=subject,
        context=context,
    )
    # Workers cannot see a cancel before the caller commits, so in a transaction nothing gives way unasked.
    session = earlier(ask) or create(prepare(ask, request), replace_waiting=not in_transaction()).session
    if request is not None and not caller.user:
        remember_for_guest(request, session)
    hint("work", session.id)
    hint("owner", caller.owner_id)
    return SessionHandle(session.id, session.conversation_id, session.owner_id, caller)


def _stored(caller: Caller, file: Any) -> UUID:
    if isinstance(file, str | UUID):
        return access.parse_id(file, "file. A path must be given as a Path")
    return UUID((file if isinstance(file, File) else uploads.save(caller, file)).id)


def get(
    session_id: Id, *, user: Any = UNSET, scope: object = None, request: HttpRequest | None = None
) -> SessionHandle:
    """A session that the user may read. Any other is as unknown as one that does not exist."""
    caller = caller_of(user, scope, request)
    session = access.session(caller, access.parse_id(session_id))
    return SessionHandle(session.id, session.conversation_id, session.owner_id, caller)


astart = sync_to_async(start)
aget = sync_to_async(get)
