"""SSD's steps as Caffe and MXNet draw them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import Floats
from pixfeed.recipe.detection import MAX_TRIALS, MAX_ZOOM
from pixfeed.recipe.draws import Draws, between
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step

LEAST_EXPANSION = 1.05
MAX_SAMPLERS = 100
Ranges = Sequence[float] | Sequence[Sequence[float]]
_RANGES = ("scale", "ratio", "overlap", "crop_coverage", "object_coverage")


@dataclass(frozen=True, repr=False)
class RandomExpand(Filling):
    """With probability `p`, put the image anywhere on a canvas of up to `max_scale` times its sides.

    A scale below 1.05 leaves it as it is.
    """

    max_scale: float = 4
    p: float = 0.5
    fill: Fill = 127
    varies_size = True
    is_random = True

    def __post_init__(self) -> None:
        if not 1 <= (most := arguments.number("max_scale", self.max_scale)) <= MAX_ZOOM:
            raise ValueError(f"max_scale must lie within 1 and {MAX_ZOOM}, got {self.max_scale!r}")
        self._keep(max_scale=most, p=arguments.probability(self.p), fill=arguments.numbers("fill", self.fill))

    def plan(self, plan: Plan, draws: Draws) -> None:
        draw = draws.uniform(4)
        scale = between((1, self.max_scale), draw[:, :1])
        added = plan.size * np.where((draw[:, 1:2] < self.p) & (scale >= LEAST_EXPANSION), scale - 1, 0)
        before, after = ((added * share).astype(np.int64) for share in (draw[:, 2:], 1 - draw[:, 2:]))
        plan.pad(before, after, "constant", self.fill)  # type: ignore[arg-type]

    def for_eval(self) -> tuple[Step, ...]:
        return ()


@dataclass(frozen=True, repr=False)
class RandomSampledCrop(Step):
    """With probability `p`, try several samplers in a random order, each `trials` times, and take the first good crop.

    A range is one `(low, high)` for all samplers, or a list with one for each. `scale` is the crop's share of the
    sides, and `ratio` its width over its height. It is good if it keeps a box, and has one for which three shares are
    in their ranges: the intersection over the union (`overlap`), over the crop, and over the box. It keeps the boxes
    whose centre it holds or, with `keep_above`, of which it holds more than that share.
    """

    scale: Ranges = (0, 1)
    ratio: Ranges = (1, 1)
    overlap: Ranges = (0, 1)
    crop_coverage: Ranges = (0, 1)
    object_coverage: Ranges = (0, 1)
    trials: int | Sequence[int] = 25
    keep_above: float | None = None
    p: float = 1
    needs_boxes = varies_size = True
    is_random = True

    def __post_init__(self) -> None:
        self._keep(**{name: _checked_ranges(name, getattr(self, name)) for name in _RANGES})
        trials = np.ravel(np.array(self.trials, object)).tolist()
        self._keep(trials=tuple(arguments.whole_number("trials", count, 1, MAX_TRIALS) for count in trials))
        counts = {len(getattr(self, name)) for name in (*_RANGES, "trials")}
        if len(counts - {1}) > 1 or not 1 <= min(counts) <= max(counts) <= MAX_SAMPLERS:
            raise ValueError(
                f"Give each range and trials once, or once for each of up to {MAX_SAMPLERS} samplers, got lists of "
                f"{' and '.join(map(str, sorted(counts)))}"
            )
        if np.max(self.scale) > 1:
            raise ValueError(f"scale must be at most 1, got {self.scale}. RandomExpand goes beyond the image")
        if self.keep_above is not None:
            self._keep(keep_above=arguments.not_negative("keep_above", self.keep_above))
        self._keep(p=arguments.probability(self.p))

    @cached_property
    def _samplers(self) -> Floats:
        """(ranges and then trials, low or high, samplers)"""
        columns = [*(np.transpose(getattr(self, name)) for name in _RANGES), np.array([self.trials] * 2)]
        return np.array(np.broadcast_arrays(*columns), np.float64)

    def plan(self, plan: Plan, draws: Draws) -> None:
        if not (boxes := plan.boxes):
            return
        count, most = self._samplers.shape[2], int(np.max(self.trials))
        draw, start, size = draws.uniform(1 + count), np.zeros_like(plan.size), plan.size.copy()
        is_open, is_kept = draw[:, 0] < self.p, np.ones(len(boxes.owners), bool)
        for turn in draw[:, 1:].argsort(axis=1).T:
            if not len(rows := is_open.nonzero()[0]):
                break
            scale, ratio, *limits, trials = self._samplers[:, :, turn[rows], None]
            starts, sizes = _candidates(size[rows], scale, ratio, draws.uniform(4 * most, rows).reshape(-1, 4, most))
            own = is_open[boxes.owners].nonzero()[0]
            owners = rows.searchsorted(boxes.owners[own])
            suits, keeps = self._judge(boxes.corners[own], starts[:, owners], sizes[:, owners], limits, owners)
            is_good = _any_of_each(suits, owners, len(rows)) & _any_of_each(keeps, owners, len(rows))
            is_good &= np.arange(most) < trials[0]
            found, trial = is_good.max(axis=1), is_good.argmax(axis=1)
            is_kept[own] = keeps[np.arange(len(own)), trial[owners]] | ~found[owners]
            start[rows[found]], size[rows[found]] = starts[:, found, trial[found]].T, sizes[:, found, trial[found]].T
            is_open[rows[found]] = False
        plan.boxes = boxes.only(is_kept)
        plan.crop(start, size)

    def _judge(self, corners: Floats, starts: Floats, sizes: Floats, limits: list[Floats], owners: Any) -> Any:
        """Twice (boxes, trials): whether the box's shares are in their ranges, and whether it is kept."""
        lows, highs, stops = corners.T[1::-1, :, None], corners.T[:1:-1, :, None], starts + sizes
        sides = np.maximum(np.minimum(highs, stops) - np.maximum(lows, starts), 0)
        shared, crop, box = sides[0] * sides[1], sizes[0] * sizes[1], (highs - lows).prod(axis=0)
        suits = np.ones(shared.shape, bool)
        for (low, high), whole in zip(limits, (crop + box - shared, crop, box), strict=True):
            if low.any() or (high < 1).any():
                share = np.minimum(shared / whole, 1)
                suits &= (low[owners] <= share) & (share <= high[owners])
        if self.keep_above is not None:
            return suits, shared > self.keep_above * box
        centres = (lows + highs) / 2
        holds = (starts <= centres) & (centres < stops)
        return suits, holds[0] & holds[1]

    def for_eval(self) -> tuple[Step, ...]:
        return ()


