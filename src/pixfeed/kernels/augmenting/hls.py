"""Shifts in OpenCV's 8-bit HLS, whose three values are rounded to whole steps on the way."""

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


@traced
def shift(red: Pointer, green: Pointer, blue: Pointer, count: Value, hue: Value, light: Value, vivid: Value) -> None:
    for x in loop(0, count, LANES):
        turn, lightness, saturation = _to_hls(floats(red, x), floats(green, x), floats(blue, x))
        turn, lightness = turn + hue, (lightness + light).clamp(0, 255)
        reach = lightness.at_most(255 - lightness) * ((saturation + vivid).clamp(0, 255) * (1 / 255))
        for plane, lead in ((red, 0), (green, 2 * HUES // 3), (blue, HUES // 3)):
            place = turn + lead
            for _ in range(2):
                place = (place >= HUES).where(place - HUES, place)
            distance = place.at_most(HUES - place)  # from this channel's own hue
            put(plane, x, count - x, lightness + reach * (3 - distance * (12 / HUES)).clamp(-1, 1) + 0.5)
