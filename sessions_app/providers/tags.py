"""Reasoning that a model writes between tags at the start of its text."""

from ..protocol.events import Delta, ReasoningDelta, TextDelta

TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
LONGEST_BLANK_START = 100


class ReasoningTags:
    """Sorts text into reasoning and text. A tag that comes later, as in a code sample, stays text."""

    def __init__(self, passed: bool = False) -> None:
        self.passed = passed  # all further text is text
        self._held = ""  # what may be the start of a tag
        self._closing = ""  # the tag that will end the reasoning
        self._after_tag = False  # the blank lines that follow a tag are layout

    def feed(self, text: str) -> list[Delta]:
        if self.passed:
            return [TextDelta(text)]
        self._held += text
        deltas: list[Delta] = []
        while self._held:
            if self._after_tag:
                self._held = self._held.lstrip()
                self._after_tag = not self._held
            elif self._closing:
                thought, closed, rest = self._held.partition(self._closing)
                if not closed:
                    cut = len(thought) - _overlap(thought, self._closing)
                    self._held = thought[cut:]
                    return [*deltas, ReasoningDelta(thought[:cut])] if cut else deltas
                deltas += [ReasoningDelta(thought)] if thought else []
                self._held, self._closing, self._after_tag = rest, "", True
            elif opening := next((tag for tag in TAGS if self._held.lstrip().startswith(tag)), None):
                self._held = self._held.lstrip().removeprefix(opening)
                self._closing, self._after_tag = TAGS[opening], True
            elif len(self._held) < LONGEST_BLANK_START and any(
                t.startswith(self._held.lstrip()) for t in TAGS
            ):
                break
            else:
                self.passed = True
                deltas += self.flush()
        return deltas

    def flush(self) -> list[Delta]:
        held, self._held = self._held, ""
        return [(ReasoningDelta if self._closing else TextDelta)(held)] if held else []


def _overlap(text: str, tag: str) -> int:
    return next((size for size in range(len(tag) - 1, 0, -1) if text.endswith(tag[:size])), 0)
