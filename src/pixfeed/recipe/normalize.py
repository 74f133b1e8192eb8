"""The step that subtracts the mean and divides by the std."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.passes import Affine
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step
from pixfeed.stats.values import BYTE_SCALE, CHANNEL_NAMES, Stats

MAX_UNIT_STD = 10  # Above this, a std was surely meant for values from 0 to 255.


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Normalize(Step):
    """`(x · scale − mean) / std`, with `std` 1 and `scale` 1/255 unless given.

    `mean` and `std` are one number or one for each channel, in the order of the recipe's channels unless `order` is
    "RGB". `mean` may also be a `(C, H, W)` image, or `Stats`, which bring their own std, scale and order. Their mean
    image is used if they have one, unless `per_channel` is set.
    """

    mean: tuple[float, ...] | NDArray[np.float32]
    std: tuple[float, ...]
    scale: float
    order: str | None

    makes_floats = True

    def __init__(
        self,
        mean: ArrayLike | Stats = 0,
        std: ArrayLike | None = None,
        *,
        scale: float | None = None,
        order: str | None = None,
        per_channel: bool = False,
    ) -> None:
        per_channel = arguments.flag("per_channel", per_channel)
        order = None if order is None else arguments.choice("order", order, ("RGB",))
        scale = (
            (mean.scale if isinstance(mean, Stats) else BYTE_SCALE)
            if scale is None
            else arguments.number("scale", scale)
        )
        if scale <= 0:
            raise ValueError(f"scale must be above 0, got {scale!r}")
        if isinstance(mean, Stats):
            stats, units, order = mean, scale / mean.scale, "RGB"
            mean = units * (stats.mean if stats.mean_image is None or per_channel else stats.mean_image)
            if std is None and stats.std is not None:
                std = np.where(stats.std > 0, stats.std * units, 1)  # A constant channel becomes 0.
        self._keep(mean=_checked_mean(_without_unit_axes(mean), per_channel), scale=scale, order=order)
        self._keep(std=arguments.numbers("std", 1 if std is None else _without_unit_axes(std)))
        if min(self.std) <= 0:
            raise ValueError(f"std must be above 0, got {self.std}")
        if len({len(self.mean), len(self.std)} - {1}) > 1:
            raise ValueError(
                f"mean has {len(self.mean)} channels and std has {len(self.std)}. A mean image is (C, H, W)"
            )
        if self.divides_levels and (np.max(self.mean) > 1.001 or max(self.std) > MAX_UNIT_STD):
            raise ValueError(
                f"{self} has values on the scale of 0–255, but pixels are first scaled to 0–1. "
                "Pass scale=1, or divide mean and std by 255"
            )

    @property
    def divides_levels(self) -> bool:
        return math.isclose(self.scale, BYTE_SCALE, rel_tol=0.01)  # also as configs round it, such as 0.00392

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        return None if isinstance(self.mean, tuple) else (self.mean.shape[1], self.mean.shape[2])

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        if levels and self.order and self.scale == 1 and 0 < np.max(self.mean) <= 1 and max(self.std) <= 1:
            raise ValueError(
                f"{self} was fitted on floats in 0–1, but these images have values up to 255. "
                "Pass Normalize(stats.mean, stats.std), which scales them first"
            )
        if count:
            self.affine(channels, count)

    def check_floats(self, values: NDArray[np.float32]) -> None:
        """Raise if a float image would be divided by 255 a second time. Whole numbers may be a very dark image."""
        if self.divides_levels and values.max() <= 1 and values.min() >= -1 and (values % 1).any():
            raise ValueError(f"The array's values lie within ±1, and {self} would divide them by 255. Give it scale=1")

    def affine(self, channels: str, count: int) -> Affine:
        if (channels, count) not in self._affines:
            mean, std = (
                self._arranged(np.asarray(values, np.float64), channels, count) for values in (self.mean, self.std)
            )
            if mean.ndim == 1:
                affine = Affine(self.scale / std, -mean / std)
            else:
                bias = (-mean / std[:, None, None]).astype(np.float32, order="C")
                affine = Affine(self.scale / std, np.zeros(count), bias)
            self._affines[channels, count] = affine
        return self._affines[channels, count]

    @cached_property
    def _affines(self) -> dict[tuple[str, int], Affine]:
        return {}

    def _arranged(self, values: NDArray[np.float64], channels: str, count: int) -> NDArray[np.float64]:
        if self.order and len(values) == 4 and count == 3:
            values = values[:3]
        if len(values) not in (1, count):
            remedy = (
                "Fit the statistics with a recipe that has these channels"
                if self.order
                else "Give one value, or one for each"
            )
            layout = ", and a mean image as (C, H, W)" if values.ndim > 1 else ""
            raise ValueError(
                f"{self} is for {len(values)} channels, but the images have {count} ({channels}). {remedy}{layout}"
            )
        return np.broadcast_to(values[::-1] if self.order and channels == "BGR" else values, (count, *values.shape[1:]))

    def plan(self, plan: Plan, draws: Draws) -> None:
        if size := self.fixed_size:
            plan.refuse(
                (plan.size != size).any(axis=1),
                f"at Normalize, whose mean image is {size[0]} high and {size[1]} wide. Put Resize({size}) before "
                "Normalize and any crop after it, fit the mean image with this recipe, or pass per_channel=True",
            )
        plan.normalize(self.affine(plan.channels, plan.channel_count))

    def __getstate__(self) -> dict[str, Any]:
        return self.arguments()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Normalize) and all(
            map(np.array_equal, self.arguments().values(), other.arguments().values(), strict=True)
        )

    def __hash__(self) -> int:
        return hash((np.shape(self.mean), self.std, self.scale, self.order))

    def __repr__(self) -> str:
        mean = self.mean if isinstance(self.mean, tuple) else f"<{'×'.join(map(str, self.mean.shape))} image>"
        scale = "" if self.scale == BYTE_SCALE else f", scale={self.scale!r}"
        return f"Normalize(mean={mean}, std={self.std}{scale}{f', order={self.order!r}' if self.order else ''})"


def _without_unit_axes(values: Any) -> Any:
    """Constants often come shaped for broadcasting, such as (1, 1, 3) or (1, 3, 1, 1). Those are no images."""
    shape = np.shape(values)
    is_padded = len(shape) > 1 and math.prod(shape) == max(shape) <= max(CHANNEL_NAMES)
    return np.asarray(values).ravel() if is_padded else values


def _checked_mean(mean: Any, per_channel: bool) -> tuple[float, ...] | NDArray[np.float32]:
    if np.ndim(mean) < 2:
        return arguments.numbers("mean", mean)
    image = np.asarray(mean)
    if image.ndim > 3 or not image.size or image.dtype.kind not in "fiu" or not np.isfinite(image).all():
        raise ValueError(f"A mean image must be finite numbers of the shape (C, H, W), got {image.dtype} {image.shape}")
    image = image.reshape(-1, *image.shape[-2:])
    if per_channel or image.shape[1:] == (1, 1):
        return arguments.numbers("mean", image.mean(axis=(1, 2), dtype=np.float64))
    image = image.astype(np.float32, order="C")
    image.flags.writeable = False
    return image
