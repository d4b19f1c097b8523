"""An image is drawn anew: upright, no larger than a model can use, and with nothing but its pixels."""

import io
from typing import BinaryIO

from PIL import Image, ImageOps

from .facts import Facts, Unreadable

FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP")
LONGEST_SIDE = 2000  # the most that every provider takes
MOST_PIXELS = 64_000_000  # to decode: a larger JPEG is decoded at a fraction of its size
MOST_PNG_BYTES = 2**20  # a larger one is a photo, which JPEG keeps in a tenth of that

Image.MAX_IMAGE_PIXELS = None


def read_image(source: BinaryIO, output: BinaryIO) -> Facts:
    try:
        original = Image.open(source, formats=FORMATS)
        image = _redrawn(original)
    except MemoryError, Unreadable:
        raise
    except Exception:  # Pillow's decoders raise many kinds
        raise Unreadable("is a damaged image, and cannot be read.") from None
    pixels = image.width * image.height
    if original.format not in ("JPEG", "MPO"):
        image.save(png := io.BytesIO(), "PNG")
        if png.tell() <= MOST_PNG_BYTES:
            output.write(png.getbuffer())
            return Facts("image", "image/png", pixels=pixels)
    image.save(output, "JPEG", quality=88)
    return Facts("image", "image/jpeg", pixels=pixels)


def _fitted(width: int, height: int) -> tuple[int, int]:
    """Pillow's `thumbnail` would leave no pixel of a thin strip."""
    scale = min(1, LONGEST_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _redrawn(image: Image.Image) -> Image.Image:
    width, height = image.size
    image.draft("RGB", _fitted(width, height))
    if image.width * image.height > MOST_PIXELS:
        message = f"has {width:,} × {height:,} pixels, more than the limit of {MOST_PIXELS:,}."
        raise Unreadable(message, "too_large", 413)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16 bits of grey, which `convert` would turn white
        image = image.point(lambda value: value / 256)
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    image = image.resize(_fitted(*image.size), Image.Resampling.LANCZOS, reducing_gap=2)
    # On white, because many models see transparent pixels as black, and so no black writing on them.
    page = Image.new("RGB", image.size, "white")
    page.paste(image, mask=image if mode == "RGBA" else None)
    return page
