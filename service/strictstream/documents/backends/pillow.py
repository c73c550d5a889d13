"""Image decoding with Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from io import BytesIO

from PIL import Image, ImageOps

from strictstream.documents.settings import DocumentSettings
from strictstream.text.errors import DocumentLimitError, UnreadableError

Image.MAX_IMAGE_PIXELS = None  # Replaced by documents.max_pixels.

MAX_SIDE_PIXELS = 2000  # 170 dpi on A4.
_FORMATS = ("PNG", "JPEG", "TIFF", "GIF", "WEBP", "BMP")


def count_frames(content: bytes, settings: DocumentSettings) -> int:
    with open_image(content, settings) as image:
        return int(getattr(image, "n_frames", 1)) if image.format == "TIFF" else 1


def load_frame(content: bytes, page_number: int, settings: DocumentSettings) -> Image.Image:
    """Return frame `page_number` (from 1) as downscaled RGB on white, with its EXIF orientation applied."""
    if not 1 <= page_number <= count_frames(content, settings):
        raise UnreadableError(f"the image has no page {page_number}")
    with open_image(content, settings) as source:
        source.seek(page_number - 1)
        _check_size(source, settings)
        source.draft("RGB", (MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
        image = ImageOps.exif_transpose(source)
        if image.mode.startswith("I;16"):
            image = image.point(lambda level: level / 256)
        image = image.convert("RGBA")
    # Limit the area and not the longest side, because receipts are long and narrow.
    scale = min(1, MAX_SIDE_PIXELS / (image.width * image.height * 1.4) ** 0.5)
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


@contextmanager
def open_image(content: bytes, settings: DocumentSettings) -> Iterator[Image.Image]:
    formats = _register_heif() if content.startswith(b"ftyp", 4) else _FORMATS
    try:
        with Image.open(BytesIO(content), formats=formats) as image:
            _check_size(image, settings)
            yield image
    except OSError, SyntaxError, EOFError, ValueError:
        raise UnreadableError("the image is truncated or corrupt") from None


@cache
def _register_heif() -> tuple[str, ...]:
    if not find_spec("pi_heif"):
        raise UnreadableError("the image is HEIC: install the extra strictstream[heic]")
    import pi_heif

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    return ("HEIF",)


def _check_size(image: Image.Image, settings: DocumentSettings) -> None:
    if (pixel_count := image.width * image.height) > settings.max_pixels:
        raise DocumentLimitError(f"the image has {pixel_count:,} pixels", "max_pixels", settings.max_pixels)
