"""Affine warps by OpenCV, whose filters MXNet uses. Its global settings are left as the user has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.extras import require
from pixfeed.kernels.records import FILTERS
from pixfeed.recipe.boxes import Floats
from pixfeed.recipe.plan import Plan

MAX_SIDE = 32_766  # OpenCV's
MAX_CHANNELS = 4  # for which OpenCV takes a fill
_FLAGS = {"nearest": "NEAREST", "bilinear": "LINEAR", "area": "LINEAR", "bicubic": "CUBIC", "lanczos": "LANCZOS4"}


def moved_origin(matrices: Floats, by: float) -> Floats:
    """The same (n, 2, 3) maps for coordinates that are `by` larger. 0.5 goes from pixel indices to those of boxes."""
    moved = matrices.copy()
    moved[..., 2] += by * (1 - matrices[..., :2].sum(axis=2))
    return moved


def warp(
    plan: Plan, matrices: Floats, size: Any, filters: Any, fill: Sequence[float], where: NDArray[np.bool_] | None = None
) -> None:
    """Send each image's (x, y, 1) through its (2, 3) matrix onto a canvas of `size`, on which the rest is `fill`.

    Coordinates are those of boxes, so the first pixel's centre is (0.5, 0.5). `filters` is a place in `FILTERS`, or one
    for each image. Images that `where` leaves out must have the identity and their own size.
    """
    cv2, size = require("cv2", extra="augment", purpose="RandomWarp"), np.broadcast_to(size, plan.size.shape)
    too_large = (np.maximum(plan.size, size) > MAX_SIDE).any(axis=1)
    plan.refuse(too_large if where is None else too_large & where, f"at a warp, whose limit is {MAX_SIDE:,}. Resize it")
    by_index, sizes, border = moved_origin(matrices, -0.5), size[:, ::-1].tolist(), (tuple(fill) * 4)[:4]
    flags = [getattr(cv2, f"INTER_{_FLAGS[FILTERS[code]]}") for code in np.broadcast_to(filters, len(size)).tolist()]

    def warped(i: int, pixels: NDArray[Any]) -> Any:
        return cv2.warpAffine(pixels, by_index[i], sizes[i], None, flags[i], cv2.BORDER_CONSTANT, border)

    plan.edit(warped, where, size, matrices)
