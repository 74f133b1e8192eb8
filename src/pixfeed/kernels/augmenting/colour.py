"""Changes of colour, in place on 8-bit planes of `count` values, with torchvision's arithmetic for tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pixfeed.kernels.augmenting.hues import hue_chroma_value
from pixfeed.kernels.augmenting.operations import LANES
from pixfeed.kernels.augmenting.vectors import first, floats, put
from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, Variable, constant, loop, traced

HISTOGRAMS = 4  # Neighbours count into different ones, so that equal levels do not wait for each other.


def _across_lanes(values: Value, combine: Callable[[Value, Value], Value]) -> Any:
    for half in (8, 4, 2, 1):
        values = combine(values, values.pick(i ^ half for i in range(LANES)))
    return values.lane(0)


def _grey(colours: list[Value], half: Value) -> Value:
    red, green, blue = colours
    return ((red * 0.2989).opaque() + green * 0.587 + blue * 0.114 + half).to(np.int32)


@traced
def scale(plane: Pointer, count: Value, gain: Value, bias: Value) -> None:
    for x in loop(0, count, LANES):
        put(plane, x, count - x, floats(plane, x) * gain + bias)


@traced
def sum_of_greys(red: Pointer, green: Pointer, blue: Pointer, count: Value, half: Value) -> int:
    total, is_grey = Variable(constant(0, np.int64, LANES)), red.address().equals(blue.address())
    for x in loop(0, count, LANES):
        colours = [floats(plane, x) for plane in (red, green, blue)]
        greys = is_grey.where(colours[0].to(np.int32), _grey(colours, half))
        total.value += first(count - x).where(greys, 0)
    return _across_lanes(total.value, Value.__add__)  # type: ignore[no-any-return]


@traced
def saturate(red: Pointer, green: Pointer, blue: Pointer, count: Value, factor: Value, half: Value) -> None:
    for x in loop(0, count, LANES):
        colours = [floats(plane, x) for plane in (red, green, blue)]
        grey = _grey(colours, half).to(np.float32)
        for plane, colour in zip((red, green, blue), colours, strict=True):
            put(plane, x, count - x, (colour * factor).opaque() + grey * (1 - factor) + half)


@traced
def make_grey(red: Pointer, green: Pointer, blue: Pointer, count: Value, half: Value) -> None:
    """`saturate` with a factor of 0, for a `count` of whole vectors."""
    for x in loop(0, count, LANES):
        grey = _grey([floats(plane, x) for plane in (red, green, blue)], half).clamp(0, 255).to(np.uint8)
        for plane in (red, green, blue):
            plane.store(x, grey)


@traced
def turn_hue(red: Pointer, green: Pointer, blue: Pointer, count: Value, sixths: Value) -> None:
    """`sixths` is from 0 to 6."""
    for x in loop(0, count, LANES):
        hue, chroma, high = hue_chroma_value(floats(red, x), floats(green, x), floats(blue, x))
        turn = chroma * 6
        hue += chroma * sixths
        hue = (hue >= turn).where(hue - turn, hue)
        for plane, lead in ((red, 5), (green, 3), (blue, 1)):
            place = hue + chroma * lead
            place = (place >= turn).where(place - turn, place)
            level = high - place.at_most(chroma * 4 - place).clamp(0, chroma)
            put(plane, x, count - x, level * (255.999 / 255))


@traced
def mask_and_solarize(plane: Pointer, count: Value, mask: Value, threshold: Value) -> None:
    for x in loop(0, count, LANES):
        levels = plane.load(x, LANES) & mask
        put(plane, x, count - x, (levels.to(np.int16) >= threshold).where(levels ^ 255, levels))


@traced
def _extremes(plane: Pointer, count: Value) -> tuple[int, int]:
    low, high = Variable(constant(255, np.uint8, LANES)), Variable(constant(0, np.uint8, LANES))
    for x in loop(0, count, LANES):
        levels = first(count - x).where(plane.load(x, LANES), plane[0])
        low.value, high.value = low.value.at_most(levels), high.value.at_least(levels)
    return _across_lanes(low.value, Value.at_most), _across_lanes(high.value, Value.at_least)


@kernel
def autocontrast(plane: Pointer, count: int) -> None:
    low, high = _extremes(plane, count)
    if high > low:  # The last term keeps whole results whole, and is below the smallest step of the others.
        scale(plane, count, 255 / (high - low), -low * 255 / (high - low) + 0.5 / (high - low))


@kernel
def equalize(plane: Pointer, count: int, counts: Pointer) -> None:
    """`counts` is room for HISTOGRAMS × 256 integers."""
    for i in range(HISTOGRAMS * 256):
        counts[i] = 0
    whole = count - count % HISTOGRAMS
    for x in range(0, whole, HISTOGRAMS):
        for i in range(HISTOGRAMS):
            counts[plane[x + i] + 256 * i] += 1
    for x in range(whole, count):
        counts[plane[x]] += 1
    brightest = 0
    for level in range(256):
        for i in range(1, HISTOGRAMS):
            counts[level] += counts[level + 256 * i]
        brightest = counts[level] if counts[level] else brightest
    step = (count - brightest) // 255
    if step:
        darker = step // 2
        for level in range(256):
            darker, counts[level] = darker + counts[level], min(darker // step, 255)
        for x in range(count):
            plane[x] = counts[plane[x]]
