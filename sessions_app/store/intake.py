"""From what a caller asks to a session that is ready to store: the checks, and the assistant's request hooks.

This runs on the request's own thread, under the host's middleware. It stores nothing.
"""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator
from typing import Any, Literal, get_args
from uuid import UUID, uuid4

import msgspec
from django.conf import settings
from django.core import exceptions
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.http import Http404, HttpRequest
from django.utils import timezone, translation
from msgspec import UNSET, UnsetType

from .. import assistants
from ..assistants import Assistant
from ..conf import Model, config
from ..errors import BadRequest, Forbidden, NotFound, Refusal
from ..models import NAME_LENGTH, Conversation, Session
from ..protocol.answer import decode_answer
from ..protocol.front_end import FrontEnd
from ..protocol.phases import Phase
from ..protocol.request import Attached, Request, Text
from ..protocol.text import clean, clean_json
from . import access, files
from .access import Caller, Place

logger = logging.getLogger(__name__)

WhenBusy = Literal["refuse", "queue", "interrupt"]

MOST_FILES = 10
DATA_BYTES = 2**16
CONTEXT_BYTES = 2**20
# What looking something up by a client's data raises, if that data is missing or of the wrong kind.
WRONG_DATA = (LookupError, ValueError, TypeError, ArithmeticError, exceptions.ValidationError)


class Ask(msgspec.Struct, kw_only=True):
    """What a caller asks for, through any interface."""

    caller: Caller
    prompt: Any = None
    files: list[UUID] = []  # of stored files
    conversation_id: UUID | None = None
    parent_id: UUID | UnsetType | None = UNSET  # unset: the conversation's newest session
    model: str | None = None
    assistant: str | None = None
    data: dict[str, Any] | None = None
    when_busy: WhenBusy = "refuse"
    continues: UUID | None = None  # a session whose cut answer is to go on, in place of a prompt
    idempotency_key: str = ""  # must say whose it is
    # A foreign client's own ids. The conversation of that key is created if it is missing.
    conversation_key: str = ""
    client_key: str = ""
    front_end: FrontEnd = FrontEnd()
    # Only Python code can set these.
    from_python: bool = False
    background: bool = False
    subject: Any = None
    context: Any = UNSET

    id: UUID = msgspec.field(default_factory=uuid4)

    def __post_init__(self) -> None:
        self.files = list(dict.fromkeys(self.files))
        check_file_count(len(self.files))
        if self.continues:
            if self.prompt or self.files:
                raise BadRequest("Send either a prompt or continues, not both.")
        elif not isinstance(self.prompt, str) or not self.prompt.replace("\ufeff", "").strip():
            if not (self.files and isinstance(self.prompt, str | None)):
                raise BadRequest("prompt is required", "prompt_required")
            self.prompt = ""
        self.prompt = clean(self.prompt or "")
        if self.when_busy not in get_args(WhenBusy):
            raise BadRequest(f"whenBusy must be one of: {', '.join(get_args(WhenBusy))}.")
        if self.parent_id and not (self.conversation_id or self.conversation_key):
            raise BadRequest("parentId needs the conversationId that it belongs to.")
        if self.subject is not None and not (
            isinstance(self.subject, models.Model) and self.subject.pk is not None
        ):
            raise BadRequest("subject must be a saved model instance.")

    @property
    def key_hash(self) -> str:
        scope = f"\n{self.caller.scope}" if self.caller.scope else ""
        return self.idempotency_key and _digest(self.idempotency_key + scope)

    @property
    def request_hash(self) -> str:
        """Stored with the key, so a field that is left out must not change it."""
        optional = {
            "assistant": self.assistant,
            "data": self.data and _json(self.data, "data", DATA_BYTES),
            "continues": self.continues,
            "files": self.files,
            "front end": self.front_end != FrontEnd() and self.front_end,
            "subject": self.subject is not None and place_of("", self.subject),
        }
        always = (self.prompt, self.conversation_id, self.conversation_key, self.parent_id, self.model)
        return _digest(repr((*always, *(item for item in optional.items() if item[1]))))


