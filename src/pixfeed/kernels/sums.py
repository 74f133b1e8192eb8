"""Sums over finished images. A plane is one channel of one image, given by its address and number of values."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import Entry
from pixfeed.kernels.simd import (
    Pointer,
    Value,
    Variable,
    bytes_at,
    constant,
    floats_at,
    loop,
    pointer,
    pointer_like,
    traced,
)

LEVELS, WAYS = 256, 4
_STEP = 64  # bytes
_RUN = _STEP << 14  # Each 32-bit lane gains at most 2·255² in a step, so this many bytes cannot overflow it.


def _total(vector: Value) -> Value:
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = vector.pick(range(half)) + vector.pick(range(half, 2 * half))
    return vector.lane(0)


def _pairs(wide: Value) -> Value:
    return wide.pick(range(0, wide.lanes, 2)) + wide.pick(range(1, wide.lanes, 2))


@traced
def _add_levels(plane: Pointer, count: Value, out: Pointer) -> None:
    whole = count & -_STEP
    for start in loop(0, whole, _RUN):
        sums, squares = (Variable(constant(0, np.int32, _STEP // 2)) for _ in range(2))
        for x in loop(start, (start + _RUN).at_most(whole), _STEP):
            values = plane.load(x, _STEP)
            both, wide = values.view(np.uint16), values.to(np.int32)
            sums.value += ((both & 255) + (both >> 8)).to(np.int32)
            squares.value += _pairs(wide * wide)  # LLVM makes one multiply-add of this.
        out[0] += _total(sums.value.to(np.int64))
        out[1] += _total(squares.value.to(np.int64))
    for x in loop(whole, count):
        out[0] += plane[x]
        out[1] += plane[x] * plane[x]


@traced
def _add_offsets(plane: Pointer, count: Value, origin: Value, out: Pointer) -> None:
    sums, squares = (Variable(constant(0, np.float64, 16)) for _ in range(2))
    for x in loop(0, count & -16, 16):
        offsets = plane.load(x, 16).to(np.float64) - origin
        sums.value += offsets
        squares.value += offsets * offsets
    out[0], out[1] = _total(sums.value), _total(squares.value)
    for x in loop(count & -16, count):
        offset = plane[x].to(np.float64) - origin
        out[0] += offset
        out[1] += offset * offset


@traced
def _add_values(values: Pointer, count: Value, out: Pointer) -> None:
    for lanes, start, stop in ((16, 0, count & -16), (1, count & -16, count)):
        for x in loop(start, stop, lanes):
            out.store(x, out.load(x, lanes) + values.load(x, lanes))


def _sum_levels(planes: Any, counts: Any, out: Any) -> None:
    """Add the sum of each uint8 plane, and that of its squares, to its row of int64 `out`."""
    for i in range(len(planes)):
        _add_levels(bytes_at(planes[i]), counts[i], pointer(out) + 2 * i)


def _sum_floats(planes: Any, counts: Any, out: Any) -> None:
    """Write the mean of each float32 plane, and the sum of its squared deviations, to its row of float64 `out`."""
    for i in range(len(planes)):
        plane, count, row = floats_at(planes[i]), counts[i], pointer(out) + 2 * i
        _add_offsets(plane, count, 0.0, row)
        mean = row[0] / count
        _add_offsets(plane, count, mean, row)
        row[0] = mean


def _count_levels(planes: Any, counts: Any, out: Any) -> None:
    """Count uint8 planes, whose channels come in turn, into int64 `out` of the shape (C, WAYS, LEVELS).

    Neighbours are often equal, so they go to different counters and need not wait for each other.
    """
    for i in range(len(planes)):
        plane, whole, bins = bytes_at(planes[i]), counts[i] & -WAYS, pointer(out) + i % len(out) * WAYS * LEVELS
        for x in range(0, whole, WAYS):
            for way in range(WAYS):
                bins[way * LEVELS + plane[x + way]] += 1
        for x in range(whole, counts[i]):
            bins[plane[x]] += 1


def _add_images(images: Any, model: Any, out: Any) -> None:
    """Add the images at these addresses, whose type is that of `model`, to `out`, in their order."""
    for i in range(len(images)):
        _add_values(pointer_like(pointer(model), images[i]), out.size, pointer(out))


sum_levels, sum_floats, count_levels = Entry(_sum_levels), Entry(_sum_floats), Entry(_count_levels)
add_byte_images, add_float_images = Entry(_add_images, "bytes"), Entry(_add_images, "floats")
