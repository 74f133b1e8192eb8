"""Affine warps with Pillow's conventions: a point outside the source gives the fill, and filters repeat its edge.

Up to four 8-bit channels, or one of floats, are packed into a 32-bit word, so that one load fetches them all.
"""

from typing import Any

import numpy as np

from pixfeed.kernels.augmenting import operations
from pixfeed.kernels.augmenting.operations import LANES
from pixfeed.kernels.augmenting.vectors import put, put_rounded
from pixfeed.kernels.simd import Pointer, Value, Variable, constant, loop, traced, when


def _pack(planes: Pointer, channels: Value, count: Value, words: Pointer) -> None:
    packed = 4 // planes.dtype.itemsize
    for group in loop(0, channels, packed):
        sources = [planes + (group + i).at_most(channels - 1) * count for i in range(packed)]
        out = words + (group >> packed // 2) * count
        for x in loop(0, count, LANES):
            parts = [source.load(x, LANES) for source in sources]
            shifted = [part.to(np.int32) << 8 * i for i, part in enumerate(parts)] if packed > 1 else []
            out.store(x, sum(shifted[1:], shifted[0]) if shifted else parts[0].view(np.int32))


def _unpacked(words: Value, dtype: np.dtype[Any], as_floats: bool = True) -> list[Value]:
    if dtype.kind == "f":
        return [words.view(np.float32)]
    levels = [(words >> 8 * i) & 255 for i in range(4)]
    return [level.to(np.float32) for level in levels] if as_floats else levels


def _places(terms: Pointer, row: Value, column: Value) -> Value:
    """One coordinate of where the centres of LANES pixels come from."""
    start = terms[0] * column + terms[1] * row + (terms[0] + terms[1]) * 0.5 + terms[2]
    places: Value = constant(list(range(LANES)), np.int32).to(np.float32) * terms[0] + start
    return places


def _taps(place: Value, size: Value, count: int) -> tuple[list[Value], list[Value]]:
    """The 2 or 4 pixels around a place from 0 to `size`, and their weights."""
    after = (place + 0.5).to(np.int32)
    t = place + 0.5 - after.to(np.float32)
    pixels = [(after + i).clamp(0, size - 1) for i in range(-count // 2, count // 2)]
    if count == 2:
        return pixels, [1 - t, t]
    return pixels, [t * (t * (2 - t) - 1), t * t * (t - 2) + 1, t * (t * (1 - t) + 1), t * t * (t - 1)]


def _cover(place: Value, size: Value) -> Value:
    """The weight of those bilinear taps that lie inside the source."""
    return (place.at_most(place.like(size) - place) + 0.5).clamp(0, 1)


def _sample(words: Pointer, dtype: np.dtype[Any], x: Value, y: Value, height: Value, width: Value, count: int) -> Any:
    if count == 1:
        column, row = x.to(np.int32).at_most(width - 1), y.to(np.int32).at_most(height - 1)
        return _unpacked(words.gather(row * width + column), dtype, as_floats=False)
    (columns, across), (rows, down) = _taps(x, width, count), _taps(y, height, count)
    sums = [Variable(x.like(0)) for _ in range(4 // dtype.itemsize)]
    for t in loop(0, count):  # Unrolled, it compiles much more slowly.
        row, weight = rows[0], down[0]
        for i in range(1, count):
            row, weight = t.equals(i).where(rows[i], row), t.equals(i).where(down[i], weight)
        for column, share in zip(columns, across, strict=True):
            for total, value in zip(sums, _unpacked(words.gather(row * width + column), dtype), strict=True):
                total.value += value * (weight * share)
    return [total.value for total in sums]


@traced
def warp(
    planes: Pointer,
    channels: Value,
    height: Value,
    width: Value,
    code: Value,
    matrix: Pointer,
    fill: Pointer,
    new_height: Value,
    new_width: Value,
    words: Pointer,
) -> None:
    """In place: `planes` has room for the result."""
    _pack(planes, channels, height * width, words)
    packed, fades = 4 // planes.dtype.itemsize, code.equals(operations.WARP_FADING)
    for wanted, taps in ((operations.WARP_NEAREST, 1), (operations.WARP_BILINEAR, 2), (operations.WARP_BICUBIC, 4)):
        with when(fades.where(code.like(operations.WARP_BILINEAR), code).equals(wanted)):
            for group in loop(0, channels, packed):
                source = words + (group >> packed // 2) * height * width
                for row in loop(0, new_height):
                    for column in loop(0, new_width, LANES):
                        x, y = _places(matrix, row, column), _places(matrix + 3, row, column)
                        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
                        cover = _cover(x, width) * _cover(y, height) if taps == 2 else None
                        x, y = x.clamp(0, width), y.clamp(0, height)
                        for i, value in enumerate(_sample(source, planes.dtype, x, y, height, width, taps)):
                            with when(group + i < channels):
                                at = ((group + i) * new_height + row) * new_width + column
                                store = put_rounded if taps > 1 else put
                                result = inside.where(value, fill[group + i])
                                if cover is not None:
                                    result = fades.where(value * cover + (1 - cover) * fill[group + i], result)
                                store(planes, at, new_width - column, result)
