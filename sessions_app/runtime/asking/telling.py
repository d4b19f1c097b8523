"""What the model is told of each attached file, and what the user is told of those that it did not get."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ...errors import NotFound
from ...models import StoredFile
from ...protocol.answer import Answer
from ...protocol.transcript import Turn
from ...store import file_bytes, files
from .portions import Portion, portions_in

TAG = "attached_file"
LEFT_OUT = "files_left_out"
WHY = {
    "no_images": "This model cannot see images, so it did not get {}.",
    "refused": "The model's server refused {}, so the model did not get it.",
    "scanned": "{} has scanned pages, which are pictures without text. The model could not read those.",
    "cut": "{} is too long for the model's context, so the model got only its start.",
    "no_room": "The model did not get {}, because there was no room for it.",
    "deleted": "{} has been deleted, so the model did not get it.",
    "unreadable": "{} is of a kind that the model cannot be given.",
}
FOR_THE_MODEL = "(A note to you, the model: {} Do not guess at what you did not get. If it matters, say so.)"


def filled(turns: Sequence[Turn], rows: Mapping[str, StoredFile]) -> list[Turn]:
    """Read each portion, and put what is said of it before the user's words. This blocks."""

    def fill(turn: Turn) -> Turn:
        read = [_read(portion, rows.get(portion.id)) for portion in portions_in([turn])]
        return replace(turn, files=[*read], prompt="".join(each.told for each in read) + turn.prompt)

    return list(map(fill, turns))


def notice(earlier: Sequence[Turn], own: Sequence[Turn], told: Container[str]) -> dict[str, Any] | None:
    """The value of the datum `files_left_out`. Of an earlier turn's file, the user is told once."""
    news = {each.id: each for each in portions_in(earlier) if each.id not in told}
    lacking = [
        {"id": each.id, "name": each.name, "why": each.why, "message": WHY[each.why].format(each.name)}
        for each in (news | {each.id: each for each in portions_in(own)}).values()
        if each.why
    ]
    return {"files": lacking} if lacking else None


def left_out_of(answer: Answer) -> Iterator[str]:
    """The ids in its notice. A host's own data may have that id, and any shape."""
    for datum in answer.data:
        match datum.value:
            case {"files": list(listed)} if datum.data_id == LEFT_OUT:
                yield from (str(each.get("id")) for each in listed if isinstance(each, dict))


def _read(portion: Portion, row: StoredFile | None) -> Portion:
    lines = []
    try:
        if row and portion.as_it_is:
            with file_bytes.opened(row) as stream:
                portion = replace(portion, data=stream.read())
            lines.append("(It comes with this message.)")
        elif row and portion.text_bytes:
            # The file must not be able to end its own block, and go on as if it were the user.
            lines.append(
                files.text_of(row, portion.text_bytes).replace(f"</{TAG}", f"<\\/{TAG}").rstrip("\n")
            )
    except NotFound:
        portion = replace(portion, as_it_is=False, why="deleted")
    if portion.why:
        lines.append(FOR_THE_MODEL.format(WHY[portion.why].format("this file")))
    return replace(portion, told="\n".join([f'<{TAG} name="{portion.name}">', *lines, f"</{TAG}>\n\n"]))