class NewSession(msgspec.Struct, kw_only=True):
    """An `Ask` that has passed every check that needs no lock."""

    ask: Ask
    conversation_id: UUID | None
    parent_id: UUID | UnsetType | None
    place: Place
    data: str
    request: Request
    model: str | None
    model_names: list[str]
    guest: bool


def prepare(ask: Ask, request: HttpRequest | None = None) -> NewSession:
    """Without a request, the subject and the context are those that `ask` gives."""
    caller = ask.caller
    cut = access.session(caller, ask.continues, "write") if ask.continues else None
    conversation = cut.conversation if cut else _conversation(ask)
    assistant = choose(conversation.assistant if conversation else ask.assistant, ask.from_python)
    model = ask.model or (cut.model if cut else None)
    if ask.model is not None or cut:
        _check_model(assistant, model)
    if cut and not can_continue(cut):
        message = "Only a model's own answer that was stopped, or cut off at its length limit, can go on."
        raise BadRequest(message, "cannot_continue")
    allowed = access.attachable(caller, ask.files, conversation) if ask.files else []
    attached = [Attached(files.described(each)) for each in allowed]
    _check_front_end(assistant, ask.front_end)
    data: dict[str, Any] = {}
    if request is None:
        place, context = place_of(assistant.name, ask.subject), _given_context(ask, conversation)
    else:
        data, place = _subject(assistant, request, ask.data or {}, conversation)
        with refusing(assistant, "get_context"):
            context = assistant.get_context(request, data)
    stored = Request(
        parts=cut.asked.parts if cut else [Text(ask.prompt), *attached],
        context=json.loads(_json(context, "context", CONTEXT_BYTES)),
        language=translation.get_language() or "",
        time_zone=getattr(timezone.get_current_timezone(), "key", ""),
        continues=str(cut.id) if cut else "",
        front_end=msgspec.structs.replace(cut.asked.front_end, tools=()) if cut else ask.front_end,
    )
    # Code that names nobody makes a guest's session only where it could as well be a visitor's.
    sites_own = caller.site and bool(ask.background or place.assistant or place.subject_type or caller.scope)
    return NewSession(
        ask=ask,
        conversation_id=conversation.id if conversation else None,
        parent_id=cut.parent_id if cut else ask.parent_id,
        place=place,
        data=_json(data, "data", DATA_BYTES) if data else "",
        request=stored,
        model=model,
        model_names=assistant.model_names,
        guest=not caller.user and (conversation.guest if conversation else not sites_own),
    )


def check_file_count(count: int) -> None:
    if count > MOST_FILES:
        raise BadRequest(f"A message may have at most {MOST_FILES} files.", "too_many_files")


def choose(name: str | None, from_python: bool = False) -> Assistant:
    """The assistant of this name, or the default one, if this kind of caller may use it."""
    reachable = assistants.names() if from_python else [each.name for each in assistants.offered()]
    if not name:
        name = next(iter(reachable), None) if assistants.names() else ""
    if name is None or (name and name not in reachable):
        choices = f" Choose from: {', '.join(reachable)}." if any(reachable) else ""
        raise BadRequest(f"There is no such assistant.{choices}", "unknown_assistant")
    assistant = assistants.find(name)
    assert assistant
    return assistant


def locate(request: HttpRequest, assistant: Assistant, data: dict[str, Any]) -> Place:
    """Where a client's data points, if the assistant lets this request go there."""
    _json(data, "data", DATA_BYTES)
    with refusing(assistant, "get_subject"):
        subject = assistant.get_subject(request, data)
    if subject is not None and not isinstance(subject, models.Model):
        raise TypeError(f"{type(assistant).__name__}.get_subject must return a model instance or None.")
    return place_of(assistant.name, subject)


def place_of(assistant: str, subject: models.Model | None) -> Place:
    if subject is None:
        return Place(assistant)
    return Place(assistant, label_of(type(subject)), str(subject.pk)[:NAME_LENGTH])


def label_of(model: type[models.Model]) -> str:
    return (model._meta.concrete_model or model)._meta.label_lower


