"""Mixes each image of a finished batch with the one before it, in place, and the first with the last."""

from typing import Any

import numpy as np

from pixfeed.kernels.augmenting.operations import LANES
from pixfeed.kernels.compiling import Entry
from pixfeed.kernels.records import FLOAT16, FLOAT32
from pixfeed.kernels.resampling.output import CONVERSIONS
from pixfeed.kernels.simd import Pointer, Value, bytes_at, loop, traced, when

PASTE_STEP = 32
RUNS_AHEAD, VALUES_AHEAD = 8, 1024  # A batch has left the caches by now.


def _as_floats(stored: Value, dtype: int) -> Value:
    if dtype != FLOAT16:
        return stored if dtype == FLOAT32 else stored.to(np.int32).to(np.float32)
    bits = stored.to(np.int32)
    size = (bits & 0x7FFF) << 13
    finite = (size.view(np.float32) * 2.0**112).view(np.int32)
    return ((size >= 0x0F800000).where(size | 0x7F800000, finite) | (bits >> 15 << 31)).view(np.float32)


@traced
def _blend(values: Pointer, count: Value, dtype: Value, own: Value, carried: Pointer) -> None:
    """Exchange the values with `carried`, but keep the share `own` of them. It rounds as torchvision does."""
    own, other = own.to(np.float32), (1 - own).to(np.float32)
    for code, (stored, convert) in CONVERSIONS.items():
        with when(dtype.equals(code)):
            here, before = values.view(stored), carried.view(stored)
            for lanes, start, stop in ((LANES, 0, count & -LANES), (1, count & -LANES, count)):
                for x in loop(start, stop, lanes):
                    here.prefetch(x + VALUES_AHEAD)
                    old, previous = here.load(x, lanes), before.load(x, lanes)
                    parts = _as_floats(old, code) * own, _as_floats(previous, code) * other
                    before.store(x, old)
                    here.store(x, convert(parts[0].opaque() + parts[1].opaque()))


@traced
def _exchange(values: Pointer, count: Value, carried: Pointer, later: Pointer) -> None:
    whole = count & -PASTE_STEP
    for lanes, start, stop in ((PASTE_STEP, 0, whole), (1, whole, count)):
        for x in loop(start, stop, lanes):
            later.prefetch(x)
            old = values.load(x, lanes)
            values.store(x, carried.load(x, lanes))
            carried.store(x, old)


def _mix(addresses: Any, starts: Any, length: int, dtype: int, itemsize: int, own: float, carried: Any) -> None:
    """Mix the runs of `length` values at `starts`. `carried` is room for all of one image's runs.

    Each keeps the share `own` of its values. With 0 the others' are copied exactly.
    """
    size = length * itemsize
    for j in range(len(starts)):
        last = bytes_at(addresses[-1] + starts[j] * itemsize)
        for x in range(size):
            carried[j * size + x] = last[x]
    for i in range(len(addresses)):
        for j in range(len(starts)):
            run, before = bytes_at(addresses[i] + starts[j] * itemsize), bytes_at(carried) + j * size
            if own:
                _blend(run, length, dtype, own, before)
            else:
                later = addresses[i] + starts[min(j + RUNS_AHEAD, len(starts) - 1)] * itemsize
                _exchange(run, size, before, bytes_at(later))


mix_runs = Entry(_mix)
