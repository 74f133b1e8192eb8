"""The parts of a JPEG's metadata that decide what Pillow makes of it."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, Variable, constant, loop, traced, when

IRREGULAR = -1
ORIENTATION_TAG, SHORT = 0x0112, 3
TYPE_SIZES = np.array([0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8], np.int64)  # of TIFF's field types
XMP_ORIENTATION = np.frombuffer(b"tiff:Orientation", np.uint8).copy()
RESOURCE = int.from_bytes(b"8BIM")


@traced
def big_endian(data: Pointer, at: Value) -> Value:
    return (data + at).view(np.uint16).load(0, 0).byte_swapped()


@traced
def number_at(data: Pointer, at: Value, size: Value, little: Value) -> Value:
    number = Variable(constant(0))
    for i in loop(0, size):
        number.value = number.value << 8 | data[at + little.where(size - 1 - i, i)]
    return number.value


@kernel
def holds(data: Pointer, size: int, prefix: Any) -> bool:
    same = 0
    while same < min(size, len(prefix)) and data[same] == prefix[same]:
        same += 1
    return same == len(prefix)


@kernel
def exif_orientation(tiff: Pointer, size: int) -> int:
    """The orientation tag, 0 without one, or IRREGULAR where only Pillow can say how much it would read."""
    if size < 8:
        return IRREGULAR
    little = big_endian(tiff, 0) == 0x4949
    directory = number_at(tiff, 4, 4, little)
    if not (little or big_endian(tiff, 0) == 0x4D4D) or number_at(tiff, 2, 2, little) != 42 or directory + 2 > size:
        return IRREGULAR
    end, orientation = directory + 2 + 12 * number_at(tiff, directory, 2, little), 0
    if end > size:
        return IRREGULAR
    for at in range(directory + 2, end, 12):
        kind, count = number_at(tiff, at + 2, 2, little), number_at(tiff, at + 4, 4, little)
        length = count * TYPE_SIZES[kind] if kind < len(TYPE_SIZES) else 0
        if number_at(tiff, at, 2, little) == ORIENTATION_TAG:
            if kind != SHORT or count != 1:
                return IRREGULAR
            orientation = max(number_at(tiff, at + 8, 2, little), 1)
        elif length > 4 and number_at(tiff, at + 8, 4, little) + length > size:
            return IRREGULAR
    return orientation


@kernel
def xmp_orientation(text: Pointer, size: int) -> int:
    """The digit after `tiff:Orientation="` or `tiff:Orientation>`, or 0."""
    for at in range(size - 17):
        if big_endian(text, at + 4) == 0x3A4F and holds(text + at, size - at, XMP_ORIENTATION):  # ":O" is a quick test
            quoted = big_endian(text, at + 16) == 0x3D22
            digit = at + 17 + quoted
            if (quoted or text[at + 16] == ord(">")) and digit < size and ord("0") <= text[digit] <= ord("9"):
                return int(text[digit] - ord("0"))
    return 0


@traced
def photoshop_is_sound(data: Pointer, size: Value) -> Value:
    """Pillow refuses a file in which a Photoshop resource ends just before its name."""
    cut = Variable(constant(0))
    with when(size >= 20):
        cut.value = (data + size + -6).view(np.uint32).load(0, 0).byte_swapped().equals(RESOURCE).to(np.int64)
    return cut.value.equals(0)
