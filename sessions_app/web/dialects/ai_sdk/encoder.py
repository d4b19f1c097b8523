"""An answer as the chunks of one assistant message.

The only thing that the client can take back is its last step, whole. So a withdrawal resets that step,
and tells again what stays of it.
"""

from collections.abc import Sequence

from ....models import Session
from ....protocol import events
from ....protocol.answer import Answer, Part, Prose, event_of
from ....protocol.phases import Phase
from ..calls import Call
from ..encoder import Encoder, facts_of
from .messages import (
    HeldPart,
    call_fields,
    item_part,
    kind_of,
    metadata,
    result_fields,
    state_of,
    verdict_fields,
)

FINISH_REASONS = {"stop": "stop", "length": "length", "content_filter": "content-filter"}


class MessageEncoder(Encoder):
    """Turns a log into the AI SDK's chunks. `held` is what the client has of this message already."""

    def __init__(
        self, session: Session, answer: Answer | None = None, held: Sequence[HeldPart] = (), site: str = "/"
    ) -> None:
        super().__init__(session, answer, site)
        self._held = held
        self._shown = {part.tool_call_id for part in held}
        self._asked = {part.tool_call_id for part in held if part.approval}
        # The type of each data part that the client has, by its id.
        self._data = {str(part.id): part.type for part in held if part.type.startswith("data-")}
        # The sources and files that it has, which it would show twice: all, and those a reset spares.
        self._attached = {part.source_id or part.url for part in held}
        self._attached_before_step = {part.source_id or part.url for part in held[: _last_step(held)]}
        self._step_from: int | None = None  # the first event that the open step may show
        self._after_call = False
        self._open_in_step: set[str] = set()

    def _on_begin(self) -> None:
        told = metadata(self.session, Answer(self.phase)) | facts_of(self._fold.answer)
        told.pop("output", None)  # the client merges metadata deeply, so this goes only once, at the end
        self._send("start", messageId=self.session.id, messageMetadata=told)
        held, self._held = self._held, ()
        self._retell(self._catch_up_with(held) if held else self._fold.answer.parts)
        self._send_items()

    def _catch_up_with(self, held: Sequence[HeldPart]) -> list[Part]:
        """Make the client's parts right as far as they go, and return those that it has yet to be told."""
        step_at = _last_step(held)
        earlier, in_step = _held_signs(held[:step_at]), _held_signs(held[step_at:])
        parts = self._fold.answer.parts
        signs = list(map(_sign, parts))
        kept = len(earlier)
        if signs[:kept] != earlier:
            self._confess_stale()
            kept = max(
                (at + 1 for at, sign in enumerate(signs) if sign[0] == "call" and sign in earlier), default=0
            )
        self._step_from = int(parts[kept - 1].first_event_id) + 1 if kept else 0
        if in_step and in_step[-1][0] == "call" and signs[kept : kept + len(in_step)] == in_step:
            self._after_call = True
            self._open_in_step = {key for kind, key in in_step if kind == "call"}
            kept += len(in_step)
        else:  # its prose may be cut short, or withdrawn
            self._reset_step(parts[kept:])
        return [*(part for part in parts[:kept] if not isinstance(part, Prose)), *parts[kept:]]

    def _reset_step(self, parts_in_it: Sequence[Part]) -> None:
        self._send("reset-step")
        call_ids = {Call.of(part).id for part in parts_in_it if not isinstance(part, Prose)}
        self._shown -= call_ids
        self._asked -= call_ids
        self._attached = self._attached_before_step.copy()
        self._after_call, self._open_in_step = False, set()

    def _confess_stale(self) -> None:
        """The client has withdrawn text in a step that is out of reach. A replay removes it."""
        self._send("message-metadata", messageMetadata={"stale": True})

    def _enter_step(self, first_event_id: str) -> None:
        # The client looks for approvals and questions in its last step only, so an open call holds that.
        if self._after_call and not self._open_in_step:
            self._leave_step()
        if self._step_from is None:
            self._step_from = int(first_event_id)
            self._send("start-step")
            self._attached_before_step = self._attached.copy()

    def _leave_step(self) -> None:
        if self._step_from is not None:
            self._send("finish-step")
        self._step_from, self._after_call = None, False

    def _on_open(self, part: Prose) -> None:
        self._enter_step(part.first_event_id)
        self._after_call = False
        self._send(f"{kind_of(part)}-start", id=part.first_event_id)

    def _on_delta(self, part: Prose, delta: str) -> None:
        self._send(f"{kind_of(part)}-delta", id=part.first_event_id, delta=delta)

    def _on_close(self, part: Prose, whole: bool) -> None:
        self._send(f"{kind_of(part)}-end", id=part.first_event_id)

    def _on_call(self, call: Call) -> None:
        if call.id not in self._shown:
            self._shown.add(call.id)
            self._after_call &= call.is_open  # calls that are told again, ended, may have shared a step
            self._enter_step(call.first_event_id)
            self._after_call = True
            self._open_in_step.add(call.id)
            self._send("tool-input-available", toolName=call.name, **call_fields(call))
        state = state_of(call)
        if state in ("approval-requested", "output-denied") and call.id not in self._asked:
            self._asked.add(call.id)
            self._send("tool-approval-request", approvalId=call.id, toolCallId=call.id)
        if call.id in self._asked and state != "approval-requested":
            self._asked.remove(call.id)
            self._send("tool-approval-response", approvalId=call.id, **verdict_fields(call))
        if not call.is_open:
            self._open_in_step.discard(call.id)
            self._send(f"tool-{state}", toolCallId=call.id, **result_fields(call))

    def _on_aside(self, event: events.Aside) -> None:
        if not isinstance(event, events.Item):
            self._send("message-metadata", messageMetadata=facts_of(self._fold.answer))
            return
        part = item_part(self._site, self.session, event)
        if isinstance(event, events.Data):
            self._send_data(event.data_id, part["type"], part["data"])
        elif (key := part.get("sourceId") or part["url"]) not in self._attached:
            self._attached.add(key)
            self._send(part.pop("type"), **part)

    def _send_data(self, data_id: str, part_type: str, value: object) -> None:
        """The client cannot remove a part, and replaces only one of the same type. Null stands for gone."""
        earlier_type = self._data.pop(data_id, None)
        if earlier_type and (value is None or earlier_type != part_type):
            self._send(earlier_type, id=data_id, data=None)
        if value is not None:
            self._data[data_id] = part_type
            self._send(part_type, id=data_id, data=value)

    def _send_items(self) -> None:
        data = self._fold.answer.data
        for gone in sorted(self._data.keys() - {datum.data_id for datum in data}):
            self._send_data(gone, "", None)
        for item in self._fold.answer.items:
            self._on_aside(event_of(item))

    def _on_phase(self) -> None:
        self._send("message-metadata", messageMetadata={"phase": self.phase})

    def _on_withdrawal(self, first_event_ids: set[str]) -> None:
        step_from = self._step_from or 0
        if min(map(int, first_event_ids)) < step_from:
            self._confess_stale()
        staying = [part for part in self._fold.answer.parts if int(part.first_event_id) >= step_from]
        self._reset_step(staying)
        self._retell(staying)
        self._send_items()

    def _on_pause(self) -> None:
        self._leave_step()
        self._finish("tool-calls", self._fold.answer)

    def _on_end(self, answer: Answer) -> None:
        self._leave_step()
        if answer.error:
            # The client reads nothing after an error.
            self._send("message-metadata", messageMetadata=metadata(self.session, answer))
            self._send("error", errorText=answer.error.message)
        elif answer.phase is Phase.CANCELLED:
            self._send("abort")
        reason = FINISH_REASONS.get(answer.finish_reason or "", "other")
        self._finish("error" if answer.error else reason, answer)

    def _finish(self, reason: str, answer: Answer) -> None:
        self._send("finish", finishReason=reason, messageMetadata=metadata(self.session, answer))
        self._frames.append(b"data: [DONE]\n\n")


def _last_step(held: Sequence[HeldPart]) -> int:
    return max((at for at, part in enumerate(held) if part.type == "step-start"), default=0)


def _sign(part: Part) -> tuple[str, str]:
    """What a part is known by on both sides: the client does not keep the ids of text."""
    return (kind_of(part), part.text) if isinstance(part, Prose) else ("call", Call.of(part).id)


def _held_signs(held: Sequence[HeldPart]) -> list[tuple[str, str]]:
    ours = (part for part in held if part.tool_call_id or part.type in ("text", "reasoning"))
    return [("call", part.tool_call_id) if part.tool_call_id else (part.type, part.text) for part in ours]
