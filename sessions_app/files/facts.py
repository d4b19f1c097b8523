"""What the process that reads a file tells the one that stores it."""

import msgspec

from ..protocol.request import FileKind

KINDS = "images (PNG, JPEG, GIF, WebP, AVIF, BMP), PDFs, and text files such as CSV, code and logs"


class Facts(msgspec.Struct):
    """An image's own output replaces it. A PDF's output is its text."""

    kind: FileKind
    media_type: str
    encoding: str = ""  # a text file's
    text_size: int = 0  # in bytes of UTF-8
    pages: int = 0
    scanned_pages: int = 0  # those with a picture and no text
    pixels: int = 0


class Unreadable(Exception):
    """Its message goes on from the file's name."""

    def __init__(self, message: str, code: str = "damaged_file", status: int = 415) -> None:
        super().__init__(message, code, status)
        self.message = message
        self.code = code
        self.status = status


def unknown_kind() -> Unreadable:
    return Unreadable(f"is of a kind that cannot be read. These can: {KINDS}.", "unsupported_file")


def too_complex() -> Unreadable:
    return Unreadable("takes too much time or memory to read. Send a smaller part of it.", "too_large", 413)
