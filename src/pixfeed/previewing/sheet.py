"""Lays pictures and their captions out in a grid."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from pixfeed.previewing.captions import FONT_SIZE, fitted

SMALLEST, LARGEST = 128, 320  # a tile's longer side
GAP, LINE, CHECKER = 8, FONT_SIZE + 4, 8
SHEET_ASPECT = 1.5
PAPER, LABEL_INK, NAME_INK = "#202124", "#ffffff", "#9aa0a6"


@dataclass(frozen=True, slots=True)
class Tile:
    index: int
    image: Image.Image
    label: str
    name: str


def thumbnail(picture: Image.Image) -> Image.Image:
    """Small pictures grow by a whole factor, so that their pixels stay as they are."""
    if (factor := math.ceil(SMALLEST / max(picture.size))) > 1:
        return picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)
    picture.thumbnail((LARGEST, LARGEST), Image.Resampling.LANCZOS)
    return picture


def contact_sheet(tiles: list[Tile]) -> Image.Image:
    width, height = max(SMALLEST, *(tile.image.width for tile in tiles)), max(tile.image.height for tile in tiles)
    has_labels = any(tile.label for tile in tiles)
    step_x, step_y = width + GAP, height + (1 + has_labels) * LINE + GAP
    rows = max(round(math.sqrt(len(tiles) / SHEET_ASPECT * width / max(height, SMALLEST))), 1)
    columns = math.ceil(len(tiles) / rows)
    sheet = Image.new("RGB", (GAP + columns * step_x, GAP + math.ceil(len(tiles) / columns) * step_y), PAPER)
    draw = ImageDraw.Draw(sheet)
    for number, tile in enumerate(tiles):
        left, top = GAP + number % columns * step_x, GAP + number // columns * step_y
        sheet.paste(_opaque(tile.image), (left, top + height - tile.image.height))
        for line, (caption, ink) in enumerate([(tile.label, LABEL_INK)] * has_labels + [(tile.name, NAME_INK)]):
            text, font = fitted(caption, width)
            draw.text((left, top + height + 2 + line * LINE), text, ink, font)
    return sheet


def _opaque(picture: Image.Image) -> Image.Image:
    """Transparent parts show a chequerboard."""
    if picture.mode != "RGBA":
        return picture
    squares = (np.indices((picture.height, picture.width)) // CHECKER).sum(axis=0) % 2
    return Image.alpha_composite(Image.fromarray((160 + 60 * squares).astype(np.uint8)).convert("RGBA"), picture)
