"""What a tool or a run can give besides text."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..conf import config
from ..errors import Refusal
from ..protocol import events
from ..protocol.cards import StoredCard
from ..protocol.request import File
from ..protocol.sources import Source, distinct
from .results import Encoder

logger = logging.getLogger(__name__)

# Stores a file for the conversation that is being answered.
file_keeper: ContextVar[Callable[[Any], File]] = ContextVar("file_keeper")


@dataclass(frozen=True)
class Card:
    """A Django template of the host's, and its context as JSON. The model is not told of it."""

    template: str
    values: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""  # shown if the template fails; by default the tool's text

    def __post_init__(self) -> None:
        if not (isinstance(self.template, str) and isinstance(self.values, Mapping)):
            raise TypeError("A Card takes a template's name and a dict of values.")


@dataclass(frozen=True)
class ToolOutput:
    text: Any = ""  # whatever a tool may return
    sources: Sequence[Source] = ()
    card: Card | None = None
    files: Sequence[Any] = ()  # paths, open files or Django's, such as `ContentFile(data, "orders.csv")`

    def __post_init__(self) -> None:
        if not isinstance(self.files, list | tuple):  # one file would be taken for a list of its lines
            raise TypeError("A ToolOutput's files must be a list.")
        vars(self).update(sources=list(self.sources))
        if not all(isinstance(each, Source) for each in self.sources):
            raise TypeError("Each of a ToolOutput's sources must be an api.Source.")
        if not isinstance(self.card, Card | None):
            raise TypeError("A ToolOutput's card must be an api.Card.")


class Extras(NamedTuple):
    """What a `ToolOutput` holds besides its text, ready for the log."""

    sources: Sequence[Source] = ()
    card: StoredCard | None = None
    files: Sequence[events.File] = ()
    faults: Sequence[str] = ()  # for each file that could not be stored, why


def extras_of(output: ToolOutput) -> Extras:
    """Reading them may run queries, so call this on a thread of the host's code."""
    files, faults = [], []
    for given in output.files:
        try:
            files.append(handed_over(given))
        except Refusal as refusal:
            faults.append(refusal.message)
        except Exception as error:  # the tool has run, so its result must not be lost with the file
            logger.error("A tool's file, a %s, was not stored: %r", type(given).__name__, error)
            faults.append("The details are in the server's log.")
    return Extras(distinct(output.sources), _stored(output.card) if output.card else None, files, faults)


def handed_over(given: Any) -> events.File:
    file = file_keeper.get()(given)
    return events.File(file.id, file.name, file.media_type, file.size)


def _stored(card: Card) -> StoredCard | None:
    encoder = Encoder(config().max_tool_output_bytes, may_block=True)
    values, text = encoder.plain(dict(card.values)), encoder.plain(str(card.text))
    if encoder.overdrawn:  # half of its values could show something false
        logger.error("The card %r is left out: it is over MAX_TOOL_OUTPUT_BYTES.", card.template)
        return None
    return StoredCard(card.template, values, text)
