"""Files as people have them, made on the spot."""

import io
import os

from PIL import Image


def picture(size=(64, 48), kind="PNG", mode="RGB", colour="red", **options):
    Image.new(mode, size, colour).save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


def noise(size, kind="JPEG", **options):
    Image.frombytes("RGB", size, os.urandom(3 * size[0] * size[1])).save(
        saved := io.BytesIO(), kind, **options
    )
    return saved.getvalue()


def phone_photo():
    """Held upright, and so stored on its side. Its top is red, and it says where it was taken."""
    image = Image.new("RGB", (4032, 3024), "blue")
    image.paste("red", (0, 0, 1000, 3024))
    exif = Image.Exif()
    exif[0x0112], exif[0x010F], exif[0x8825] = 6, "SecretPhone", {1: "N", 2: (31.0, 14.0, 0.0)}
    image.save(saved := io.BytesIO(), "JPEG", exif=exif, comment="SecretPlace", xmp=b"<x>SecretPlace</x>")
    return saved.getvalue()


def pdf(*pages, padding=0, trailer="", drawn="", typed=""):
    """One line of text on each page. `padding` is bytes that no page uses, and `typed` is a form's field."""
    field = f"[{5 + 2 * len(pages)} 0 R]" if typed else "[]"
    form = f"/AcroForm<</Fields{field}/DR<</Font<</F 3 0 R>>>>>>" if typed else ""
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>".encode(),
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>".encode(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        _stream(os.urandom(padding)),
    ]
    for text in pages:
        page = f"/Parent 2 0 R/Annots{field}/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page{page}/Resources<</Font<</F 3 0 R>>>>>>".encode())
        objects.append(_stream(f"{drawn} BT /F 12 Tf 72 720 Td ({text}) Tj ET".encode("cp1252")))
    objects.append(
        f"<</Subtype/Widget/FT/Tx/T(name)/V({typed})/DA(/F 12 Tf 0 g)/F 4/Rect[72 600 300 620]>>".encode()
    )
    body, places = bytearray(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n"), []
    for number, each in enumerate(objects, 1):
        places.append(len(body))
        body += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n" + "".join(
        f"{at:010} 00000 n \n" for at in places
    )
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF\n"
    return bytes(body + (table + end).encode())


def locked_pdf():
    keys = f"/O<{'ab' * 32}>/U<{'cd' * 32}>"
    return pdf("secret", trailer=f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4{keys}>>")


def scanned_pdf():
    return picture(kind="PDF")


def _stream(data):
    return b"<</Length %d>>\nstream\n%b\nendstream" % (len(data), data)


def upload(client, name, content, claimed="application/octet-stream"):
    return client.post("/files", files={"file": (name, content, claimed)})


def uploaded(client, name, content):
    reply = upload(client, name, content)
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]
