"""Where a chat is: on Unbroken's own page, or embedded with one assistant and its data."""

import json
from typing import Any, NamedTuple

from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpRequest

from ... import assistants
from ...assistants import Assistant
from ...errors import BadRequest, Refusal
from ...store import intake
from ...store.access import Place


class Embedding(NamedTuple):
    assistant: Assistant
    data: str  # JSON, which the page sends back with each message and each request for its list
    place: Place

    @property
    def query(self) -> dict[str, str]:
        return {"assistant": self.assistant.name, "data": self.data}


def embedding(request: HttpRequest, assistant_name: str | None, data: str) -> Embedding:
    try:
        fields = json.loads(data)
    except ValueError, RecursionError:
        fields = None
    if not isinstance(fields, dict):
        raise BadRequest("data must be a JSON object.")
    assistant = intake.choose(assistant_name)
    return Embedding(assistant, data, intake.locate(request, assistant, fields))


def as_data(arguments: dict[str, Any]) -> str:
    """A tag's arguments as JSON, so the assistant's hooks see the same from the tag as from the browser."""
    try:
        return json.dumps(arguments, cls=DjangoJSONEncoder, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The data of {{% unbroken_chat %}} must be JSON, such as ticket=ticket.pk. {error}"
        ) from None


def needing_no_data(request: HttpRequest) -> list[Assistant]:
    """The public assistants that can start a conversation on Unbroken's own page."""
    return [each for each in assistants.offered() if _takes_no_data(request, each)]


def _takes_no_data(request: HttpRequest, assistant: Assistant) -> bool:
    # Not `locate`, which would log each of these expected refusals.
    try:
        with intake.refusing():
            assistant.get_subject(request, {})
    except (Refusal, *intake.WRONG_DATA):
        return False
    return True
