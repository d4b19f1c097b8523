"""Random valid logs, with more kinds of order than any one model gives."""

import random

from sessions_app.protocol import events
from sessions_app.protocol.fold import Fold
from sessions_app.protocol.phases import Phase

PIECES = ["a", " ", "好", "🎉", "\n\n", "\r\n", "\u2028", "data: [DONE]", '"\\']


class RandomLog:
    """`commits` are the cursors that a reader can be left at, and `waits` those that need a decision."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.records, self.commits, self.waits = [], [], []
        self._fold = Fold()
        self._add(events.Start("scripted"))
        for _ in range(self.random.randrange(4)):
            self._prose()
            self._calls()
        self._prose()
        usage = self.random.choice([None, events.Usage(1, 2)])
        done = [events.Done(reason, usage) for reason in ("stop", "length", "content_filter", "unknown")]
        self._add(self.random.choice([*done, events.Cancelled(usage), events.Error("No.", "code", usage)]))

    def answer_at(self, cursor):
        fold = Fold()
        for record in self.records[:cursor]:
            fold.apply(record.id, record.event)
        return fold.answer

    def batches(self, after, until):
        while after < until:
            end = min(until, after + self.random.randint(1, 6))
            yield self.records[after:end]
            after = end

    def _add(self, *committed):
        for event in committed:
            self.records.append(record := events.Record.of(len(self.records) + 1, event))
            self._fold.apply(record.id, event)
        self.commits.append(len(self.records))

    def _prose(self):
        for _ in range(self.random.randrange(7)):
            roll = self.random.random()
            if roll < 0.15:
                self._add(events.Recovered(self._fold.answer.settled_event_id))
            elif roll < 0.2:
                self._add(events.HistoryTrimmed(1))
            else:
                kind = events.TextDelta if roll < 0.7 else events.ReasoningDelta
                self._add(kind(self.random.choice(PIECES)))

    def _calls(self):
        pick = self.random.choice
        kinds = [pick([events.ToolStart, events.ToolApproval]) for _ in range(self.random.randint(1, 3))]
        self._add(*(kind(f"call_{len(self.records)}_{n}", "tool", {"n": n}) for n, kind in enumerate(kinds)))
        decided = False
        while calls := self._fold.open_calls:
            if self._fold.phase is Phase.WAITING and not decided:
                self.waits.append(len(self.records))
                decided = True
            call = pick(calls)
            if self.random.random() < 0.1:
                self._add(events.Recovered(self._fold.answer.settled_event_id))
            elif call.status == "running":
                self._add(
                    events.ToolResult(
                        call.tool_call_id, pick(["ok", "error", "interrupted"]), pick(["", "x"])
                    )
                )
            elif self.random.random() < 0.6:
                self._add(events.ToolStart(call.tool_call_id, call.name, call.input))
            else:
                self._add(events.ToolResult(call.tool_call_id, "denied", "No."))
