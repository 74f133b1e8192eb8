"""Finishes one row: pads, normalises, and stores it in the output's layout and type."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.records import FLOAT16, FLOAT32, INT8, UINT8
from pixfeed.kernels.resampling.filters import whole_levels
from pixfeed.kernels.simd import Pointer, Value, bytes_at, constant, floats_at, loop, traced, when

FILL, GAIN, BIAS, IMAGE_GAIN, TERMS = range(5)
COPY_STEP = 32
MIN_RAGGED = 128  # values. A shorter row is streamed only if it is whole cache lines.
ROWS_AHEAD = 4
SLACK = 32  # values that a row may be written past its end


@traced
def _fill(value: Value, plain: Value, terms: Pointer, start: Value, stop: Value, out: Pointer) -> None:
    for x in loop(start, stop, 16):
        values = constant(value, np.float32, 16)
        out.store(x, plain.where(values, values * terms[GAIN] + terms[BIAS]))  # rounded just as a pixel would be


@traced
def _normalise(row: Pointer, count: Value, round_first: Value, terms: Pointer, out: Pointer) -> None:
    gain, bias = terms[GAIN], terms[BIAS]
    for condition, prepare in ((round_first, whole_levels), (round_first ^ True, lambda value: value)):
        with when(condition):
            for x in loop(0, count, 16):
                out.store(x, prepare(row.load(x, 16)) * gain + bias)


def _store_triples(colours: list[Value], out: Pointer) -> None:
    red, green, blue = colours
    lanes = red.lanes
    for start in range(0, 3 * lanes, lanes):
        places = [divmod(start + i, 3) for i in range(lanes)]
        two = red.pick((pixel + lanes * (c == 1) for pixel, c in places), green)
        out.store(start, two.pick((lanes + pixel if c == 2 else i for i, (pixel, c) in enumerate(places)), blue))


@traced
def interleave(rows: Pointer, stride: Value, width: Value, channels: Value, out: Pointer) -> None:
    with when(channels.equals(3)):
        for x in loop(0, width, 16):
            _store_triples([rows.load(stride * c + x, 16) for c in range(3)], out + x * 3)
    with when(channels.equals(3) ^ True):
        for c in loop(0, channels):
            for x in loop(0, width):
                out[x * channels + c] = rows[stride * c + x]


def _half_bits(value: Value) -> Value:
    """float16, rounded to even. LLVM's own conversion calls a library that not every CPU's build has."""
    bits = value.view(np.int32)
    size = bits & 0x7FFFFFFF
    normal = (size - 0x37FFF001 + ((size >> 13) & 1)) >> 13
    tiny = (size.view(np.float32) + 0.5).view(np.int32) - 0x3F000000
    huge = (size > 0x7F800000).where(size.like(0x7E00), 0x7C00)
    return (size >= 0x47800000).where(huge, (size < 0x38800000).where(tiny, normal)) | (bits >> 16) & 0x8000


CONVERSIONS: dict[int, tuple[type, Callable[[Value], Value]]] = {
    FLOAT32: (np.float32, lambda value: value),
    FLOAT16: (np.int16, _half_bits),
    UINT8: (np.uint8, lambda value: (value + 0.5).clamp(0, 255).to(np.int32)),
    INT8: (np.int8, lambda value: (value + 128.5).clamp(0, 255).to(np.int32) - 128),
}


@traced
def store_row(row: Pointer, count: Value, dtype: Value, stream: Value, out: Pointer, at: Value) -> None:
    """Write exactly `count` values from value `at` of `out` on."""
    floats = out.view(np.float32) + at
    stream &= dtype.equals(FLOAT32) & (((floats.address() | count * 4) & 63).equals(0) | (count >= MIN_RAGGED))
    with when(stream):
        head = ((0 - floats.address()) & 63) >> 2
        tail = head + ((count - head) & -16)
        for x in loop(head, tail, 16):
            floats.stream(x, row.load(x, 16))
        with when(head + count - tail > 0):  # The cache lines that two rows share are stored as usual.
            floats.prefetch(ROWS_AHEAD * count)
            for start, stop in ((0, head), (tail, count)):
                for x in loop(start, stop):
                    floats[x] = row[x]
    for code, (stored, convert) in CONVERSIONS.items():
        with when(dtype.equals(code) & (stream ^ True)):
            for lanes, stop in ((16, (count >= 16).where(count, 0)), (1, (count < 16).where(count, 0))):
                for step in loop(0, stop, lanes):
                    x = step.at_most(count - lanes)
                    out.view(stored).store(at + x, convert(row.load(x, lanes)))


def _walk(values: Pointer, step: Value, stride: Value, x: Value) -> Value:
    """16 values from the `x`th on, where `step` is 1 or −1. It asks for a later row, which is seldom in the cache."""
    place = values + (x * step - (step < 0).where(step.like(15), 0))
    place.prefetch(2 * ROWS_AHEAD * stride)
    found = place.load(0, 16).to(np.float32)
    return (step < 0).where(found.pick(reversed(range(16))), found)


@traced
def _add(values: Pointer, step: Value, stride: Value, gain: Value, count: Value, row: Pointer) -> None:
    for x in loop(0, count - 15, 16):
        row.store(x, _walk(values, step, stride, x) * gain + row.load(x, 16))
    for x in loop(count & -16, count):
        row[x] = values[x * step] * gain + row[x]


@traced
def _convert(
    row: Pointer,
    step: Value,
    stride: Value,
    count: Value,
    terms: Pointer,
    biases: Pointer,
    bias_step: Value,
    bias_stride: Value,
    out: Pointer,
) -> None:
    """`_normalise`, and `_add` unless `bias_step` is 0, in one trip that reads exactly `count` values, 16 at least."""
    gain, bias, image_gain = terms[GAIN], terms[BIAS], terms[IMAGE_GAIN]
    for adds in (True, False):
        with when(bias_step.equals(0) ^ adds):
            for start in loop(0, count, 16):
                x = start.at_most(count - 16)
                values = _walk(row, step, stride, x) * gain + bias
                out.store(x, _walk(biases, bias_step, bias_stride, x) * image_gain + values if adds else values)


@kernel
def _work_stride(width: int) -> int:
    return (width + SLACK + 15) & -16


@kernel
def room_for_row(channels: int, width: int) -> int:
    """How many floats `write_row` needs to work in."""
    return 2 * channels * _work_stride(width)


@kernel
def write_row(
    image: Any, settings: Any, axes: Any, across: Any, rows: Pointer, planes: int, levels: bool, y: int, work: Pointer
) -> None:
    """Write output row `y` from `planes` filtered rows, or from the fill alone if there are none.

    With `levels` the rows are first rounded to 8 bits, so that a fused recipe equals its steps done in turn.
    """
    width = axes[1].size
    stride, begin, count = _work_stride(width), across.begin, across.count if planes else 0
    for c in range(settings.channels):
        terms, row = floats_at(image.terms) + TERMS * c, work + c * stride
        fill, plain = terms[FILL], settings.pads_last != 0
        _fill(fill, plain, terms, 0, begin, row)
        if c == 3 and planes < 4:  # Alpha, for an image that has none.
            _fill(255, False, terms, begin, begin + count, row)
        else:
            plane = 0 if planes == 1 else 2 - c if settings.reverse_channels else c
            _normalise(rows + plane * across.pitch, count, levels, terms, row + begin)
        _fill(fill, plain, terms, begin + count, width, row)
        if settings.bias_plane:
            start, length = (begin, count) if settings.pads_last else (0, width)
            step, down = image.bias_step, image.bias_stride
            biases = floats_at(image.bias_image) + (c * settings.bias_plane + y * down + start * step)
            _add(biases, step, down, terms[IMAGE_GAIN], length, row + start)
    _store_rows(image, settings, axes, y, work)


@kernel
def convert_row(
    image: Any, settings: Any, axes: Any, row: Pointer, step: int, stride: int, plane: int, y: int, work: Pointer
) -> None:
    """`write_row` for a stored row that is only cropped, and flipped if `step` is −1."""
    width = axes[1].size
    row = row + (width - 1 if step < 0 else 0)
    across, down = image.bias_step if settings.bias_plane else 0, image.bias_stride
    for c in range(settings.channels):
        terms, out = floats_at(image.terms) + TERMS * c, work + c * _work_stride(width)
        biases = floats_at(image.bias_image) + (c * settings.bias_plane + y * down)
        _convert(row + c * plane, step, stride, width, terms, biases, across, down, out)
    _store_rows(image, settings, axes, y, work)


@kernel
def _store_rows(image: Any, settings: Any, axes: Any, y: int, work: Pointer) -> None:
    height, width, channels, stride = axes[0].size, axes[1].size, settings.channels, _work_stride(axes[1].size)
    if settings.interleaved and channels > 1:
        interleave(work, stride, width, channels, work + channels * stride)
        work, width, channels = work + channels * stride, width * channels, 1
    for c in range(channels):
        at = (c * height + y) * width
        store_row(work + c * stride, width, settings.dtype, settings.stream != 0, bytes_at(image.out), at)


@traced
def copy_row(
    row: Pointer, plane: Value, channels: Value, interleaved: Value, width: Value, out: Pointer, out_plane: Value
) -> None:
    """Write a row of 1 or 3 channels, at least COPY_STEP wide, that needs no arithmetic."""
    for step in loop(0, width, COPY_STEP):
        x = step.at_most(width - COPY_STEP)
        with when(interleaved):
            _store_triples([row.load(plane * c + x, COPY_STEP) for c in range(3)], out + x * 3)
        with when(interleaved ^ True):
            for c in loop(0, channels):
                out.store(out_plane * c + x, row.load(plane * c + x, COPY_STEP))
