"""Logs as downloads that `replay_session` can play."""

import io
import zipfile
from uuid import UUID

from django.http import Http404, HttpResponse

from ..models import Session
from ..store.recording import Recording


def download(session_ids: list[UUID]) -> HttpResponse:
    """One session's file, or an archive of several."""
    if len(session_ids) == 1:
        return _attachment(*_file(session_ids[0]), "application/jsonl")
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for session_id in session_ids:
            archive.writestr(*_file(session_id))
    return _attachment("sessions.zip", content.getvalue(), "application/zip")


def _file(session_id: UUID) -> tuple[str, bytes]:
    try:
        return f"session-{session_id}.jsonl", "".join(Recording.of(session_id).export()).encode()
    except Session.DoesNotExist:
        raise Http404("A session was deleted during the export.") from None


def _attachment(name: str, content: bytes, content_type: str) -> HttpResponse:
    return HttpResponse(
        content, content_type, headers={"Content-Disposition": f'attachment; filename="{name}"'}
    )
