"""Deleting a subject deletes the conversations about it."""

from typing import Any

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db.models import Model
from django.db.models.signals import post_delete

from ..conf import config
from ..models import Conversation
from . import conversations
from .intake import label_of

_NEVER_SUBJECTS = ("sessions_app", "sessions", "contenttypes")


def watch(**_: object) -> None:
    """Listen to the models that may be subjects, and to no other.

    A listener makes Django load each row that it deletes, so a site without assistants has none.
    """
    try:
        chosen = config().subject_models if config().assistants else []
    except ImproperlyConfigured:  # a system check reports it
        return
    for model in apps.get_models():
        label = label_of(model)
        if (
            label in map(str.lower, chosen)
            if chosen is not None
            else label.split(".")[0] not in _NEVER_SUBJECTS
        ):
            post_delete.connect(_forget, model)
        else:
            post_delete.disconnect(_forget, model)


def _forget(sender: type[Model], instance: Model, origin: Any = None, **_: object) -> None:
    label = label_of(sender)
    of_model = Conversation.objects.filter(subject_type=label, subject_type__gt="")
    # Remembered on what `delete` was called on, so that a large delete of other rows costs one query.
    in_use = vars(instance if origin is None else origin).setdefault("_unbroken_subjects", {})
    if label not in in_use:
        in_use[label] = of_model.exists()
    if in_use[label]:
        for conversation_id in of_model.filter(subject_id=str(instance.pk), hidden=False).values_list(
            "id", flat=True
        ):
            conversations.hide(conversation_id)
