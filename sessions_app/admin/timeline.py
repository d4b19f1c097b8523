"""What happened when: a log as rows, with each run of deltas as one, and each silence as its own."""

from dataclasses import dataclass

from ..protocol import events, items
from ..store.log import Entry
from ..store.log_file import readable
from ..store.packs import UNREADABLE
from .base import clipped, duration, json_text

GAP_MS = 2000
DETAIL_LENGTH = 300
# The time until one of these is the model's too: a call's arguments are tokens.
ENDS_OF_REPLY = ("tool_start", "tool_approval", "settled", "output", "done")


@dataclass
class Row:
    kind: str  # the bar's colour
    title: str
    start_ms: int
    end_ms: int
    first_id: int = 0
    last_id: int = 0
    detail: str = ""
    worker: str = ""  # where one takes over

    @property
    def offset(self) -> str:
        return duration(self.start_ms)

    @property
    def ids(self) -> str:
        return f"{self.first_id}–{self.last_id}" if self.last_id > self.first_id else str(self.first_id or "")

    @property
    def took(self) -> str:
        return duration(self.end_ms - self.start_ms) if self.end_ms > self.start_ms else ""


def _by(what: str, name: str) -> str:
    return f"{what} by {name}" if name else what


class Timeline:
    """Takes a log's entries one by one, and keeps none of their text."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.workers: list[str] = []
        self.longest_gap_ms = 0
        self.speaking_ms = 0  # from each model request's first delta to its end
        self.total_ms = 0
        self._began: int | None = None
        self._open: dict[str, Row] = {}  # calls and questions
        self._said: list[Row] = []  # the text that stands
        self._speaking = False

    def add(self, entry: Entry) -> None:
        record, at, note = entry
        if self._began is None:
            self._began = at
        before, worker = self.total_ms, note.worker if note else ""
        unheld_ms = note.claimed_at - self._began - before if note and note.claimed_at else 0
        self._pass_time(at, f"a worker took it after {duration(unheld_ms)}" if unheld_ms > 0 else "")
        if worker and worker not in self.workers[-1:]:
            self.workers.append(worker)
        is_delta = record.type in ("text_delta", "reasoning_delta")
        if self._speaking and not worker and (is_delta or record.type in ENDS_OF_REPLY):
            self.speaking_ms += self.total_ms - before
        row = Row("mark", record.type.replace("_", " "), self.total_ms, self.total_ms, record.id, record.id)
        row.worker = worker
        if is_delta:
            self._say(row, record.type.removesuffix("_delta"))
        elif self._describe(row, readable(record).event) or worker:
            row.title, row.detail = clipped(row.title, DETAIL_LENGTH), clipped(row.detail, DETAIL_LENGTH)
            self.rows.append(row)
        self._speaking = is_delta

    def go_on_until(self, now_ms: int) -> None:
        """For a live session, whose last silence, call or question has not ended."""
        if self._began is not None:
            self._pass_time(now_ms, "so far")

    def _pass_time(self, until: int, detail: str) -> None:
        at = max(self.total_ms, until - (self._began or 0))  # workers' clocks may differ
        for row in self._open.values():
            row.end_ms = at
        if not self._open:
            self.longest_gap_ms = max(self.longest_gap_ms, at - self.total_ms)
            if at - self.total_ms >= GAP_MS:
                self.rows.append(Row("gap", "no events", self.total_ms, at, detail=detail))
        self.total_ms = at

    def _say(self, row: Row, kind: str) -> None:
        if self._speaking and self.rows[-1].kind == kind and not row.worker:
            self.rows[-1].end_ms, self.rows[-1].last_id = row.end_ms, row.last_id
        else:
            row.kind = row.title = kind
            self.rows.append(row)
            self._said.append(row)

    def _describe(self, row: Row, event: events.Event) -> bool:
        """Fill in the row, and say whether the event needs one of its own."""
        match event:
            case events.ToolApproval() | events.ToolStart() | events.InputRequest():
                self._begin(row, event)
            case events.ToolResult() | events.InputResult():
                return not self._finish(row, event)
            case events.Recovered():
                row.kind = "recovered"
                self._withdraw(event.keep)
            case events.Resumed():
                row.kind, row.detail = "recovered", "nothing was withdrawn"
            case events.Fallback():
                row.kind, row.detail = "recovered", f"to {event.model}"
            case _ if isinstance(event, events.Item):
                what, row.detail = items.words_of(event)
                row.title = what.replace("_", " ")
                return not items.is_removal(event)
            case events.Output():
                row.detail = json_text(event.value)
            case events.Settled():
                return False
            case events.HistoryTrimmed():
                summed = ", and were summed up" if event.summary else ""
                row.detail = f"the oldest {event.turns} turns did not fit{summed}"
            case events.Done():
                row.kind = "completed" if event.finish_reason in ("stop", "unknown") else "cut"
                row.detail = event.finish_reason
            case events.Cancelled():
                row.kind, row.title = "cancelled", _by("cancelled", event.by)
            case events.Error():
                row.kind, row.detail = "failed", f"{event.code}: {event.message}"
            case events.Unknown() if event.type == UNREADABLE:
                row.kind, row.detail = "failed", "cannot be read"
            case events.Unknown():
                row.detail = "unknown to this release"
        return True

    def _begin(self, row: Row, event: events.ToolApproval | events.ToolStart | events.InputRequest) -> None:
        if isinstance(event, events.InputRequest):
            row.kind, row.title, row.detail = "waiting", f"question “{event.question}”", "no answer yet"
            self._open[event.request_id] = row
            return
        if isinstance(event, events.ToolApproval):
            needs = f", needs {event.approver}" if event.approver else ""
            row.kind, row.title, row.detail = "waiting", f"approval of {event.name}", f"undecided{needs}"
        else:
            if asked := self._open.get(event.tool_call_id):
                asked.detail = _by("approved", event.decided_by)
            row.kind, row.title, row.detail = "tool", f"tool {event.name}", "running"
        self._open[event.tool_call_id] = row

    def _finish(self, row: Row, event: events.ToolResult | events.InputResult) -> bool:
        """Close the row that waits for this result, if there is one."""
        is_call = isinstance(event, events.ToolResult)
        key = event.tool_call_id if isinstance(event, events.ToolResult) else event.request_id
        row.detail = event.status
        if not (begun := self._open.pop(key, None)):
            return False
        begun.last_id = row.first_id
        if event.status == "unanswered" or (isinstance(event, events.ToolResult) and event.undecided):
            begun.detail = "nobody decided" if is_call else "nobody answered"
        else:
            begun.detail = _by(event.status, event.decided_by if begun.kind == "waiting" else "")
        if event.status in ("error", "interrupted"):
            begun.kind = "failed"
        return True

    def _withdraw(self, keep: str) -> None:
        while keep.isdecimal() and self._said and self._said[-1].first_id > int(keep):
            withdrawn = self._said.pop()
            withdrawn.kind, withdrawn.detail = "withdrawn", "withdrawn by the recovery"
            self.speaking_ms -= withdrawn.end_ms - withdrawn.start_ms
