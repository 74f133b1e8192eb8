"""The step that turns, shears and scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pixfeed.kernels.records import FILTERS
from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import Floats, warped
from pixfeed.recipe.classic import common
from pixfeed.recipe.classic.opencv_warp import MAX_CHANNELS, moved_origin, warp
from pixfeed.recipe.classic.sizing import CoverCrop
from pixfeed.recipe.draws import Draws, between, whole_between
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.plan import MAX_SIDE, Plan
from pixfeed.recipe.resizing import Size
from pixfeed.recipe.step import Step

FILTER_REACH = 6  # pixels: Lanczos's 4, and room for rounding


@dataclass(frozen=True, repr=False)
class RandomWarp(Filling):
    """Turn anticlockwise by one of `angles`, shear by up to ±`shear`, and stretch by `scale` and `ratio`.

    The canvas grows with the scale, each of its sides within `side_limits`, and shows `fill` where the image is not.
    `crop` and `at_random` add a `CoverCrop`, and then only what that keeps is decoded and warped.
    """

    angles: float | Sequence[float] = 0
    shear: float = 0
    scale: tuple[float, float] = (1, 1)
    ratio: tuple[float, float] = (1, 1)
    side_limits: tuple[float, float] | None = None
    fill: Fill = 255
    interpolation: str = "bilinear"
    crop: Size | None = None
    at_random: bool = False
    varies_size = True

    def __post_init__(self) -> None:
        angles = list(self.angles) if isinstance(self.angles, range) else self.angles
        self._keep(angles=arguments.numbers("angles", angles), shear=arguments.not_negative("shear", self.shear))
        self._keep(scale=arguments.interval("scale", self.scale), ratio=arguments.interval("ratio", self.ratio))
        if self.side_limits is not None:
            self._keep(side_limits=arguments.interval("side_limits", self.side_limits))
        self._keep(fill=arguments.numbers("fill", self.fill))
        self._keep(interpolation=common.checked_interpolation(self.interpolation))
        self._keep(at_random=arguments.flag("at_random", self.at_random))
        if self.crop is not None:
            self._keep(crop=arguments.height_and_width(self.crop))
        elif self.at_random:
            raise ValueError("at_random places the crop, so give crop too")

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        return self.crop  # type: ignore[return-value]

    @property
    def is_random(self) -> bool:
        return self.at_random or self._warps_at_random

    @property
    def _warps_at_random(self) -> bool:
        has_range = self.scale[0] < self.scale[1] or self.ratio[0] < self.ratio[1] or self.shear > 0
        return has_range or np.size(self.angles) > 1 or self.interpolation == "random"

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        super().check(channels, count, levels)
        if count and count > MAX_CHANNELS:
            raise ValueError(f"{self} takes at most {MAX_CHANNELS} channels, and the images have {count}")

    def plan(self, plan: Plan, draws: Draws) -> None:
        draw, angles = draws.uniform(4).T, np.radians(self.angles)
        angle = angles[whole_between(0, len(angles) - 1, draw[0])]
        shear, scale = self.shear * (2 * draw[1] - 1), between(self.scale, draw[2])
        ratio = between(self.ratio, draw[3])
        across = 2 * scale / (1 + ratio)
        cos, sin = np.cos(angle), np.sin(angle)
        matrices = np.empty((len(angle), 2, 3))
        matrices[:, 1, 0], matrices[:, 1, 1] = -ratio * across * sin, ratio * across * cos
        matrices[:, 0, 0], matrices[:, 0, 1] = across * cos, across * sin
        matrices[:, 0, :2] += shear[:, None] * matrices[:, 1, :2]
        # Single precision decides whether 1.1 × 50 is 55, as it is in MXNet.
        canvas = (scale[:, None].astype(np.float32) * plan.size.astype(np.float32)).astype(np.float64)
        canvas = canvas.clip(*self.side_limits or (0, None)).clip(1, MAX_SIDE)
        matrices[..., 2] = (canvas[:, ::-1] - (matrices[..., :2] @ plan.size[:, ::-1, None])[..., 0]) / 2
        size = canvas.astype(np.int64)
        is_named = self.interpolation in FILTERS
        filters = self.interpolation if is_named else common.filters(self.interpolation, plan.size, size, draws)
        matrices, crop = moved_origin(matrices, 0.5), self.fixed_size
        if crop and plan.branch((size >= crop).min(axis=1)):
            matrices[..., 2] -= common.place(size - crop, self.at_random, draws)[:, ::-1]
            _drop_unseen(plan, matrices, crop)
            warp(plan, matrices, crop, filters, self.fill)  # type: ignore[arg-type]
            return
        warp(plan, matrices, size, filters, self.fill)  # type: ignore[arg-type]
        if crop:
            CoverCrop(crop, self.at_random, self.interpolation).plan(plan, draws)

    def for_eval(self) -> tuple[Step, ...]:
        if not self._warps_at_random:
            return (replace(self, at_random=False),)
        return CoverCrop(self.crop, False, self.interpolation).for_eval() if self.crop else ()


def _drop_unseen(plan: Plan, matrices: Floats, size: tuple[int, int]) -> None:
    """Crop to what `matrices` bring onto a canvas of `size`, and change them to suit."""
    back = np.linalg.pinv(matrices[..., :2])
    seen = warped(np.array([[0, 0, size[1], size[0]]]), np.concatenate((back, -back @ matrices[..., 2:]), axis=2))
    start = (seen[:, 1::-1] - FILTER_REACH).clip(0, plan.size - 1).astype(np.int64)
    plan.crop(start, (seen[:, :1:-1] + FILTER_REACH).clip(start + 1, plan.size).astype(np.int64) - start)
    matrices[..., 2:] += matrices[..., :2] @ start[:, ::-1, None]
