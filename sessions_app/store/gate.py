"""What is read before each step and tool call starts."""

from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model

from ..models import Session
from . import sql
from .access import OwnerId

_PHASE = f"SELECT phase FROM {sql.table(Session)} WHERE id = %s"


def state(session_id: UUID, owner_id: OwnerId) -> tuple[str | None, Any]:
    """The session's phase and its user, as they are now."""
    rows = sql.rows(_PHASE, session_id.hex)
    return rows[0][0] if rows else None, user(owner_id)


def user(owner_id: OwnerId) -> Any:
    if owner_id is None:
        return None
    return sql.get(get_user_model(), "%s", *sql.stored_values(Session, {"owner_id": owner_id}))
