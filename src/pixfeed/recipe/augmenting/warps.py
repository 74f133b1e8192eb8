"""Steps that rotate, shift, scale and shear. Boxes follow them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.kernels.augmenting import operations
from pixfeed.recipe import arguments
from pixfeed.recipe.augmenting.base import Augmentation, limits, varies
from pixfeed.recipe.boxes import Boxes, Floats, warped
from pixfeed.recipe.draws import Draws, between
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.plan import Plan

WARPS = {"nearest": operations.WARP_NEAREST, "bilinear": operations.WARP_BILINEAR, "bicubic": operations.WARP_BICUBIC}
MAX_SCALE = 1000
MAX_SHEAR = 89.9  # degrees. At 90 an image is folded flat.
_SLACK = 1e-4  # pixels by which a corner may pass a whole number without costing a row


def checked_sampling(interpolation: Any, fill: Any) -> dict[str, Any]:
    return {
        "interpolation": arguments.choice("interpolation", arguments.filter_name(interpolation), WARPS),
        "fill": arguments.numbers("fill", 0 if fill is None else fill),
    }


def affine_matrices(centre: Any, angle: Any, shift: Any = 0, scale: Any = 1, shear: Any = (0, 0)) -> Floats:
    """(samples, 2, 3), as torchvision's `affine`. Angles are radians, clockwise. Pairs are (x, y)."""
    matrices, slant = np.empty((len(angle), 2, 3)), np.tan(shear[0])
    stretch = scale / np.cos(shear[1])
    a, c = np.cos(angle - shear[1]) * stretch, np.sin(angle - shear[1]) * stretch
    matrices[:, 0, 0], matrices[:, 0, 1] = a, -a * slant - np.sin(angle) * scale
    matrices[:, 1, 0], matrices[:, 1, 1] = c, np.cos(angle) * scale - c * slant
    matrices[..., 2] = centre + shift - (matrices[..., :2] * centre[:, None]).sum(axis=2)
    return matrices


def backward(matrices: Floats) -> Floats:
    """The values of the operations that do what these matrices say: their inverses, flattened."""
    a, b, x, c, d, y = matrices.reshape(-1, 6).T
    inverses: Floats = (np.array((d, -b, b * y - d * x, -c, a, c * x - a * y)) / (a * d - b * c)).T
    return inverses


class _Warp(Augmentation, Filling):
    degrees: float | Sequence[float]
    interpolation: str
    fill: Fill
    center: Sequence[float] | None

    def _check_shared(self) -> None:
        self._keep(degrees=limits("degrees", self.degrees), **checked_sampling(self.interpolation, self.fill))
        if self.center is not None:
            self._keep(center=_pair("center", self.center))

    def _centres(self, plan: Plan) -> Any:
        return plan.size[:, ::-1] / 2 if self.center is None else np.array([self.center])

    def _warp(self, plan: Plan, matrices: Floats, size: Any = None) -> None:
        plan.operate(WARPS[self.interpolation], backward(matrices), plan.for_each_channel(self.fill), size, matrices)


def _pair(name: str, given: Any) -> tuple[float, ...]:
    if len(values := arguments.numbers(name, given)) != 2 or max(map(abs, values)) > arguments.MAX_LENGTH:
        raise ValueError(f"{name} must be two numbers within ±{arguments.MAX_LENGTH:,}, got {given!r}")
    return values


@dataclass(frozen=True, repr=False)
class RandomRotation(_Warp):
    """Turn by ± `degrees`, or by `(low, high)` counter-clockwise, around `center` (x, y) or the middle.

    `expand` makes the result large enough for the whole image. `interpolation` may be "bilinear" or "bicubic".
    """

    degrees: float | Sequence[float]
    interpolation: str = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    def __post_init__(self) -> None:
        self._check_shared()
        self._keep(expand=arguments.flag("expand", self.expand))
        self._keep(varies_size=self.expand and self.is_random)

    @property
    def is_random(self) -> bool:
        return varies(self.degrees)

    def plan(self, plan: Plan, draws: Draws) -> None:
        angles = between(self.degrees, draws.uniform(1)[:, 0]) % 360
        matrices, size = affine_matrices(self._centres(plan), -np.radians(angles)), None
        if self.expand:
            # Pillow and torchvision measure the opposite turn, which shows when it is not around the middle.
            corners = warped(Boxes.around(plan.size).corners, backward(matrices).reshape(-1, 2, 3))
            sides = np.ceil(corners[:, 2:] - _SLACK) - np.floor(corners[:, :2] + _SLACK)
            if self.center is None:  # A quarter turn is exact, even where that moves the middle by half a pixel.
                sides = np.where(angles[:, None] % 180 == 90, plan.size, sides)
            matrices[..., 2] += (sides - plan.size[:, ::-1]) / 2
            size = sides[:, ::-1]
        self._warp(plan, matrices, size)


@dataclass(frozen=True, repr=False)
class RandomAffine(_Warp):
    """Turn by ± `degrees` or `(low, high)` clockwise, shift by ± these shares of (width, height), scale and shear.

    `shear` is in degrees: ± along x, `(low, high)` along x, or that and then `low, high` along y.
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: str = "nearest"
    fill: Fill = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._check_shared()
        if self.translate is not None:
            self._keep(translate=_pair("translate", self.translate))
            if not 0 <= min(self.translate) <= max(self.translate) <= 1:
                raise ValueError(f"translate must be shares from 0 to 1, got {self.translate!r}")
        if self.scale is not None:
            self._keep(scale=arguments.interval("scale", self.scale))
            if self.scale[0] < 1 / MAX_SCALE or self.scale[1] > MAX_SCALE:
                raise ValueError(f"scale must lie within 1/{MAX_SCALE} and {MAX_SCALE}, got {self.scale!r}")
        if self.shear is not None:
            given = arguments.numbers("shear", self.shear)
            axes = (given[:2], given[2:]) if len(given) == 4 else (given,)
            self._keep(shear=sum((limits("shear", axis, 0, -MAX_SHEAR, MAX_SHEAR) for axis in axes), ()))

    def _shears(self) -> tuple[Any, Any]:
        given: Any = self.shear or ()
        return given[:2] or (0, 0), given[2:] or (0, 0)

    @property
    def is_random(self) -> bool:
        return varies(self.degrees, self.scale, *self._shears()) or any(self.translate or ())

    def plan(self, plan: Plan, draws: Draws) -> None:
        draw = draws.uniform(6)
        angles, scales = np.radians(between(self.degrees, draw[:, 0])), between(self.scale or (1, 1), draw[:, 1])
        shears = [np.radians(between(axis, draw[:, 2 + i])) for i, axis in enumerate(self._shears())]
        shifts = np.rint((2 * draw[:, 4:] - 1) * (self.translate or 0) * plan.size[:, ::-1])
        self._warp(plan, affine_matrices(self._centres(plan), angles, shifts, scales, shears))
