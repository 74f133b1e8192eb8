"""Affine warps with OpenCV's filters, which MXNet uses. The kernels have its bilinear one, and it does the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.extras import require
from pixfeed.kernels.augmenting.operations import WARP_FADING
from pixfeed.kernels.records import FILTERS
from pixfeed.recipe.augmenting.warps import backward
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


def warp(plan: Plan, matrices: Floats, size: Any, filters: Any, fill: Sequence[float]) -> None:
    """Send each image's (x, y, 1) through its (2, 3) matrix onto a canvas of `size`, on which the rest is `fill`.

    Coordinates are those of boxes, so the first pixel's centre is (0.5, 0.5). `filters` is a name, or each image's
    place in `FILTERS`.
    """
    size = np.broadcast_to(size, plan.size.shape)
    too_large = (np.maximum(plan.size, size) > MAX_SIDE).any(axis=1)
    plan.refuse(too_large, f"at a warp, whose limit is {MAX_SIDE:,}. Resize it")
    if isinstance(filters, str) and _FLAGS[filters] == "LINEAR":
        with np.errstate(all="ignore"):  # A warp that folds an image flat leaves only the fill.
            plan.operate(WARP_FADING, backward(matrices), plan.for_each_channel(fill), size, matrices)
        return
    cv2 = require("cv2", extra="augment", purpose="RandomWarp with this filter")
    names = [filters] * len(size) if isinstance(filters, str) else [FILTERS[code] for code in filters.tolist()]
    by_index, sizes, border = moved_origin(matrices, -0.5), size[:, ::-1].tolist(), (tuple(fill) * 4)[:4]
    flags = [getattr(cv2, f"INTER_{_FLAGS[name]}") for name in names]

    def warped(i: int, pixels: NDArray[Any]) -> Any:
        return cv2.warpAffine(pixels, by_index[i], sizes[i], None, flags[i], cv2.BORDER_CONSTANT, border)

    plan.edit(warped, None, size, matrices)
