"""From a reply's bytes to its outputs. No I/O; `feed` runs for every token of every answer."""

from typing import Any

import msgspec

from ...conf import Model
from ...protocol.events import Delta, FinishReason, ReasoningDelta, TextDelta, Usage
from .. import failures
from ..base import Finish, Output, ProviderError, Working
from .calls import CallDrafts
from .chunks import Chunk, Counts, Message, decode, decode_leniently
from .citations import Citations

LONGEST_CHUNK = 2**24
MOST_TOKENS = 10**8  # a count above it is no count
BOM = b"\xef\xbb\xbf"

FOR_CALLS = ("tool_calls", "function_call", "tool_use")
REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence", *FOR_CALLS), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "safety", "recitation", "prohibited_content"), "content_filter"),
    **dict.fromkeys(("blocklist", "spii", "sensitive", "refusal"), "content_filter"),
    **dict.fromkeys(("content_filtered", "guardrail_intervened", "data_inspection_failed"), "content_filter"),
    **dict.fromkeys(("max_output_tokens", "token_limit", "context_length_exceeded"), "length"),
}
# The reply is not whole, and may well be at another try.
FAILURES = ("error", "abort", "timeout", "pause_turn", "insufficient_system_resource", "malformed_")
PIECEWISE = ("text", "summary")  # the fields of a reasoning detail that arrive in pieces


