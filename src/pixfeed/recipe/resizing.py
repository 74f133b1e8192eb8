"""Steps that resample. With `antialias` they give Pillow's pixels, and without it OpenCV's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.recipe import arguments
from pixfeed.recipe.cropping import CenterCrop
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step

Size = int | Sequence[int]
EVAL_CROP_SHARE = 0.875  # 224 of 256
TRIES = 10  # torchvision's, before a random crop falls back to the centre


def _detr_sizes(sizes: Pairs, wanted: int, limit: int) -> Pairs:
    """In floats and in this order, by which a limited side can fall one short. A shorter side that fits ends it."""
    short, long = sizes.min(axis=1, keepdims=True), sizes.max(axis=1, keepdims=True)
    exact = np.where(long / short * wanted > limit, limit * short / long, wanted)
    new_short = np.rint(exact)
    new = np.where(sizes == short, new_short, exact * long / short)
    return np.maximum(np.where(new_short == short, sizes, new), 1).astype(np.int64)


@dataclass(frozen=True, repr=False)
class Resize(Step):
    """Resize to `(height, width)`, or the shorter side to one number, with the longer at most `max_size`.

    With `size=None` the longer side becomes `max_size`. `rounding="detr"` limits the longer side as transformers'
    processors do, which can differ from torchvision by a pixel.
    """

    size: Size | None
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True
    rounding: str = "floor"

    def __post_init__(self) -> None:
        self._keep(rounding=arguments.choice("rounding", self.rounding, ("floor", "detr")))
        if (is_detr := self.rounding == "detr") and (self.size is None or self.max_size is None):
            raise ValueError('rounding="detr" needs both a size and a max_size')
        size = None if self.size is None else arguments.lengths("size", self.size, (1, 2))
        if self.max_size is not None:
            limit = arguments.whole_number("max_size", self.max_size, 1, arguments.MAX_LENGTH)
            if size and (len(size) == 2 or limit + is_detr <= size[0]):
                raise ValueError(f"max_size needs a size that is one smaller number, or None; got {self.size!r}")
            self._keep(max_size=limit)
        elif size is None:
            raise ValueError("Resize needs a size or a max_size")
        self._keep(
            size=size[0] if size and len(size) == 1 else size,
            **arguments.resampling(self.interpolation, self.antialias),
        )

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        return (self.size[0], self.size[1]) if isinstance(self.size, tuple) else None

    def plan(self, plan: Plan, draws: Draws) -> None:
        size: Any = self.size
        if self.rounding == "detr":
            size = _detr_sizes(plan.size, size, self.max_size or 0)
        elif not self.fixed_size:
            size = plan.size if size is None else plan.size * size // plan.size.min(axis=1, keepdims=True)
            if self.max_size:
                longer = size.max(axis=1, keepdims=True)
                limited = np.maximum(size * self.max_size // longer, 1)
                size = np.where((longer > self.max_size) | (self.size is None), limited, size)
        plan.resize(size, self.interpolation, self.antialias)


@dataclass(frozen=True, repr=False)
class RandomResizedCrop(Step):
    """Crop a random share `scale` of the area, with a width to height `ratio`, and resize it to `size`."""

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    antialias: bool = True
    is_random = True

    def __post_init__(self) -> None:
        self._keep(
            size=arguments.height_and_width(self.size), **arguments.resampling(self.interpolation, self.antialias)
        )
        self._keep(**arguments.scale_and_ratio(self.scale, self.ratio))

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.size  # type: ignore[return-value]

    def plan(self, plan: Plan, draws: Draws) -> None:
        size, draw = plan.size, draws.uniform(2 * TRIES + 2)
        low, high = map(math.log, self.ratio)
        area = (size[:, :1] * size[:, 1:]) * (self.scale[0] + (self.scale[1] - self.scale[0]) * draw[:, :TRIES])
        aspect = np.exp(low + (high - low) * draw[:, TRIES:-2])
        heights, widths = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
        fits = (heights <= size[:, :1]) & (widths <= size[:, 1:]) & (heights * widths > 0)
        first = np.arange(len(size)), fits.argmax(axis=1)
        crop, found = np.empty_like(size), fits[first]
        crop[:, 0], crop[:, 1] = heights[first] * found, widths[first] * found
        start = (draw[:, -2:] * (size - crop + 1)).astype(np.int64)
        for i in (~found).nonzero()[0].tolist():
            height, width = size[i].tolist()
            kept = min(height, max(round(width / self.ratio[0]), 1)), min(width, max(round(height * self.ratio[1]), 1))
            crop[i], start[i] = kept, ((height - kept[0]) // 2, (width - kept[1]) // 2)
        plan.crop(start, crop)
        plan.resize(self.size, self.interpolation, self.antialias)

    def for_eval(self) -> tuple[Step, ...]:
        height, width = self.fixed_size
        if height != width:
            raise ValueError(f"{self} is not square, so it has no usual fixed form. Write the evaluation recipe out")
        return Resize(int(height / EVAL_CROP_SHARE), self.interpolation, None, self.antialias), CenterCrop(height)


@dataclass(frozen=True, repr=False)
class Letterbox(Filling):
    """Fit the image into `size`, keeping its aspect, and centre it on `fill`. An odd pixel goes below or right.

    The side that does not fill `size` is rounded to the "nearest" pixel, or with "floor" down.
    """

    size: Size
    fill: Fill = 114
    interpolation: str = "bilinear"
    antialias: bool = False
    rounding: str = "nearest"

    def __post_init__(self) -> None:
        self._keep(size=arguments.height_and_width(self.size), fill=arguments.numbers("fill", self.fill))
        self._keep(rounding=arguments.choice("rounding", self.rounding, ("nearest", "floor")))
        self._keep(**arguments.resampling(self.interpolation, self.antialias))

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.size  # type: ignore[return-value]

    def plan(self, plan: Plan, draws: Draws) -> None:
        if self.rounding == "floor":  # In integers, or the side that fills could fall one short.
            size = np.minimum(plan.size * self.fixed_size[::-1] // plan.size[:, ::-1], self.fixed_size)
        else:
            size = np.rint(plan.size * (self.fixed_size / plan.size).min(axis=1, keepdims=True))
        plan.resize(np.maximum(size, 1), self.interpolation, self.antialias)
        room = self.fixed_size - plan.size
        plan.pad(room // 2, room - room // 2, "constant", self.fill)  # type: ignore[arg-type]
