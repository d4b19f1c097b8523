"""The endpoints that take, give and discard files."""

from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path
from django.utils.http import content_disposition_header

from ..errors import BadRequest, Refusal
from ..models import StoredFile
from ..protocol.request import File
from ..store import access, file_bytes, files, uploads
from ..store.access import Caller
from .callers import marked
from .download import Reader, download
from .endpoint import endpoint, json_reply
from .routes import UPLOAD, on

# A browser runs none of these as a page. Any other type is served as mere bytes.
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
HARMLESS = (*PICTURES, "application/pdf", "text/plain", *uploads.TEXT_TYPES.values())
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache, no-transform",  # each use asks whether the caller may still read it
}


@on(UPLOAD)
def upload(request: HttpRequest, caller: Caller) -> HttpResponse:
    return json_reply(uploaded(request, caller), 201)


def uploaded(request: HttpRequest, caller: Caller) -> File:
    sent = request.FILES.getlist("file")
    if len(sent) != 1:
        raise BadRequest("Send one file, as multipart/form-data in the field 'file'.", "file_required")
    name = (sent[0].name or "").replace("%22", "'")  # how browsers send a quotation mark
    return uploads.save(marked(request, caller), sent[0], name, reuse=False)


def read(request: HttpRequest, caller: Caller, file_id: str) -> HttpResponseBase:
    file = access.file(caller, access.parse_id(file_id, "file"))
    return file_reply(request, file, Reader(caller, lambda _, again: access.file(again, file.id)))


def discard(request: HttpRequest, caller: Caller, file_id: str) -> HttpResponse:
    if not files.discard(access.file(caller, access.parse_id(file_id, "file")).id):
        raise Refusal(409, "attached", "A message has this file. It goes when its conversation is deleted.")
    return HttpResponse(status=204)


def file_reply(request: HttpRequest, file: StoredFile, reader: Reader) -> HttpResponseBase:
    """Access must have been checked. A large file counts as one of the reader's streams."""
    headers = HEADERS | {"ETag": f'"{file.id.hex}"'}
    response: HttpResponseBase
    if request.headers.get("If-None-Match") == headers["ETag"]:
        response = HttpResponse(status=304)
    else:
        media_type = file.media_type if file.media_type in HARMLESS else "application/octet-stream"
        # Previews are not counted: a page asks for all of its own at once.
        response = download(request, reader, _chunks(file), file.name, media_type, file.kind != "image")
        headers["Content-Length"] = str(file.size)
        headers["Content-Disposition"] = (
            content_disposition_header(media_type not in PICTURES, file.name) or ""
        )
    for name, value in headers.items():
        response[name] = value
    return response


def _chunks(file: StoredFile) -> Iterator[bytes]:
    with file_bytes.opened(file) as stream:
        yield from file_bytes.chunks_of(stream)


urlpatterns = [
    path("files", endpoint(POST=upload), name="files"),
    path("files/<file_id>", endpoint(GET=read, DELETE=discard), name="file"),
]
