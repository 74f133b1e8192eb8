"""Rows of centred 16-bit samples to planar 8-bit pixels, with libjpeg's rounding. Rows are padded to whole vectors."""

import numpy as np

from pixfeed.kernels.jpeg.pairs import LANES, dot, pack
from pixfeed.kernels.simd import Pointer, Value, Variable, loop, traced, when

# Each of libjpeg's factors, less the multiple of 2¹⁶ that makes it fit 16 bits.
TO_RED, TO_GREEN, TO_BLUE = 91881 - 65536, (-22554, 65536 - 46802), 116130 - 2 * 65536


def _scaled(chroma: Value, factor: int) -> Value:
    """(chroma · factor + 2¹⁵) >> 16, without leaving 16 bits."""
    return ((((chroma + chroma).to(np.int32) * factor) >> 16).to(np.int16) + 1) >> 1


def _store_rgb(y: Value, cb: Value, cr: Value, out: Pointer, plane: Value) -> None:
    y += 128
    pairs = (cb.pick((i - i % 2 + half + LANES * (i % 2) for i in range(LANES)), cr) for half in (0, 1))
    even, odd = (dot(pair, *TO_GREEN) + (1 << 15) for pair in pairs)
    green = y + pack(even, odd, 16) - cr
    for c, value in enumerate((y + cr + _scaled(cr, TO_RED), green, y + cb + cb + _scaled(cb, TO_BLUE))):
        out.store(plane * c, value.clamp(0, 255))


@traced
def gray_row(luma: Pointer, width: Value, out: Pointer) -> None:
    for x in loop(0, width, LANES):
        out.store(x, luma.load(x, LANES) + 128)


@traced
def colour_row(
    luma: Pointer, near: Pointer, far: Pointer, to_cr: Value, bias: Value, width: Value, out: Pointer, plane: Value
) -> None:
    """For chroma of full width. A `bias` of 1 or 2 makes the upper or lower row of chroma that is halved vertically."""
    for x in loop(0, width, LANES):
        chroma = [Variable(near.load(start, LANES)) for start in (x, x + to_cr)]
        with when(bias > 0, likely=False):
            for samples, start in zip(chroma, (x, x + to_cr), strict=True):
                samples.value = (samples.value * 3 + far.load(start, LANES) + bias) >> 2
        _store_rgb(luma.load(x, LANES), chroma[0].value, chroma[1].value, out + x, plane)


@traced
def upsampled_row(
    luma: Pointer, near: Pointer, far: Pointer, to_cr: Value, tall: Value, width: Value, out: Pointer, plane: Value
) -> None:
    """The "fancy" upsampling, which weighs the nearest chroma sample 3 to 1 against its neighbour on each axis.

    Unless the chroma is halved vertically too (`tall`), `far` is `near`. It reads one sample beyond each end.
    """
    even_bias, odd_bias = tall.where(width.like(8), 4), tall.where(width.like(7), 8)
    for x in loop(0, width, 2 * LANES):
        chroma = []
        for start in (x >> 1, (x >> 1) + to_cr):
            left, middle, right = (near.load(start + i, LANES) * 3 + far.load(start + i, LANES) for i in (-1, 0, 1))
            even, odd = (middle * 3 + left + even_bias) >> 4, (middle * 3 + right + odd_bias) >> 4
            chroma.append(
                [even.pick((h + i // 2 + LANES * (i & 1) for i in range(LANES)), odd) for h in (0, LANES // 2)]
            )
        for i in (0, 1):
            _store_rgb(luma.load(x + LANES * i, LANES), chroma[0][i], chroma[1][i], out + x + LANES * i, plane)
