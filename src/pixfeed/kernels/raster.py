"""Pixels that are already decoded, with any strides, as the planar rows that resampling takes."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, Variable, constant, loop, pointer_like, traced, when

GRAY_WEIGHTS = (19595, 38470, 7471)  # Pillow's, in 16 bits


@traced
def _gather(source: Pointer, step: Value, width: Value, readable: Value, out: Pointer) -> None:
    """Copy every `step`th value. It may read any of the first `readable` values, and write 15 past `width`."""
    done = Variable(constant(0))
    for size in (1, 3, 4):
        with when(step.equals(size)):
            span = 16 if size == 1 else 64
            for x in loop(0, (width * size).at_most(readable - span + 1), 16 * size):
                out.store(done.value, source.load(x, span).pick(range(0, 16 * size, size)))
                done.value += 16
    for x in loop(done.value, width):
        out[x] = source[x * step]


@kernel
def copy_rows(
    image: Any, planes: int, top: int, bottom: int, left: int, right: int, out: Pointer, stride: int, plane: int
) -> None:
    data = pointer_like(out, image.data)
    end = 1 + (
        max((image.height - 1) * image.row_stride, 0)
        + max((image.width - 1) * image.pixel_stride, 0)
        + max((image.channels - 1) * image.channel_stride, 0)
    )
    for y in range(top, bottom):
        for c in range(planes):
            at = y * image.row_stride + left * image.pixel_stride + c * image.channel_stride
            _gather(data + at, image.pixel_stride, right - left, end - at, out + (y - top) * stride + c * plane)


@traced
def to_gray(planes: Pointer, plane: Value, count: Value) -> None:
    """Replace the first `count` values of the red plane, and up to 15 more, by their luma."""
    for x in loop(0, count, 16):
        red, green, blue = (planes.load(plane * c + x, 16) for c in range(3))
        if planes.dtype.kind == "f":
            planes.store(x, red * 0.299 + green * 0.587 + blue * 0.114)
        else:
            parts = [
                colour.to(np.int32) * weight for colour, weight in zip((red, green, blue), GRAY_WEIGHTS, strict=True)
            ]
            planes.store(x, (parts[0] + parts[1] + parts[2] + (1 << 15)) >> 16)
