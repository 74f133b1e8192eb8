"""The step that blurs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.kernels.augmenting import operations
from pixfeed.recipe import arguments
from pixfeed.recipe.augmenting.base import Augmentation, varies
from pixfeed.recipe.draws import Draws, between
from pixfeed.recipe.plan import Plan


@dataclass(frozen=True, repr=False)
class GaussianBlur(Augmentation):
    """Blur with a `sigma` from this range. `kernel_size` is odd, or (across, down). Edges are reflected."""

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        sizes = arguments.lengths("kernel_size", self.kernel_size, (1, 2))
        if not all(size % 2 for size in sizes):
            raise ValueError(f"kernel_size must be odd, got {self.kernel_size!r}")
        sigmas = arguments.numbers("sigma", self.sigma)
        if len(sigmas) > 2 or not 0 < sigmas[0] <= sigmas[-1]:
            raise ValueError(f"sigma must be above 0, or (low, high) with 0 < low <= high, got {self.sigma!r}")
        self._keep(kernel_size=(sizes[0], sizes[-1]), sigma=(sigmas[0], sigmas[-1]))

    @property
    def is_random(self) -> bool:
        return varies(self.sigma)

    def plan(self, plan: Plan, draws: Draws) -> None:
        values: Any = np.empty((len(plan.size), 3))
        values[:, :1], values[:, 1:] = between(self.sigma, draws.uniform(1)), np.flip(self.kernel_size) // 2
        plan.operate(operations.BLUR, values)
