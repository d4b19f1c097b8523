"""A file that is made while it is sent, so that neither a large file nor a slow reader costs memory."""

import unicodedata
from collections.abc import Callable, Iterable
from itertools import chain

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from . import visit
from .pieces import in_chunks, pulled

NAME_BYTES = 240  # file systems allow 255, and a browser may add " (1)"
_NOT_IN_NAMES = set('\\/:*?"<>|\ufeff')
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def download(
    request: HttpRequest,
    pieces: Iterable[str | bytes],
    name: str,
    content_type: str,
    before_streaming: Callable[[], None] = lambda: None,
) -> HttpResponseBase:
    """A file of more than one chunk is streamed, unless `before_streaming` refuses."""
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    chunks = in_chunks(pieces)
    first, second = next(chunks), next(chunks, None)
    if second is None:
        return HttpResponse(first, content_type, headers=headers)
    before_streaming()
    chunks = chain([first, second], chunks)
    # Our handler would read a synchronous body whole, as WSGI and Django's test clients would any other.
    body = pulled(chunks) if visit.KEY in getattr(request, "scope", {}) else chunks
    return StreamingHttpResponse(body, content_type=content_type, headers=headers)


def file_name(title: str) -> str:
    """The title, without what a file system refuses or what could disguise the file's type."""

    def is_safe(character: str) -> bool:
        control = (
            unicodedata.category(character) == "Cc" or unicodedata.bidirectional(character) in _REORDERING
        )
        return not control and character not in _NOT_IN_NAMES

    words = "".join(character if is_safe(character) else " " for character in title).split()
    return " ".join(words).encode()[:NAME_BYTES].decode(errors="ignore").strip(". ")
