"""Steps that change colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.kernels.augmenting import operations
from pixfeed.recipe import arguments
from pixfeed.recipe.arguments import not_negative
from pixfeed.recipe.augmenting.base import OnColours, limits, varies
from pixfeed.recipe.draws import Draws, between
from pixfeed.recipe.plan import Plan

Amount = float | Sequence[float] | None
MAX_FACTOR = 1e6
_JITTERS = {
    "brightness": operations.BRIGHTNESS,
    "contrast": operations.CONTRAST,
    "saturation": operations.SATURATION,
    "hue": operations.HUE,
}


@dataclass(frozen=True, repr=False)
class ColorJitter(OnColours):
    """Multiply brightness, contrast and saturation by 1 ± so much, and turn the hue by ± so much of a full turn.

    Each may also be `(low, high)`. They apply in a random order.
    """

    brightness: Amount = None
    contrast: Amount = None
    saturation: Amount = None
    hue: Amount = None

    def __post_init__(self) -> None:
        for name, given in self.arguments().items():
            centre, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, MAX_FACTOR)
            found = None if given is None else limits(name, given, centre, least, most)
            self._keep(**{name: None if found == (centre, centre) else found})

    def _used(self) -> dict[int, Any]:
        return {code: pair for name, code in _JITTERS.items() if (pair := getattr(self, name))}

    @property
    def is_random(self) -> bool:
        return len(self._used()) > 1 or varies(*self._used().values())

    def plan(self, plan: Plan, draws: Draws) -> None:
        if used := self._used():
            codes, ranges, count = np.array(list(used)), np.array(list(used.values())), len(used)
            order, draw = draws.uniform(count).argsort(axis=1), draws.uniform(count)
            amounts = between((ranges[order, 0], ranges[order, 1]), draw)
            for turn in range(count):
                plan.operate(codes[order[:, turn]], amounts[:, turn, None])


@dataclass(frozen=True, repr=False)
class RandomGrayscale(OnColours):
    """With probability `p`, put the grey value into every colour channel."""

    p: float = 0.1

    def __post_init__(self) -> None:
        self._keep(p=arguments.probability(self.p))

    @property
    def is_random(self) -> bool:
        return 0 < self.p < 1

    def plan(self, plan: Plan, draws: Draws) -> None:
        plan.operate(operations.SATURATION * (draws.uniform(1)[:, 0] < self.p), [0])


@dataclass(frozen=True, repr=False)
class RandomSolarize(OnColours):
    """With probability `p`, invert the values that are at least `threshold`, on the scale of 0–255."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._keep(threshold=not_negative("threshold", self.threshold), p=arguments.probability(self.p))
        if self.threshold > 255 or 0 < self.threshold < 1:
            raise ValueError(f"threshold must be a level from 0 to 255, such as 128 for 0.5, got {self.threshold:g}")

    @property
    def is_random(self) -> bool:
        return 0 < self.p < 1

    def plan(self, plan: Plan, draws: Draws) -> None:
        plan.operate(operations.SOLARIZE * (draws.uniform(1)[:, 0] < self.p), [self.threshold])


@dataclass(frozen=True, repr=False)
class RandomHSV(OnColours):
    """YOLO's colour shift, in OpenCV's 8-bit HSV. The defaults are Ultralytics' `hsv_h`, `hsv_s` and `hsv_v`.

    It turns the hue by ± `hgain` of a full turn, and multiplies saturation and value by 1 ± their gains.
    """

    hgain: float = 0.015
    sgain: float = 0.7
    vgain: float = 0.4

    def __post_init__(self) -> None:
        for name, given in self.arguments().items():
            if (gain := not_negative(name, given)) > 1:
                raise ValueError(f"{name} must be from 0 to 1, got {given!r}")
            self._keep(**{name: gain})

    def plan(self, plan: Plan, draws: Draws) -> None:
        gains = self.hgain, self.sgain, self.vgain
        changes = 1 + (2 * draws.uniform(3) - 1) * gains
        changes[:, 0] = np.floor(changes[:, 0] % 1 * operations.HUES)
        plan.operate(operations.SCALE_HSV * any(gains), changes)
