"""Which format some bytes are in, and how Pillow is driven to read them."""

import io
import re
from functools import cache
from typing import Any

from numpy.typing import NDArray

from pixfeed.decoding.options import DecodeOptions, check_size
from pixfeed.decoding.pillow_memory import blank, core_over
from pixfeed.decoding.private_pillow import ImageFile, plugin
from pixfeed.decoding.raster import Raster, contents_of, orientation_of
from pixfeed.errors import DecodeError

# Name: (Pillow's plugin, how the file starts). No other plugin ever sees the bytes; some would start programs.
_FORMATS = {
    "JPEG": ("Jpeg", rb"\xff\xd8\xff"),
    "PNG": ("Png", rb"\x89PNG\r\n\x1a\n"),
    "WebP": ("WebP", rb"RIFF....WEBP"),
    "TIFF": ("Tiff", rb"(?:II|MM)(?:[*+]\x00|\x00[*+])"),
    "BMP": ("Bmp", rb"BM"),
    "GIF": ("Gif", rb"GIF8[79]a"),
    "AVIF": ("Avif", rb"....ftyp(?:(?:mif1|msf1)(?:....){1,8})?avi[fs]"),
    "JPEG 2000": ("Jpeg2K", rb"\xff\x4f\xff\x51|\x00\x00\x00\x0cjP  "),
    "PNM": ("Ppm", rb"P[1-6f]\s"),
}
_NAMES = list(_FORMATS)
_SIGNATURES = re.compile(b"|".join(b"(%s)" % start for _, start in _FORMATS.values()), re.DOTALL)


def read_file(data: bytes, options: DecodeOptions, needs_opacity: bool) -> Raster:
    """Decode the first picture in `data`, or raise a `DecodeError`."""
    name = _format_of(data)
    try:
        image = _opener(name)(io.BytesIO(data))
        check_size(*image.size)
        stored = _load(image, len(data))
        return Raster(*contents_of(image, needs_opacity, stored), orientation_of(image) if options.exif else 1)
    except DecodeError:
        raise
    except Exception as error:
        raise DecodeError(f"cannot be decoded as {name} ({error})") from error


def _format_of(data: bytes) -> str:
    if not data:
        raise DecodeError("is empty")
    match = _SIGNATURES.match(data)
    if match is None or match.lastindex is None:
        raise DecodeError(f"is no image in a format that pixfeed reads ({', '.join(_NAMES)})")
    return _NAMES[match.lastindex - 1]


@cache
def _opener(name: str) -> Any:
    stem = _FORMATS[name][0]
    return getattr(plugin(stem), f"{stem}ImageFile")


def _load(image: ImageFile.ImageFile, file_bytes: int) -> NDArray[Any] | None:
    """Decode `image`. Where it can be, that is straight into an array, which is returned."""
    image.decodermaxblock = file_bytes  # the GIL is taken back after each block
    if image.format not in ("JPEG", "PNG", "BMP", "PPM"):
        image.load()
        return None
    stored = blank(image.mode, image.size)
    image.im = core = core_over(stored, image.mode)
    image.load()
    return stored if image.im is core else None
