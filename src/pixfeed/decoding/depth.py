"""Samples of any type become levels from 0 to 255."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError

_SAMPLES_AT_ONCE = 1 << 18  # bounds the float64 scratch


@dataclass(frozen=True, slots=True)
class Samples:
    """The numbers that a file stores, (h, w, 1 or 3), without alpha."""

    values: NDArray[Any]
    full_range: tuple[int, int] | None = None  # where the file uses less than its type could hold
    white_is_zero: bool = False


def levels_of(samples: Samples, value_range: tuple[float, float] | None) -> NDArray[np.uint8]:
    """Map `value_range`, or else the samples' full range, to 0–255. The result may be a view of the samples."""
    values = samples.values
    if value_range is not None:
        _check_reach(samples, value_range)
        levels = _windowed(values, *value_range)
    elif samples.full_range is None and values.dtype.kind == "u" and values.itemsize <= 2:
        # The high byte, as OpenCV takes it, and Pillow for colour.
        levels = values if values.itemsize == 1 else (values >> 8).astype(np.uint8)
    else:
        levels = _windowed(values, *(samples.full_range or _implied_range(values)))
    return ~levels if samples.white_is_zero else levels


def _check_reach(samples: Samples, value_range: tuple[float, float]) -> None:
    """A window meant for deeper files would turn an 8-bit one among them nearly black."""
    if samples.values.itemsize == 1:
        kind = np.iinfo(samples.values.dtype)
        low, high = value_range
        if low < kind.min or high > kind.max:
            held = f"8-bit samples ({kind.min} to {kind.max})"
            raise DecodeError(f"decodes to {held}, which value_range=({low:g}, {high:g}) reaches beyond")


def _implied_range(values: NDArray[Any]) -> tuple[float, float]:
    if values.itemsize <= 2:
        kind = np.iinfo(values.dtype)
        return kind.min, kind.max
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    is_float = values.dtype.kind == "f"
    if is_float and not (low < -0.5 / 255 or high > 1 + 0.5 / 255):
        return 0, 1
    # Stretching each file to its own extremes would make equal values differ between files.
    raise DecodeError(
        f"has 32-bit {'float' if is_float else 'integer'} samples from {low:g} to {high:g}, "
        "and needs value_range=(low, high) to say which are black and white"
    )


def _windowed(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    levels = np.empty(values.shape, np.uint8)
    rows = max(1, _SAMPLES_AT_ONCE // values[0].size)
    for top in range(0, len(values), rows):
        with np.errstate(invalid="ignore"):  # raised by signalling NaNs
            part = values[top : top + rows].astype(np.float64)
        part[np.isnan(part)] = low
        np.clip(part, low, high, out=part)
        part -= low
        part /= high - low
        part *= 255
        levels[top : top + rows] = np.rint(part, out=part)
    return levels
