"""Pillow's pixels in NumPy's memory. `np.asarray(image)` would copy them twice, holding the GIL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.private_pillow import Image

# The modes with one band, but for "1", which cannot be mapped. Pillow gives the others four bytes a pixel.
_DTYPES = {"L": "u1", "P": "u1", "I": "i4", "F": "f4", "I;16": "<u2", "I;16L": "<u2", "I;16B": ">u2", "I;16N": "u2"}


def blank(mode: str, size: tuple[int, int]) -> NDArray[Any]:
    """Zeros (h, w, 1 or 4), laid out as Pillow stores `mode`."""
    width, height = size
    return np.zeros((height, width, 1 if mode in _DTYPES else 4), _DTYPES.get(mode, "u1"))


def core_over(array: NDArray[Any], mode: str) -> Any:
    """The storage of a Pillow image (its `.im`) that reads and writes `array`, which is laid out like `blank`."""
    height, width, bands = array.shape
    layout = (mode, width * bands * array.itemsize, 1)
    return Image.core.map_buffer(array, (width, height), "raw", 0, layout)  # type: ignore[attr-defined]


def copy_of(image: Image.Image) -> NDArray[Any]:
    """The pixels of a loaded image, laid out like `blank`. The copy runs without the GIL."""
    array = blank(image.mode, image.size)
    core_over(array, image.mode).paste(image.im, (0, 0, *image.size))
    return array
