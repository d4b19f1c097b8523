"""Markdown for a file that anyone may preview. An image or an HTML tag in it would make a request.

Code stays as it is, and the rest is escaped. That is safe only if a previewer agrees on what is code, so
whatever it might read otherwise is rewritten until it has one meaning. All of it takes linear time.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
# What may stand before a block in a list or a quotation.
_MARGIN = r"(?:[ \t>]|[-+*] |\d{1,9}[.)] ){0,60}+"
_OPENER = re.compile(rf"({_MARGIN})(`{{3,}}+(?=[^`]*\Z)|~{{3,}}+)(.*)")
_MATH_OPENER = re.compile(rf"{_MARGIN}\$\$")
_INLINE = re.compile(
    r"(?P<code>(?P<ticks>`{1,8}+)(?!`)(?P<content>.{1,1000}?)(?<!`)(?P=ticks)(?!`))"
    r"|(?P<harmless>\\[^<!]|<https?://[\w./?=&%#:+~-]{1,2000}+>|\]\([\w./?=&%#:+~-]{0,2000}+\))"
    r"|(?P<fence>`++|~{3,}+)|(?P<break><br ?/?>)|(?P<tag>\\?<(?=[A-Za-z/!?]))|(?P<image>\\?!\[)"
    # A link's address or a formula may swallow a backtick, after which code begins and ends elsewhere.
    r"|(?P<doubt>\$|\][(\[]|(?:://|www\.)(?=(?:(?!://|www\.)[^\s`])*+(?!\s|\Z)))"
)
_MAY_FETCH = re.compile(r"!\[|<[A-Za-z/!?]")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def escaped(text: str) -> str:
    """Plain text, on one line."""
    return re.sub(r"[\\`*_\[\]#&~$|>]", r"\\\g<0>", " ".join(text.split())).replace("<", "&lt;")


def fenced(text: str, language: str) -> str:
    longest = max((run.end() - run.start() for run in re.finditer("`{3,}", text)), default=2)
    fence = "`" * (longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


class _Fence(NamedTuple):
    margin: str  # before each of its lines
    marks: str

    def content_of(self, line: str) -> str | None:
        """The line without as much of the margin as it has, or None if it closes the fence."""
        shared = next((n for n, mark in enumerate(self.margin) if line[n : n + 1] != mark), len(self.margin))
        content = line[shared:]
        marks = content.strip(" \t")
        closes = marks.startswith(self.marks) and not marks.strip(self.marks[0])
        return None if closes and not content.startswith("    ") else content


def harmless(markdown: str) -> Iterator[str]:
    """A model's Markdown, in pieces. A block left open is closed, or it would swallow the file."""
    fence, in_math, prose, previous = None, False, _Prose(), ""
    for match in _LINE.finditer(markdown.rstrip("\r\n")):
        if not match[0]:
            break
        line = match[1]
        if fence:
            content = fence.content_of(line)
            yield f"{fence.margin}{fence.marks if content is None else content}\n"
            fence = None if content is None else fence
        elif not in_math and (opener := _OPENER.match(line)):
            margin = re.sub("> ?", "> ", opener[1].expandtabs(4))
            fence, prose = _Fence(re.sub(r"[^>]", " ", margin), opener[2]), _Prose()
            if previous.strip(" \t") and not re.fullmatch(r" {0,3}(> )*", margin):
                yield "\n"  # or it might only continue a paragraph
            info = opener[3].replace("|", " ")  # or the line might be a table's header
            yield f"{margin}{opener[2]}{info}\n"
        else:
            prose = prose if line.strip(" \t") else _Prose()
            yield from prose.harmless(line, in_math)
            in_math = (
                "$$" not in line if in_math else bool(_MATH_OPENER.match(line)) and line.count("$$") == 1
            )
        previous = line
    if fence or in_math:
        yield f"{fence.margin}{fence.marks}\n" if fence else "$$\n"


class _Prose:
    """The lines between two blank ones."""

    def __init__(self) -> None:
        self._in_doubt = False

    def harmless(self, line: str, in_math: bool) -> Iterator[str]:
        done, in_dollars = 0, False
        self._in_doubt |= in_math
        for match in _INLINE.finditer(line):
            in_dollars ^= match[0] == "$"
            yield line[done : match.start()] + self._rewritten(match, in_math or in_dollars)
            done = match.end()
        yield f"{line[done:]}\n"

    def _rewritten(self, match: re.Match[str], in_math: bool) -> str:
        match match.lastgroup:
            case "code":
                self._in_doubt |= "|" in match[0]  # in a table, a bar ends the cell and its code
                if self._in_doubt and _MAY_FETCH.search(match[0]):
                    inert = _PUNCTUATION.sub(lambda mark: f"&#{ord(mark[0])};", match["content"])
                    return f"<code>{inert}</code>"
            case "doubt":
                self._in_doubt = True
            case "fence":  # unpaired, it might pair with a later line's
                return f"\\{match[0][0]}" * len(match[0])
            case "break" if not match.string.startswith("|"):
                return f"&lt;{match[0][1:]}"
            case "tag":
                return "< " if in_math else "&lt;"
            case "image":
                return "!\\["
        return match[0]
