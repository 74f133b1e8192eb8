"""Tints a tile with its mask's classes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.previewing.boxes import colour_of
from pixfeed.previewing.captions import MAX_LABELS

TINT, STRIPE = 0.5, 4


def with_mask(tile: Image.Image, mask: NDArray[np.integer], ignore: int) -> tuple[Image.Image, str]:
    """The tile in colour, and the words for under it. Class 0 stays as it is, and what is ignored is striped."""
    y, x = np.ogrid[: tile.height, : tile.width]
    shown = mask[(2 * y + 1) * mask.shape[0] // (2 * tile.height), (2 * x + 1) * mask.shape[1] // (2 * tile.width)]
    values, places = np.unique(shown, return_inverse=True)
    colours = np.array([colour_of(value) for value in values.tolist()])[places.reshape(shown.shape)]
    colours = np.where((shown == ignore)[..., None], 255 * ((x + y) // STRIPE % 2)[..., None], colours)
    pixels, tint = np.array(tile.convert("RGB")), TINT * ((shown != 0) | (shown == ignore))[..., None]
    classes = [str(value) for value in np.unique(mask).tolist() if value != ignore]
    words = f"classes {', '.join(classes[:MAX_LABELS])}" if classes else "all ignored"
    return Image.fromarray(np.rint(pixels + (colours - pixels) * tint).astype(np.uint8)), words