class Reader:
    """Parses one reply as its bytes arrive, allowing for the ways in which servers differ."""

    def __init__(self, model: Model, sources_before: int = 0) -> None:
        self.ended = False  # nothing more is to be read
        self.finish_reason: str | None = None
        self._model = model
        self._failure: ProviderError | None = None
        self._unended = bytearray()  # the start of a line
        self._unparsed = bytearray()  # the lines of a chunk that has several
        self._stray = bytearray()  # lines that are not server-sent events
        self._error_follows = False
        self._outputs: list[Output] = []
        self._kind: type[Delta] = TextDelta
        self._run: list[str] = []  # adjacent text of that kind
        self._text_began = False  # in a run that has ended
        self._calls = CallDrafts()
        self._citations = Citations(sources_before)
        self._details: list[dict[str, Any]] = []
        self._extra: dict[str, Any] = {}

    def feed(self, data: bytes) -> list[Output]:
        """The outputs of one read; an empty one is the end. A failure waits for `conclude`."""
        try:
            if not data:
                self._end_of_body()
            elif b"\n" in data:
                lines = data.split(b"\n")
                if self._unended:
                    lines[0] = bytes(self._unended) + lines[0]
                    self._unended.clear()
                self._unended += lines.pop()
                self._read(lines)
            else:
                self._keep(self._unended, data)
        except ProviderError as error:
            self._failure, self.ended = error, True
        self._end_run()
        outputs, self._outputs = self._outputs, []
        return self._citations.renumbered(outputs, self.ended) if self._citations.rewriter else outputs

    def conclude(self) -> list[Output]:
        if self._failure:
            raise self._failure
        if self.finish_reason is None:
            raise failures.cut_off()
        if self._details:
            self._hand_back("reasoning_details", [_joined(detail) for detail in self._details])
        reason = REASONS.get(self.finish_reason.partition(":")[0], "unknown")
        calls = list(self._calls.whole())
        if self.finish_reason in FOR_CALLS and not calls:
            raise failures.unreadable(self._model, "the end of a tool call, but no call")
        return [*calls, self._citations.added_to(Finish(reason, self._extra or None))]

    def _read(self, lines: list[bytes]) -> None:
        for line in lines:
            if not line and not self._unparsed:
                continue
            if line[:5] == b"data:" and not (self._unparsed or self._error_follows):
                try:
                    chunk = decode(line[5:])
                except ValueError, msgspec.DecodeError, RecursionError:
                    pass
                else:
                    self._take(chunk)
                    continue
            self._read_unusual(line)
            if self.ended:
                return

    def _read_unusual(self, line: bytes) -> None:
        field, _, value = line.removeprefix(BOM).partition(b":")
        field, value = field.strip(), value.strip()
        if field == b"error" or (field == b"data" and self._error_follows):
            raise failures.refusal(self._model, 200, value)
        if field == b"data" and value == b"[DONE]":
            self._take_unparsed()
            self.finish_reason, self.ended = self.finish_reason or "", True
        elif field == b"data":
            if self._unparsed:
                self._keep(self._unparsed, value)
                return
            try:
                chunk = decode_leniently(value)
            except ValueError:
                self._keep(self._unparsed, value)
            else:
                self._take(chunk)
        elif field == b"event":
            self._error_follows = value == b"error"
        elif not line.strip():
            self._take_unparsed()
        elif field not in (b"", b"id", b"retry"):
            self._keep(self._stray, line)

    def _take_unparsed(self) -> None:
        data = bytes(self._unparsed)
        self._unparsed.clear()
        # A word such as `ping` is a keep-alive, but to skip broken JSON would be to lose text.
        if data.startswith((b"{", b"[")):
            self._take(self._decoded(data, "a chunk that cannot be read"))

    def _end_of_body(self) -> None:
        self.ended = True
        self._read([bytes(self._unended)])
        if self._stray and self.finish_reason is None:
            what = "something other than a chat completion. Check BASE_URL, which usually ends in /v1"
            chunk = self._decoded(bytes(self._stray), what)
            if not (chunk.choices or chunk.error):
                raise failures.refusal(self._model, 200, bytes(self._stray))
            self._take(chunk)

    def _decoded(self, data: bytes, otherwise: str) -> Chunk:
        try:
            return decode_leniently(data)
        except ValueError:
            raise failures.unreadable(self._model, otherwise) from None

    def _keep(self, buffer: bytearray, data: bytes) -> None:
        buffer += data
        if len(buffer) > LONGEST_CHUNK:
            raise failures.unreadable(self._model, f"a chunk of more than {LONGEST_CHUNK:,} bytes")

    def _take(self, chunk: Chunk) -> None:
        error, reason = chunk.error, None
        if chunk.citations or chunk.search_results:
            self._citations.take_lists(chunk, self._text_began or bool(self._run and self._kind is TextDelta))
        if chunk.choices:
            choice = chunk.choices[0]
            error, reason = error or choice.error, choice.finish_reason
            if (message := choice.delta or choice.message) is not None:
                if message.reasoning_content or message.reasoning or message.reasoning_details:
                    self._take_reasoning(message)
                if content := message.content or message.refusal:
                    if not isinstance(content, str):
                        self._take_blocks(TextDelta, content)
                    elif self._kind is TextDelta:
                        self._run.append(content)
                    else:
                        self._say(TextDelta, content)
                if message.tool_calls:
                    self._work(sum(map(self._calls.add, message.tool_calls)))
                if message.extra_content:
                    self._hand_back("extra_content", message.extra_content)
                if message.annotations:
                    self._citations.annotate(message.annotations)
        elif chunk.object == "error":
            error = error or {"message": chunk.message}
        if chunk.usage:
            self._take_usage(chunk.usage)
        if error:
            raise failures.refusal(self._model, 200, error)
        if reason:
            self.finish_reason = reason.lower()
            if any(word in self.finish_reason for word in FAILURES):
                raise failures.refusal(self._model, 200, f"finish reason {reason}")

    def _take_reasoning(self, message: Message) -> None:
        text = message.reasoning_content or message.reasoning
        if text:
            # It goes back under the name it came with. Some servers send both, with the same text.
            self._extra["reasoning_as"] = "reasoning_content" if message.reasoning_content else "reasoning"
            self._say(ReasoningDelta, text)
        for detail in message.reasoning_details or ():
            pieces = {name: [detail[name]] for name in PIECEWISE if isinstance(detail.get(name), str)}
            last = self._details[-1] if self._details else {}
            same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
            if last and same and "data" not in detail and not last.get("signature"):
                last |= {name: value for name, value in detail.items() if value and name not in PIECEWISE}
                for name, piece in pieces.items():
                    if not isinstance(last.get(name), list):
                        last[name] = []
                    last[name] += piece
            else:
                self._details.append(detail | pieces)
            if not text:
                shown = "".join(piece for (piece,) in pieces.values())
                self._say(ReasoningDelta, shown)
                self._work(len(str(detail.get("data") or "")))

    def _take_blocks(self, kind: type[Delta], blocks: list[Any]) -> None:
        """Content as a list, as Mistral sends it."""
        for block in blocks:
            match block:
                case {"thinking": list(inner)} if kind is TextDelta:
                    self._take_blocks(ReasoningDelta, inner)
                case {"thinking": str(text)}:
                    self._say(ReasoningDelta, text)
                case {"text": str(text)}:
                    self._say(kind, text)

    def _take_usage(self, counts: Counts) -> None:
        sent = counts.prompt_tokens or 0
        # Gemini counts its thinking in the total alone.
        written = max(counts.completion_tokens or 0, (counts.total_tokens or 0) - sent)
        details = counts.prompt_tokens_details
        cached = (details and details.cached_tokens) or counts.prompt_cache_hit_tokens or counts.cached_tokens
        if 0 < sent < MOST_TOKENS and 0 <= written < MOST_TOKENS:
            self._outputs.append(Usage(sent, written, cached_input_tokens=min(max(cached or 0, 0), sent)))

    def _hand_back(self, field: str, value: Any) -> None:
        self._extra.setdefault("fields", {})[field] = value

    def _work(self, size: int) -> None:
        if size:
            self._outputs.append(Working(size))

    def _say(self, kind: type[Delta], text: str) -> None:
        if text:
            if kind is not self._kind:
                self._end_run()
                self._kind = kind
            self._run.append(text)

    def _end_run(self) -> None:
        if self._run:
            self._outputs.append(self._kind("".join(self._run)))
            self._run.clear()
            self._text_began |= self._kind is TextDelta


def _joined(detail: dict[str, Any]) -> dict[str, Any]:
    pieces = {name: detail[name] for name in PIECEWISE if isinstance(detail.get(name), list)}
    return detail | {name: "".join(map(str, value)) for name, value in pieces.items()}
