"""A body whose files are encoded piece by piece as it is sent, and so are never in memory twice."""

import base64
import secrets
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from ...protocol.transcript import SentFile

PIECE_BYTES = 3 * 2**16  # pieces of base64 can be joined only at multiples of three


class Body:
    def __init__(self) -> None:
        self._files: list[bytes] = []
        self._mark = ""  # stands for each file's base64 in the JSON
        self._between: list[bytes] = []

    def url_of(self, file: SentFile) -> str:
        """Call it in the order in which the addresses come in the JSON."""
        self._mark = self._mark or secrets.token_hex()
        self._files.append(file.data)
        return f"data:{file.media_type};base64,{self._mark}"

    def holding(self, value: Any) -> bytes | Body:
        encoded = msgspec.json.encode(value)
        if not self._files:
            return encoded
        self._between = encoded.split(self._mark.encode())
        return self

    def __len__(self) -> int:
        return sum(map(len, self._between)) + sum(4 * -(-len(data) // 3) for data in self._files)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for text, data in zip(self._between, [*self._files, b""], strict=True):
            yield text
            for start in range(0, len(data), PIECE_BYTES):
                yield base64.b64encode(data[start : start + PIECE_BYTES])
