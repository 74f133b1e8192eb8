"""A JPEG's markers up to its scan. Whatever is unusual, or would make Pillow or libjpeg complain, is declined."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.jpeg.metadata import (
    IRREGULAR,
    big_endian,
    exif_orientation,
    holds,
    photoshop_is_sound,
    xmp_orientation,
)
from pixfeed.kernels.simd import Pointer, bytes_at, int64s_at

SOF0, SOF1, DHT, SOS, DQT, DRI, COMMENT = 0xC0, 0xC1, 0xC4, 0xDA, 0xDB, 0xDD, 0xFE
APP0, APP1, APP2, APP13, APP14, APP15 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF
MAX_SIDE = 65500  # libjpeg's
TABLE_SLOTS = 12  # four each of quantisers, DC codes and AC codes

JFIF, EXIF, ICC, PHOTOSHOP, ADOBE, XMP = (
    np.frombuffer(tag, np.uint8).copy()
    for tag in (b"JFIF", b"Exif\0\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0", b"Adobe", b"http://ns.adobe.com/xap/1.0/\0")
)


@kernel
def read_header(image: Any, slots: Pointer, use_exif: bool) -> bool:
    """Fill in `image` if the fast path takes it. `slots` is room for TABLE_SLOTS numbers."""
    data, length = bytes_at(image.data), image.length
    if length < 4 or big_endian(data, 0) != 0xFFD8:
        return False
    for i in range(TABLE_SLOTS):
        slots[i] = 0
    at, end, marker, frame, from_exif, from_xmp, exif_seen, transformed = 2, 2, 0, 0, 0, 0, False, True
    image.restart_interval = 0
    while marker != SOS:
        if end + 4 > length or data[end] != 0xFF:
            return False
        marker, at, end = data[end + 1], end + 4, end + 2 + big_endian(data, end + 2)
        segment, size = data + at, end - at
        if size < 0 or end > length:
            return False
        if marker == SOF0 or marker == SOF1:  # noqa: SIM109
            if frame or size < 6 or size != 6 + 3 * segment[5]:
                return False
            frame = at
        elif marker == DQT or marker == DHT:  # noqa: SIM109
            if not _note_tables(data, at, end, marker == DHT, slots):
                return False
        elif marker == DRI and size == 2:
            image.restart_interval = big_endian(segment, 0)
        elif marker == APP1 and use_exif and holds(segment, size, EXIF):
            from_exif, exif_seen = IRREGULAR if exif_seen else exif_orientation(segment + 6, size - 6), True
        elif marker == APP1 and use_exif and holds(segment, size, XMP):
            from_xmp = xmp_orientation(segment, size)
        elif marker == APP14 and holds(segment, size, ADOBE):
            if size < 12:
                return False
            transformed = transformed and segment[11] == 1
        elif (
            (marker != SOS and marker != COMMENT and not APP0 <= marker <= APP15)
            or (marker == APP0 and size < 7 and holds(segment, size, JFIF))
            or (marker == APP2 and size < 14 and holds(segment, size, ICC))
            or (marker == APP13 and holds(segment, size, PHOTOSHOP) and not photoshop_is_sound(segment, size))
        ):
            return False
    if not frame or from_exif == IRREGULAR:
        return False
    orientation = from_exif or from_xmp
    image.orientation, image.scan = orientation if 1 <= orientation <= 8 else 1, end
    return _read_components(image, data + frame, data + at, end - at, slots) and (transformed or image.channels == 1)


@kernel
def _note_tables(data: Pointer, at: int, end: int, huffman: bool, slots: Pointer) -> bool:
    while at < end:
        name, size = data[at], 64
        if huffman:
            if at + 17 > end:
                return False
            size = 16
            for i in range(16):
                size += data[at + 1 + i]
        if name & ~(0x13 if huffman else 0x03) or size > 16 + 256:
            return False
        slots[4 * huffman + (name >> 2) + (name & 3)] = at + 1
        at += 1 + size
    return at == end


@kernel
def _read_components(image: Any, frame: Pointer, scan: Pointer, scan_size: int, slots: Pointer) -> bool:
    height, width, count = big_endian(frame, 1), big_endian(frame, 3), frame[5]
    if frame[0] != 8 or min(height, width) < 1 or max(height, width) > MAX_SIDE or count | 2 != 3:
        return False
    if scan_size != 4 + 2 * count or scan[0] != count or big_endian(scan, scan_size - 3) != 63 or scan[scan_size - 1]:
        return False
    tables, sampling = int64s_at(image.tables), frame[7]
    for c in range(count):
        quantiser, codes = frame[8 + 3 * c], scan[2 + 2 * c]
        if scan[1 + 2 * c] != frame[6 + 3 * c] or quantiser > 3 or codes & ~0x33:
            return False
        found = slots[quantiser], slots[4 + (codes >> 4)], slots[8 + (codes & 3)]
        if min(found) == 0 or (c > 0 and frame[7 + 3 * c] != 0x11):
            return False
        tables[3 * c], tables[3 * c + 1], tables[3 * c + 2] = found
    image.height, image.width, image.channels = height, width, count
    if count == 1:  # A lone component has one block in an MCU, whatever its sampling says.
        image.across = image.down = 1
        return bool(1 <= sampling >> 4 <= 4 and 1 <= sampling & 15 <= 4)
    image.across, image.down = sampling >> 4, sampling & 15
    # Components named R, G and B hold RGB, and libjpeg upsamples chroma of one or two columns by another rule.
    named = frame[6] != frame[9] != frame[12] != frame[6] and frame[6] != ord("R")
    return bool(named and (0x11 <= sampling <= 0x12 or (0x21 <= sampling <= 0x22 and width > 4)))
