"""The manual's examples. Each block's first line is a comment that names its file."""

import re

from tests.support.site import ROOT

BLOCK = re.compile(r"^```(\w+)\n(?:(?:#|\{#) (\S+\.\w+)(?: #\})?\n)?(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block's language, file name (or "") and text."""
    return BLOCK.findall((ROOT / "docs" / page).read_text())


def files(page):
    return {name: text for _, name, text in blocks(page) if name}


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{text}")
