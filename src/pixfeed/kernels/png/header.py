"""A PNG's chunks. Whatever is unusual is declined."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.jpeg.metadata import IRREGULAR, exif_orientation, holds, xmp_orientation
from pixfeed.kernels.records import PNG
from pixfeed.kernels.simd import Pointer, Value, bytes_at, traced

IHDR, PLTE, IDAT, IEND, TRNS, EXIF, TEXT, ZTXT, ITXT, ACTL, FCTL, FDAT = (
    int.from_bytes(name) for name in b"IHDR PLTE IDAT IEND tRNS eXIf tEXt zTXt iTXt acTL fcTL fdAT".split()
)
IS_ANCILLARY = 0x20 << 24
FIRST_CHUNK, SECOND_CHUNK, FRAME = 8, 33, 12  # A chunk's length, name and checksum frame its contents.
DEPTH, COLOUR_TYPE = 24, 25
HAS_PALETTE, HAS_COLOUR, HAS_ALPHA = 1, 2, 4
DEPTHS = np.array([0b11111, 0, 0b11000, 0b1111, 0b11000, 0, 0b11000], np.int64)  # as a sum, by colour type
MAX_SIDE = 1 << 16  # Rows are worked on 32 at a time however few they are, and padded however short they are.

XMP = np.frombuffer(b"XML:com.adobe.xmp\0", np.uint8).copy()
# Pillow files a text under its keyword, where these would pass for what they name.
_KEYWORDS = ("exif", "Raw profile type exif", "xmp", "interlace", "bbox", "transparency", "default_image")
TELLING_KEYWORDS = np.frombuffer("".join(f"{word}\0" for word in _KEYWORDS).encode(), np.uint8).copy()


@traced
def word_at(data: Pointer, at: Value) -> Value:
    return (data + at).view(np.uint32).load(0, 0).byte_swapped()


@kernel
def _is_plain_text(name: int, text: Pointer, size: int) -> bool:
    """Whether it surely leaves the picture as it is."""
    if holds(text, size, XMP):
        return bool(name == ITXT and size > len(XMP) and not text[len(XMP)] and xmp_orientation(text, size) <= 1)
    at, is_same = 0, True
    for letter in TELLING_KEYWORDS:
        is_same &= (text[at] if at < size else 0) == letter
        if not letter and is_same:
            return False
        at, is_same = (at + 1, is_same) if letter else (0, True)
    return True


@kernel
def _read_header(image: Any, use_exif: bool, drops_alpha: bool) -> bool:
    data, length = bytes_at(image.data), image.length
    if length < SECOND_CHUNK or word_at(data, FIRST_CHUNK) != 13 or word_at(data, FIRST_CHUNK + 4) != IHDR:
        return False
    width, height, depth, kind = word_at(data, 16), word_at(data, 20), data[DEPTH], data[COLOUR_TYPE]
    if kind >= len(DEPTHS) or depth & (depth - 1) or not depth & DEPTHS[kind] or word_at(data, COLOUR_TYPE) & 0xFFFFFF:
        return False  # which includes interlacing
    at, name, orientation, has_alpha = SECOND_CHUNK, IHDR, 0, kind & HAS_ALPHA != 0
    has_data = has_palette = has_exif = False
    while name != IEND:
        if at + FRAME > length:
            return False
        previous, name, size, body = name, word_at(data, at + 4), word_at(data, at), data + (at + 8)
        at += FRAME + size
        if at > length:
            return False
        if name == IDAT:
            is_usual, has_data = previous == IDAT or not has_data, True
        elif name == PLTE:
            is_usual, has_palette = not (has_data or has_palette or size % 3) and size <= 3 * 256, True
        elif name == EXIF:
            orientation = exif_orientation(body, size)
            is_usual, has_exif = orientation != IRREGULAR and not has_exif, True
        elif name == TEXT or name == ZTXT or name == ITXT:  # noqa: SIM109
            is_usual = _is_plain_text(name, body, size)
        else:
            is_usual = name == IEND or (name & IS_ANCILLARY != 0 and name != ACTL and name != FCTL and name != FDAT)
            has_alpha |= name == TRNS
        if not is_usual:
            return False
    image.height, image.width, image.channels = height, width, 3 if kind & HAS_COLOUR else 1
    image.orientation = orientation if use_exif and 1 <= orientation <= 8 else 1
    is_whole = has_data and (has_palette or not kind & HAS_PALETTE)
    return bool(is_whole and 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE and (drops_alpha or not has_alpha))


def _read_png_headers(images: Any, use_exif: bool, drops_alpha: bool) -> None:
    for i in range(len(images)):
        if _read_header(images[i], use_exif, drops_alpha):
            images[i].state = PNG


read_headers = Entry(_read_png_headers)
