"""Blurring and sharpening, in place on one plane."""

import math
from collections.abc import Callable

import numpy as np

from pixfeed.kernels.augmenting.operations import LANES
from pixfeed.kernels.augmenting.vectors import floats, put, put_rounded
from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, Variable, floats_at, int32s_at, loop, traced

GROUP = 4 * LANES  # values that are summed side by side, so that the additions do not wait for each other
REACH = 5  # sigmas. Beyond them lies under a millionth of the weight.


@traced
def _widen(plane: Pointer, count: Value, out: Pointer) -> None:
    for x in loop(0, count, LANES):
        out.store(x, floats(plane, x))


@traced
def sharpen(plane: Pointer, height: Value, width: Value, factor: Value, copy: Pointer) -> None:
    """Move away from the 3×3 smoothing of Pillow and torchvision. The outermost pixels stay."""
    for x in loop(0, height * width, LANES):
        copy.store(x, plane.load(x, LANES))
    for y in loop(1, height - 1):
        for x in loop(1, width - 1, LANES):
            at = y * width + x
            square = [copy.load(at + width * i + j, LANES).to(np.int16) for i in (-1, 0, 1) for j in (-1, 0, 1)]
            total = sum(square[1:], square[0]) + square[4] * 4
            smooth = (total.to(np.float32) * (1 / 13) + 0.5).to(np.int32).to(np.float32)
            middle = floats(copy, at)
            put(plane, at, width - 1 - x, (smooth - middle) * (1 - factor) + middle)


def _weighted(
    weights: Pointer, radius: Value, middle: Pointer, pair: Callable[[Value], tuple[Pointer, ...]]
) -> list[Value]:
    """A GROUP of sums. `pair(t)` gives the two places that lie `t` away."""
    sums = [Variable(middle.load(i, LANES) * weights[0]) for i in range(0, GROUP, LANES)]
    for t in loop(1, radius + 1):
        before, after = pair(t)
        for i, total in enumerate(sums):
            total.value += (before.load(LANES * i, LANES) + after.load(LANES * i, LANES)) * weights[t]
    return [total.value for total in sums]


@traced
def _blur_down(copy: Pointer, starts: Pointer, width: Value, weights: Pointer, radius: Value, row: Pointer) -> None:
    for x in loop(0, width, GROUP):
        column = copy + x
        sums = _weighted(weights, radius, column + starts[0], lambda t: (column + starts[0 - t], column + starts[t]))  # noqa: B023
        for i, total in enumerate(sums):
            row.store(x + LANES * i, total)


@traced
def _blur_across(row: Pointer, width: Value, weights: Pointer, radius: Value, out: Pointer) -> None:
    for x in loop(0, width, GROUP):
        sums = _weighted(weights, radius, row + x, lambda t: (row + (x - t), row + (x + t)))  # noqa: B023
        for i, total in enumerate(sums):
            at = (x + LANES * i).at_most(width)
            put_rounded(out, at, width - at, total)


@kernel
def _reflected(place: int, size: int) -> int:
    place = abs(place) % max(2 * size - 2, 1)
    return min(place, 2 * size - 2 - place)


@kernel
def _gaussian(sigma: float, radius: float, weights: Pointer) -> int:
    """Fill in the weights from the middle outward, and return the last one's place."""
    last, total = int(min(radius, REACH * sigma)), -1.0
    for t in range(last + 1):
        weights[t] = math.exp(-0.5 * (t / sigma) ** 2)
        total += 2 * weights[t]
    for t in range(last + 1):
        weights[t] /= total
    return last


@kernel
def room_for_blur(height: int, width: int, radius: int) -> int:
    """In floats."""
    return height * width + height + width + 6 * radius + 4 * GROUP


@kernel
def blur(plane: Pointer, height: int, width: int, sigma: float, rows: float, columns: float, work: Pointer) -> None:
    """`rows` and `columns` are the radii. Edges are reflected, without repeating the outermost pixel."""
    copy, weights_down = floats_at(work), floats_at(work) + (height * width + GROUP)
    down = _gaussian(sigma, rows, weights_down)
    weights_across = weights_down + (down + 1)
    across = _gaussian(sigma, columns, weights_across)
    starts = int32s_at(weights_across) + (across + 1 + down)
    row = floats_at(starts) + (height + down + across)
    _widen(plane, height * width, copy)
    for y in range(-down, height + down):
        starts[y] = _reflected(y, height) * width
    for y in range(height):
        _blur_down(copy, starts + y, width, weights_down, down, row)
        for t in range(1, across + 1):
            inward = t if t < width else _reflected(t, width)
            row[-t], row[width - 1 + t] = row[inward], row[width - 1 - inward]
        _blur_across(row, width, weights_across, across, plane + y * width)
