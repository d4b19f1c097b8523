"""What a session's page shows."""

from collections.abc import Mapping
from typing import Any

import msgspec
from django.core.paginator import Page, Paginator

from ..models import Session, UsageRecord
from ..protocol.fold import Answer, ToolPart
from ..protocol.phases import InvalidLog, Phase
from ..store import log
from ..store.log import Entry
from .base import NOTHING, duration, ending_badge, money, user_name
from .timeline import Timeline

ROWS_A_PAGE = 200
CUT_OFF = {
    "length": "The answer was cut off: the model reached its length limit.",
    "content_filter": "The answer was cut off by the model's content filter.",
    "unknown": "The model ended without saying why.",
}


def context(session: Session, query: Mapping[str, Any], with_events: bool) -> dict[str, Any]:
    entries = list(log.entries(session.id)) if with_events else []
    snapshot, answer, timeline, damage = None, Answer(Phase(session.phase)), Timeline([]), ""
    try:
        snapshot = log.snapshot(session)
        answer = msgspec.convert(snapshot, Answer)
        timeline = Timeline(entries, None if session.ended_at else log.now_ms())
    except (InvalidLog, msgspec.DecodeError) as error:
        damage = f"This log is damaged: {error}."
    used = UsageRecord.objects.filter(session_id=session.id).first()
    reason = answer.error.code if answer.error else answer.finish_reason or ""
    rows = Paginator(timeline.rows, ROWS_A_PAGE).get_page(query.get("rows"))
    events = Paginator(range(len(entries)), ROWS_A_PAGE).get_page(query.get("events"))
    whole = timeline.total_ms or 1
    return {
        "title": f"Session {session.id}",
        "original": session,
        "session": session,
        "owner": user_name(session.owner),
        "badge": ending_badge(session.phase, reason),
        "explanation": damage or _explanation(session, answer),
        "workers": " → ".join(timeline.workers) or session.worker,
        "figures": _figures(used, answer, timeline),
        "parts": [_part(part) for part in answer.parts],
        "snapshot": snapshot,
        "with_events": with_events,
        "timeline_pages": _links(rows, "rows"),
        "bars": [
            (row, f"{100 * row.start_ms / whole:.2f}%", f"{100 * (row.end_ms - row.start_ms) / whole:.2f}%")
            for row in rows
        ],
        "event_pages": _links(events, "events"),
        "event_rows": [_event_row(entries, index) for index in events],
    }


def _links(page: "Page[Any]", parameter: str) -> list[tuple[Any, str]]:
    """Each page's number and address. The present page and an ellipsis have none."""
    return [
        (number, f"?{parameter}={number}" if isinstance(number, int) and number != page.number else "")
        for number in page.paginator.get_elided_page_range(page.number)
    ]


def _explanation(session: Session, answer: Answer) -> str:
    if answer.error:
        return answer.error.message
    if session.phase == Phase.CANCELLED:
        return "It was stopped: by its user, by their next message, or from the admin site."
    if session.free:
        return "No worker holds this session. It waits for one to claim it."
    if session.phase == Phase.WAITING:
        return "It waits for its user to approve or deny a tool call."
    return CUT_OFF.get(answer.finish_reason or "", "")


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
        figures["Input tokens"] = f"{about}{used.input_tokens:,}"
        figures["Output tokens"] = f"{about}{used.output_tokens:,}"
        figures["Cost"] = f"{about if used.cost else ''}{money(used.cost)}"
        if timeline.speaking_ms > 0:
            figures["Tokens a second"] = f"{about}{used.output_tokens * 1000 / timeline.speaking_ms:,.1f}"
    return figures


def _part(part: Any) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(part)
    if isinstance(part, ToolPart):
        fields["input"] = msgspec.json.encode(part.input).decode()
    return fields


def _event_row(entries: list[Entry], index: int) -> tuple[str, ...]:
    record, at, _ = entries[index]
    gap = duration(at - entries[index - 1].at) if index else ""
    fields = record.data.removeprefix(f'{{"type":"{record.type}"').removeprefix(",").removesuffix("}")
    return str(record.id), f"{(at - entries[0].at) / 1000:.3f} s", gap, record.type, fields
