"""The usual kinds of mask file, through PNG's fast path."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import records
from pixfeed.kernels.png import decoder, header

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_KINDS = (b"\x08\x00", b"\x08\x03", b"\x04\x03", b"\x02\x03", b"\x01\x03")  # depth and colour type: grey, or a palette


def decode_png_mask(data: bytes, max_pixels: int) -> tuple[NDArray[Any], int] | None:
    """What `decode_mask` gives, or None if that has to."""
    if not data.startswith(_SIGNATURE) or data[header.DEPTH : header.COLOUR_TYPE + 1] not in _KINDS:
        return None
    image = (images := np.zeros(1, records.IMAGE))[0]
    image["data"], image["length"] = np.frombuffer(data, np.uint8).ctypes.data, len(data)
    header.read_headers(images, True, True)
    size = int(image["height"]), int(image["width"])
    if image["state"] != records.PNG or size[0] * size[1] > max_pixels:
        return None
    image["channels"], boxes, needed = 1, np.array([(0, 0, *size)], records.BOX), 2 * size[0] * size[1] + (1 << 18)
    while needed:
        _, needed = decoder.decode(images, boxes, memory := np.empty(needed, np.uint8))
    if image["state"] != records.RASTER:
        return None
    start, strides = image["data"] - memory.ctypes.data, (image["row_stride"], image["pixel_stride"])
    return np.ndarray(size, np.uint8, memory, start, strides), int(image["orientation"])
