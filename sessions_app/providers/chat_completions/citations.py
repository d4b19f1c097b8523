"""The sources that a server reports with its reply. What has an unknown shape is skipped."""

from typing import Any

from msgspec.structs import replace

from ...protocol.citations import NUMBER, Rewriter
from ...protocol.events import TextDelta
from ...protocol.sources import Source
from ..base import Finish, Output
from .chunks import Chunk

MOST_ANNOTATIONS = 1000


class Citations:
    def __init__(self, sources_before: int) -> None:
        self._sources_before = sources_before
        self.rewriter: Rewriter | None = None
        self._urls: list[Any] = []
        self._results: list[Any] = []
        self._annotated: dict[str, Source] = {}

    def take_lists(self, chunk: Chunk, text_began: bool) -> None:
        """Perplexity's: a chunk has the whole lists, and the text's `[1]` means the first of them."""
        self._urls = _items(chunk.citations) or self._urls
        self._results = _items(chunk.search_results) or self._results
        if self._sources_before and not (text_began or self.rewriter):
            self.rewriter = Rewriter(self._counted_on)

    def annotate(self, annotations: Any) -> None:
        """OpenAI's and OpenRouter's: one for each place in the text that uses a page."""
        for annotation in _items(annotations):
            match annotation:
                case {"url_citation": {"url": str(url)} as page} if len(self._annotated) < MOST_ANNOTATIONS:
                    self._annotated.setdefault(url, _source(page))

    def renumbered(self, outputs: list[Output], last: bool) -> list[Output]:
        """A server that sends its list with its first words counts from 1, and so is made to count on."""
        rewriter = self.rewriter
        assert rewriter
        said = [TextDelta(rewriter.feed(it.delta)) if isinstance(it, TextDelta) else it for it in outputs]
        return [*said, TextDelta(rewriter.feed("", last))]

    def _counted_on(self, citation: str) -> str:
        listed = len(self._urls or self._results)
        if not all(0 < int(number) <= listed for number in NUMBER.findall(citation)):
            return citation
        return NUMBER.sub(lambda number: str(int(number[0]) + self._sources_before), citation)

    def added_to(self, finish: Finish) -> Finish:
        if not (self._urls or self._results):
            return replace(finish, sources=self._sources(), cited_from=0) if self._annotated else finish
        first = self._sources_before + 1 if self.rewriter else 1
        return replace(finish, sources=self._sources(), cited_from=first)

    def _sources(self) -> list[Source]:
        results = [each for each in self._results if isinstance(each, dict)]
        pages = {str(each.get("url")): each for each in results}
        urls = [url for url in self._urls if isinstance(url, str)]
        numbered = [pages.get(url, {"url": url}) for url in urls] or results
        listed = {str(page.get("url")) for page in numbered}
        return [
            *map(_source, numbered),
            *(each for url, each in self._annotated.items() if url not in listed),
        ]


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _source(page: dict[str, Any]) -> Source:
    return Source(page.get("title", ""), page.get("url", ""), page.get("snippet") or page.get("content", ""))
