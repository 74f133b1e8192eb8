"""Finds a JPEG's scans. Unless they hold every bit of every coefficient just once, it is declined."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.jpeg.header import DHT, DRI, SOF2, SOS, TABLE_SLOTS, note_tables, read_markers
from pixfeed.kernels.jpeg.metadata import big_endian
from pixfeed.kernels.jpeg.scan import EOI, STEP, unstuff
from pixfeed.kernels.multiscan import codes
from pixfeed.kernels.multiscan.codes import CODE_VALUES, build_code
from pixfeed.kernels.multiscan.scans import MAX_MCU_BYTES
from pixfeed.kernels.records import MULTISCAN
from pixfeed.kernels.simd import Pointer, address_of, bytes_at, int32s_at, int64s_at

MAX_SCANS, MAX_SHIFT, UNSEEN = 64, 10, 255
_CODE_BYTES = 4 * CODE_VALUES * (MAX_SCANS + 8)  # Only a component's first scan has a DC code.


@kernel
def room_for_scans(length: int) -> int:
    return _CODE_BYTES + 4 * 64 + 8 * (length // 2 + 2 * MAX_SCANS) + length + STEP + MAX_MCU_BYTES


@kernel
def _read_scan(scan: Any, data: Pointer, frame: int, at: int, slots: Pointer, shifts: Pointer, free: int) -> int:
    """Build its codes at `free`, and return their end, or 0. `shifts` has the bits that each coefficient lacks."""
    count, band, c = data[at], data + (at + 1 + 2 * data[at]), 0
    first, last, before, shift = band[0], band[1], band[2] >> 4, band[2] & 15
    scan.members, scan.first, scan.last, scan.shift, scan.refines = 0, first, last, shift, before
    if data[frame - 3] != SOF2:
        is_valid = not first and last == 63 and not band[2]
    else:
        is_valid = (first <= last < 64 and count == 1) if first else not last
    if not is_valid or not count or shift > MAX_SHIFT or (before and before != shift + 1):
        return 0
    for i in range(count):
        while c < data[frame + 5] and data[frame + 6 + 3 * c] != data[at + 1 + 2 * i]:
            c += 1
        names = data[at + 2 + 2 * i]
        if c == data[frame + 5] or names & ~0x33:
            return 0
        for k in range(64 * c + first, 64 * c + last + 1):
            if shifts[k] != (before or UNSEEN):
                return 0
            shifts[k] = shift
        for is_ac in range(first + before > 0, 1 + (last > 0)):
            definition = slots[8 + (names & 3) if is_ac else 4 + (names >> 4)]
            purpose = (codes.SEQUENTIAL + (first > 0) + (before > 0)) * is_ac
            if not definition or not build_code(data + definition, purpose, shift, int32s_at(free)):
                return 0
            (scan.ac_codes if is_ac else scan.dc_codes)[c], free = free, free + 4 * CODE_VALUES
        scan.members, c = scan.members | 1 << c, c + 1
    return free


@kernel
def find_scans(
    image: Any, frame: int, at: int, slots: Pointer, components: Any, mcus: int, scans: Any, free: int
) -> int:
    """Fill in `scans`, from the header `at` on, and return how many they are, or 0. `free` has `room_for_scans`."""
    data, shifts, starts = bytes_at(image.data), bytes_at(free + _CODE_BYTES), free + _CODE_BYTES + 4 * 64
    stream, end, count = starts + 8 * (image.length // 2 + 2 * MAX_SCANS), at - 4, 0
    for k in range(64 * image.channels):
        shifts[k] = UNSEEN
    while end + 4 <= image.length and data[end] == 0xFF and data[end + 1] != EOI:
        marker, at, end = data[end + 1], end + 4, end + 2 + big_endian(data, end + 2)
        if not at < end <= image.length:
            return 0
        if marker == SOS and count < MAX_SCANS and end - at == 4 + 2 * data[at]:
            scan, count, units = scans[count], count + 1, mcus
            free = _read_scan(scan, data, frame, at, slots, shifts, free)
            if not free:
                return 0
            for c in range(image.channels):
                units = components[c].columns * components[c].rows if scan.members == 1 << c else units
            scan.stream, scan.starts, scan.interval, scan.left = stream, starts, image.restart_interval or units, 0
            intervals = -(-units // scan.interval)
            used = unstuff(data + end, image.length - end, bytes_at(stream), int64s_at(starts), intervals)
            if not used:
                return 0
            end, stream, starts = end + used - 1, stream + int64s_at(starts)[intervals], starts + 8 * (intervals + 1)
        elif marker == DRI and end - at == 2:
            image.restart_interval = big_endian(data, at)
        elif marker != DHT or not note_tables(data, at, end, marker == DHT, slots):
            return 0
    for k in range(64 * image.channels):
        if shifts[k]:  # libjpeg would smooth the blocks.
            return 0
    return count if end + 2 <= image.length and big_endian(data, end) == 0xFF00 | EOI else 0


def _read_jpeg_headers(images: Any, use_exif: bool, slots: Any) -> None:
    for i in range(len(images)):
        image = images[i]
        frame, at, _ = read_markers(image, int64s_at(address_of(slots)), use_exif)
        data = bytes_at(image.data)
        if frame and (
            data[frame - 3] == SOF2 or image.channels == 4 or big_endian(data, at - 2) < 6 + 2 * image.channels
        ):
            image.state, image.channels = MULTISCAN, min(image.channels, 3)


_read_headers = Entry(_read_jpeg_headers)


def read_headers(images: Any, use_exif: bool, _drops_alpha: bool) -> None:
    _read_headers(images, use_exif, np.empty(TABLE_SLOTS, np.int64))
