"""What happened when: a log as rows, with each run of deltas as one, and each silence as its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import events
from ..store.log import Entry
from .base import duration

GAP_MS = 2000


@dataclass
class Row:
    kind: str  # the bar's colour
    title: str
    start_ms: int
    end_ms: int
    first_id: int = 0
    last_id: int = 0
    detail: str = ""

    @property
    def offset(self) -> str:
        return duration(self.start_ms)

    @property
    def ids(self) -> str:
        return f"{self.first_id}–{self.last_id}" if self.last_id > self.first_id else str(self.first_id or "")

    @property
    def took(self) -> str:
        return duration(self.end_ms - self.start_ms) if self.end_ms > self.start_ms else ""


class Timeline:
    def __init__(self, entries: Sequence[Entry], now_ms: int | None = None) -> None:
        """`now_ms` is for a live session, whose last silence or tool is still going on."""
        self.rows: list[Row] = []
        self.workers: list[str] = []
        self.longest_gap_ms = 0
        self.speaking_ms = 0  # from each model step's first delta to its end
        self._open: dict[str, Row] = {}
        self._unsettled: list[Row] = []
        self._at = 0
        for entry in entries:
            self._add(entry, max(self._at, entry.at - entries[0].at))  # workers' clocks may differ
        if now_ms and entries:
            self._pass_time(max(self._at, now_ms - entries[0].at), "so far")
        self.total_ms = self._at

    def _pass_time(self, at: int, detail: str) -> None:
        for row in self._open.values():
            row.end_ms = at
        if not self._open:
            self.longest_gap_ms = max(self.longest_gap_ms, at - self._at)
            if at - self._at >= GAP_MS:
                self.rows.append(Row("gap", "no events", self._at, at, detail=detail))
        self._at = at

    def _add(self, entry: Entry, at: int) -> None:
        record, before = entry.record, self._at
        self._pass_time(at, "")
        if entry.note and entry.note.worker:
            self.workers.append(entry.note.worker)
        if record.type.endswith("_delta"):
            self.speaking_ms += at - before if self._unsettled else 0
            kind = record.type.removesuffix("_delta")
            if not self._unsettled or self.rows[-1].kind != kind:
                self.rows.append(Row(kind, kind, at, at, record.id))
                self._unsettled.append(self.rows[-1])
            self.rows[-1].end_ms, self.rows[-1].last_id = at, record.id
            return
        if self._unsettled and record.type in ("tool_start", "tool_approval", "done"):
            self.speaking_ms += at - before  # a call's arguments are tokens too
        row = Row("mark", record.type.replace("_", " "), at, at, record.id, record.id)
        if self._describe(row, record.event, entry.note.worker if entry.note else ""):
            self.rows.append(row)
        self._unsettled = []

    def _describe(self, row: Row, event: events.Event, worker: str) -> bool:
        """Fill in the row, and say whether the event needs one of its own."""
        match event:
            case events.Start():
                row.detail = f"on {worker}" if worker else ""
            case events.ToolApproval():
                row.kind, row.title, row.detail = "waiting", f"approval of {event.name}", "undecided"
                self._open[event.tool_call_id] = row
            case events.ToolStart():
                if asked := self._open.get(event.tool_call_id):
                    asked.detail = "approved"
                row.kind, row.title, row.detail = "tool", f"tool {event.name}", "running"
                self._open[event.tool_call_id] = row
            case events.ToolResult() if call := self._open.pop(event.tool_call_id, None):
                call.detail, call.last_id = event.status, row.first_id
                call.kind = "failed" if event.status in ("error", "interrupted") else call.kind
                return False
            case events.Recovered():
                row.kind, row.detail = "recovered", f"by {worker}" if worker else ""
                for withdrawn in self._unsettled:
                    withdrawn.kind, withdrawn.detail = "withdrawn", "withdrawn by the recovery"
                    self.speaking_ms -= withdrawn.end_ms - withdrawn.start_ms
            case events.HistoryTrimmed():
                row.detail = f"the oldest {event.turns} turns did not fit"
            case events.Done():
                row.kind = "completed" if event.finish_reason in ("stop", "unknown") else "cut"
                row.detail = event.finish_reason
            case events.Cancelled():
                row.kind = "cancelled"
            case events.Error():
                row.kind, row.detail = "failed", f"{event.code}: {event.message}"
        return True
