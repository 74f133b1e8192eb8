"""Draws several views of each image from one decoding."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import records
from pixfeed.recipe import draws
from pixfeed.recipe.passes import Pairs, Pass
from pixfeed.recipe.plan import Plan, Split, Unfit
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.huge import HUGE_PIXELS
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.passes import rasters, upright_sizes
from pixfeed.rendering.sharing import decode_shared
from pixfeed.rendering.sinks import Rows, Sink
from pixfeed.rendering.workspace import Records

if TYPE_CHECKING:
    from pixfeed.rendering.request import Request


class IntoViews:
    """A sink for each view. Row `r` of view `v` is `r × views + v`."""

    is_transient = False

    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._sinks, self.stream = sinks, any(sink.stream for sink in sinks)

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64]:
        (rows, views), addresses = np.divmod(rows, len(self._sinks)), np.empty(len(rows), np.int64)
        for view in set(views.tolist()):
            own = views == view
            addresses[own] = self._sinks[view].reserve(rows[own], sizes[own], channels)
        return addresses

    def filled(self, rows: Rows) -> None:
        pass


class _IntoTrunk:
    """Holds the result of the steps that all views share, and hands it to `draw`."""

    stream, is_transient = False, True

    def __init__(self, recipe: BaseRecipe, samples: int, draw: Callable[[Records, Rows], None]) -> None:
        self._recipe, self._draw, self._images = recipe, draw, np.zeros(samples, records.IMAGE)

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64]:
        areas = sizes.prod(axis=1)
        self._pixels = np.empty(channels * areas.sum(), self._recipe.dtype)
        addresses: Any = address_of(self._pixels) + (areas.cumsum() - areas) * channels * self._pixels.itemsize
        reds, step = addresses, areas
        if self._recipe.channels == "BGR":  # Views are drawn from RGB.
            reds, step = addresses + 2 * areas * self._pixels.itemsize, -areas
        self._images[rows] = rasters(reds, (*sizes.T, channels), (sizes[:, 1], 1, step), len(rows))
        return addresses  # type: ignore[no-any-return]

    def filled(self, rows: Rows) -> None:
        self._draw(self._images[rows], rows)


def draw_views(request: Request, images: Records, rows: Rows, count: int, floats: bool) -> None:
    """`Request._draw`, for a recipe with views and a sink that is `IntoViews`."""
    count, tally = count or request.recipe.channel_count(), request.workspace.tally
    if not (trunk := request.recipe.trunks[floats]).steps:
        _draw_branches(request, images, rows, count, floats)
        return

    def draw(shared: Records, rows: Rows) -> None:
        request._clock = began = perf_counter_ns()
        _draw_branches(request, shared, rows, count, floats)
        tally["rendering"] -= perf_counter_ns() - began  # The trunk's request would count it again.

    replace(request, recipe=trunk, sink=_IntoTrunk(trunk, len(request.keys), draw))._draw(
        images, rows, None, count, floats
    )
    request._clock = perf_counter_ns()


def _draw_branches(request: Request, images: Records, rows: Rows, count: int, floats: bool) -> None:
    if not len(rows):
        return
    branches, views = request.recipe.branches, len(request.recipe.view_recipes)
    keys = draws.keys_of_views(request.keys, views)
    # Image by image within a branch, so that its pixels are still in the cache for its next view.
    owners = np.concatenate([np.arange(len(rows)).repeat(len(numbers)) for _, numbers in branches])
    targets = np.concatenate([(rows[:, None] * views + numbers).ravel() for _, numbers in branches])
    ends = np.cumsum([len(rows) * len(numbers) for _, numbers in branches]).tolist()
    parts = [(recipe, slice(start, stop)) for (recipe, _), start, stop in zip(branches, [0, *ends], ends, strict=False)]
    each = drawn = images[owners]
    if (images["state"] == records.JPEG).all() and (images["height"] * images["width"]).max() <= HUGE_PIXELS:
        needs = Plan(sizes := upright_sizes(each), "RGB", 3)
        crops = needs.passes[0]
        crops.crop_start, crops.crop_size = np.empty_like(sizes), np.empty_like(sizes)
        for recipe, part in parts:
            first = _first_pass(recipe, sizes[part], count, keys[targets[part]])
            crops.crop_start[part], crops.crop_size[part] = first.crop_start, first.crop_size
        request._lap("planning")
        drawn = decode_shared(each, needs, request.workspace)
        request._lap("rendering")
    for recipe, part in parts:
        branch = replace(request, recipe=recipe, keys=keys, failures={}, tracker=None, _siblings=None)
        branch._draw(drawn[part], targets[part], each["state"][part] != records.DECLINED, count, floats)
        request._clock = branch._clock
        for target, failure in sorted(branch.failures.items()):
            request.failures.setdefault(target // views, failure)
    images["state"][owners[(each["state"] == records.DECLINED) | (drawn["state"] == records.DECLINED)]] = (
        records.DECLINED
    )


def _first_pass(recipe: BaseRecipe, sizes: Pairs, count: int, keys: draws.Keys) -> Pass:
    """Its crop holds all that the recipe reads of each image. Only the steps that can narrow that are planned."""
    plan = Plan(sizes, recipe.channels, count)
    first = plan.passes[0]
    with suppress(Split, Unfit):
        for number, step in enumerate(recipe.steps):
            step.add_to(plan, draws.Draws(keys, number))
            if first.resampling or first.edits or len(plan.passes) > 1:
                break
    if not (first.resampling or first.padding):
        first.resize(first.size, "nearest", True)  # which turns what is kept into the crop
    return first
