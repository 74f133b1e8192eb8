"""Decoding alone."""

import io
import os
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import DecodeOptions
from pixfeed.rendering.recipe import Recipe

_FILES = (str, bytes, os.PathLike, bytearray, memoryview, io.IOBase)


def decode(
    path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview | io.IOBase,
    *,
    exif: bool = True,
    background: int | tuple[int, int, int] | None = None,
    value_range: tuple[float, float] | None = None,
) -> NDArray[np.uint8]:
    """An image file as upright uint8 RGB, `(height, width, 3)`.

    `exif=False` leaves it as it is stored. Alpha is dropped unless a `background` is given. 16-bit samples are scaled,
    and `value_range=(low, high)` picks the window that becomes 0–255.
    """
    if not isinstance(path_or_bytes, _FILES):
        raise TypeError(
            f"decode takes a path or bytes, got {type(path_or_bytes).__name__}. Pixels go straight to a recipe"
        )
    is_plain = exif is True and background is None and value_range is None
    recipe = _PLAIN if is_plain else _recipe(DecodeOptions(exif, background, value_range))  # type: ignore[arg-type]
    return recipe(path_or_bytes)  # type: ignore[no-any-return]


@lru_cache(maxsize=16)
def _recipe(options: DecodeOptions) -> Recipe:
    return Recipe(
        dtype="uint8", layout="HWC", exif=options.exif, background=options.background, value_range=options.value_range
    )


_PLAIN = _recipe(DecodeOptions(True, None, None))
