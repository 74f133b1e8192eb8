"""Steps that bring an image to a size. None antialiases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pixfeed.recipe import arguments
from pixfeed.recipe.classic import common
from pixfeed.recipe.draws import Draws, between, whole_between
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.resizing import EVAL_CROP_SHARE, TRIES, Size
from pixfeed.recipe.step import Step


@dataclass(frozen=True, repr=False)
class ResizeShorterSide(Step):
    """`Resize(size, antialias=False)`, whose `interpolation` may also be "auto" or "random"."""

    size: int
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        self._keep(size=arguments.whole_number("size", self.size, 1, arguments.MAX_LENGTH))
        self._keep(interpolation=common.checked_interpolation(self.interpolation))

    @property
    def is_random(self) -> bool:
        return self.interpolation == "random"

    def plan(self, plan: Plan, draws: Draws) -> None:
        common.resize(plan, plan.size * self.size // plan.size.min(axis=1, keepdims=True), self.interpolation, draws)

    def for_eval(self) -> tuple[Step, ...]:
        return (replace(self, interpolation=common.fixed_interpolation(self.interpolation)),)


class _Sized(Step):
    size: Any
    interpolation: str

    def __post_init__(self) -> None:
        self._keep(size=arguments.height_and_width(self.size))
        self._keep(interpolation=common.checked_interpolation(self.interpolation))

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.size  # type: ignore[no-any-return]


@dataclass(frozen=True, repr=False)
class ResizeInto(_Sized):
    """Stretch to `size` ("force"), or keep the aspect and "fit" into its top left corner, on 0.

    "shrink" fits without ever enlarging. A batch's `content` is then all that was fitted, earlier padding included.
    """

    size: Size
    mode: str = "force"
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(mode=arguments.choice("mode", self.mode, ("force", "fit", "shrink")))

    @property
    def is_random(self) -> bool:
        return self.interpolation == "random"

    def plan(self, plan: Plan, draws: Draws) -> None:
        size: Any = self.size
        if self.mode != "force":
            # In single precision, by which the side that should fill may fall one short, as it does in MXNet.
            own = plan.size.astype(np.float32)
            scale = (np.array(size, np.float32) / own).min(axis=1, keepdims=True)
            size = (own * (scale if self.mode == "fit" else np.minimum(scale, 1))).astype(np.int64).clip(1, size)
        common.resize(plan, size, self.interpolation, draws)
        plan.count_as_content()
        plan.pad(np.zeros(2, np.int64), self.fixed_size - plan.size)

    def for_eval(self) -> tuple[Step, ...]:
        return (replace(self, interpolation=common.fixed_interpolation(self.interpolation)),)


def _cut(plan: Plan, size: Any, at_random: bool, draws: Draws) -> None:
    plan.crop(common.place(plan.size - size, at_random, draws), size)


@dataclass(frozen=True, repr=False)
class CoverCrop(_Sized):
    """Cut `size` from the middle, or `at_random`. An image that is too low, then one too narrow, is enlarged first."""

    size: Size
    at_random: bool = False
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(at_random=arguments.flag("at_random", self.at_random))

    @property
    def is_random(self) -> bool:
        return self.at_random or self.interpolation == "random"

    def plan(self, plan: Plan, draws: Draws) -> None:
        codes = common.filters(self.interpolation, plan.size, self.fixed_size, draws)
        for axis, wanted in enumerate(self.fixed_size):
            if (is_short := plan.size[:, axis] < wanted).any():
                own = plan.size.astype(np.float32)
                larger = (np.float32(wanted) / own[:, axis, None] * own).astype(np.int64)
                larger[:, axis] = wanted
                plan.resize(
                    np.where(is_short[:, None], np.maximum(larger, plan.size), plan.size), codes, antialias=False
                )
        _cut(plan, self.size, self.at_random, draws)

    def for_eval(self) -> tuple[Step, ...]:
        return (CoverCrop(self.size, False, common.fixed_interpolation(self.interpolation)),)


@dataclass(frozen=True, repr=False)
class SquareCrop(_Sized):
    """Cut a square whose side is drawn from `sides`, from the middle or `at_random`, and resize it to `size`."""

    size: Size
    sides: tuple[int, int]
    at_random: bool = False
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(sides=arguments.lengths("sides", self.sides, (2,)))
        self._keep(at_random=arguments.flag("at_random", self.at_random))
        arguments.interval("sides", self.sides)

    @property
    def is_random(self) -> bool:
        return self.at_random or self.interpolation == "random" or self.sides[0] < self.sides[1]

    def plan(self, plan: Plan, draws: Draws) -> None:
        least, most = self.sides
        plan.refuse((plan.size < most).any(axis=1), f"at a square crop of up to {most}. Resize it first, or crop less")
        _cut(plan, whole_between(least, most, draws.uniform(1)), self.at_random, draws)
        common.resize(plan, self.size, self.interpolation, draws)

    def for_eval(self) -> tuple[Step, ...]:
        side = sum(self.sides) // 2
        return (SquareCrop(self.size, (side, side), False, common.fixed_interpolation(self.interpolation)),)


@dataclass(frozen=True, repr=False)
class RandomAreaCrop(_Sized):
    """Like `RandomResizedCrop`, but `ratio` is drawn evenly and inverted half of the time.

    Where ten tries find no crop that fits, it is `CoverCrop(size)`.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    is_random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(**arguments.scale_and_ratio(self.scale, self.ratio))

    def plan(self, plan: Plan, draws: Draws) -> None:
        size, draw = plan.size, draws.uniform(3 * TRIES).reshape(-1, 3, TRIES)
        area = size[:, :1] * size[:, 1:] * between(self.scale, draw[:, 0])
        aspect = between(self.ratio, draw[:, 1])
        aspect = np.where(draw[:, 2] < 0.5, aspect, 1 / aspect)
        heights, widths = np.floor(np.sqrt(area / aspect) + 0.5), np.floor(np.sqrt(area * aspect) + 0.5)
        fits = (heights <= size[:, :1]) & (widths <= size[:, 1:]) & (heights * widths > 0)
        if plan.branch(fits.max(axis=1)):
            first = np.arange(len(size)), fits.argmax(axis=1)
            _cut(plan, np.stack((heights[first], widths[first]), axis=1).astype(np.int64), True, draws)
            common.resize(plan, self.size, self.interpolation, draws)
        else:
            CoverCrop(self.size, False, self.interpolation).plan(plan, draws)

    def for_eval(self) -> tuple[Step, ...]:
        """The shorter side is brought to 8/7 of the size, as for `RandomResizedCrop`."""
        fixed = common.fixed_interpolation(self.interpolation)
        return ResizeShorterSide(int(max(self.fixed_size) / EVAL_CROP_SHARE), fixed), CoverCrop(self.size, False, fixed)
