"""A chat: a conversation as the AI SDK and AG-UI see it, under their id and as a list of messages.

The log is the history. The client's list only says which session a new prompt follows.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.http import HttpRequest, HttpResponse

from ...errors import BadRequest, NotFound
from ...models import Session
from ...protocol.fold import Answer, Fold
from ...protocol.front_end import FrontEnd
from ...protocol.phases import LIVE_PHASES, Phase
from ...protocol.text import clean
from ...store import access, chats
from ...store.access import Caller
from ...store.chats import Link
from ...store.intake import Ask
from .. import sessions
from ..callers import GUEST_KEY_LENGTH, guest_secret
from ..endpoint import json_reply
from ..routes import URGENT, on
from .prompts import Prompt
from .replies import Output, Reply, conclude, decide
from .requests import KEY_LENGTH, Unsupported

UUID_LENGTH = 36
UNKNOWN_HISTORY = (
    "The history has an assistant's message, {}, that this server does not have in this chat, so the model"
    " would not see it. Start a new chat, or send only the new message."
)


class Message(NamedTuple):
    id: str
    role: str
    empty: bool = False

    @property
    def session_id(self) -> UUID | None:
        """Every message that we make has an id that begins with its session's."""
        return None if self.role == "user" else _uuid(self.id[:UUID_LENGTH])


class Choice(NamedTuple):
    """What a client says beside its prompt."""

    model: str | None
    assistant: str | None
    data: dict[str, Any]
    front_end: FrontEnd


def prompt_id(session: Session | Link) -> str:
    """The id of the user's message that a session answers."""
    return session.client_key or f"{session.id}-prompt"


