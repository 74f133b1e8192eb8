"""Changes of colour on 8-bit pixels, which they may overwrite. `channels` is a recipe's, and alpha stays as it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe.pixels.opencv import opencv

Pixels = NDArray[np.uint8]
HUES = 180  # a full turn, in OpenCV's 8-bit HLS and HSV
LEVELS = np.arange(256)
_TRUNCATING = -0.499  # Added before rounding, it rounds down and yet leaves whole numbers alone.


def _colour_of(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(pixels[..., :3])


def _with_colour(pixels: Pixels, colour: Any) -> Pixels:
    if pixels.shape[2] != 4:
        return np.reshape(colour, pixels.shape)
    pixels[..., :3] = colour
    return pixels


def _converted(colour: Pixels, source: str, target: str, in_place: bool = True) -> Any:
    cv2 = opencv()
    return cv2.cvtColor(colour, getattr(cv2, f"COLOR_{source}2{target}"), colour if in_place else None)


def grey(pixels: Pixels, channels: str) -> Any:
    """(h, w): 0.299 R + 0.587 G + 0.114 B."""
    return pixels[..., 0] if pixels.shape[2] == 1 else _converted(pixels, channels, "GRAY", in_place=False)


def mean_grey(pixels: Pixels, channels: str) -> float:
    return float(opencv().mean(grey(pixels, channels))[0])


def blend_with_level(pixels: Pixels, factor: float, level: float = 0, *, truncate: bool = False) -> Pixels:
    """factor · x + (1 − factor) · level, rounded and saturated: brightness, or with `mean_grey` contrast."""
    colour, offset = _colour_of(pixels), (1 - factor) * level + _TRUNCATING * truncate
    return _with_colour(pixels, opencv().addWeighted(colour, factor, colour, 0, offset, colour))


def blend_with_grey(pixels: Pixels, channels: str, factor: float, *, truncate: bool = False) -> Pixels:
    """factor · x + (1 − factor) · grey, rounded and saturated: saturation."""
    if pixels.shape[2] == 1:
        return pixels
    colour, greys = _colour_of(pixels), _converted(grey(pixels, channels), "GRAY", "RGB", in_place=False)
    return _with_colour(pixels, opencv().addWeighted(colour, factor, greys, 1 - factor, _TRUNCATING * truncate, colour))


def add_levels(pixels: Pixels, amounts: Sequence[float]) -> Pixels:
    """Add a whole number to each colour channel, saturating."""
    colour = _colour_of(pixels)
    row = colour.reshape(1, -1, colour.shape[2])  # OpenCV would pair a column of four pixels with the four amounts.
    return _with_colour(pixels, opencv().add(row, (*map(float, amounts), 0.0, 0.0, 0.0)[:4], row).reshape(colour.shape))


def look_up(pixels: Pixels, table: Pixels) -> Pixels:
    """`table` is (256,), or (256, 3) with a column for each colour channel."""
    colour = _colour_of(pixels)
    return _with_colour(pixels, opencv().LUT(colour, np.ascontiguousarray(table)[None], colour))


def look_up_in(space: str, pixels: Pixels, channels: str, table: Pixels) -> Pixels:
    """Go to "HLS" or "HSV", through a (256, 3) table, and back. With "_FULL" after it, a turn of hue is 256."""
    inside = look_up(_converted(_colour_of(pixels), channels[:3], space), table)
    name, separator, full = space.partition("_")
    return _with_colour(pixels, _converted(inside, name, channels[:3] + separator + full))


def shift_tables(shifts: NDArray[np.int64], turn: int = HUES) -> Pixels:
    """(images, 256, 3) tables that add (images, 3) shifts. The hue comes first and wraps, and the others saturate."""
    shifted = LEVELS[:, None] + shifts[:, None]
    shifted[..., 0] %= turn
    return shifted.clip(0, 255).astype(np.uint8)
