"""A picture of the channels' histograms and the mean image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pixfeed.stats.values import BYTE_SCALE, LEVELS, Stats

MARGIN, LINE, BAR, SIDE = 24, 22, 2, 256  # pixels; a bar is one level wide, and a mean image fits SIDE × SIDE
CHART_WIDTH, CHARTS_HEIGHT = BAR * LEVELS, 2 * (SIDE + LINE) + MARGIN
MOST_CHANNELS = 6
INK, FAINT, PAPER = "#222222", "#888888", "#f3f3f3"
COLOURS = {"red": "#d1453b", "green": "#3a9a52", "blue": "#3b6fd1"}


def plot(stats: Stats, mean_image: NDArray[np.float64], caption: str) -> Image.Image:
    """`mean_image` is `(C, H, W)` in the units of `stats`, and `caption` says what it is of."""
    picture = Image.new("RGB", (CHART_WIDTH + SIDE + 3 * MARGIN, CHARTS_HEIGHT + 2 * MARGIN + 2 * LINE), "white")
    draw = ImageDraw.Draw(picture)
    draw.font = ImageFont.load_default(14)
    names = stats.channel_names
    cut = f", the first {MOST_CHANNELS} of {len(names)} channels" * (len(names) > MOST_CHANNELS)
    draw.text((MARGIN, MARGIN), f"Images: {stats.count:,}. Pixels: {stats.pixels:,}{cut}.", INK)
    top, names = MARGIN + 2 * LINE, names[:MOST_CHANNELS]
    pitch = (CHARTS_HEIGHT + LINE) // len(names)
    for channel, name in enumerate(names):
        y = top + channel * pitch
        spread = "" if stats.std is None else f", std {stats.std[channel]:.4g}"
        draw.text((MARGIN, y), f"{name}: mean {stats.mean[channel]:.4g}{spread}", COLOURS.get(name, INK))
        if stats.histogram is None:
            draw.text((MARGIN, y + LINE), "Only 8-bit data has a histogram.", FAINT)
        else:
            _chart(draw, stats.histogram[channel], stats.mean[channel], COLOURS.get(name, FAINT), y, pitch - LINE)
    shown = mean_image[:3] if stats.channels in ("RGB", "RGBA") else mean_image[:1]
    low, high, left = shown.min(), shown.max(), CHART_WIDTH + 2 * MARGIN
    views = [(f"Stretched from {low:.3g} to {high:.3g}", (shown - low) / (high - low or 1))]
    draw.text((left, MARGIN), caption, INK)
    for i, (title, values) in enumerate([("As it is", shown)] * (stats.scale == BYTE_SCALE) + views):
        y = top + i * (SIDE + LINE + MARGIN)
        draw.text((left, y), title, INK)
        picture.paste(_thumbnail(values), (left, y + LINE))
    return picture


def _chart(draw: ImageDraw.ImageDraw, counts: NDArray[np.int64], mean: float, colour: str, y: int, height: int) -> None:
    top, bottom, right = y + LINE, y + height - LINE, MARGIN + CHART_WIDTH
    draw.rectangle((MARGIN, top, right - 1, bottom), PAPER)
    # Padding and clipped highlights make spikes that would flatten the rest, so up to three are cut and named.
    tallest = np.sort(counts)[::-1]
    ceiling = min(tallest[0], 2 * tallest[3] or tallest[0])
    for level in np.flatnonzero(counts).tolist():
        x = MARGIN + BAR * level
        draw.rectangle((x, bottom - (bottom - top) * min(counts[level] / ceiling, 1), x + BAR - 1, bottom), colour)
    if spikes := [f"{counts[level] / counts.sum():.1%} at {level}" for level in np.flatnonzero(counts > ceiling)]:
        draw.text((right, y), f"cut: {', '.join(spikes)}", FAINT, anchor="ra")
    x = MARGIN + round(BAR * 255 * mean)
    draw.line((x, top, x, bottom), INK)
    for level, anchor in ((0, "la"), (64, "ma"), (128, "ma"), (192, "ma"), (255, "ra")):
        draw.text((MARGIN + BAR * level, bottom + 3), str(level), FAINT, anchor=anchor)


def _thumbnail(planes: NDArray[Any]) -> Image.Image:
    levels = np.rint(255 * planes).astype(np.uint8)
    image = Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))
    ratio = SIDE / max(image.size)
    size = max(round(image.width * ratio), 1), max(round(image.height * ratio), 1)
    return image.resize(size, Image.Resampling.NEAREST if ratio > 1 else Image.Resampling.BOX)
