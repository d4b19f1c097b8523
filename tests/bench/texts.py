"""Real text to store and to search: Python's manual, and Django's translations."""

import re
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import django


@cache
def text(language):
    if language == "en":
        return " ".join(
            dict.fromkeys(" ".join(each.split()) for each in "\n\n".join(topics.values()).split("\n\n"))
        )
    files = sorted(Path(django.__file__).parent.glob(f"**/locale/{language}/**/*.po"))
    quoted = (line for file in files for line in re.findall(r'"(.*)"', file.read_text()))
    return "".join(dict.fromkeys(line for line in quoted if not line.isascii()))


def tokens(language):
    """Cut about as a model's tokenizer does."""
    return re.findall(r" ?[A-Za-z]{1,8}| ?[^A-Za-z ]{1,2}| ", text(language))
