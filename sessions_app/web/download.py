"""A file that is made while it is sent, so that neither a large file nor a slow reader costs memory."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from ..store.access import Caller
from .callers import identify
from .pieces import in_chunks, pulled
from .visit import KEY, Check, Permit, Who
from .waiting import count_stream


class Reader(NamedTuple):
    """A download is broken off once `who` no longer finds this caller, or `check` refuses."""

    caller: Caller
    check: Check
    who: Who = identify


def download(
    request: HttpRequest,
    reader: Reader,
    pieces: Iterable[str | bytes],
    name: str,
    content_type: str,
    counted: bool = True,
) -> HttpResponseBase:
    """A file of more than one chunk is streamed, and if `counted` is one of the reader's streams."""
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    chunks = in_chunks(pieces)
    first, second = next(chunks), next(chunks, None)
    if second is None:
        return HttpResponse(first, content_type, headers=headers)
    chunks = chain([first, second], chunks)
    if not (visit := getattr(request, "scope", {}).get(KEY)):  # WSGI, or one of Django's test clients
        return StreamingHttpResponse(chunks, content_type, headers=headers)
    if counted:
        count_stream(request, reader.caller)
    visit.permit = Permit(reader.caller, None, reader.check, None, reader.who)
    return StreamingHttpResponse(pulled(chunks), content_type, headers=headers)
