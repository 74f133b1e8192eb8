"""Crops of float32 arrays under OpenCV's bilinear resize, straight from where they lie.

With two taps and no levels to round, going down first is exact, and needs neither bands nor a transposition.
"""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.records import FLOAT32
from pixfeed.kernels.resampling.output import store_row
from pixfeed.kernels.simd import Pointer, Value, bytes_at, fence, int32s_at, loop, pointer, traced, when

SLACK = 32  # values that a buffer may be read or written past its end


@kernel
def _tap(position: int, size: int, scale: float) -> tuple[int, float]:
    """The first of the two stored pixels that a resized one is made of, and the share of the second."""
    centre = min(max((position + 0.5) * scale - 0.5, 0.0), size - 1.0)
    return int(centre), centre - int(centre)


@traced
def _down(upper: Pointer, stride: Value, share: Value, gain: Value, count: Value, line: Pointer) -> None:
    """Blend a row with the next, which is not read if its `share` is 0."""
    first, second = (gain * (1 - share)).to(np.float32), (gain * share).to(np.float32)
    for lanes, stop in ((16, (count >= 16).where(count, 0)), (1, (count < 16).where(count, 0))):
        for blends in (True, False):
            with when((share > 0) ^ (not blends)):
                for step in loop(0, stop, lanes):
                    x = step.at_most(count - lanes)
                    values = upper.load(x, lanes) * first
                    if blends:
                        values += upper.load(x + stride, lanes) * second
                    line.store(x, values)


@traced
def _across(
    line: Pointer,
    firsts: Pointer,
    shares: Pointer,
    width: Value,
    depth: Value,
    row: Pointer,
    coming: Pointer,
    stride: Value,
) -> None:
    """It asks for the two rows at `coming` as it goes, so that their wait for memory overlaps this arithmetic."""

    def prefetch(x: Value) -> None:
        coming.prefetch(firsts[x])
        coming.prefetch(firsts[x] + stride)

    with when(depth.equals(1)):
        for x in loop(0, width, 8):
            prefetch(x)
            parts = [line.load(firsts[x + i], 2) for i in range(8)]
            while len(parts) > 2:
                parts = [a.pick(range(2 * a.lanes), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
            left, right = (parts[0].pick(range(side, 16, 2), parts[1]) for side in range(2))
            row.store(x, left + (right - left) * shares.load(x, 8))
    with when((depth > 1) & (depth <= 4)):
        for x in loop(0, width, 4):
            prefetch(x)
            prefetch(x + 2)
            for i in range(4):
                pixel = line + firsts[x + i]
                left = pixel.load(0, 4)
                row.store((x + i) * depth, left + (pixel.load(depth, 4) - left) * shares[x + i])
    with when(depth > 4):
        for x in loop(0, width):
            for c in loop(0, depth, 8):
                pixel = line + (firsts[x] + c)
                left = pixel.load(0, 8)
                row.store(x * depth + c, left + (pixel.load(depth, 8) - left) * shares[x])


@traced
def _mirror(line: Pointer, width: Value, depth: Value, row: Pointer) -> None:
    """It reads up to 15 values before the line."""
    with when(depth.equals(1)):
        for x in loop(0, width, 16):
            row.store(x, line.load(width - 16 - x, 16).pick(reversed(range(16))))
    with when((depth > 1) & (depth <= 4)):
        for x in loop(0, width):
            row.store(x * depth, line.load((width - 1 - x) * depth, 4))
    with when(depth > 4):
        for x in loop(0, width):
            for c in loop(0, depth, 8):
                row.store(x * depth + c, line.load((width - 1 - x) * depth + c, 8))


@traced
def _publish() -> None:
    fence()


def scratch_size(stored_width: int, width: int, depth: int) -> int:
    """How many floats `crop_arrays` needs to work in."""
    return (stored_width + width + 8) * depth + 2 * width + 8 * SLACK


def _crop_arrays(
    images: Any, scaled_height: int, scaled_width: int, places: Any, gain: float, out: Any, stream: bool, scratch: Any
) -> None:
    """`images` and `out` are contiguous, as (n, planes, height, width, depth).

    `places` is (n, 4): the top and left of each crop in the resized image, and whether to flip its rows and columns.
    """
    _, planes, stored_height, stored_width, depth = images.shape
    height, width, stride = out.shape[2], out.shape[3], stored_width * depth
    down, across = stored_height / scaled_height, stored_width / scaled_width
    row, pitch = pointer(scratch), (width + SLACK) & -16
    line = row + (((width + 4) * depth + 2 * SLACK) & -16)
    shares = line + ((stride + depth + SLACK) & -16)
    firsts = int32s_at(shares + pitch)
    for index in range(len(images)):
        top, left, upside_down, mirrored = places[index, 0], places[index, 1], places[index, 2], places[index, 3]
        low, high = left, left + width
        if scaled_width != stored_width:
            low = _tap(left, stored_width, across)[0]
            high = min(_tap(left + width - 1, stored_width, across)[0] + 2, stored_width)
            for x in range(pitch):
                column = min(x, width - 1)
                first, share = _tap(left + (width - 1 - column if mirrored else column), stored_width, across)
                firsts[x], shares[x] = (first - low) * depth, share
        count = (high - low) * depth
        for plane in range(index * planes, (index + 1) * planes):
            source = pointer(images) + (plane * stored_height * stride + low * depth)
            for y in range(height):
                first, share = _tap(top + y, stored_height, down)
                _down(source + first * stride, stride, share, gain, count, line)
                result = row
                if scaled_width != stored_width:
                    for c in range(depth):  # The edge is repeated.
                        line[count + c] = line[count - depth + c]
                    coming = source + _tap(top + y + 2, stored_height, down)[0] * stride
                    _across(line, firsts, shares, width, depth, row, coming, stride)
                elif mirrored:
                    _mirror(line, width, depth, row)
                else:
                    result = line
                at = (plane * height + (height - 1 - y if upside_down else y)) * width * depth
                store_row(result, width * depth, FLOAT32, stream, bytes_at(out), at)
    _publish()


crop_arrays = Entry(_crop_arrays)
