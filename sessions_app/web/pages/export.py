"""A conversation as a file: every branch as JSON, or one as Markdown."""

import json
import re
from collections.abc import Iterator

import msgspec
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.utils.translation import gettext as _

from ...errors import NotFound
from ...models import Conversation
from ...protocol.fold import Answer, ReasoningPart, TextPart
from ...protocol.phases import LIVE_PHASES, Phase
from ...store import access, log
from ...store.access import Caller
from ...store.branches import Tree
from ..conversations import whole
from .access import conversation_of, page_view

# An image or a tag would make a request when the file is previewed, so such text is shown as source.
MAY_FETCH = re.compile(r"!\[|<[A-Za-z/!?]")


@page_view
def export(request: HttpRequest, caller: Caller, conversation_id: str, kind: str) -> HttpResponse:
    conversation = conversation_of(caller, conversation_id)
    if kind == "json":
        body = msgspec.json.format(msgspec.json.encode(whole(caller, conversation.id)))
        response = HttpResponse(body, "application/json")
    elif kind == "md":
        text = "\n\n".join(_markdown(conversation, request.GET.get("branch")))
        response = HttpResponse(f"{text}\n", "text/markdown; charset=utf-8")
    else:
        raise NotFound("format: choose md or json")
    name = slugify(conversation.title, allow_unicode=True)[:60] or "conversation"
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.{kind}") or ""
    return response


def _markdown(conversation: Conversation, branch: str | None) -> Iterator[str]:
    tree = Tree(conversation)
    leaf = tree.leaf(access.parse_id(branch) if branch else None)
    ids = [node.id for node in tree.ending_at(leaf.id, leaf.number)]
    yield f"# {_escaped(conversation.title)}"
    for session in conversation.sessions.filter(id__in=ids).defer("text", "notes").order_by("number"):
        yield f"## {_('You')}"
        yield _fenced(session.prompt, "text")
        yield f"## {_escaped(session.model)}"
        yield from _answer(log.answer_of(session))


def _answer(answer: Answer) -> Iterator[str]:
    for part in answer.parts:
        if isinstance(part, TextPart):
            yield _fenced(part.text, "markdown") if MAY_FETCH.search(part.text) else _closed(part.text)
        elif isinstance(part, ReasoningPart):
            yield f"**{_('Reasoning')}**"
            yield _fenced(part.text, "text")
        else:
            yield f"**{_escaped(part.name)}** ({part.status})"
            yield _fenced(json.dumps(part.input, ensure_ascii=False, indent=2), "json")
            if part.output is not None:
                yield _fenced(part.output, "text")
    if answer.error:
        yield f"> {_('The answer failed.')} {_escaped(answer.error.message)}"
    elif answer.phase == Phase.CANCELLED:
        yield f"> {_('Stopped.')}"
    elif answer.phase in LIVE_PHASES:
        yield f"> {_('This answer had not ended.')}"
    elif answer.finish_reason == "length":
        yield f"> {_('The answer was cut off at the model’s length limit.')}"
    elif answer.finish_reason == "content_filter":
        yield f"> {_('The answer was cut off by the model’s content filter.')}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#&~$|]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}{language}\n{text}\n{fence}"


def _closed(markdown: str) -> str:
    """Close a code fence that was left open, which would swallow the rest of the file."""
    opener = ""
    for fence, rest in re.findall(r"^ {0,3}(`{3,}(?!.*`)|~{3,})(.*)$", markdown, re.MULTILINE):
        if not opener:
            opener = fence
        elif fence.startswith(opener) and not rest.strip():
            opener = ""
    return f"{markdown}\n{opener}".strip("\n")
