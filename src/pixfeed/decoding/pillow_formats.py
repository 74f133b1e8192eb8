"""The formats that pixfeed reads, how each is recognised, and Pillow's reader for it."""

import io
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from pixfeed.decoding.options import check_size
from pixfeed.decoding.private_pillow import ImageFile, plugin
from pixfeed.errors import DecodeError

# No other plugin ever sees the bytes: some start programs, and some accept nearly anything.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WebP": rb"RIFF....WEBP",
    "TIFF": rb"(?:II|MM)(?:[*+]\x00|\x00[*+])",
    "BMP": rb"BM",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb"....ftyp(?:(?:mif1|msf1)(?:....){1,8})?avi[fs]",
    "HEIC": rb"....ftyp(?:hei[cxms]|hev[cxms]|mif1|msf1)",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\x00\x00\x00\x0cjP  ",
    "PNM": rb"P[1-6f]\s",
    "QOI": rb"qoif",
    "TGA": rb".[\x00\x01][\x01-\x03\x09-\x0b].{13}[\x01\x08\x10\x18\x20]",  # no magic: palette flag, kind, depth
}
_NAMES = list(_SIGNATURES)
_ANY_SIGNATURE = re.compile(b"|".join(b"(%s)" % start for start in _SIGNATURES.values()), re.DOTALL)
_PLUGINS = {"WebP": "WebP", "JPEG 2000": "Jpeg2K", "PNM": "Ppm"}  # the others are capitalised: "Png"
_AVIF_EXIF_ITEM = re.compile(rb"(infe.{8,10})Exif", re.DOTALL)


def format_of(data: bytes) -> str:
    """The name of the format that `data` starts like."""
    if not data:
        raise DecodeError("is empty")
    match = _ANY_SIGNATURE.match(data)
    if match is None or match.lastindex is None:
        raise DecodeError(f"is no image in a format that pixfeed reads ({', '.join(_NAMES)})")
    return _NAMES[match.lastindex - 1]


def open_as(name: str, data: bytes) -> ImageFile.ImageFile:
    """Read the header of a file in any format but HEIC."""
    image = _reader(name)(io.BytesIO(data))
    check_size(*image.size)
    image.decodermaxblock = len(data)  # the GIL is taken back after each block
    return image


@cache
def _reader(name: str) -> Callable[[io.BytesIO], ImageFile.ImageFile]:
    stem = _PLUGINS.get(name, name.capitalize())
    module = plugin(stem)
    reader: Any = getattr(module, f"{stem}ImageFile")
    if name == "JPEG":
        # Opening would parse EXIF, for a resolution. An MPO is read as the JPEG that it starts with.
        reader._read_dpi_from_exif = lambda self: None
    elif name == "PNG":
        reader = _png_reader(module)
    elif name == "AVIF":
        reader = _avif_reader(module)
    return reader  # type: ignore[no-any-return]


def _avif_reader(module: Any) -> Any:
    module.DEFAULT_MAX_THREADS = 1  # the loader has a thread for each core already

    def read(file: io.BytesIO) -> Any:
        try:
            return module.AvifImageFile(file)
        except Exception:
            # Damaged EXIF fails the file, though the orientation is in the container. An unknown item is skipped.
            return module.AvifImageFile(io.BytesIO(_AVIF_EXIF_ITEM.sub(rb"\1skip", file.getvalue(), count=1)))

    return read


def _png_reader(module: Any) -> Any:
    module.MAX_TEXT_CHUNK = module.MAX_TEXT_MEMORY  # editors write XMP and profiles beyond Pillow's megabyte
    stream = module.PngStream
    # As in libpng, a bad checksum matters only in the chunks that make up the pixels.
    stream.crc = lambda self, kind, data: (
        module.ChunkStream.crc(self, kind, data) if kind[:1].isupper() or kind == b"tRNS" else self.crc_skip(kind, data)
    )

    class PngReader(module.PngImageFile):  # type: ignore[misc]
        def load_read(self, read_bytes: int) -> bytes:
            """All the data chunks at once. They are often 8 KB, and each would take the GIL back."""
            chunks = [super().load_read(read_bytes)]
            position = self.fp.tell()
            # A flaw beyond the last pixel is harmless, and an earlier one is met again by the next call.
            with suppress(SyntaxError, OSError, ValueError, IndexError, struct.error):
                while chunks[-1]:
                    chunks.append(super().load_read(read_bytes))
                    position = self.fp.tell()
            self.fp.seek(position)
            return b"".join(chunks)

    return PngReader
