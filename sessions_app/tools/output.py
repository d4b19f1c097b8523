"""What a tool or a run can give besides text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Source:
    """Where something was found. It is shown as a link, and never fetched."""

    title: str
    url: str = ""
    snippet: str = ""


@dataclass(frozen=True)
class Card:
    """A Django template of the host's, and its context as JSON. The model is not told of it."""

    template: str
    values: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""  # shown if the template fails; by default the tool's text


@dataclass(frozen=True)
class ToolOutput:
    text: Any = ""  # whatever a tool may return
    sources: Sequence[Source] = ()
    card: Card | None = None
    files: Sequence[Any] = ()  # Django `File`s, such as `ContentFile(data, name="orders.csv")`