def goes_on(assistant: Assistant, model: Model) -> bool:
    """Whether the tool loop answers: other code cannot be told to go on."""
    return not (
        model.producer or assistants.overrides(assistant, "answer") or assistant.agent or assistant.output
    )


def can_continue(session: Session) -> bool:
    """Whether an answer was cut short, and can be told to go on."""
    assistant, model = assistants.find(session.assistant), config().offered_models.get(session.model)
    if not (session.answer and assistant and model and goes_on(assistant, model)):
        return False
    answer = decode_answer(session.answer)
    return bool(answer.text.strip()) and (answer.phase is Phase.CANCELLED or answer.finish_reason == "length")


@contextlib.contextmanager
def refusing(assistant: Assistant | None = None, hook: str = "") -> Iterator[None]:
    """Turn the ways in which Django code says no into refusals. For a hook, wrong data is one too."""
    try:
        yield
    except Http404, exceptions.ObjectDoesNotExist:
        raise NotFound("subject" if assistant else "scope") from None
    except exceptions.PermissionDenied as error:
        raise Forbidden(str(error) or "You may not do this.") from None
    except WRONG_DATA as error:
        if not assistant:
            raise
        # It may as well be a fault in the hook, whose author must be able to find it.
        # Python prints a warning with no logging set up, but in production any client could cause one.
        level = logging.WARNING if settings.DEBUG else logging.INFO
        logger.log(level, "%s.%s refused its data.", type(assistant).__name__, hook, exc_info=True)
        missing = error.args[0] if isinstance(error, KeyError) and error.args else None
        what = f"lacks {str(missing)[:100]!r}" if missing else f"is wrong ({type(error).__name__})"
        raise BadRequest(f"The data for this assistant {what}.", "bad_data") from None


def _conversation(ask: Ask) -> Conversation | None:
    if ask.conversation_id:
        return access.conversation(ask.caller, ask.conversation_id, "write")
    found = access.keyed(ask.caller, ask.conversation_key).first() if ask.conversation_key else None
    return found and access.require(ask.caller, "write", found, "conversation")


def _check_model(assistant: Assistant, model: str | None) -> None:
    if model not in assistant.model_names:
        choices = ", ".join(assistant.model_names)
        raise BadRequest(f"There is no such model. Choose from: {choices}.", "unknown_model")


def _check_front_end(assistant: Assistant, given: FrontEnd) -> None:
    for what, sent, attribute in [
        ("`tools` from a front end", given.tools, "allow_front_end_tools"),
        ("`instructions` or a system message", given.instructions, "allow_front_end_instructions"),
        ("earlier answers that it did not give", given.history, "allow_front_end_instructions"),
    ]:
        if sent and not getattr(assistant, attribute):
            message = f"This assistant does not take {what}. Leave that out, or set `{attribute}` on it."
            raise BadRequest(message, "unsupported")


def _subject(
    assistant: Assistant, request: HttpRequest, sent: dict[str, Any], conversation: Conversation | None
) -> tuple[dict[str, Any], Place]:
    """The data for `get_context`, which `get_subject` has always seen first, and the place."""
    if not conversation:
        return sent, locate(request, assistant, sent)
    first: dict[str, Any] = json.loads(conversation.data or "{}")
    kept = Place(assistant.name, conversation.subject_type, conversation.subject_id)
    # Data that points elsewhere would give the context of another subject.
    if sent and locate(request, assistant, first | sent) == kept:
        return first | sent, kept
    if first:
        locate(request, assistant, first)  # the caller may have lost their right to the subject
    return first, kept


def _given_context(ask: Ask, conversation: Conversation | None) -> Any:
    if ask.context is not UNSET:
        return ask.context
    newest = (
        conversation and conversation.sessions.order_by("-number").values_list("request", flat=True).first()
    )
    return Request.from_columns("", newest or "").context


def _json(value: Any, what: str, most_bytes: int) -> str:
    try:
        text = json.dumps(clean_json(value), cls=DjangoJSONEncoder, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRequest(f"The {what} must be JSON: {error}") from None
    if len(text.encode()) > most_bytes:
        raise Refusal(413, "too_large", f"The {what} is larger than the limit of {most_bytes:,} bytes.")
    return text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
