"""Writing sources, cards, files and progress to the log. Nothing here waits, so each joins its commit."""

import logging
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ...protocol import events
from ...protocol.cards import CARD, PROGRESS, StoredCard
from ...protocol.citations import cited_in
from ...protocol.sources import Source, safe
from ...store.open_log import OpenLog
from ...tools.output import Extras

logger = logging.getLogger(__name__)

MOST_SOURCES = 500  # in one answer


def close_call(log: OpenLog, result: events.ToolResult, extras: Extras | None = None) -> None:
    """All that a call gave is committed with its result, so a replay neither loses nor doubles any."""
    call_id = result.tool_call_id
    show_progress(log, call_id, "")
    if extras:
        result = replace(result, source_ids=cite(log, extras.sources))
        if extras.card:
            show_card(log, call_id, replace(extras.card, tool_call_id=call_id))
        for file in extras.files:
            log.append(replace(file, tool_call_id=call_id))
    log.append(result)


def cite(log: OpenLog, sources: Sequence[Source]) -> list[str]:
    """The number of each of these safe sources. One that the answer had before keeps its number."""
    answer = log.progress.fold.answer
    known = {Source(each.title, each.url, each.snippet): each.source_id for each in answer.sources}
    numbers = []
    for source in sources:
        if source in known:
            numbers.append(known[source])
        elif len(answer.sources) < MOST_SOURCES:
            numbers.append(str(len(answer.sources) + 1))
            log.append(events.Source(numbers[-1], source.title, source.url, source.snippet))
    if len(numbers) < len(sources):
        logger.warning("session=%s Sources past the first %d are left out.", log.session.id, MOST_SOURCES)
    return numbers


def cite_reported(log: OpenLog, sources: Sequence[Source], cited_from: int, text: str) -> None:
    """A server's sources get the numbers that its text has for them, as far as those are free."""
    had, cited = list(log.progress.fold.answer.sources), cited_in(text)
    taken = had[cited_from - 1 :] if cited_from else []
    for number, source in enumerate(sources[len(taken) :] if cited_from else (), len(had) + 1):
        if number <= MOST_SOURCES:
            log.append(events.Source(str(number), source.title, source.url, source.snippet))
    for item, source in zip(taken, sources, strict=False):
        own = Source(item.title, item.url, item.snippet)
        # Nobody can tell which of the two the text means. So that number links neither, and both get another.
        if item.source_id in cited and (own.url or own.title) != (source.url or source.title):
            log.append(events.Source(item.source_id, safe(Source(f"{own.title} / {source.title}")).title, ""))
            cite(log, [own, source])
    cite(log, list(dict.fromkeys(sources)))


def show_card(log: OpenLog, key: str, card: StoredCard) -> None:
    log.append(events.Data("card", CARD + key, msgspec.to_builtins(card)))


def show_progress(log: OpenLog, call_id: str, text: str) -> None:
    """An empty text removes it."""
    value = {"toolCallId": call_id, "text": text} if text else None
    show(log, "progress", value, PROGRESS + call_id)


def show(log: OpenLog, name: str, value: object, data_id: str = "") -> None:
    """Set one of our own data, unless the log says so already."""
    data, data_id = log.progress.fold.answer.data, data_id or name
    if value != next((each.value for each in data if each.data_id == data_id), None):
        log.append(events.Data(name, data_id, value))
