"""Sources, data and files, with the addresses that a page on any origin needs."""

from urllib.parse import quote, urljoin
from uuid import UUID

import msgspec
from django.http import HttpRequest
from django.urls import reverse

from ...protocol import events
from ...protocol.cards import CARD


def site_of(request: HttpRequest) -> str:
    """The address under which our URLs are included."""
    return urljoin(request.build_absolute_uri(reverse("unbroken:sessions")), ".")


def file_url(site: str, file_id: str) -> str:
    return f"{site}files/{file_id}"


def source_url(site: str, source: events.Source) -> str:
    return urljoin(site, source.url) if source.url.startswith("/") else source.url


def data_value(site: str, session_id: UUID, data: events.Data) -> object:
    """A card also says where its HTML is."""
    if not data.data_id.startswith(CARD):
        return data.value
    return {**data.value, "url": f"{site}sessions/{session_id}/cards/{quote(data.data_id, safe=':')}"}


def fields_of(event: events.Aside) -> dict[str, object]:
    return {name: value for name, value in msgspec.to_builtins(event).items() if name != "type"}
