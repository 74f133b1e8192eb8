"""Tables of weights for one axis of a view. Pillow's and OpenCV's conventions are two ways to fill them."""

import math
from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.records import AREA, BICUBIC, BILINEAR, CONSTANT, EDGE, LANCZOS, NEAREST, REFLECT, record
from pixfeed.kernels.simd import doubles_at, floats_at, int32s_at

# Output `begin + i` is the sum over t < taps of stored pixel `firsts[i] + t` times `weights[t * pitch + i]`. Where
# `direction` is −1 the same pixels are taken from the last to the first, so that a mirrored image sums identically.
TABLE = record(
    "begin count pitch "  # the outputs that are not fill, and room for whole vectors of them
    "taps firsts weights sums direction "
    "low high "  # the stored pixels that are used; `firsts` count from `low`
    "step "  # 1 or −1 if the outputs are just those pixels, forward or backward; else 0
    "descending reach"  # in which order outputs go down the stored pixels, and how far back they ever look
)


@kernel
def _support(axis: Any, settings: Any) -> tuple[float, float]:
    """How far the filter reaches, in source pixels, and by how much it is stretched to do so."""
    scale = axis.crop_size / axis.scaled
    stretch = max(scale, 1.0) if settings.antialias else 1.0
    if axis.filter == AREA:
        return (0.5 * stretch if settings.antialias else 0.5 * scale + 0.5), stretch
    radius = 1 if axis.filter == BILINEAR else 2 if axis.filter == BICUBIC else 3 if settings.antialias else 4
    return radius * stretch, stretch


@kernel
def lay_out(table: Any, axis: Any, settings: Any, min_pitch: int, free: int) -> int:
    """Place the table from address `free` on, and return its end."""
    table.begin, table.count, table.taps = 0, axis.size, 1
    if settings.pad_mode == CONSTANT:
        table.begin = min(max(axis.offset, 0), axis.size)
        table.count = max(min(axis.offset + axis.kept_size, axis.size) - table.begin, 0)
    if axis.crop_size != axis.scaled and axis.filter != NEAREST:
        support, stretch = _support(axis, settings)
        table.taps = min(int(2 * support) + (stretch > 1 or axis.filter == AREA), axis.crop_size)
    table.pitch = (max(table.count, min_pitch) + 15) & -16
    table.firsts, table.weights = free, free + 4 * table.pitch
    table.sums = table.weights + 4 * table.pitch * table.taps
    return int(table.sums + 8 * ((table.taps + 7) & -8))


@kernel
def _weight(filter: int, antialias: bool, x: float) -> float:
    if filter == AREA:
        return 1.0 if -0.5 < x <= 0.5 else 0.0
    x = abs(x)
    if filter == BICUBIC:
        a = -0.5 if antialias else -0.75
        return ((a + 2) * x - (a + 3)) * x * x + 1 if x < 1 else (((x - 5) * x + 8) * x - 4) * a if x < 2 else 0.0
    if filter == LANCZOS:
        lobes, angle = 3 if antialias else 4, math.pi * x
        return 1.0 if x < 1e-9 else math.sin(angle) * math.sin(angle / lobes) * lobes / angle**2 if x < lobes else 0.0
    return max(1 - x, 0.0)


@kernel
def _scaled_position(axis: Any, pad_mode: int, output: int) -> int:
    """Which pixel of the resized image an output shows."""
    i, size = output - axis.offset, axis.kept_size
    if pad_mode == EDGE or size == 1:
        i = min(max(i, 0), size - 1)
    elif not 0 <= i < size:
        period = 2 * size - 2 * (pad_mode == REFLECT)
        i %= period
        i = i if i < size else period - i - (pad_mode != REFLECT)
    return int(axis.kept_start + (size - 1 - i if axis.flip_after else i))


@kernel
def weigh(table: Any, axis: Any, settings: Any, stored_size: int, mirrored: bool, both_shrink: bool) -> None:
    """Fill the table. `mirrored` says that the stored pixels run against the upright ones."""
    firsts, weights, sums = int32s_at(table.firsts), floats_at(table.weights), doubles_at(table.sums)
    size, taps, pitch, count = axis.crop_size, table.taps, table.pitch, table.count
    filter, antialias, resized = axis.filter, settings.antialias != 0, size != axis.scaled
    # Both libraries' nearest pixels depend on just how they round.
    scale = size / axis.scaled if antialias else 1 / (axis.scaled / size)
    support, stretch = _support(axis, settings)
    start = stored_size - axis.crop_start - size if mirrored else axis.crop_start
    backward, shrink = mirrored != (axis.flip_before != 0), 1 / stretch
    low, high, walked, walk = stored_size, 0, 0, 0.5 * scale
    # In this order the scaled positions rise, but for padding, and so Pillow's running sum is walked once.
    for n in range(count):
        i = count - 1 - n if axis.flip_after else n
        first = position = _scaled_position(axis, settings.pad_mode, table.begin + i)
        if not resized or filter == NEAREST:
            if resized and antialias:
                if position < walked:
                    walked, walk = 0, 0.5 * scale
                while walked < position:
                    walked, walk = walked + 1, walk + scale
            if resized:
                first = min(int(walk if antialias else position * scale), size - 1)
            weights[i] = 1.0
        else:
            centre, total = (position + 0.5) * scale, 0.0
            begin, end = math.floor(centre - support + 0.5), math.floor(centre + support + 0.5)
            part = 0.0
            if filter == AREA and not antialias:
                begin = math.floor(position * scale)
                end = math.ceil((position + 1) * scale) if both_shrink else begin + 2
                # Single precision, as in OpenCV, where a hair below 1 is 1 and so wraps to 0.
                part = max(float(np.float32(position + 1 - (begin + 1) * (axis.scaled / size))), 0.0) % 1
            first = min(max(begin, 0), size - taps)
            for t in range(taps):
                sums[t] = 0.0
            # Pillow leaves out what lies beyond the edges, and OpenCV repeats the edge.
            for pixel in range(max(begin, 0) if antialias else begin, min(end, size) if antialias else end):
                if filter != AREA or antialias:
                    weight = _weight(filter, antialias, (pixel - centre + 0.5) * shrink)
                elif both_shrink:
                    weight = min((position + 1) * scale, pixel + 1) - max(position * scale, pixel)
                else:
                    weight = part if pixel > begin else 1 - part
                sums[min(max(pixel - first, 0), taps - 1)] += weight
                total += weight
            share = 1 / total if total else 0.0
            for t in range(taps):
                weights[t * pitch + i] = sums[t] * share
        first = start + (size - taps - first if backward else first)
        firsts[i], low, high = first, min(low, first), max(high, first + taps)
    table.low, table.high, table.descending = low, high, backward != (axis.flip_after != 0)
    furthest = reach = 0
    for n in range(count):
        i = count - 1 - n if table.descending else n
        firsts[i] -= low
        furthest = max(furthest, firsts[i])
        reach = max(reach, furthest - firsts[i])
    table.reach, table.direction = reach, -1 if backward else 1
    table.step = 0 if resized or reach or high - low != count else -1 if table.descending else 1
    for i in range(count, pitch):
        firsts[i] = 0
        for t in range(taps):
            weights[t * pitch + i] = 0.0
