"""Steps that change colours at random."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from pixfeed.kernels.augmenting import operations
from pixfeed.recipe import arguments
from pixfeed.recipe.augmenting.base import Augmentation
from pixfeed.recipe.draws import Draws, whole_between
from pixfeed.recipe.passes import Affine
from pixfeed.recipe.plan import Plan

# The principal components of ImageNet's colours, as columns, each times its eigenvalue.
PRINCIPAL_COLOURS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]) * (
    55.46,
    4.794,
    1.148,
)
_ORDERS = np.array(list(permutations(range(3))))
_BLENDS = np.array((operations.BRIGHTNESS, operations.CONTRAST, operations.SATURATION))


class _Jitter(Augmentation):
    needs_levels, selective = True, False

    def _keep_amounts(self, *names: str) -> None:
        self._keep(**{name: arguments.not_negative(name, getattr(self, name)) for name in names})

    def _check_count(self, count: int | None, allowed: tuple[int, ...]) -> None:
        if count and count not in allowed:
            raise ValueError(f"{self} works on colours, which images of {count} channels lack. Leave it out")


@dataclass(frozen=True, repr=False)
class RandomBlend(_Jitter):
    """With probability `p`, multiply brightness, contrast and saturation by 1 ± up to so much, in a random order."""

    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    p: float = 1

    def __post_init__(self) -> None:
        self._keep_amounts("brightness", "contrast", "saturation")
        self._keep(p=arguments.probability(self.p))

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        self._check_count(count, (1, 3, 4))

    def plan(self, plan: Plan, draws: Draws) -> None:
        draw, amounts = draws.uniform(5), np.array((self.brightness, self.contrast, self.saturation))
        order = _ORDERS[whole_between(0, len(_ORDERS) - 1, draw[:, 3])]
        factors = 1 + (2 * np.take_along_axis(draw, order, 1) - 1) * amounts[order]
        codes = _BLENDS[order] * (amounts[order] > 0) * (draw[:, 4:] < self.p)
        for turn in range(3):
            plan.operate(codes[:, turn], np.stack((factors[:, turn], np.full(len(draw), 0.5)), axis=1))


@dataclass(frozen=True, repr=False)
class RandomHLSShift(_Jitter):
    """Add whole numbers of up to ± so much in OpenCV's 8-bit HLS, where hue wraps at 180 and the others end at 255.

    `p` is each one's probability, or one for all. With `tapered`, the largest shifts are rarer than the others.
    """

    hue: float = 0
    lightness: float = 0
    saturation: float = 0
    p: float | Sequence[float] = 1
    tapered: bool = False

    def __post_init__(self) -> None:
        self._keep_amounts("hue", "lightness", "saturation")
        if len(chances := tuple(map(arguments.probability, arguments.numbers("p", self.p)))) not in (1, 3):
            raise ValueError(f"p must be one probability or three, got {self.p!r}")
        self._keep(p=chances, tapered=arguments.flag("tapered", self.tapered))

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        self._check_count(count, (3, 4))

    def plan(self, plan: Plan, draws: Draws) -> None:
        draw = draws.uniform(9).reshape(-1, 3, 3)
        even = (draw[:, 1] + 4 * draw[:, 0]) / 5 if self.tapered else draw[:, 0]
        shifts = ((2 * even - 1) * (self.hue, self.lightness, self.saturation)).astype(np.int64) * (draw[:, 2] < self.p)
        shifts[:, 0] %= operations.HUES
        plan.operate(operations.SHIFT_HLS * shifts.any(axis=1), shifts)


@dataclass(frozen=True, repr=False)
class RandomLighting(_Jitter):
    """AlexNet's noise: add ImageNet's principal colours, each times a normal draw of this `std`."""

    std: float = 0.1

    def __post_init__(self) -> None:
        self._keep_amounts("std")

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        self._check_count(count, (3, 4))

    def plan(self, plan: Plan, draws: Draws) -> None:
        draw = draws.uniform(6)
        normal = self.std * np.sqrt(-2 * np.log1p(-draw[:, :3])) * np.cos(2 * np.pi * draw[:, 3:])
        added = np.floor((normal[:, None] * PRINCIPAL_COLOURS).sum(axis=2)).clip(-255, 255)
        plan.operate(operations.ADD * added.any(axis=1), added)


@dataclass(frozen=True, repr=False)
class RandomGain(_Jitter):
    """`x · c + i` in every channel, with `c` within 1 ± `contrast` and `i` within ± `illumination`. Nothing is clamped.

    Beside `Normalize` it costs nothing.
    """

    contrast: float = 0
    illumination: float = 0
    needs_levels = False

    makes_floats = True

    def __post_init__(self) -> None:
        self._keep_amounts("contrast", "illumination")

    def plan(self, plan: Plan, draws: Draws) -> None:
        draw = 2 * draws.uniform(2) - 1
        plan.normalize(Affine(1 + self.contrast * draw[:, :1], self.illumination * draw[:, 1:]))
