"""Changes of colour through OpenCV, on 8-bit pixels, which they may overwrite. Alpha stays as it is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe.pixels.opencv import opencv

Pixels = NDArray[np.uint8]
LEVELS = np.arange(256)


def look_up_in_hsv(pixels: Pixels, channels: str, table: Pixels) -> Any:
    """Go to HSV, through a (256, 3) table, and back. `channels` is a recipe's."""
    cv2, order = opencv(), channels[:3]
    if pixels.shape[2] == 1:
        return cv2.LUT(pixels, table[:, 2].copy())
    colour = np.ascontiguousarray(pixels[..., :3])
    cv2.cvtColor(colour, getattr(cv2, f"COLOR_{order}2HSV"), colour)
    cv2.LUT(colour, np.ascontiguousarray(table)[None], colour)
    cv2.cvtColor(colour, getattr(cv2, f"COLOR_HSV2{order}"), colour)
    return colour if pixels.shape[2] == 3 else np.dstack((colour, pixels[..., 3]))
