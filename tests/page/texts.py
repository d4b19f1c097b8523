"""Texts for tests: answers of 100 KB, each of one kind, and the manual's examples."""

from itertools import count

from tests.support.site import ROOT

SIZE = 100_000
DEMO_TEXT = (ROOT / "sessions_app/providers/demo_long.en.md").read_text("utf-8")
SENTENCE = "Event {0} is stored **before** any reader sees it, and a `cursor` is all that a reader keeps. "


def _filled(head, piece):
    text, numbers = head, count()
    while len(text) < SIZE:
        text += piece.format(next(numbers))
    return text


LONG_TEXTS = {
    "prose": _filled("", SENTENCE * 4 + "\n\n"),
    "one paragraph": _filled("", SENTENCE),
    "code": _filled("```python\n", 'def step_{0}(log):\n    return log.after({0}, "x")  # resume\n'),
    "table": _filled(
        "| Id | Type | Note | Size |\n|---|---|---|--:|\n", "| {0} | `delta` | kept **once** | 5 |\n"
    ),
    "one line of code": _filled("```js\n", "step({0}, 'x');"),
    "quotation": _filled("", f"> {SENTENCE}\n>\n"),
    "list": _filled("", "- Event {0} is stored\n  - and then *sent*\n"),
}
