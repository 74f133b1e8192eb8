"""Draws boxes and their class names on a tile."""

import colorsys

from PIL import Image, ImageDraw

from pixfeed.loader import Batch
from pixfeed.previewing.captions import FONT_SIZE, fitted
from pixfeed.sources.wording import counted

GOLDEN_RATIO = 0.618034  # Steps of it round the hues keep neighbouring classes apart.
TAG_HEIGHT, TAG_MARGIN, LINE_WIDTH = FONT_SIZE + 3, 2, 2
MAX_TAGS = 30  # More would hide the picture. The largest boxes get them.


def with_boxes(tile: Image.Image, batch: Batch, row: int, classes: list[str]) -> tuple[Image.Image, str]:
    """The tile of one of the batch's images, in colour and with its boxes, and the words for under it."""
    tile = tile.convert("RGBA" if tile.mode == "RGBA" else "RGB")
    draw, labels = ImageDraw.Draw(tile), batch.labels[row].tolist()
    corners = batch.boxes_as("xyxy", normalized=True)[row] * (tile.size * 2)
    order = (corners[:, 2:] - corners[:, :2]).prod(axis=1).argsort()[::-1].tolist()
    boxes = corners.round().astype(int).tolist()
    for i in order:
        left, top, right, bottom = boxes[i]
        left, top = min(left, tile.width - 1), min(top, tile.height - 1)
        draw.rectangle((left, top, max(right - 1, left), max(bottom - 1, top)), None, colour_of(labels[i]), LINE_WIDTH)
    flags = {" (crowd)": batch.crowd[row], " (difficult)": batch.difficult[row]}
    for i in order[:MAX_TAGS]:
        name = classes[labels[i]] if 0 <= labels[i] < len(classes) else str(labels[i])
        text, font = fitted(name + "".join(word for word, flag in flags.items() if flag[i]), tile.width)
        width = round(font.getlength(text)) + 2 * TAG_MARGIN
        left, top = max(min(boxes[i][0], tile.width - width), 0), max(boxes[i][1] - TAG_HEIGHT, 0)
        draw.rectangle((left, top, left + width - 1, top + TAG_HEIGHT - 1), colour_of(labels[i]))
        draw.text((left + TAG_MARGIN, top), text, "black", font)
    return tile, counted(len(labels), "box", "boxes")


def colour_of(label: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * GOLDEN_RATIO % 1, 0.6, 1))
