"""Keeping an entry's keys out of what a server said, which users get to read."""

import json
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from ..conf import Model

SHORTEST_SECRET = 8  # of header and query values, most of which are not secret


def redact(model: Model, text: str) -> str:
    for secret in sorted(filter(None, _secrets(model)), key=len, reverse=True):
        for form in {secret, quote(secret, safe=""), json.dumps(secret)[1:-1].replace("/", r"\/")}:
            # A placeholder key such as `x` is hidden only where it stands alone.
            pattern = re.escape(form) if len(form) >= SHORTEST_SECRET else rf"(?<!\w){re.escape(form)}(?!\w)"
            text = re.sub(pattern, "[hidden]", text)
    return text


def _secrets(model: Model) -> Iterator[str]:
    url = urlsplit(model.base_url)
    yield from (model.api_key.strip(), unquote(url.password or ""))
    for value in (*model.headers.values(), *dict(parse_qsl(url.query)).values()):
        yield from (word for word in value.split() if len(word) >= SHORTEST_SECRET)
