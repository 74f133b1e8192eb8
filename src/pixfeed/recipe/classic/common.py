"""What these steps share: filters that are chosen for each image, and even draws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels.records import FILTERS
from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import Floats
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan

INTERPOLATIONS = (*FILTERS, "auto", "random")
_AREA, _BILINEAR, _BICUBIC = map(FILTERS.index, ("area", "bilinear", "bicubic"))


def checked_interpolation(given: Any) -> str:
    return arguments.choice("interpolation", given, INTERPOLATIONS)


def fixed_interpolation(interpolation: str) -> str:
    return "bilinear" if interpolation == "random" else interpolation


def not_negative(name: str, given: Any) -> float:
    if (value := arguments.number(name, given)) < 0:
        raise ValueError(f"{name} cannot be negative, got {given!r}")
    return value


def between(limits: Any, draw: Floats) -> Floats:
    spread: Floats = limits[0] + (limits[1] - limits[0]) * draw
    return spread


def whole_between(low: Any, high: Any, draw: Floats) -> NDArray[np.int64]:
    """Both ends included."""
    spread: NDArray[np.int64] = low + (draw * (high - low + 1)).astype(np.int64)
    return spread


def place(spare: Pairs, at_random: bool, draws: Draws) -> Pairs:
    """Where a crop starts that leaves so many rows and columns."""
    return whole_between(0, spare, draws.uniform(2)) if at_random else spare // 2


def filters(interpolation: str, before: Pairs, after: Any, draws: Draws) -> NDArray[np.int64]:
    """Each image's place in `FILTERS`."""
    if interpolation == "random":
        return whole_between(0, len(FILTERS) - 1, draws.uniform(1)[:, 0])
    if interpolation == "auto":
        grows, shrinks = (after > before).all(axis=1), (after < before).all(axis=1)
        return np.where(grows, _BICUBIC, np.where(shrinks, _AREA, _BILINEAR))
    return np.full(len(before), FILTERS.index(interpolation))


def resize(plan: Plan, size: Any, interpolation: str, draws: Draws) -> None:
    plan.resize(size, filters(interpolation, plan.size, size, draws), antialias=False)
