"""The sources that a server reports with its reply. What has an unknown shape is skipped."""

from typing import Any

from ...protocol.sources import Source
from .chunks import Chunk

MOST_ANNOTATIONS = 1000


class Citations:
    def __init__(self) -> None:
        self._urls: list[Any] = []
        self._results: list[Any] = []
        self._annotated: dict[str, Source] = {}

    def take_lists(self, chunk: Chunk) -> None:
        """Perplexity's: a chunk has the whole lists, and the text's `[1]` means the first of them."""
        self._urls = _items(chunk.citations) or self._urls
        self._results = _items(chunk.search_results) or self._results

    def annotate(self, annotations: Any) -> None:
        """OpenAI's and OpenRouter's: one for each place in the text that uses a page."""
        for annotation in _items(annotations):
            match annotation:
                case {"url_citation": {"url": str(url)} as page} if len(self._annotated) < MOST_ANNOTATIONS:
                    self._annotated.setdefault(url, _source(page))

    def sources(self) -> list[Source]:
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
