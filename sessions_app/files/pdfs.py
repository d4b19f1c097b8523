"""A PDF is kept as it is, and beside it its text, for the models that take no PDFs."""

from typing import BinaryIO

import pypdfium2
from pypdfium2 import raw

from .facts import Facts, Unreadable

SCANNED = "(This page is a picture, whose text cannot be read.)"
STAMP_LENGTH = 60  # a scanner may add its name or a page number as text
# PDFium's line ends, and its marks for a hyphen at the end of a line.
TIDIED = str.maketrans({"\r": None, "\0": None, "\x02": "-", "\ufffe": "-"})


def read_pdf(source: BinaryIO, output: BinaryIO) -> Facts:
    try:
        with pypdfium2.PdfDocument(source) as document:
            return _write_text(document, output)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            message = "is a PDF that is locked with a password. Save a copy without one, and attach that."
            raise Unreadable(message, "locked_file") from None
        raise Unreadable("is a damaged PDF, and cannot be read.") from None


def _write_text(document: pypdfium2.PdfDocument, output: BinaryIO) -> Facts:
    facts = Facts("pdf", "application/pdf", pages=len(document))
    document.init_forms()
    for number in range(1, facts.pages + 1):
        page = _flattened(document, number - 1)
        text = page.get_textpage().get_text_range().translate(TIDIED).strip()
        if _is_scanned(page, text):
            text = f"{SCANNED}\n{text}".strip()
            facts.scanned_pages += 1
        facts.text_size += output.write(f"[Page {number}]\n{text}\n\n".encode(errors="replace"))
        page.close()
    return facts


def _flattened(document: pypdfium2.PdfDocument, index: int) -> pypdfium2.PdfPage:
    """With what was typed into a form's fields, which is otherwise no part of a page's text."""
    page = document[index]
    if not document.formenv:
        return page
    page.flatten()
    page.close()
    return document[index]


def _is_scanned(page: pypdfium2.PdfPage, text: str) -> bool:
    if not text:
        return bool(raw.FPDFPage_CountObjects(page))
    pictures = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]) if len(text) < STAMP_LENGTH else ()
    areas = (
        (right - left) * (top - bottom) for left, bottom, right, top in (p.get_bounds() for p in pictures)
    )
    return bool(sum(areas) > page.get_width() * page.get_height() / 2)
