"""Steps that make a picture of one box, as R-CNN does."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import SLIVER, Boxes, warped
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step

MODES = ("warp", "square")


@dataclass(frozen=True, repr=False)
class CropWindow(Step):
    """Resize a sample's one box to a square of `size`, of which `context` pixels on each side show its surroundings.

    "warp" stretches the box, and "square" first extends its shorter side. What lies beyond the image is padded with 0.
    `flip` is the probability of mirroring. The geometry is that of Caffe's WindowData, to the pixel.
    """

    size: int
    context: int = 0
    mode: str = "warp"
    flip: float = 0.0
    interpolation: str = "bilinear"
    antialias: bool = False

    needs_boxes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._keep(size=arguments.whole_number("size", self.size, 1, arguments.MAX_LENGTH))
        self._keep(context=arguments.whole_number("context", self.context, 0))
        self._keep(mode=arguments.choice("mode", self.mode, MODES), flip=arguments.number("flip", self.flip))
        self._keep(**arguments.resampling(self.interpolation, self.antialias))
        if 2 * self.context >= self.size:
            raise ValueError(f"A context of {self.context} on each side leaves nothing of a size of {self.size}")
        if not 0 <= self.flip <= 1:
            raise ValueError(f"flip must be between 0 and 1, got {self.flip!r}")

    @property
    def is_random(self) -> bool:
        return 0 < self.flip < 1

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def grows(self) -> bool:
        """Whether it takes more than the box. If not, the box must lie within the image."""
        return self.context > 0 or self.mode == "square"

    def plan(self, plan: Plan, draws: Draws) -> None:
        flips = (draws.uniform(1) < self.flip) & (False, True)
        first, last = _window_ends(plan)
        if self.grows:
            first, last = self._grown(first, last)
        before, after = np.maximum(-first, 0), np.maximum(last + 1 - plan.size, 0)
        if not self.grows:
            plan.refuse((before + after).any(axis=1), "and its window crosses the border. Clip it, or add context")
        length = last + 1 - first - before - after
        zoom = np.float32(self.size) / (last + 1 - first).astype(np.float32)
        offset = _rounded(np.where(flips, after, before).astype(np.float32) * zoom)
        size = np.minimum(_rounded(length.astype(np.float32) * zoom), self.size - offset)
        plan.refuse((size < 1).any(axis=1), "and its window lies outside it. Correct the window, or leave it out")
        plan.crop(first + before, length)
        plan.resize(size, self.interpolation, self.antialias)
        plan.flip(flips)
        plan.pad(offset, self.size - offset - size)

    def _grown(self, first: Pairs, last: Pairs) -> tuple[Pairs, Pairs]:
        """In single precision, and a pixel too long at the far ends: that is what trained models have seen."""
        half = (last + 1 - first).astype(np.float32) / 2
        centre = first.astype(np.float32) + half
        if self.mode == "square":
            half = half.max(axis=1, keepdims=True)
        reach = half * (np.float32(self.size) / np.float32(self.size - 2 * self.context))
        return _rounded(centre - reach), _rounded(centre + reach)

    def for_eval(self) -> tuple[Step, ...]:
        return (self if self.flip == 1 else replace(self, flip=0.0),)


def _rounded(values: Any) -> Pairs:
    """Halves go away from zero."""
    return np.add(values, np.copysign(0.5, values), dtype=np.float64).astype(np.int64)  # type: ignore[no-any-return]


def _window_ends(plan: Plan) -> tuple[Pairs, Pairs]:
    """The first and the last row and column of each image's box, which is not clipped."""
    boxes = plan.given_boxes or Boxes.around(plan.source_size)
    counts = np.bincount(boxes.owners, minlength=len(plan.size))
    plan.refuse(counts != 1, "and does not have exactly one box. Make a sample of each with pf.windows")
    corners = _rounded(warped(boxes.corners, plan.matrices()[:, :2]))
    first = corners[:, (1, 0)]
    return first, np.maximum(corners[:, (3, 2)] - 1, first)


@dataclass(frozen=True, repr=False)
class FillPadding(Filling):
    """Set what earlier steps have padded to `fill`. After `Normalize`, the default makes the padding exactly 0."""

    fill: Fill = 0

    def __post_init__(self) -> None:
        self._keep(fill=arguments.numbers("fill", self.fill))

    def plan(self, plan: Plan, draws: Draws) -> None:
        size, content = plan.size, plan.content()
        start = np.floor(content[:, (1, 0)] + SLIVER).astype(np.int64)
        stop = np.maximum(np.ceil(content[:, (3, 2)] - SLIVER).astype(np.int64), start)
        plan.crop(start, stop - start)
        plan.pad(start, size - stop, "constant", self.fill)  # type: ignore[arg-type]
