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
from pixfeed.kernels.simd import Pointer, as_variable, bytes_at, int64s_at

SOF0, SOF2, DHT, SOS, DQT, DRI, COMMENT = 0xC0, 0xC2, 0xC4, 0xDA, 0xDB, 0xDD, 0xFE
APP0, APP1, APP2, APP13, APP14, APP15 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF
MAX_SIDE = 65500  # libjpeg's
AS_STORED, YCBCR, YCCK = range(3)  # the colour transforms of Adobe's marker. Without one it is -1.
TABLE_SLOTS = 12  # four each of quantisers, DC codes and AC codes

JFIF, EXIF, ICC, PHOTOSHOP, ADOBE, XMP = (
    np.frombuffer(tag, np.uint8).copy()
    for tag in (b"JFIF", b"Exif\0\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0", b"Adobe", b"http://ns.adobe.com/xap/1.0/\0")
)


@kernel
def read_baseline_scan(image: Any, frame: int, at: int, slots: Pointer) -> bool:
    """After `read_markers`: note the scan's tables, if the baseline decoder takes the file."""
    data = bytes_at(image.data)
    if not frame or data[frame - 3] == SOF2 or image.channels == 4:
        return False
    scan, size, count, tables = data + at, image.scan - at, image.channels, int64s_at(image.tables)
    if size != 4 + 2 * count or scan[0] != count or big_endian(scan, size - 3) != 63 or scan[size - 1]:
        return False
    for c in range(count):
        component, codes = data + (frame + 6 + 3 * c), scan[2 + 2 * c]
        found = slots[component[2]], slots[4 + (codes >> 4 & 3)], slots[8 + (codes & 3)]
        if scan[1 + 2 * c] != component[0] or codes & ~0x33 or min(found) == 0:
            return False
        tables[3 * c], tables[3 * c + 1], tables[3 * c + 2] = found
    return True


@kernel
def read_markers(image: Any, slots: Pointer, use_exif: bool) -> tuple[int, int, int]:
    """Where the frame's header and the first scan's start, and the colour transform. All are 0 if it is declined.

    It fills in `image`, and notes the places of the tables in `slots`, which is room for TABLE_SLOTS numbers.
    """
    data, length = bytes_at(image.data), image.length
    if length < 4 or big_endian(data, 0) != 0xFFD8:
        return 0, 0, 0
    for i in range(TABLE_SLOTS):
        slots[i] = 0
    at, end, marker, frame, from_exif, from_xmp, exif_seen, transform = 2, 2, 0, 0, 0, 0, False, -1
    image.restart_interval = 0
    while marker != SOS:
        if end + 4 > length or data[end] != 0xFF:
            return 0, 0, 0
        marker, at, end = data[end + 1], end + 4, end + 2 + big_endian(data, end + 2)
        segment, size = data + at, end - at
        if size < 0 or end > length:
            return 0, 0, 0
        if SOF0 <= marker <= SOF2:
            if frame or size < 6 or size != 6 + 3 * segment[5]:
                return 0, 0, 0
            frame = at
        elif marker == DQT or marker == DHT:  # noqa: SIM109
            if not note_tables(data, at, end, marker == DHT, slots):
                return 0, 0, 0
        elif marker == DRI and size == 2:
            image.restart_interval = big_endian(segment, 0)
        elif marker == APP1 and use_exif and holds(segment, size, EXIF):
            from_exif, exif_seen = IRREGULAR if exif_seen else exif_orientation(segment + 6, size - 6), True
        elif marker == APP1 and use_exif and holds(segment, size, XMP):
            from_xmp = xmp_orientation(segment, size)
        elif marker == APP14 and holds(segment, size, ADOBE):
            if size < 12:
                return 0, 0, 0
            transform = segment[11]
        elif (
            (marker != SOS and marker != COMMENT and not APP0 <= marker <= APP15)
            or (marker == APP0 and size < 7 and holds(segment, size, JFIF))
            or (marker == APP2 and size < 14 and holds(segment, size, ICC))
            or (marker == APP13 and holds(segment, size, PHOTOSHOP) and not photoshop_is_sound(segment, size))
        ):
            return 0, 0, 0
    if not frame or from_exif == IRREGULAR:
        return 0, 0, 0
    orientation = from_exif or from_xmp
    image.orientation, image.scan = orientation if 1 <= orientation <= 8 else 1, end
    return (frame, at, transform) if _read_frame(image, data + frame, as_variable(transform)) else (0, 0, 0)


@kernel
def note_tables(data: Pointer, at: int, end: int, huffman: bool, slots: Pointer) -> bool:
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
def _read_frame(image: Any, frame: Pointer, transform: int) -> bool:
    height, width, count, sampling = big_endian(frame, 1), big_endian(frame, 3), frame[5], frame[7 if frame[5] else 0]
    if frame[0] != 8 or min(height, width) < 1 or max(height, width) > MAX_SIDE or count > 4 or not count & 5:
        return False
    for c in range(count):  # A fourth component, black, is sampled like the first.
        if frame[8 + 3 * c] > 3 or frame[7 + 3 * c] != (0x11 if 0 < c < 3 else sampling):
            return False
        for other in range(c):
            if frame[6 + 3 * c] == frame[6 + 3 * other]:
                return False
    image.height, image.width, image.channels = height, width, count
    if count == 1:  # A lone component has one block in an MCU, whatever its sampling says.
        image.across = image.down = 1
        return bool(1 <= sampling >> 4 <= 4 and 1 <= sampling & 15 <= 4)
    image.across, image.down = sampling >> 4, sampling & 15
    if count == 4 and transform <= AS_STORED:
        return bool(sampling == 0x11)
    # Components named R, G and B hold RGB, and libjpeg upsamples chroma of one or two columns by another rule.
    is_luma = transform == YCCK if count == 4 else (transform == YCBCR or transform < 0) and frame[6] != ord("R")
    return bool(is_luma and (0x11 <= sampling <= 0x12 or (0x21 <= sampling <= 0x22 and width > 4)))
