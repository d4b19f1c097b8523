"""What a session's page shows. However large the session, the page is small: the export has the rest."""

from collections.abc import Sequence
from typing import Any

import msgspec
from django.contrib.auth import get_permission_codename
from django.core.paginator import Paginator
from django.http import HttpRequest

from ..models import Conversation, Session, UsageRecord
from ..protocol.answer import event_of
from ..protocol.fold import Answer, Fold, InputPart, Prose, ToolPart
from ..protocol.items import line_of
from ..protocol.phases import Phase
from ..protocol.request import File
from ..store import log
from ..store.log import Entry
from . import finding, people
from .abridging import abridged
from .base import NOTHING, clipped, duration, ending_badge, json_text, money, page_links
from .operations import journal_of, operations
from .timeline import Timeline

ROWS_A_PAGE = 200
TEXT_LENGTH = 20_000  # of the prompt, the instructions and the context
EVENT_LENGTH = 1000
CUT_OFF = {
    "length": "The answer was cut off: the model reached its length limit.",
    "content_filter": "The answer was cut off by the model's content filter.",
    "unknown": "The model ended without saying why.",
}


class _Reading:
    """One pass over the log, which keeps only the fold, the timeline and one page of events."""

    def __init__(self, session: Session, shown: range) -> None:
        self.fold, self.timeline, self.damage = Fold(), Timeline(), ""
        self.event_rows: list[tuple[str, ...]] = []
        first_at = last_at = 0
        for index, entry in enumerate(log.entries(session.id)):
            expected = self.fold.last_id + 1
            if not self.fold.salvage(entry.record) and not self.damage:
                fault = "is missing" if entry.record.id != expected else "cannot be read, or is out of place"
                self.damage = f"This log is damaged: event {expected} {fault}."
            self.timeline.add(entry)
            first_at = first_at if index else entry.at
            if index in shown:
                self.event_rows.append(_event_row(entry, first_at, last_at if index else None))
            last_at = entry.at
        if not session.ended_at:
            self.timeline.go_on_until(log.now_ms())


def context(request: HttpRequest, session: Session, with_events: bool) -> dict[str, Any]:
    count = log.count(session.id) if with_events else 0
    events = Paginator(range(count), ROWS_A_PAGE).get_page(request.GET.get("events"))
    reading = _Reading(session, range(events.start_index() - 1, events.end_index()))
    whole, damage = _answer(session, reading)
    answer, was_abridged = abridged(whole)
    timeline = reading.timeline
    used = UsageRecord.objects.filter(session_id=session.id).first()
    rows = Paginator(timeline.rows if with_events else [], ROWS_A_PAGE).get_page(request.GET.get("rows"))
    journal, journal_damage = journal_of(session.id)
    done = operations(journal, live=not session.ended_at) if with_events else []
    steps = Paginator(done, ROWS_A_PAGE).get_page(request.GET.get("steps"))
    total_ms = timeline.total_ms or 1
    return {
        "title": f"Session {session.id}",
        "original": session,
        "session": session,
        "sender": _owner_of(session),
        "conversation_owner": _owner_of(session.conversation),
        "deciders": _deciders(whole),
        "subject": _subject(request, session.conversation),
        "badge": ending_badge(
            session.phase, answer.error.code if answer.error else answer.finish_reason or ""
        ),
        "explanation": " ".join(filter(None, [_explanation(session, answer), damage, journal_damage])),
        "answer": answer,
        "rating": session.rating and finding.rating_badge(session.rating),
        "workers": " → ".join(timeline.workers[-20:]) or session.worker,
        "figures": _figures(used, answer, timeline),
        "prompt": clipped(session.prompt, TEXT_LENGTH),
        "attached": _attached(session),
        "instructions": clipped(journal.instructions or "", TEXT_LENGTH),
        "steps": steps,
        "step_pages": page_links(request, steps, "steps"),
        "stored_context": _stored_context(session),
        "parts": [*map(_plain, answer.parts), *(("card", line_of(event_of(each))) for each in answer.items)],
        "snapshot": {"id": str(session.id), **msgspec.to_builtins(answer)},
        "abridged": was_abridged,
        "with_events": with_events,
        "timeline_pages": page_links(request, rows, "rows"),
        "bars": [
            (row, f"{row.start_ms / total_ms:.2%}", f"{(row.end_ms - row.start_ms) / total_ms:.2%}")
            for row in rows
        ],
        "event_pages": page_links(request, events, "events"),
        "event_rows": reading.event_rows,
    }


def _answer(session: Session, reading: _Reading) -> tuple[Answer, str]:
    """The saved answer, or else what can be read of the log; and what is damaged."""
    folded, damage = reading.fold.answer, reading.damage
    try:
        if session.answer:
            return log.answer_of(session), damage
    except msgspec.DecodeError as error:
        damage = f"Its saved answer is damaged: {error}."
    if session.phase in (Phase.QUEUED, Phase.CANCELLING):  # which only the row tells of
        folded.phase = Phase(session.phase)
    return folded, damage


