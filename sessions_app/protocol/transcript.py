"""A session as a model is told of it. A call holds its own result, so no history can split the two."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from .events import Note
from .fold import Answer, InputPart, ReasoningPart, TextPart, ToolPart
from .request import File
from .sources import cited_by_title, told


class Call(msgspec.Struct, omit_defaults=True):
    id: str
    name: str
    input: Any  # a dict, or the raw text of arguments that were not a JSON object
    status: str
    output: str
    provider_id: str = ""
    extra: Any = None


class Step(msgspec.Struct, omit_defaults=True):
    """One reply of the model."""

    reasoning: str = ""
    text: str = ""
    calls: list[Call] = []
    extra: Any = None
    fallback: str = ""  # the model that gave it, if not its turn's


class SentFile(File, frozen=True):
    """A file in a request to a model."""

    told: str = ""  # its text, or a note. The turn's prompt begins with that of each file.
    data: bytes = b""  # of an image or a PDF that the model is to get as it is


class Turn(msgspec.Struct, omit_defaults=True):
    prompt: str
    steps: list[Step] = []  # empty if the model has said nothing
    model: str = ""
    error_code: str = ""
    files: Sequence[File] = ()

    @property
    def words(self) -> str:
        """The prompt, without what a request has put before it for the files."""
        return self.prompt[sum(len(file.told) for file in self.files if isinstance(file, SentFile)) :]

    @property
    def media(self) -> list[SentFile]:
        """The files that a provider must send beside the prompt."""
        return [file for file in self.files if isinstance(file, SentFile) and file.data]

    @property
    def used_tools(self) -> bool:
        return any(step.calls for step in self.steps)


def turn_of(
    prompt: str,
    answer: Answer,
    notes: Mapping[int, Note],
    model: str = "",
    files: Sequence[File] = (),
    earlier: bool = False,
) -> Turn:
    steps: list[Step] = []
    for part in answer.parts:
        note = notes.get(int(part.first_event_id), Note())
        if not steps or (steps[-1].calls and (note.ends_step or not isinstance(part, ToolPart))):
            steps.append(Step())
        step = steps[-1]
        if isinstance(part, ToolPart):
            step.calls.append(_call_of(part, note, told(part, answer, earlier)))
            if note.ends_step:
                step.extra, step.fallback = note.step_extra, note.fallback
        elif isinstance(part, TextPart):
            step.text += part.text
        elif isinstance(part, ReasoningPart):
            step.reasoning += part.text
        else:
            step.calls.append(_question_as_call(part))
    for step in steps if earlier and answer.sources else ():
        step.text = cited_by_title(step.text, answer)
    last_note = notes.get(int(answer.last_event_id), Note())
    if steps and not steps[-1].calls:
        steps[-1].extra, steps[-1].fallback = last_note.step_extra, answer.answered_by or ""
    return Turn(prompt, steps, model, error_code_of(answer), tuple(files))


def error_code_of(answer: Answer) -> str:
    if answer.error:
        return answer.error.code
    return "content_filter" if answer.finish_reason == "content_filter" else ""


def _question_as_call(part: InputPart) -> Call:
    """Within a turn, a model knows no other way for it to hear from the user."""
    answered = part.status == "answered"
    output = msgspec.json.encode(part.value).decode() if answered else "The user did not answer."
    return Call(
        part.request_id, "ask_user", {"question": part.question}, "ok" if answered else "denied", output
    )


def _call_of(part: ToolPart, note: Note, output: str) -> Call:
    return Call(
        part.tool_call_id, part.name, part.input, part.status, output, note.provider_call_id, note.call_extra
    )
