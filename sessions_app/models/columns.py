"""What several tables share."""

from typing import Any

from django.conf import settings
from django.db import models

from ..protocol.phases import Phase

PHASES = [(phase.value, phase.value) for phase in Phase]
NAME_LENGTH = 255
MARK_LENGTH = 32


def owner_column(constrained: bool = True) -> models.ForeignKey[Any, Any]:
    # store/deleted_users.py deals with a deleted user's rows: a cascade would load and list every event.
    # Without the constraint, a row may name that user until a worker has come to it.
    return models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.DO_NOTHING,
        null=True,
        db_index=False,
        db_constraint=constrained,
        related_name="+",
    )
