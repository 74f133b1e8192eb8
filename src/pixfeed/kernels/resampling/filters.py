"""Filters across and then down, as Pillow does. Going across, each row of a strip has a lane of its own."""

import numpy as np

from pixfeed.kernels.simd import REGISTER_BYTES, Pointer, Value, Variable, constant, loop, traced, when
from pixfeed.kernels.transposing import transpose

STRIP = REGISTER_BYTES // 4  # rows
DOWN_STEP = 64  # values


def whole_levels(value: Value) -> Value:
    """Round and clamp to what an 8-bit image can hold."""
    return (value + 0.5).to(np.int32).clamp(0, 255).to(np.float32)


@traced
def turn_strip(rows: Pointer, stride: Value, width: Value, columns: Pointer) -> None:
    """Make a vector of each column of a strip. It reads and writes up to 63 columns more."""
    packed = 4 // rows.dtype.itemsize
    for x in loop(0, width, STRIP * packed):
        square = transpose([rows.load(stride * y + x, STRIP * packed).view(np.uint32) for y in range(STRIP)])
        for i, words in enumerate(square):
            for byte in range(packed):
                column = (
                    ((words >> 8 * byte) & 255).view(np.int32).to(np.float32) if packed > 1 else words.view(np.float32)
                )
                columns.store((x + packed * i + byte) * STRIP, column)


@traced
def take_columns(rows: Pointer, stride: Value, width: Value, columns: Pointer) -> None:
    """The same for an image that is stored on its side, whose rows are those columns already."""
    for x in loop(0, width):
        columns.store(x * STRIP, rows.load(x * stride, STRIP))


@traced
def filter_across(
    columns: Pointer,
    firsts: Pointer,
    weights: Pointer,
    taps: Value,
    direction: Value,
    pitch: Value,
    clamp: Value,
    out: Pointer,
    stride: Value,
) -> None:
    """Write the strip's rows, `pitch` wide."""
    columns += (direction < 0).where(taps - 1, 0) * STRIP
    for x in loop(0, pitch, STRIP):
        results: list[Variable] = []
        for half in (x + start for start in range(0, STRIP, 8)):
            sources = [columns + firsts[half + i] * STRIP for i in range(8)]
            sums = [Variable(source.load(0, STRIP) * weights[half + i]) for i, source in enumerate(sources)]
            for t in loop(1, taps):
                for i, (total, source) in enumerate(zip(sums, sources, strict=True)):
                    total.value += source.load(t * direction * STRIP, STRIP) * (weights + (t * pitch + half))[i]
            with when(clamp):
                for total in sums:
                    total.value = whole_levels(total.value)
            results += sums
        for y, row in enumerate(transpose([total.value for total in results])):
            out.store(stride * y + x, row)


@traced
def copy_across(
    rows: Pointer, stride: Value, count: Value, step: Value, pitch: Value, out: Pointer, out_stride: Value
) -> None:
    """`filter_across` for rows that are only cropped or flipped. It reads up to `pitch` pixels to either side."""
    for y in loop(0, STRIP):
        row, target = rows + y * stride, out + y * out_stride
        with when(step > 0):
            for x in loop(0, pitch, 16):
                target.store(x, row.load(x, 16))
        with when(step < 0):
            for x in loop(0, pitch, 16):
                target.store(x, row.load(count - 16 - x, 16).pick(reversed(range(16))))


@traced
def filter_down(
    ring: Pointer,
    mask: Value,
    size: Value,
    first: Value,
    weights: Pointer,
    taps: Value,
    direction: Value,
    pitch: Value,
    out: Pointer,
) -> None:
    """One row of `size` values, at least DOWN_STEP, from a ring of `mask + 1` rows."""
    first += (direction < 0).where(taps - 1, 0)
    for step in loop(0, size, DOWN_STEP):
        x = step.at_most(size - DOWN_STEP)
        sums = [Variable(constant(0, np.float32, 16)) for _ in range(0, DOWN_STEP, 16)]
        for t in loop(0, taps):
            row, weight = ring + (((first + t * direction) & mask) * size + x), weights[t * pitch]
            for i, total in enumerate(sums):
                total.value += row.load(16 * i, 16) * weight
        for i, total in enumerate(sums):
            out.store(x + 16 * i, total.value)
