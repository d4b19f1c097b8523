"""The citations in a text, such as `[1]` or `[1, 2]`, outside its code: as the page's sources.js has them."""

import re
from collections.abc import Callable

NUMBER = re.compile(r"[0-9]{1,4}")
_MARK = re.compile(r"`+|\n|[\[【［]\^?[0-9]{1,4}(?:\s?[,，、;–-]\s?[0-9]{1,4})*[\]】］]")
_UNENDED = re.compile(r"(?:`{1,20}|[\[【［][\^0-9 ,，、;–-]{0,200})\Z")


class Rewriter:
    """Passes each citation through `change`, in a text that may be cut into pieces anywhere."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._held = ""
        self._code = ""  # the backticks that began it

    def feed(self, piece: str, last: bool = False) -> str:
        text = self._held + piece
        cut = unended.start() if not last and (unended := _UNENDED.search(text)) else len(text)
        self._held = text[cut:]
        return _MARK.sub(self._take, text[:cut])

    def _take(self, match: re.Match[str]) -> str:
        mark = match[0]
        if mark == "\n":
            self._code = self._code if len(self._code) >= 3 else ""
        elif mark[0] == "`":
            self._code = "" if mark == self._code else self._code or mark
        elif not self._code:
            return self._change(mark)
        return mark


def cited_in(text: str) -> set[str]:
    numbers = set[str]()

    def note(citation: str) -> str:
        numbers.update(NUMBER.findall(citation))
        return citation

    Rewriter(note).feed(text, last=True)
    return numbers
