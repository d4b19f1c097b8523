"""Random valid logs, with more kinds of order than any one model gives."""

import random

from sessions_app.protocol import events
from sessions_app.protocol.answer import Prose
from sessions_app.protocol.fold import Fold
from sessions_app.protocol.phases import Phase
from sessions_app.web.dialects.calls import Call

PIECES = ["a", " ", "好", "🎉", "\n\n", "\r\n", "\u2028", "data: [DONE]", '"\\']


class RandomLog:
    """`commits` are the cursors that a reader can be left at, and `waits` those that need a decision."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.records, self.commits, self.waits = [], [], []
        self.withdraws_before_calls = False
        self._fold = Fold()
        self._add(events.Start("scripted"))
        for _ in range(self.random.randrange(4)):
            self._prose()
            self._calls()
        self._prose()
        if self.random.random() < 0.3:
            self._add(events.Output(self.random.choice([0, "", {"a": [1, None]}])))
        usage = self.random.choice([None, events.Usage(1, 2)])
        done = [events.Done(reason, usage) for reason in ("stop", "length", "content_filter", "unknown")]
        self._add(
            self.random.choice([*done, events.Cancelled(usage, "ann"), events.Error("No.", "code", usage)])
        )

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
        pick = self.random.choice
        for _ in range(self.random.randrange(9)):
            roll = self.random.random()
            if roll < 0.12:
                self._withdraw()
            elif roll < 0.22:
                self._add(pick([events.HistoryTrimmed(1), events.Settled(), events.Unknown("later")]))
            elif roll < 0.4:
                data = events.Data(pick(["card", "retrying"]), pick("xy"), pick([None, 0, {"n": roll}]))
                number = str(len(self.records))
                source = events.Source(number, "Title", pick(["", "/page", "https://example.com/"]))
                file = events.File(number, "a.txt", "text/plain", 1)
                self._add(pick([data, data, source, file, events.Resumed(), events.Fallback("spare")]))
            else:
                self._add((events.TextDelta if roll < 0.8 else events.ReasoningDelta)(pick(PIECES)))

    def _withdraw(self):
        answer = self._fold.answer
        settled = int(answer.settled_event_id)
        last_call = max(
            (int(part.first_event_id) for part in answer.parts if not isinstance(part, Prose)), default=1
        )
        keep = self.random.choice(
            [settled] * 2 + [self.random.randint(last_call, settled)] * 2 + [self.random.randint(1, settled)]
        )
        self.withdraws_before_calls |= keep < last_call
        self._add(events.Recovered(str(keep)))

    def _opening(self, key):
        return self.random.choice(
            [
                events.ToolStart(key, "tool", {"n": key}),
                events.ToolApproval(key, "tool", {"n": key}),
                events.ToolApproval(key, "tool", {"n": key}, "desk.approve"),
                events.ToolApproval(key, "own", {"n": key}, front_end=True),
                events.InputRequest(key, "Why?", {"type": "string"}),
            ]
        )

    def _calls(self):
        pick, fold = self.random.choice, self._fold
        self._add(*(self._opening(f"call_{len(self.records)}_{n}") for n in range(self.random.randint(1, 3))))
        decided = False
        while still_open := [*fold.open_calls, *fold.open_questions]:
            if (
                fold.phase is Phase.WAITING
                and not decided
                and any(Call.of(each).asks_user for each in still_open)
            ):
                self.waits.append(len(self.records))
                decided = True
            call = Call.of(pick(still_open))
            if self.random.random() < 0.1:
                self._withdraw()
            elif call.is_question:
                answered = events.InputResult(call.id, "answered", pick(["So.", None, {"a": 1}]), "ann")
                self._add(pick([answered, answered, events.InputResult(call.id, "unanswered")]))
            elif call.status == "running" or call.front_end:
                self._add(events.ToolResult(call.id, pick(["ok", "error", "interrupted"]), pick(["", "x"])))
            elif self.random.random() < 0.6:
                self._add(events.ToolStart(call.id, call.name, call.input))
            else:
                self._add(events.ToolResult(call.id, "denied", "No.", undecided=pick([False, True])))
