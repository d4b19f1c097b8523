"""A PDF is kept as it is, and beside it its text, for the models that take no PDFs."""

from typing import BinaryIO

import pypdfium2
from pypdfium2 import raw

from .facts import Facts, Unreadable

SCANNED = "(This page is a picture, with no text that can be read.)"
# PDFium's line ends, and its marks for a hyphen at the end of a line.
TIDIED = str.maketrans({"\r": None, "\0": None, "\x02": "-", "\ufffe": "-"})


def read_pdf(source: BinaryIO, output: BinaryIO) -> Facts:
    try:
        document = pypdfium2.PdfDocument(source)
        facts = Facts("pdf", "application/pdf", pages=len(document))
        for number, page in enumerate(document, 1):
            text = page.get_textpage().get_text_range().translate(TIDIED).strip()
            if not text and raw.FPDFPage_CountObjects(page):
                text = SCANNED
                facts.scanned_pages += 1
            facts.text_size += output.write(f"[Page {number}]\n{text}\n\n".encode(errors="replace"))
            page.close()
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            message = "is a PDF that is locked with a password. Save a copy without one, and attach that."
            raise Unreadable(message, "locked_file") from None
        raise Unreadable("is a damaged PDF, and cannot be read.") from None
    return facts
