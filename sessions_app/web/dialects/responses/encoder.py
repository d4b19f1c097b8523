"""A stretch of a log as one response.

A response ends where its answer waits for its user, and the one with their replies goes on from there.
Its events depend on the log alone, never on how it was read, so every replay numbers them alike.
"""

import math
from collections.abc import Iterable
from copy import copy
from typing import Any, cast
from uuid import UUID

from ....models import Session
from ....protocol import events
from ....protocol.answer import Answer, Prose, TextPart, event_of
from ....protocol.fold import Fold
from ....protocol.phases import Phase
from ..calls import Call
from ..encoder import Encoder, Json, facts_of, frame
from ..items import fields_of
from .items import APPROVAL_PREFIX, Item, citations, content

CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


def id_of(session_id: UUID, after: int = 0) -> str:
    return f"resp_{session_id.hex}_{after}" if after else f"resp_{session_id.hex}"


class ResponseEncoder(Encoder):
    def __init__(self, session: Session, answer: Answer | None = None, after: int = 0) -> None:
        super().__init__(session, answer)
        self.after = after  # the event at which the session's previous response ended
        self.previous_id = "" if after else session.client_key
        self.starting_after: float = -1  # frames up to this sequence number are left out
        self._sequence_number = -1
        self._added = 0
        self._items: list[Item] = []
        self._calls: dict[str, Item] = {}
        self._outcome: Json = {}

    @property
    def id(self) -> str:
        return id_of(self.session.id, self.after)

    @property
    def waiting(self) -> bool:
        # The decisions that began this response may reach the log one by one.
        return super().waiting and any(int(call.first_event_id) > self.after for call in self.asked)

    @property
    def sequence_number(self) -> int:
        return self._sequence_number

    def copy_for(self, session: Session) -> ResponseEncoder:
        """One that goes on by itself, and knows the session's row as it is now."""
        twin = copy(self)
        twin.session, twin._queued = session, session.phase == Phase.QUEUED
        twin._fold, twin._frames = Fold(self._fold.copy_of_answer()), []
        twin._items = [item if item.finished else copy(item) for item in self._items]
        twin._calls = {item.part.id: item for item in twin._items if isinstance(item.part, Call)}
        if self._prose:
            twin._prose = twin._items[-1].part = cast(Prose, twin._fold.answer.parts[-1])
        return twin

    def mute(self) -> None:
        self.starting_after = math.inf

    def successor(self) -> ResponseEncoder:
        successor = ResponseEncoder(self.session, self._fold.answer, self.cursor)
        successor.previous_id = self.id
        return successor

    def response(self) -> Json:
        answer = self._fold.answer  # reading it also brings the open item's text up to date
        lists: Json = {"sources": answer.sources, "data": answer.data, "files": answer.output_files}
        listed = {name: [fields_of(event_of(item)) for item in items] for name, items in lists.items()}
        approvers = sorted(
            {call.approver for call in self.open_calls if call.status == "awaiting_approval"} - {""}
        )
        ours = facts_of(answer) | {
            name: some for name, some in (listed | {"approvers": approvers}).items() if some
        }
        return {
            "id": self.id,
            "object": "response",
            "created_at": int(self.session.created_at.timestamp()),
            "model": answer.answered_by or self.session.model,
            "background": True,
            "previous_response_id": self.previous_id if self.previous_id.startswith("resp_") else None,
            "output": [item.finished or item.to_json() for item in self._items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": answer.usage and _usage_json(answer.usage),
            "error": None,
            "incomplete_details": None,
            "status": "queued" if self.phase is Phase.QUEUED else "in_progress",
            **self._outcome,
            **({"unbroken": ours} if ours else {}),
        }

    def apply(self, records: Iterable[events.Record]) -> None:
        for record in records:
            if not self.over and self.waiting and not self._adds_call(record.event):
                self.pause()
            if self.over:
                return
            super().apply([record])

    def _adds_call(self, event: events.Event) -> bool:
        if isinstance(event, events.ToolStart):
            return event.tool_call_id not in self._fold.calls
        return isinstance(event, events.ToolApproval | events.InputRequest)

    def _send(self, frame_type: str, **fields: Any) -> None:
        self._sequence_number += 1
        if self._sequence_number > self.starting_after:
            name = f"response.{frame_type}"
            data = frame(name, sequence_number=self._sequence_number, **fields)
            self._frames.append(b"event: %b\n%b" % (name.encode(), data))

    def _send_about(self, item: Item, frame_type: str, **fields: Any) -> None:
        self._send(frame_type, item_id=item.id, output_index=item.index, **fields)

    def _on_begin(self) -> None:
        self._send("created", response=self.response())
        self._send("in_progress", response=self.response())
        # Calls end in any order. Their items are added now, so that they keep the order of the calls.
        for call in self.open_calls:
            if not call.client_answers and int(call.first_event_id) <= self.after:
                self._item_of(call)
        # Only a saved answer, which stands in for a pruned log, has such parts.
        self._retell(part for part in self._fold.answer.parts if int(part.first_event_id) > self.after)

    def _add(self, prefix: str, part: Prose | Call) -> Item:
        # The id names the session, for a client that sends its items back as the history.
        item_id = (
            f"{prefix}_{self.session.id.hex}_{part.id if isinstance(part, Call) else part.first_event_id}"
        )
        self._items.append(item := Item(item_id, self._added, part))
        self._added += 1
        self._send("output_item.added", output_index=item.index, item=item.to_json(empty=True))
        return item

    def _finish(self, item: Item) -> None:
        item.finished = item.to_json()
        self._send("output_item.done", output_index=item.index, item=item.finished)

    def _on_open(self, part: Prose) -> None:
        item = self._add("msg" if isinstance(part, TextPart) else "rs", part)
        self._send_about(item, "content_part.added", content_index=0, part=content(part, ""))

    def _send_text(self, part: Prose, stage: str, **fields: str) -> None:
        if isinstance(part, TextPart):
            self._send_about(self._items[-1], f"output_text.{stage}", content_index=0, logprobs=[], **fields)
        else:
            self._send_about(self._items[-1], f"reasoning_text.{stage}", content_index=0, **fields)

    def _on_delta(self, part: Prose, delta: str) -> None:
        self._send_text(part, "delta", delta=delta)

    def _on_close(self, part: Prose, whole: bool) -> None:
        item = self._items[-1]
        item.status = "completed" if whole else "incomplete"
        item.annotations = self._annotations(part) if isinstance(part, TextPart) else ()
        for index, annotation in enumerate(item.annotations):
            place = {"content_index": 0, "annotation_index": index}
            self._send_about(item, "output_text.annotation.added", **place, annotation=annotation)
        self._send_text(part, "done", text=part.text)
        whole_content = content(part, part.text, item.annotations)
        self._send_about(item, "content_part.done", content_index=0, part=whole_content)
        self._finish(item)

    def _annotations(self, part: TextPart) -> list[Json]:
        """Its citations, and the files that were handed over since the text before it."""
        answer = self._fold.answer
        texts = (item.part for item in reversed(self._items) if isinstance(item.part, TextPart))
        since = next((int(text.first_event_id) for text in texts if text is not part), self.after)
        files = [
            {"type": "file_path", "file_id": file.file_id, "index": index}
            for index, file in enumerate(answer.output_files)
            if since < int(file.first_event_id) < int(part.first_event_id)
        ]
        return [*citations(part.text, answer.sources), *files]

    def _on_call(self, call: Call) -> None:
        if call.asks_user or call.client_answers:
            return  # asked for at the pause, when a client can answer it
        item = self._item_of(call)
        if not call.is_open:
            item.part, item.status = call, "completed" if call.status == "ok" else "failed"
            self._send_about(item, f"mcp_call.{item.status}")
            self._finish(item)

    def _item_of(self, call: Call) -> Item:
        if not (item := self._calls.get(call.id)):
            item = self._calls[call.id] = self._add("mcp", call)
            self._send_about(item, "mcp_call.in_progress")
        return item

    def _on_aside(self, event: events.Aside) -> None:
        """The API has no event for these. Each `response` from now on shows them."""

    def _on_phase(self) -> None:
        """A frame for it would not be numbered alike on every replay."""

    def _on_withdrawal(self, first_event_ids: set[str]) -> None:
        self._items = [item for item in self._items if item.part.first_event_id not in first_event_ids]

    def _on_pause(self) -> None:
        for call in self.open_calls:
            if item := self._calls.get(call.id):  # it is not decided yet; a later response has its result
                self._finish(item)
            if call.asks_user:
                self._finish(self._add("fc" if call.client_answers else APPROVAL_PREFIX, call))
        self._conclude("completed")

    def _on_end(self, answer: Answer) -> None:
        if answer.error:
            error = {"code": "server_error", "type": answer.error.code, "message": answer.error.message}
            self._conclude("failed", error=error)
        elif answer.phase is Phase.CANCELLED:
            self._conclude("incomplete", status="cancelled")  # the API has this status, but no such event
            self._conclude("completed", status="cancelled")  # without it, `get_final_response()` raises
        elif reason := CUT_SHORT.get(answer.finish_reason or ""):
            self._conclude("incomplete", incomplete_details={"reason": reason})
        else:
            self._conclude("completed")

    def _conclude(self, frame_type: str, **outcome: Any) -> None:
        self._outcome = {"status": frame_type, **outcome}
        self._send(frame_type, response=self.response())


def _usage_json(usage: events.Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        # The API requires all of these, but the log does not keep those that are 0.
        "input_tokens_details": {"cached_tokens": usage.cached_input_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
