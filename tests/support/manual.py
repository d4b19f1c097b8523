"""The manual's examples. A block's first line may be a comment that names its file."""

import re

from .site import ROOT

BLOCK = re.compile(r"^```(\w+)\n((?:(?:#|\{#) (\S+\.\w+)(?: #\})?\n)?)(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page, heading=None):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^##|\Z)", text)[1] if heading else text


def blocks(page, heading=None):
    """Each block's language, file name (or "") and text without that name."""
    return [(language, name, code) for language, _, name, code in BLOCK.findall(text_of(page, heading))]


def files(page):
    return {name: code for _, name, code in blocks(page) if name}


def examples(page, language="python", heading=None):
    found = BLOCK.findall(text_of(page, heading))
    return [first + code for its_language, first, _, code in found if its_language == language]
