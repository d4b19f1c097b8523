"""What is read before each step and tool call starts."""

from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db.models import QuerySet

from ..models import Session
from . import sql
from .access import OwnerId
from .prepared import first, owner_key, prepared

_PHASE = f"SELECT phase FROM {sql.table(Session)} WHERE id = %s"


def state(session_id: UUID, owner_id: OwnerId) -> tuple[str | None, Any]:
    """The session's phase and its user, as they are now."""
    rows = sql.rows(_PHASE, session_id.hex)
    return rows[0][0] if rows else None, user(owner_id)


def user(owner_id: OwnerId) -> Any:
    return None if owner_id is None else first(_users(key=owner_key(owner_id)))


@prepared
def _users(*, key: Any) -> QuerySet[Any]:
    return QuerySet(get_user_model()).filter(pk=key).order_by()  # a project's manager may hide other tenants'
