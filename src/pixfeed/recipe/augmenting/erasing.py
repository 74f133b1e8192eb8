"""The step that erases a rectangle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels.augmenting import operations
from pixfeed.recipe import arguments
from pixfeed.recipe.augmenting.base import Augmentation
from pixfeed.recipe.draws import Draws, between, whole_between
from pixfeed.recipe.filling import Fill, check_fill
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.resizing import TRIES


@cache
def _normal_quantiles() -> NDArray[np.float32]:
    from statistics import NormalDist

    count = 1 << operations.NOISE_BITS
    return np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)], np.float32)


@dataclass(frozen=True, repr=False)
class RandomErasing(Augmentation):
    """With probability `p`, set a rectangle to `value`, or with "random" to standard normal noise. Boxes stay.

    `scale` is its share of the area, and `ratio` its height over its width. As in torchvision, it usually follows
    `Normalize`. A source's own pixels never change, so `inplace` gives the same result either way.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Fill | str = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        self._keep(p=arguments.probability(self.p), inplace=arguments.flag("inplace", self.inplace))
        self._keep(**arguments.scale_and_ratio(self.scale, self.ratio))
        if isinstance(self.value, str):
            self._keep(value=arguments.choice("value", self.value, ("random",)))
        else:
            self._keep(value=arguments.numbers("value", self.value))
        if self.scale[1] > 1:
            raise ValueError(f"scale must be at most 1, got {self.scale!r}")

    @property
    def is_random(self) -> bool:
        return self.p > 0

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        if self.value != "random":
            check_fill(self, self.value, count, levels)
        elif levels:
            raise ValueError(f"{self} draws noise around 0, which 8-bit pixels cannot hold. Put it after Normalize")

    def plan(self, plan: Plan, draws: Draws) -> None:
        size, draw, tries = plan.size, draws.uniform(4), draws.uniform(2 * TRIES)
        area = size.prod(axis=1, keepdims=True) * between(self.scale, tries[:, :TRIES])
        aspect = np.exp(between([*map(math.log, self.ratio)], tries[:, TRIES:]))
        sides = np.rint(np.sqrt(np.stack((area * aspect, area / aspect), axis=2)))
        fits = (sides < size[:, None]).all(axis=2)
        first = np.arange(len(size)), fits.argmax(axis=1)
        chosen = fits[first] & (draw[:, 0] < self.p)
        sides = np.where(chosen[:, None], sides[first], 0)
        values = np.hstack((whole_between(0, size - sides, draw[:, 1:3]), sides, draw[:, 3:] * 2**53))
        fill: Any = self.value
        if fill == "random":
            plan.operate(operations.ERASE_WITH_NOISE * chosen, values, _normal_quantiles())
        else:
            plan.operate(operations.ERASE * chosen, values, plan.for_each_channel(fill))
