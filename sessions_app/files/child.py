"""The process that reads one file from its standard input. It imports only the library for that kind."""

import contextlib
import errno
import os
import re
import resource
import sys
from typing import BinaryIO

import msgspec

from .facts import Facts, Unreadable, too_complex
lazy from .images import read_image
lazy from .pdfs import read_pdf
lazy from .texts import read_text

START_BYTES = 2048
IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|....ftypavi[fs]|BM....\0\0\0\0...\0", re.DOTALL
)
# Readers of PDFs allow a little before the header, such as a byte order mark or a web server's warning.
PDF = re.compile(rb"(\xef\xbb\xbf)?\s*%PDF-|.{1,1024}?%PDF-\d\.\d[\r\n]+%[\x80-\xff]{4}", re.DOTALL)


def read(source: BinaryIO, output: BinaryIO) -> Facts:
    source.seek(0)
    start = source.read(START_BYTES)
    source.seek(0)
    if IMAGE.match(start):
        return read_image(source, output)
    if PDF.match(start):
        return read_pdf(source, output)
    return read_text(source)


def main(descriptor: int, seconds: int, memory: int, output_bytes: int) -> None:
    os.nice(4)  # live answers come first
    for limit, most in [
        (resource.RLIMIT_CPU, seconds),
        (resource.RLIMIT_AS, memory),
        (resource.RLIMIT_FSIZE, output_bytes),
        (resource.RLIMIT_CORE, 0),
    ]:
        with contextlib.suppress(ValueError):  # it is lower already, or macOS has no such limit
            resource.setrlimit(limit, (most, most))
    told: object
    try:
        with os.fdopen(descriptor, "wb") as output:
            told = read(sys.stdin.buffer, output)
    except Unreadable as fault:
        told = fault.args
    except (MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.EFBIG:
            raise
        told = too_complex().args
    sys.stdout.buffer.write(msgspec.json.encode(told))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