class Chat:
    def __init__(
        self, request: HttpRequest, caller: Caller, chat_id: str, posted: Sequence[Message] = ()
    ) -> None:
        """A chat that is unknown, or another's, is an empty one."""
        if len(chat_id) > KEY_LENGTH:
            raise BadRequest(f"A chat's id may have at most {KEY_LENGTH} characters.")
        chat_id = clean(chat_id)
        self._request = request
        self._caller = caller
        self._posted = posted
        self._key = self._key_of(chat_id)
        found = chats.by_key(caller, self._key)
        self._unkeyed_id = None if found else self._find_without_key(chat_id)
        found = found or self._unkeyed_id
        self._links = {link.id: link for link in chats.links(found)} if found else {}
        self.newest = next(reversed(self._links.values()), None)

    def _key_of(self, chat_id: str) -> str:
        if self._caller.user:
            return chat_id
        # Guests share one owner and may all choose the same id, so it counts only with a secret.
        request = self._request
        if (secret := request.headers.get("X-Guest-Key")) is None:
            secret = guest_secret(request)
        elif len(secret) < GUEST_KEY_LENGTH:
            raise BadRequest(f"X-Guest-Key must be random, and have {GUEST_KEY_LENGTH} characters or more.")
        return hashlib.sha256(f"{secret}\n{chat_id}".encode()).hexdigest()

    def _find_without_key(self, chat_id: str) -> UUID | None:
        """By the random ids that we gave out: the conversation's own, or an answer's."""
        if (conversation_id := _uuid(chat_id)) and chats.by_id(self._caller, conversation_id):
            return conversation_id
        last_answer = next(filter(None, (message.session_id for message in reversed(self._posted))), None)
        found = last_answer and chats.by_session(self._caller, last_answer)
        if found and self._caller.user:
            raise Unsupported("going on from another chat's answer", "Send it under that chat's id.")
        return found

    def session_of(self, message: Message) -> UUID:
        if not message.session_id or message.session_id not in self._links:
            raise NotFound("answer in this chat. To start one, end the messages with the user's")
        return message.session_id

    def session_named(self, message_id: str | None) -> Session:
        """The session of this answer or user's message, or without an id the newest."""
        by_id = {key: link for link in self._links.values() for key in (str(link.id), prompt_id(link))}
        if not (link := by_id.get(message_id) if message_id else self.newest):
            raise NotFound("message in this chat")
        return access.session(self._caller, link.id)

    def answer(self, session_id: UUID) -> tuple[Session, Answer]:
        return chats.answer(self._caller, session_id)

    def branch(self, last_id: UUID | None) -> list[UUID]:
        """This session and those that it follows, oldest first."""
        ids, link = [], self._links.get(last_id) if last_id else None
        while link:
            ids.append(link.id)
            link = self._links.get(link.parent_id) if link.parent_id else None
        return ids[::-1]

    def reply(self, session_id: UUID, answer: Answer, replies: Iterable[Reply]) -> None:
        """A client sends every output that it holds. Only those that the answer waits for count."""
        awaited = _awaited_outputs(answer)
        news = [each for each in replies if not isinstance(each, Output) or each.call_id in awaited]
        decide(self._caller, session_id, news)

    def ask(
        self, prompt: Prompt, choice: Choice, attempt: str, outputs: Iterable[Output] = ()
    ) -> tuple[Session, Answer | None]:
        """Answer the last posted message. With an `Answer`, this request repeats the one that began it.

        Requests with the same `attempt`, if the protocol gives one, get the same session.
        """
        new = Ask(
            caller=self._caller,
            prompt=prompt.text,
            files=prompt.files,
            model=choice.model,
            assistant=choice.assistant,
            data=choice.data,
            front_end=choice.front_end,
            conversation_id=self._unkeyed_id,
            conversation_key="" if self._unkeyed_id else self._key,
            parent_id=self._parent(),
            client_key=self._posted[-1].id,
        )
        if attempt:
            new.idempotency_key = repr(
                ("chat", new.caller.owner_id, attempt, new.client_key, new.request_hash)
            )
        session_id = self._running_twin(new)
        if not session_id:
            if self.newest and self.newest.phase == Phase.WAITING:
                awaited = _awaited_outputs(self.answer(self.newest.id)[1])
                conclude(self._caller, self.newest.id, [each for each in outputs if each.call_id in awaited])
            session = sessions.start(self._request, new)
            if session.id == new.id:
                return session, None
            session_id = session.id
        return self.answer(session_id)

    def _parent(self) -> UUID | None:
        by_prompt = {prompt_id(link): link for link in self._links.values()}
        *earlier, last = self._posted
        edited = by_prompt.get(last.id)
        for message in earlier:
            if message.role == "assistant" and not message.empty and message.session_id not in self._links:
                raise BadRequest(UNKNOWN_HISTORY.format(message.id), "unknown_history")
        for message in reversed(earlier):
            if message.session_id in self._links:
                return message.session_id
            if message.role == "user" and message.id in by_prompt:
                return by_prompt[message.id].id
        # A client may send its last message alone.
        return edited.parent_id if edited else self.newest and self.newest.id

    def _running_twin(self, new: Ask) -> UUID | None:
        """A client that lost its connection asks again, while its answer is still being written."""
        twin = self.newest
        if not twin or twin[1:] != (new.parent_id, new.client_key, Phase.STREAMING):
            return None
        session = access.session(new.caller, twin.id)
        asked = (session.prompt, [UUID(file.id) for file in session.asked.files])
        return twin.id if asked == (new.prompt, new.files) and new.model in (None, session.model) else None


@on(URGENT)
def stop(request: HttpRequest, caller: Caller, chat_id: str) -> HttpResponse:
    newest = Chat(request, caller, chat_id).newest
    if not newest or newest.phase not in LIVE_PHASES:
        return HttpResponse(status=204)
    return json_reply({"phase": sessions.stop(caller, newest.id)}, 202)


def _awaited_outputs(answer: Answer) -> set[str]:
    return {call.tool_call_id for call in Fold(answer).open_calls if call.front_end}


def _uuid(text: str) -> UUID | None:
    with contextlib.suppress(ValueError):
        return UUID(text)
    return None
