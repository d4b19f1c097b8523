"""Names for MCP tools that every model API accepts, and that no two tools share.

A name must go on meaning the same tool, on every worker and while a call waits for approval. So a
name that had to be changed ends in a hash of what it stands for, and never in a position in a list.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from .definition import NAME_LENGTH, Tool, portable_name

HASH_LENGTH = 8


def offered_names(server: str, listed: Collection[str]) -> dict[str, str]:
    """The name under which each of one server's tools is offered."""
    whole = {name: f"{server}_{name}" for name in listed}
    uses = Counter(map(portable_name, whole.values()))

    def offered(name: str) -> str:
        plain = portable_name(name)
        is_recognisable = name.isascii() and len(name) <= NAME_LENGTH
        return plain if plain == name or (is_recognisable and uses[plain] == 1) else _marked(plain, name)

    return {name: offered(whole[name]) for name in listed}


def distinct(by_server: Mapping[str, Sequence[Tool]], taken: Collection[str]) -> dict[str, Tool]:
    """All the servers' tools by name. None gets another's name, or one that is `taken`."""
    uses = Counter([*taken, *(tool.name for tools in by_server.values() for tool in tools)])
    renamed = (
        tool if uses[tool.name] == 1 else replace(tool, name=_marked(tool.name, f"{server}/{tool.name}"))
        for server, tools in by_server.items()
        for tool in tools
    )
    return {tool.name: tool for tool in renamed if tool.name not in taken}


def _marked(name: str, meaning: str) -> str:
    mark = hashlib.sha256(meaning.encode(errors="surrogatepass")).hexdigest()[:HASH_LENGTH]
    return f"{name[: NAME_LENGTH - HASH_LENGTH - 1].rstrip('_') or 'tool'}_{mark}"
