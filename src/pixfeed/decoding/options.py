"""How files become 8-bit pixels."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pixfeed.errors import DecodeError

MAX_PIXELS = 250_000_000  # above the 200 megapixels of the largest phone sensors
MAX_FILE_BYTES = 1 << 30
ON_SIZE: ContextVar[Callable[[int], object]] = ContextVar("on_size", default=int)
"""Told an image's pixels before they are decoded. It may wait until there is memory for them."""


def check_size(width: int, height: int) -> None:
    """Refuse an image by the size in its header, before any memory is spent on it."""
    if width * height > MAX_PIXELS:
        raise DecodeError(f"has {width:,} x {height:,} pixels, above the limit of {MAX_PIXELS:,}")
    ON_SIZE.get()(width * height)


@dataclass(frozen=True, slots=True)
class DecodeOptions:
    """The choices that `pixfeed.decode` and a recipe share.

    Lists and arrays are stored as tuples, and a single number as `background` is that grey.
    """

    exif: bool = True
    background: tuple[int, int, int] | None = None
    value_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.exif, bool | np.bool_):
            raise TypeError(f"exif must be True or False, got {self.exif!r}")
        object.__setattr__(self, "exif", bool(self.exif))
        if self.background is not None:
            object.__setattr__(self, "background", _colour(self.background))
        if self.value_range is not None:
            object.__setattr__(self, "value_range", _window(self.value_range))


def _colour(given: object) -> tuple[int, ...]:
    rule = "background must be one whole number from 0 to 255, or three of them (red, green, blue)"
    levels = _numbers(given, rule)
    if len(levels) not in (1, 3) or not all(0 <= level <= 255 and level.is_integer() for level in levels):
        raise ValueError(f"{rule}, got {given!r}")
    return tuple(map(int, levels)) * (3 // len(levels))


def _window(given: object) -> tuple[float, ...]:
    rule = "value_range must be two finite numbers (low, high) with low below high"
    ends = _numbers(given, rule)
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
        raise ValueError(f"{rule}, got {given!r}")
    return ends


def _numbers(given: object, rule: str) -> tuple[float, ...]:
    plain: Any = given.tolist() if isinstance(given, np.ndarray) else given
    values = plain if isinstance(plain, list | tuple) else [plain]
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        raise TypeError(f"{rule}, got {given!r}")
    return tuple(map(float, values))
