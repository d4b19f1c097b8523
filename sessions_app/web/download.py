"""A file that is made while it is sent, so that neither a large file nor a slow reader costs memory."""

from collections.abc import Callable, Iterable
from itertools import chain

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from . import visit
from .pieces import in_chunks, pulled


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
