"""What one answer is meant to do. It travels in the prompt, so that the model and the assistant know it."""

import json
from typing import NamedTuple

MODELS = CONTINUES, REPEATS, AFRESH = "continues", "repeats", "afresh"
ASSISTANTS = LOOP, SCRIPT, AGENT = "loop", "script", "agent"
MARK = "plan: "


class Plan(NamedTuple):
    number: int
    words: int  # in each of the model's replies
    pause: float  # after each word
    rounds: list[list[str]]  # the tools that each reply but the last calls
    assistant: str = LOOP
    model: str = AFRESH

    @classmethod
    def of(cls, message):
        """The last one in it: after an answer without text, two prompts may be sent as one message."""
        _, found, rest = message.rpartition(MARK)
        return cls(*json.JSONDecoder().raw_decode(rest)[0]) if found else None

    @property
    def prompt(self):
        return MARK + json.dumps(self)

    def text(self, step, attempt):
        return [f"{self.number}/{step}/{attempt}/{word} " for word in range(self.words)]
