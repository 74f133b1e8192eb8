"""Statistics of any array of numbers, for the types and shapes that are no source."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.stats.values import Stats

VALUES_AT_ONCE = 1 << 20


def measure_array(array: NDArray[Any], rows: NDArray[np.int64]) -> Stats:
    """In the array's own units. Its first axis is the samples, of which `rows` count, and its last the channels."""
    step = max(VALUES_AT_ONCE // math.prod(array.shape[1:]), 1)
    total = _measure(array, rows[:step])
    for start in range(step, len(rows), step):
        total = total.merge(_measure(array, rows[start : start + step]))
    return total


def _measure(array: NDArray[Any], rows: NDArray[np.int64]) -> Stats:
    values = np.moveaxis(array[rows], -1, 0).astype(np.float64, order="C").reshape(array.shape[-1], len(rows), -1)
    if not (finite := np.isfinite(values).all(axis=(0, 2))).all():
        raise DataError(f"Sample {rows[finite.argmin()]} of the array holds NaN or infinity. Replace those values.")
    origin = values[:, 0, 0].copy()  # so that a constant channel has a std of exactly 0
    values -= origin[:, None, None]
    mean, std = origin + values.mean(axis=(1, 2)), values.std(axis=(1, 2))
    return Stats(mean, std, count=len(rows), pixels=values[0].size, scale=1)
