"""The packed form of consecutive rows of a log or a journal. It gives them back exactly, whatever they hold.

Rows are kept by column, and deltas without their JSON. The deltas' text then reads as in the saved fold,
which is the compressor's dictionary: a pack points into it, and does not hold that text again.
"""

import struct
from collections.abc import Iterator, Sequence
from compression import zstd
from itertools import accumulate, compress, groupby, repeat
from operator import sub
from typing import Any

import msgspec

from ..protocol.events import Record

Row = tuple[int, str, str, int, str]  # number, type, data, at, note

UNREADABLE = "unreadable"  # the type that a damaged event is given, so that every fold skips it

_HEADS = {kind: f'{{"type":"{kind}","delta":"' for kind in ("text_delta", "reasoning_delta")}
_TAIL = '"}'
_SHORTEST_DICTIONARY = 8  # zstd takes no fewer bytes
_HOLE: Any = "%b"
_FRAMES = {kind: Record(_HOLE, kind, head + _HOLE + _TAIL).frame.encode() for kind, head in _HEADS.items()}


class _Columns(msgspec.Struct, array_like=True):
    bodies: bytes  # each row's data, or only a delta's text
    lengths: str  # of the bodies, as a format for `struct`, which cuts them apart without a loop in Python
    runs: list[tuple[str, bool, int]]  # a type, whether these are bare deltas, and how many
    pauses: list[int]  # the time since the row before
    notes: dict[int, str]  # by the row's number


def _dictionary(fold: str) -> zstd.ZstdDict | None:
    return zstd.ZstdDict(fold.encode(), is_raw=True) if len(fold) >= _SHORTEST_DICTIONARY else None


def _texts_of(kind: str, datas: list[bytes]) -> list[bytes]:
    """What is between the quotes of each delta, or nothing unless all are written as we write them."""
    if kind not in _HEADS:
        return []
    head, tail, mark = _HEADS[kind].encode(), _TAIL.encode(), b"\xff"  # a byte that UTF-8 never has
    pieces = mark.join([tail, *datas, head]).split(tail + mark + head)
    return pieces[1:-1] if len(pieces) == len(datas) + 2 else []


def pack(rows: Sequence[Row], fold: str = "") -> bytes:
    """The rows must be numbered without a gap."""
    numbers, kinds, datas, times, notes = zip(*rows, strict=True)
    bodies: list[bytes] = []
    runs = []
    for kind, run in groupby(kinds):
        whole = list(map(str.encode, datas[len(bodies) : len(bodies) + len(list(run))]))
        texts = _texts_of(kind, whole)
        runs.append((kind, bool(texts), len(whole)))
        bodies += texts or whole
    columns = _Columns(
        b"".join(bodies),
        "%ds" * len(bodies) % tuple(map(len, bodies)),
        runs,
        list(map(sub, times, [0, *times], strict=False)),
        dict(compress(zip(numbers, notes, strict=True), notes)),
    )
    checked: dict[int, int] = {zstd.CompressionParameter.checksum_flag: True}
    return zstd.compress(msgspec.msgpack.encode(columns), options=checked, zstd_dict=_dictionary(fold))


def _unpack(data: bytes, fold: str, count: int) -> _Columns:
    try:
        return msgspec.msgpack.decode(zstd.decompress(data, _dictionary(fold)), type=_Columns)
    except zstd.ZstdError, msgspec.DecodeError:  # the packs before and after it are still of use
        lost = msgspec.json.encode({"type": UNREADABLE, "stored": ""})
        return _Columns(lost * count, f"{len(lost)}s" * count, [(UNREADABLE, False, count)], [0] * count, {})


class Unpacked(Sequence[Record]):
    """The rows after a cursor in the first of these packs. The others stay compressed until `following`.

    Records are made only for those who ask: a stream needs just `frames`.
    """

    def __init__(self, packs: Sequence[tuple[range, bytes]], fold: str, cursor: int) -> None:
        (numbers, data), *self._later = packs
        self._fold = fold if self._later else ""
        self._columns = _unpack(data, fold, len(numbers))
        self._bodies = struct.Struct(self._columns.lengths).unpack(self._columns.bodies)
        self._first = numbers.start
        self._numbers = range(max(numbers.start, cursor + 1), numbers.stop)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        number = self._numbers[index]
        return next(_records(*next(self._runs(range(number, number + 1)))))

    def __iter__(self) -> Iterator[Record]:
        for run in self._runs(self._numbers):
            yield from _records(*run)

    def following(self) -> Unpacked | None:
        return Unpacked(self._later, self._fold, self._numbers[-1]) if self._later else None

    def rows(self) -> Iterator[Row]:
        times, notes = list(accumulate(self._columns.pauses)), self._columns.notes
        for each in self:
            yield each.id, each.type, each.data, times[each.id - self._first], notes.get(each.id, "")

    def frames(self) -> bytes:
        """Each record's `frame`."""
        pieces = []
        for kind, bare, numbers, bodies in self._runs(self._numbers):
            if bare:
                values: list[bytes] = [b""] * (3 * len(numbers))
                values[0::3] = values[1::3] = msgspec.json.encode(list(numbers))[1:-1].split(b",")
                values[2::3] = bodies
                pieces.append(_FRAMES[kind] * len(numbers) % tuple(values))
            else:
                pieces += [record.frame.encode() for record in _records(kind, bare, numbers, bodies)]
        return b"".join(pieces)

    def _runs(self, wanted: range) -> Iterator[tuple[str, bool, range, Sequence[bytes]]]:
        start = first = self._first
        for kind, bare, count in self._columns.runs:
            if numbers := range(max(start, wanted.start), min(start + count, wanted.stop)):
                yield kind, bare, numbers, self._bodies[numbers.start - first : numbers.stop - first]
            start += count


def following(page: object) -> Unpacked | None:
    """The next page, if it was read together with this one."""
    return page.following() if type(page) is Unpacked else None


def _records(kind: str, bare: bool, numbers: range, bodies: Sequence[bytes]) -> Iterator[Record]:
    head, tail = (_HEADS[kind], _TAIL) if bare else ("", "")
    return map(Record, numbers, repeat(kind), [f"{head}{body.decode()}{tail}" for body in bodies])
