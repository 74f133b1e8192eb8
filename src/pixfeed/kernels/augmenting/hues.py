"""Shifts in OpenCV's 8-bit HLS and HSV, whose three values are rounded to whole steps on the way."""

import numpy as np

from pixfeed.kernels.augmenting.operations import HUES, LANES
from pixfeed.kernels.augmenting.vectors import floats, put
from pixfeed.kernels.simd import Pointer, Value, loop, traced

_NO_FRACTION = 2.0**23  # Adding it rounds a float32 to even.


def _rounded(value: Value) -> Value:
    return value.opaque() + _NO_FRACTION - _NO_FRACTION


def _to_hls(red: Value, green: Value, blue: Value) -> tuple[Value, Value, Value]:
    """In 0–1 as OpenCV has it, since the errors of that decide which way halves round."""
    r, g, b = ((colour * (1 / 255)).opaque() for colour in (red, green, blue))
    high, low = r.at_least(g).at_least(b), r.at_most(g).at_most(b)
    chroma, total = high - low, high + low
    saturation = chroma / (total < 1).where(total, 2 - total).at_least(1e-6)
    side = high.equals(r).where(g - b, high.equals(g).where(b - r, r - g))
    degrees = high.equals(r).where((g < b).where(r.like(360), 0), high.equals(g).where(r.like(120), 240))
    degrees += side * (r.like(60) / chroma.at_least(1e-6))
    return _rounded(degrees * (HUES / 360)), _rounded(total * (255 / 2)), _rounded(saturation * 255)


def hue_chroma_value(r: Value, g: Value, b: Value) -> tuple[Value, Value, Value]:
    """The hue is in sixths of a turn, from −1 to 5, times the chroma, which spares all division."""
    high = r.at_least(g).at_least(b)
    chroma = high - r.at_most(g).at_most(b)
    return high.equals(r).where(g - b, high.equals(g).where(b - r + chroma * 2, r - g + chroma * 4)), chroma, high


def _to_hsv(r: Value, g: Value, b: Value) -> tuple[Value, Value, Value]:
    """OpenCV divides by multiplying with rounded inverses of 12 bits. Floats hold those products exactly."""

    def quotient(top: Value, full: float, bottom: Value) -> Value:
        inverse = _rounded(top.like(full * 4096) / bottom.at_least(1))
        return (((top * inverse).to(np.int32) + 2048) >> 12).to(np.float32)

    sixths, chroma, high = hue_chroma_value(r, g, b)
    hue = quotient(sixths, HUES / 6, chroma)
    return (hue < 0).where(hue + HUES, hue), quotient(chroma, 255, high), high


def _put_colours(planes: list[Pointer], x: Value, count: Value, hue: Value, middle: Value, reach: Value) -> None:
    """A channel is `reach` above `middle` near its own hue, and as far below opposite it. `hue` is below two turns."""
    for plane, lead in zip(planes, (0, 2 * HUES // 3, HUES // 3), strict=True):
        place = hue + lead
        for _ in range(2):
            place = (place >= HUES).where(place - HUES, place)
        nearness = 3 - place.at_most(HUES - place) * (12 / HUES)
        put(plane, x, count - x, middle + reach * nearness.clamp(-1, 1) + 0.5)


@traced
def shift_hls(red: Pointer, green: Pointer, blue: Pointer, count: Value, shifts: Pointer) -> None:
    turn, lighter, richer = (shifts[i].to(np.float32) for i in range(3))
    for x in loop(0, count, LANES):
        hue, lightness, saturation = _to_hls(floats(red, x), floats(green, x), floats(blue, x))
        lightness = (lightness + lighter).clamp(0, 255)
        reach = lightness.at_most(255 - lightness) * ((saturation + richer).clamp(0, 255) * (1 / 255))
        _put_colours([red, green, blue], x, count, hue + turn, lightness, reach)


@traced
def scale_hsv(red: Pointer, green: Pointer, blue: Pointer, count: Value, changes: Pointer) -> None:
    """For grey, the three planes are one."""
    turn, *gains = (changes[i].to(np.float32) for i in range(3))
    for x in loop(0, count, LANES):
        hue, *levels = _to_hsv(floats(red, x), floats(green, x), floats(blue, x))
        saturation, value = (
            (level * gain).at_most(255).to(np.int32).to(np.float32) for level, gain in zip(levels, gains, strict=True)
        )
        reach = value * saturation * (0.5 / 255)
        _put_colours([red, green, blue], x, count, hue + turn, value - reach, reach)
