"""An agent's messages as turns, which is how requests are fitted, continued and sent to our providers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as ai

from ...protocol.transcript import Call, SentFile, Step, Turn
from ...providers.pydantic_ai.messages import file_of, medium_of, messages_of

EXTRAS = "unbroken"  # in a response's metadata: what our provider wants back with the step and its calls


def as_stored(turns: Sequence[Turn], stored: Sequence[Turn]) -> list[Turn]:
    """Where the agent has not changed a turn, the stored one, which has what its provider wants back."""
    unchanged = {_gist(turn): turn for turn in stored}
    return [unchanged.get(_gist(turn), turn) for turn in turns]


class Transcript:
    def __init__(self, messages: Sequence[ai.ModelMessage], model_name: str) -> None:
        self.turns: list[Turn] = []
        self.system: list[ai.SystemPromptPart] = []
        self._model_name = model_name
        self._messages = messages
        self._by_turn: list[list[ai.ModelMessage]] = []  # a turn lacks tools' files and native tools' parts
        self._calls: dict[str, Call] = {}
        for message in messages:
            if isinstance(message, ai.ModelResponse):
                self._add_response(message)
            else:
                for part in message.parts:
                    self._add_part(part, message)

    def messages_for(self, turns: Sequence[Turn]) -> list[ai.ModelMessage]:
        """The agent's own messages, except where a turn was left out, shortened or added."""
        wanted, given = list(map(_gist, turns)), list(map(_gist, self.turns))
        sent = {file.id: file for turn in turns for file in turn.files if isinstance(file, SentFile)}
        if wanted == given:
            return _with_files(self._messages, sent)
        own = dict(zip(given, self._by_turn, strict=True))
        messages: list[ai.ModelMessage] = [ai.ModelRequest(self.system)] if self.system else []
        for gist, turn in zip(wanted, turns, strict=True):
            messages += own.get(gist) or messages_of("", [turn])
        return _with_files(messages, sent)

    def _add_response(self, response: ai.ModelResponse) -> None:
        if not self.turns:  # a history processor may leave a reply first
            self._begin("…")
        extras = (response.metadata or {}).get(EXTRAS, {})
        calls = [
            Call(part.tool_call_id, part.tool_name, part.args_as_dict(), "ok", "", *_known(extras, part))
            for part in response.tool_calls
        ]
        self._calls = {call.id: call for call in calls}
        self.turns[-1].steps.append(
            Step(
                response.thinking or "",
                text_in(response),
                calls,
                extras.get("step"),
                extras.get("fallback", ""),
            )
        )
        self._by_turn[-1].append(response)

    def _add_part(self, part: ai.ModelRequestPart, request: ai.ModelRequest) -> None:
        match part:
            case ai.SystemPromptPart():
                self.system.append(part)
                return
            case ai.UserPromptPart(content=content):
                self._say("\n\n".join(_texts(_items(content))))
                self.turns[-1].files = [*self.turns[-1].files, *filter(None, map(file_of, _items(content)))]
            case ai.ToolReturnPart() if call := self._calls.get(part.tool_call_id):
                call.status = "ok" if part.outcome == "success" else "error"
                call.output = part.model_response_str()
            case ai.RetryPromptPart() if call := self._calls.get(part.tool_call_id):
                call.status, call.output = "error", part.model_response()
            case ai.RetryPromptPart():
                self._say(part.model_response())
        if self._by_turn:
            self._by_turn[-1].append(replace(request, parts=[part]))

    def _say(self, text: str) -> None:
        if self.turns and not self.turns[-1].steps:
            self.turns[-1].prompt += f"\n\n{text}"
        else:
            self._begin(text)

    def _begin(self, prompt: str) -> None:
        self.turns.append(Turn(prompt, [], self._model_name))
        self._by_turn.append([])


def text_in(response: ai.ModelResponse) -> str:
    """As it was streamed: the response's own `text` puts blank lines between parts."""
    return "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))


def _known(extras: dict[str, Any], part: ai.ToolCallPart) -> Any:
    return extras.get("calls", {}).get(part.tool_call_id, [])


def _items(content: str | Sequence[ai.UserContent]) -> Sequence[ai.UserContent]:
    return [content] if isinstance(content, str) else content


def _with_files(messages: Sequence[Any], sent: dict[str, SentFile]) -> list[ai.ModelMessage]:
    """With each file in place of the text that stands for it."""

    def items(item: ai.UserContent) -> list[ai.UserContent]:
        if not (file := sent.get(standing.id) if (standing := file_of(item)) else None):
            return [item]
        return [medium_of(file), file.told] if file.data else [file.told]

    def part(each: Any) -> Any:
        if not isinstance(each, ai.UserPromptPart) or isinstance(each.content, str):
            return each
        return replace(each, content=[new for item in each.content for new in items(item)])

    return [replace(each, parts=list(map(part, each.parts))) if sent else each for each in messages]


def _texts(content: Sequence[ai.UserContent]) -> Iterator[str]:
    for item in content:
        if file_of(item):
            continue
        if isinstance(item, str | ai.TextContent):
            yield item if isinstance(item, str) else item.content
        elif not isinstance(item, ai.CachePoint):
            yield "[A file, which cannot be shown here.]"


def _gist(turn: Turn) -> tuple[object, ...]:
    """What fitting or continuing changes in a turn; not the ids and blanks that are tidied for servers."""
    said = (step.text.strip() for step in turn.steps)
    outputs = (call.output.strip() for step in turn.steps for call in step.calls)
    return (turn.words, *(file.id for file in turn.files), *filter(None, said), *filter(None, outputs))
