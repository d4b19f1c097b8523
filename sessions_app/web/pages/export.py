"""A conversation as a file: every branch as JSON, or one as Markdown. It is made while it is sent."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote
from uuid import UUID

import msgspec
from django.http import HttpRequest, HttpResponseBase
from django.utils import translation
from django.utils.translation import gettext as _

from ...errors import NotFound
from ...files.names import file_name
from ...models import Conversation, Session
from ...protocol.answer import FileItem, SourceItem
from ...protocol.cards import CARD, PROGRESS
from ...protocol.fold import Answer, InputPart, Part, ReasoningPart, TextPart
from ...protocol.phases import LIVE_PHASES, Phase
from ...protocol.request import File
from ...store import access, log
from ...store.access import Caller
from ...store.branches import Tree
from ..callers import visitor
from ..conversations import summary
from ..download import Reader, download
from .access import conversation_of, page_view
from .safe_markdown import escaped, fenced, harmless

MOST_INDENTS = 12

Block = str | Iterable[str]


@page_view
def export(request: HttpRequest, caller: Caller, conversation_id: str, kind: str) -> HttpResponseBase:
    conversation = conversation_of(caller, conversation_id)
    name = f"{file_name(conversation.title) or 'conversation'}.{kind}"
    reader = Reader(caller, lambda _, again: conversation_of(again, conversation_id), visitor)
    if kind == "json":
        ids = list(conversation.sessions.order_by("number").values_list("id", flat=True))
        return download(request, reader, _json(conversation, ids), name, "application/json")
    if kind != "md":
        raise NotFound("format: choose md or json")
    tree = Tree(conversation.id)
    leaf = tree.leaf(access.optional_id(request.GET.get("branch") or None, "session"))
    ids = [node.id for node in tree.ending_at(leaf.id, leaf.number)]
    pieces = _markdown(conversation, ids, translation.get_language())
    return download(request, reader, pieces, name, "text/markdown; charset=utf-8")


def _json(conversation: Conversation, ids: list[UUID]) -> Iterator[str]:
    yield _readable(summary(conversation)).removesuffix("\n}") + ',\n  "sessions": ['
    for index, session in enumerate(log.sessions(ids)):
        yield ",\n    " if index else "\n    "
        yield _readable(log.snapshot(session)).replace("\n", "\n    ")
    yield "\n  ]\n}\n"


def _readable(value: Any) -> str:
    """Indented JSON, unless it is so deep that the indents would be most of it."""
    level = [value]
    for _depth in range(MOST_INDENTS):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [
            item for items in nested if not isinstance(items, str | int | float | None) for item in items
        ]
    return msgspec.json.format(msgspec.json.encode(value), indent=0 if level else 2).decode()


def _markdown(conversation: Conversation, ids: list[UUID], language: str | None) -> Iterator[str]:
    yield f"# {escaped(conversation.title)}\n"
    for session in log.sessions(ids):
        with translation.override(language):  # the request has ended, and this is another thread
            blocks = list(_turn(session))
        for block in blocks:
            yield "\n"
            yield from (block, "\n") if isinstance(block, str) else block


def _turn(session: Session) -> Iterator[Block]:
    answer = log.answer_of(session)
    yield "## " + _("You")
    if session.asked.files:
        yield "\n".join(map(_file, session.asked.files))
    if session.prompt:
        yield fenced(session.prompt, "text")
    yield f"## {escaped(answer.answered_by or session.model)}"
    for part in answer.parts:
        yield from _part(part)
    yield from _items(answer)
    if answer.output is not None:
        yield "**" + _("Output") + "**"
        yield fenced(_readable(answer.output), "json")
    if ending := _ending(answer):
        yield f"> {ending}"


def _part(part: Part) -> Iterator[Block]:
    if isinstance(part, TextPart):
        yield harmless(part.text)
    elif isinstance(part, ReasoningPart):
        yield "**" + _("Reasoning") + "**"
        yield fenced(part.text, "text")
    elif isinstance(part, InputPart):
        yield f"**{escaped(part.question)}** ({part.status})"
        if part.status == "answered":
            yield fenced(_readable(part.value), "json")
    else:
        yield f"**{escaped(part.name)}** ({'undecided' if part.undecided else part.status})"
        yield fenced(_readable(part.input), "json")
        if part.output is not None:
            yield fenced(part.output, "text")


def _items(answer: Answer) -> Iterator[Block]:
    """A card is given as its values, since the file holds no HTML."""
    for datum in answer.data:
        if datum.data_id.startswith(CARD):
            yield f"**{escaped(datum.value['text'] or datum.name)}**"
            yield fenced(_readable(datum.value["values"]), "json")
        elif not datum.data_id.startswith(PROGRESS):
            yield f"**{escaped(datum.name)}**"
            yield fenced(_readable(datum.value), "json")
    lines = [_file(file) for file in answer.output_files]
    if lines := lines + [_source(source) for source in answer.sources]:
        yield "\n".join(lines)


def _file(file: File | FileItem) -> str:
    return f"- {escaped(file.name)} ({escaped(file.media_type)})"


def _source(source: SourceItem) -> str:
    title, url = escaped(source.title), quote(source.url, safe="%/:?#[]@!$&'()*+,;=")
    link = f"[{title}](<{url}>)" if url else title
    return f"- {escaped(f'[{source.source_id}]')} {link}{source.snippet and ': '}{escaped(source.snippet)}"


def _ending(answer: Answer) -> str:
    if answer.error:
        return _("The answer failed.") + " " + escaped(answer.error.message)
    if answer.phase == Phase.CANCELLED:
        return _("Stopped.")
    if answer.phase in LIVE_PHASES:
        return _("This answer had not ended.")
    if answer.finish_reason == "length":
        return _("The answer was cut off at the model’s length limit.")
    if answer.finish_reason == "content_filter":
        return _("The answer was cut off by the model’s content filter.")
    return ""
