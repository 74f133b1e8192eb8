"""OpenCV, which is loaded when a step first needs it. Its global settings are the user's."""

from functools import cache
from typing import Any

from pixfeed.extras import require


@cache
def opencv() -> Any:
    return require("cv2", extra="augment", purpose="Warping images or changing their colours")
