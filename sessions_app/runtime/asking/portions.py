"""How much of each attached file a request has room for, and in which form. No I/O.

The newest turn's files are served first. The files of one turn share what is left evenly.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import astuple, replace

from ...models import StoredFile
from ...protocol.request import File
from ...protocol.text import estimate_tokens
from ...protocol.transcript import SentFile, Turn

# For one request: what the large providers all take. The bytes also bound a running answer's memory.
MOST_IMAGES = 20
MOST_PAGES = 100
MOST_BYTES = 20 * 2**20

PIXELS_A_TOKEN = 750
IMAGE_TOKENS = (250, 1600)  # providers scale a larger image down
PAGE_TOKENS = 800  # for the picture of a page, beside its text
LEAST_TEXT_BYTES = 200


class Portion(SentFile, frozen=True):
    kind: str = ""
    as_it_is: bool = False
    text_bytes: int = 0  # otherwise, this much of its text
    tokens: int = 0
    why: str = ""  # the model does not get all of it: a key of `telling.WHY`


@dataclass
class Allowance:
    """What a request may still hold as it is."""

    images: int = MOST_IMAGES
    pages: int = MOST_PAGES
    size: int = MOST_BYTES
    why_no_image: str = "no_room"
    refused: frozenset[str] = frozenset()  # the ids of files that the server would not take as they are


def portioned(
    turns: Sequence[Turn], rows: Mapping[str, StoredFile], room: float, left: Allowance
) -> tuple[list[Turn], int]:
    """The turns with a `Portion` for each file, and the tokens that those take. It uses up `left`."""
    served, tokens = list(turns), 0
    for index in reversed(range(len(turns))):
        if files := turns[index].files:
            by_id = {each.id: each for each in _of_one_turn(files, rows, room - tokens, left)}
            served[index] = replace(turns[index], files=[by_id[file.id] for file in files])
            tokens += sum(each.tokens for each in by_id.values())
    return served, tokens


def portions_in(turns: Sequence[Turn]) -> list[Portion]:
    return [file for turn in turns for file in turn.files if isinstance(file, Portion)]


def _of_one_turn(
    files: Sequence[File], rows: Mapping[str, StoredFile], room: float, left: Allowance
) -> Iterator[Portion]:
    # The smallest first, so that what one does not need goes to the others.
    waiting = sorted(files, key=lambda file: rows[file.id].text_size if file.id in rows else 0)
    for number, file in enumerate(waiting):
        portion, row = Portion(*astuple(file)[: len(File.__struct_fields__)]), rows.get(file.id)
        if row is None:
            portion = replace(portion, why="deleted")
        elif row.kind == "image":
            portion = _of_image(replace(portion, kind=row.kind), row, room, left)
        elif row.kind == "other":
            portion = replace(portion, why="unreadable")
        else:
            portion = _of_document(replace(portion, kind=row.kind), row, room / (len(files) - number), left)
        room -= portion.tokens
        yield portion


def _of_image(portion: Portion, row: StoredFile, room: float, left: Allowance) -> Portion:
    tokens = min(max(row.pixels // PIXELS_A_TOKEN, IMAGE_TOKENS[0]), IMAGE_TOKENS[1])
    if portion.id in left.refused:
        return replace(portion, why="refused")
    if not left.images:
        return replace(portion, why=left.why_no_image)
    if tokens > room or row.size > left.size:
        return replace(portion, why="no_room")
    left.images, left.size = left.images - 1, left.size - row.size
    return replace(portion, as_it_is=True, tokens=tokens)


def _of_document(portion: Portion, row: StoredFile, room: float, left: Allowance) -> Portion:
    text_tokens = estimate_tokens(row.text_size)
    tokens = text_tokens + row.pages * PAGE_TOKENS
    fits = 0 < row.pages <= left.pages and row.size <= left.size and tokens <= room
    if fits and portion.id not in left.refused:
        left.pages, left.size = left.pages - row.pages, left.size - row.size
        return replace(portion, as_it_is=True, tokens=tokens)
    if text_tokens <= room:
        why = "scanned" if row.scanned_pages else ""
        return replace(portion, text_bytes=row.text_size, tokens=text_tokens, why=why)
    if (size := int(room * row.text_size / max(text_tokens, 1))) < LEAST_TEXT_BYTES:
        return replace(portion, why="no_room")
    # In coarse steps. A provider caches a prompt by its start, and the room shrinks with each turn.
    size -= size % 2 ** (size.bit_length() - 4)
    return replace(portion, text_bytes=size, tokens=estimate_tokens(size), why="cut")
