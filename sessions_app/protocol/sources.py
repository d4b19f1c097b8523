"""Where an answer came from: made safe to show, and told to the model by number."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .answer import Answer, ToolPart
from .citations import NUMBER, Rewriter
from .text import clean

TITLE_LENGTH = 300
SNIPPET_LENGTH = 2000
URL_LENGTH = 4000
HEADING = "Sources. Cite each that you use by its number, like [{}]:"
EARLIER_HEADING = "Sources of this earlier answer. From now on, refer to them by title, never by number:"
CITED_TITLE_LENGTH = 60

# A browser takes `//host` and `/\host` for another site, and skips control characters in a scheme.
_LINK = re.compile(r"(?:https?://[^/\\]|/(?![/\\]))[^\x00-\x1f\x7f]*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Source:
    """Where something was found. It is shown as a link, and never fetched."""

    title: str
    url: str = ""
    snippet: str = ""


def safe(source: Source) -> Source:
    """Plain, bounded text. An address that is no web link, such as a script's, is not kept as one."""
    url = clean(str(source.url or "")).strip("\ufeff \t\r\n")
    title = _line(source.title, TITLE_LENGTH) or _line(url, TITLE_LENGTH) or "…"
    link = url.replace(" ", "%20") if len(url) <= URL_LENGTH and _LINK.fullmatch(url) else ""
    return Source(title, link, _line(source.snippet, SNIPPET_LENGTH))


def _line(value: object, most: int) -> str:
    text = " ".join(clean(str(value or "")).replace("\ufeff", "").split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def distinct(sources: Iterable[Source]) -> list[Source]:
    return list(dict.fromkeys(map(safe, sources)))


def told(call: ToolPart, answer: Answer, earlier: bool = False) -> str:
    """A call's result as the model gets it. In a later answer, its numbers would name other sources."""
    if not call.source_ids:
        return call.output or ""
    known = {source.source_id: source for source in answer.sources}
    lines = [EARLIER_HEADING if earlier else HEADING.format(call.source_ids[0])]
    for source in filter(None, map(known.get, call.source_ids)):
        link, snippet = source.url and f" ({source.url})", source.snippet and f": {source.snippet}"
        mark = "-" if earlier else f"[{source.source_id}]"
        lines.append(f"{mark} {source.title}{link}{snippet}")
    return "\n\n".join(filter(None, [call.output, "\n".join(lines)]))


def cited_by_title(text: str, answer: Answer) -> str:
    """An earlier answer's text, without numbers that the model could use again."""
    titles = {source.source_id: _line(source.title, CITED_TITLE_LENGTH) for source in answer.sources}

    def by_title(citation: str) -> str:
        numbers = NUMBER.findall(citation)
        return f"({'; '.join(titles[each] for each in numbers)})" if titles.keys() >= {*numbers} else citation

    return Rewriter(by_title).feed(text, last=True)
