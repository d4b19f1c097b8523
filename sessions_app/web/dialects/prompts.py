"""A user's message as text and stored files. No address that a client names is ever fetched."""

import base64
import mimetypes
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote_to_bytes
from uuid import UUID

import msgspec
from django.http import HttpRequest

from ...errors import BadRequest
from ...store import access, intake, uploads
from ...store.access import Caller
from ..callers import marked
from .items import file_url, site_of
from .requests import Unsupported

TEXT_TYPES = ("text", "input_text", "output_text", "reasoning_text")
NOT_FETCHED = (
    "This server does not fetch addresses. Send the file as a `data:` URL, or upload it with POST {}files"
    " and give its id or its address there."
)


class Attachment(NamedTuple):
    """A file as a client gives it: by our id, or by a URL that is either ours or holds the data."""

    file_id: str | None = None
    url: str | None = None
    name: str | None = None


class Content(msgspec.Struct):
    """One part of a message. Each protocol adds the fields of its files."""

    type: str
    text: str = ""

    def attachment(self) -> Attachment | None:
        return None


class Prompt(NamedTuple):
    text: str
    files: list[UUID]


def text_of(content: str | Iterable[Content]) -> str:
    if isinstance(content, str):
        return content
    texts = []
    for part in content:
        if part.type not in TEXT_TYPES:
            raise Unsupported(f"a part of type `{part.type[:100]}` in this place")
        texts.append(part.text)
    return "\n\n".join(texts)


def prompt_of(request: HttpRequest, caller: Caller, content: str | Iterable[Content]) -> Prompt:
    """Stores the inline files. The same one again gets the same id, so a repeated request stays the same."""
    if isinstance(content, str):
        return Prompt(content, [])
    parts = [(part, part.attachment()) for part in content]
    text = text_of(part for part, attachment in parts if not attachment)
    attachments = [attachment for _, attachment in parts if attachment]
    intake.check_file_count(len(attachments))
    return Prompt(text, [_stored(request, caller, each) for each in attachments])


def data_url(encoded: str, media_type: str | None = None) -> str:
    return encoded if encoded.startswith("data:") else f"data:{media_type or ''};base64,{encoded}"


def _stored(request: HttpRequest, caller: Caller, given: Attachment) -> UUID:
    if given.file_id:
        return access.parse_id(given.file_id, "file")
    if not given.url:
        raise BadRequest("A file part needs the file's data, id or address.", "file_required")
    if given.url[:5].lower() == "data:":
        media_type, content = _decoded(given.url[5:])
        name = given.name or f"file{mimetypes.guess_extension(media_type) or ''}"
        return UUID(uploads.save(marked(request, caller), content, name).id)
    site = site_of(request)
    for ours in (file_url(site, ""), file_url(site, "").removeprefix(request.build_absolute_uri("/")[:-1])):
        if given.url.startswith(ours):
            return access.parse_id(given.url.removeprefix(ours), "file")
    raise BadRequest(NOT_FETCHED.format(site), "address_not_fetched")


def _decoded(after_scheme: str) -> tuple[str, bytes]:
    header, _, data = after_scheme.partition(",")
    media_type, *parameters = header.lower().split(";")
    content = unquote_to_bytes(data)
    if "base64" not in parameters:
        return media_type, content
    try:
        # Encoders differ in line breaks, padding and alphabet.
        compact = b"".join(content.split()).rstrip(b"=")
        return media_type, base64.b64decode(compact + b"=" * (-len(compact) % 4), b"-_", validate=True)
    except ValueError:
        raise BadRequest("A file's data is not valid base64.", "damaged_file") from None