def _owner_of(row: Session | Conversation) -> str:
    return people.name_of(row.owner, row.owner_id, row.guest)


def _deciders(answer: Answer) -> str:
    names = (part.decided_by for part in answer.parts if isinstance(part, ToolPart | InputPart))
    return ", ".join(dict.fromkeys(filter(None, names)))


def _subject(request: Any, conversation: Conversation) -> str:
    """Its model and id, and its own name for staff who may view that model."""
    if not conversation.subject_type:
        return ""
    known_as = f"{conversation.subject_type} {conversation.subject_id}"
    try:
        subject = conversation.subject
    except LookupError:  # the model is no longer installed
        return known_as
    options = subject._meta if subject else None
    if options and request.user.has_perm(f"{options.app_label}.{get_permission_codename('view', options)}"):
        return f"{clipped(str(subject), 200)} ({known_as})"
    return known_as


def _attached(session: Session) -> Sequence[File]:
    try:
        return session.asked.files
    except msgspec.DecodeError:  # the page shows what is stored as its context
        return ()


def _stored_context(session: Session) -> str:
    try:
        stored = session.asked.context
    except msgspec.DecodeError:
        return clipped(session.request, TEXT_LENGTH)
    return "" if stored in ({}, None) else clipped(json_text(stored), TEXT_LENGTH)


def _explanation(session: Session, answer: Answer) -> str:
    by = f" by {session.stopped_by}" if session.stopped_by else ""
    if answer.error:
        return answer.error.message
    if session.phase == Phase.CANCELLED:
        return f"It was taken back{by} before it began." if session.taken_back else f"It was stopped{by}."
    if session.phase == Phase.QUEUED:
        if session.background:
            return "It is a background session, and waits for its turn."
        return "It waits for the answer before it to end."
    if session.free and not session.ended_at:
        return "No worker holds this session. It waits for one to claim it."
    if session.phase == Phase.CANCELLING:
        return f"It was stopped{by}, and its worker has yet to end it."
    if session.phase == Phase.WAITING:
        return _awaited(answer)
    return CUT_OFF.get(answer.finish_reason or "", "")


def _awaited(answer: Answer) -> str:
    calls = [
        part for part in answer.parts if isinstance(part, ToolPart) and part.status == "awaiting_approval"
    ]
    if not calls:
        return "It waits for its user to answer a question."
    who = f"someone with the permission {calls[0].approver}" if calls[0].approver else "its user"
    return f"It waits for {who} to approve or deny a tool call."


def _figures(used: UsageRecord | None, answer: Answer, timeline: Timeline) -> dict[str, str]:
    deltas = (row.start_ms for row in timeline.rows if row.kind in ("text", "reasoning", "withdrawn"))
    figures = {
        "First token": duration(used.first_token_ms if used else next(deltas, None)),
        "Duration": duration(used.duration_ms if used else timeline.total_ms or None),
        "Longest gap": duration(timeline.longest_gap_ms if timeline.rows else None),
        **dict.fromkeys(["Tokens a second", "Input tokens", "Output tokens", "Cost"], NOTHING),
        "Recoveries": str(answer.recoveries),
    }
    if used:
        about = "≈ " if used.estimated else ""
        cached = answer.usage.cached_input_tokens if answer.usage else 0
        figures["Input tokens"] = f"{about}{used.input_tokens:,}" + (
            f" ({cached:,} cached)" if cached else ""
        )
        figures["Output tokens"] = f"{about}{used.output_tokens:,}"
        figures["Cost"] = f"{about if used.cost else ''}{money(used.cost)}"
        if timeline.speaking_ms > 0:
            figures["Tokens a second"] = f"{about}{used.output_tokens * 1000 / timeline.speaking_ms:,.1f}"
    return figures


def _plain(part: Prose | ToolPart | InputPart) -> tuple[str, str]:
    """A part's kind and text, for a browser without scripts."""
    if isinstance(part, ToolPart):
        status = "nobody decided" if part.undecided else part.status
        return "card", f"{part.name} {json_text(part.input)} → {status}: {part.output or ''}"
    if isinstance(part, InputPart):
        return (
            "card",
            f"{part.question} → {part.status}: {'' if part.value is None else json_text(part.value)}",
        )
    return str(part.__struct_config__.tag), part.text


def _event_row(entry: Entry, first_at: int, last_at: int | None) -> tuple[str, ...]:
    record, at, _ = entry
    fields = record.data.removeprefix(f'{{"type":"{record.type}"').removeprefix(",").removesuffix("}")
    gap = "" if last_at is None else duration(at - last_at)
    return str(record.id), f"{(at - first_at) / 1000:.3f} s", gap, record.type, clipped(fields, EVENT_LENGTH)
