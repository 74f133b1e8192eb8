"""Erases a rectangle, in any layout and type. It touches nothing else, so it can work on a finished batch."""

from typing import Any

import numpy as np

from pixfeed.kernels.augmenting.operations import ERASE, LANES, NOISE_BITS
from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.resampling.output import interleave, store_row
from pixfeed.kernels.simd import Pointer, Value, bytes_at, constant, floats_at, loop, traced


@traced
def _noise(seed: Value, start: Value, count: Value, table: Pointer, row: Pointer) -> None:
    """Pick from the table by a hash of the seed and the place. The rounds are those of MurmurHash3's finaliser."""
    for x in loop(0, count, LANES):
        bits = constant(list(range(LANES)), np.uint32) + (start + x)
        for key in (seed, seed >> 21):
            bits ^= key
            for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
                bits = (bits ^ (bits >> shift)) * multiplier
        row.store(x, table.gather(bits >> 32 - NOISE_BITS))


@kernel
def room_for_erasing(channels: int, width: int) -> int:
    """In floats."""
    return 2 * channels * (width + LANES)


@kernel
def erase(out: int, canvas: Any, operation: Any, work: Pointer) -> None:
    values, channels, constants = operation.values, canvas.channels, floats_at(operation.constants)
    top, left, height, width = int(values[0]), int(values[1]), int(values[2]), int(values[3])
    stride, rows = width + LANES, floats_at(work)
    mixed = rows + channels * stride
    for y in range(top, top + height):
        if operation.code != ERASE or y == top:
            for c in range(channels):
                if operation.code == ERASE:
                    for x in range(width):
                        rows[c * stride + x] = constants[c]
                else:
                    _noise(int(values[4]), (y * channels + c) * width, width, constants, rows + c * stride)
            if canvas.interleaved:
                interleave(rows, stride, width, channels, mixed)
        step = channels if canvas.interleaved else 1
        for c in range(channels // step):
            at = ((c * operation.height + y) * operation.width + left) * step
            row = mixed if canvas.interleaved else rows + c * stride
            store_row(row, width * step, canvas.dtype, False, bytes_at(out), at)