def _checked_ranges(name: str, given: Any) -> tuple[tuple[float, ...], ...]:
    listed = given.tolist() if isinstance(given, np.ndarray) else given
    is_list = isinstance(listed, list | tuple) and any(isinstance(item, list | tuple) for item in listed)
    ranges = tuple(arguments.numbers(name, item) for item in (listed if is_list else [listed]))
    if any(len(pair) != 2 or not 0 <= pair[0] <= pair[1] for pair in ranges):
        raise ValueError(f"{name} must be (low, high) with 0 <= low <= high, or a list of those, got {given!r:.200}")
    return ranges


def _candidates(size: Pairs, scales: Floats, ratios: Floats, draw: Floats) -> tuple[Floats, Floats]:
    """(2, images, trials) starts and sizes, in whole pixels."""
    scale, whole = np.maximum(between(scales, draw[:, 0]), 1e-9), size.T[..., None]
    ratios = ratios * whole[0] / whole[1]
    stretch = np.sqrt(between((np.maximum(ratios[0], scale**2), np.minimum(ratios[1], scale**-2)), draw[:, 1]))
    shares = np.minimum((scale / stretch, scale * stretch), 1)
    return np.floor((1 - shares) * draw[:, 2:].swapaxes(0, 1) * whole), np.maximum(np.floor(shares * whole), 1)


def _any_of_each(flags: NDArray[np.bool_], owners: NDArray[np.int64], count: int) -> NDArray[np.bool_]:
    """(images, trials), from (boxes, trials). An image without boxes takes any crop."""
    found, (images, firsts) = np.ones((count, flags.shape[1]), bool), np.unique(owners, return_index=True)
    if len(images):
        found[images] = np.logical_or.reduceat(flags, firsts)
    return found
