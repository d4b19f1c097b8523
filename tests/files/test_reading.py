"""What is made of each kind of file."""

import io
import struct
import tempfile
import zlib

import pytest
from PIL import Image

from sessions_app.files import child, examining
from sessions_app.files.facts import Unreadable
from sessions_app.files.names import safe_name

from .samples import locked_pdf, noise, pdf, picture, scanned_pdf

TABLE = "Name;Preis\nMüller;12,50 €\n"
LATE = "a,b\n" * 99_999 + "Müller,Köln\n"


def read(content):
    return child.read(io.BytesIO(content), output := io.BytesIO()), output.getvalue()


def claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + picture()[24:29]
    return picture()[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture()[33:]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[(TABLE, each) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")],
        (LATE, "utf-8"),
        (LATE, "cp1252"),
        ("temp\n21 °C\n", "cp1252"),
        ("id,note\n1,It’s “fine” – £5\n", "cp1252"),
        ("姓名,城市\n张三,上海\n", "gbk"),
        ("名前,都市\n田中,東京\n", "cp932"),
        ("имя;город\nИван;Москва\n", "cp1251"),
        ("\x1b[31mERROR\x1b[0m ✓\n" * 5, "utf-8"),
        ("BMI,weight\n1+AGE-2 ~{ab~}\n", "ascii"),
        ("A PDF begins with %PDF-1.4\nand so on\n", "ascii"),
        ("<meta charset='gbk'>\n<p>café 上海</p>\n", "utf-8"),
        ("MZ,ID3,OTTO\n1,2,3\n", "ascii"),
        ("ID3,name\n1,2\n", "ascii"),
    ],
    ids=lambda value: value[:9],
)
def test_text_as_people_save_it(text, encoding):
    content = text.replace("\n", "\r\n").encode(encoding)
    facts, _ = read(content)
    assert io.TextIOWrapper(io.BytesIO(content), facts.encoding).read() == text
    assert (facts.kind, facts.text_size) == ("text", len(text.encode()))


def test_only_a_small_text_in_utf8_needs_no_child(monkeypatch):
    def examined(content):
        with tempfile.TemporaryFile() as output:
            return examining.examine(io.BytesIO(content), output)

    monkeypatch.setattr(examining.subprocess, "run", lambda *_, **__: pytest.fail("a child"))
    for encoding in ("utf-8", "utf-8-sig"):
        facts = examined(content := TABLE.encode(encoding))
        assert (content.decode(facts.encoding), facts.text_size) == (TABLE, len(TABLE.encode()))
    for content in (TABLE.encode("cp1252"), LATE.encode(), "ab".encode("utf-16-le"), b"%PDF-1.4\n"):
        with pytest.raises(pytest.fail.Exception, match="a child"):
            examined(content)


def test_one_bad_byte_does_not_spoil_a_log():
    assert read("héllo 上海\n".encode() * 50 + b"\xff\n")[0].encoding == "utf-8"


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        *[(picture(kind=kind), (255, 0, 0)) for kind in ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP")],
        (picture(kind="JPEG", mode="CMYK", colour=(0, 255, 255, 0)), (255, 0, 0)),
        (picture(mode="RGBA", colour=(0, 0, 0, 0)), (255, 255, 255)),
        (picture(mode="P", colour=0, transparency=0), (255, 255, 255)),
        (picture(mode="I;16", colour=2**15), (128, 128, 128)),
        (picture((9000, 1), "JPEG"), (255, 0, 0)),
        (picture((1, 9000)), (255, 0, 0)),
    ],
    ids=lambda value: "",
)
def test_an_image_keeps_its_look(content, colour):
    facts, output = read(content)
    image = Image.open(io.BytesIO(output))
    assert (image.get_format_mimetype(), image.getpixel((0, 0))) == (
        facts.media_type,
        pytest.approx(colour, abs=4),
    )


def test_a_photo_in_a_png_becomes_a_jpeg():
    assert read(noise((700, 700), "PNG"))[0].media_type == "image/jpeg"


def test_pdfs():
    facts, text = read(b"\xef\xbb\xbf\n" + pdf("One", "Two"))
    assert (facts.pages, facts.scanned_pages, text) == (2, 0, b"[Page 1]\nOne\n\n[Page 2]\nTwo\n\n")
    assert read(scanned_pdf())[0].scanned_pages == 1
    scan = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
    assert read(pdf("Scanned by an app", drawn=scan))[0].scanned_pages == 1
    assert b"Ada" in read(pdf("Name:", typed="Ada"))[1]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (locked_pdf(), "locked_file"),
        (pdf("One")[:150], "damaged_file"),
        (b"%PDF-1.7\nnothing", "damaged_file"),
        (noise((99, 99))[:2000], "damaged_file"),
        (picture()[:40], "damaged_file"),
        (claiming(50_000, 50_000), "too_large"),
        (picture(kind="TIFF"), "unsupported_file"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "unsupported_file"),
        (zlib.compress(bytes(range(256)) * 9), "unsupported_file"),
        (bytes(99), "unsupported_file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(content, code):
    with pytest.raises(Unreadable) as fault:
        read(content)
    assert fault.value.code == code


@pytest.mark.parametrize(
    ("limit", "most", "content"),
    [
        ("SECONDS", 0.001, picture),
        ("MEMORY_BYTES", 150 * 2**20, lambda: picture((7000, 7000), mode="1", colour=0)),
        ("OUTPUT_BYTES", 10, lambda: pdf("More than ten bytes")),
    ],
)
def test_the_child_is_held_to_its_limits(monkeypatch, limit, most, content):
    monkeypatch.setattr(examining, limit, most)
    with tempfile.TemporaryFile(buffering=0) as source, tempfile.TemporaryFile() as output:
        source.write(content())
        with pytest.raises(Unreadable, match="is busy" if limit == "SECONDS" else "too much time or memory"):
            examining.examine(source, output)


def test_names():
    assert safe_name("好" * 200 + ".pdf") == "好" * 76 + ".pdf"
    assert [safe_name(each) for each in ('a"\r\n\u202e.txt', "e\u0301.csv ", ".env", "..")] == [
        "a.txt",
        "é.csv",
        ".env",
        "",
    ]
