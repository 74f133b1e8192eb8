"""What these steps share: filters and places that are chosen for each image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels.records import FILTERS
from pixfeed.recipe import arguments
from pixfeed.recipe.draws import Draws, whole_between
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan

INTERPOLATIONS = (*FILTERS, "auto", "random")
_AREA, _BILINEAR, _BICUBIC = map(FILTERS.index, ("area", "bilinear", "bicubic"))


def checked_interpolation(given: Any) -> str:
    return arguments.choice("interpolation", given, INTERPOLATIONS)


def fixed_interpolation(interpolation: str) -> str:
    return "bilinear" if interpolation == "random" else interpolation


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
