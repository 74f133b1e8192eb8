"""Steps for training detectors, with torchvision's arguments and distributions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import Floats
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.resizing import Resize
from pixfeed.recipe.step import Step

OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
MAX_ROUNDS = 100  # of picking an overlap. torchvision never gives up, and hangs on an image that no crop suits.
MAX_TRIALS, MAX_ZOOM = 1000, 100


@dataclass(frozen=True, repr=False)
class RandomZoomOut(Filling):
    """With probability `p`, put the image at a random place on a canvas whose sides are `side_range` times its own."""

    fill: Fill = 0
    side_range: tuple[float, float] = (1.0, 4.0)
    p: float = 0.5
    varies_size = True
    is_random = True

    def __post_init__(self) -> None:
        low, high = arguments.interval("side_range", self.side_range)
        if low < 1 or high > MAX_ZOOM:
            raise ValueError(f"side_range must lie within 1 and {MAX_ZOOM}, got {self.side_range!r}")
        self._keep(fill=arguments.numbers("fill", self.fill), side_range=(low, high), p=arguments.probability(self.p))

    def plan(self, plan: Plan, draws: Draws) -> None:
        (low, high), draw = self.side_range, draws.uniform(4)
        zoom = np.where(draw[:, :1] < self.p, low + (high - low) * draw[:, 1:2], 1)
        added = (plan.size * zoom).astype(np.int64) - plan.size
        before = (added * draw[:, 2:]).astype(np.int64)
        plan.pad(before, added - before, "constant", self.fill)  # type: ignore[arg-type]

    def for_eval(self) -> tuple[Step, ...]:
        return ()


@dataclass(frozen=True, repr=False)
class RandomIoUCrop(Step):
    """Pick one of `sampler_options`, and find a crop whose intersection over union with a box is at least that.

    Only boxes whose centre is in the crop count, and the others are dropped. An option of 1 leaves the image whole.
    After `trials` crops that fail, another option is picked.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40
    needs_boxes = varies_size = True
    is_random = True

    def __post_init__(self) -> None:
        for name in ("scale", "aspect_ratio"):
            names = f"min_{name}", f"max_{name}"
            given = tuple(arguments.number(name, getattr(self, name)) for name in names)
            self._keep(**dict(zip(names, arguments.interval(f"({', '.join(names)})", given), strict=True)))
        if self.max_scale > 1:
            raise ValueError(f"max_scale must be at most 1, got {self.max_scale}. RandomZoomOut goes beyond the image")
        if self.sampler_options is not None:
            self._keep(sampler_options=arguments.numbers("sampler_options", self.sampler_options))
        self._keep(trials=arguments.whole_number("trials", self.trials, 1, MAX_TRIALS))

    def plan(self, plan: Plan, draws: Draws) -> None:
        if not (boxes := plan.boxes):
            return
        options, start, size = np.array(self.sampler_options or OVERLAPS), np.zeros_like(plan.size), plan.size.copy()
        is_open, is_cropped = np.bincount(boxes.owners, minlength=len(size)) > 0, np.zeros(len(size), bool)
        for _ in range(MAX_ROUNDS):
            overlaps = options[(draws.uniform(1)[:, 0] * len(options)).astype(np.int64)]
            is_open &= overlaps < 1
            if not is_open.any():
                break
            rows = is_open.nonzero()[0]
            draw = draws.uniform(4 * self.trials, rows).reshape(len(rows), 2, 2, self.trials)
            starts, sizes, fits = self._candidates(size[rows], draw)
            own = boxes.only(is_open[boxes.owners])
            fits &= _best_overlaps(own.corners, rows.searchsorted(own.owners), starts, sizes) >= overlaps[rows, None]
            found = np.flatnonzero(fits.any(axis=1))
            rows, trial = rows[found], fits[found].argmax(axis=1)
            start[rows], size[rows] = starts[found, :, trial], sizes[found, :, trial]
            is_open[rows], is_cropped[rows] = False, True
        centres = (boxes.corners[:, 1::-1] + boxes.corners[:, :1:-1]) / 2 - start[boxes.owners]
        plan.boxes = boxes.only(
            ((centres > 0) & (centres < size[boxes.owners])).all(axis=1) | ~is_cropped[boxes.owners]
        )
        plan.crop(start, size)

    def _candidates(self, size: Pairs, draw: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """(images, 2, trials) starts and sizes, and which of them have an aspect that is allowed."""
        sizes = np.floor(size[..., None] * (self.min_scale + (self.max_scale - self.min_scale) * draw[:, 0]))
        aspects = sizes[:, 1] / np.maximum(sizes[:, 0], 1)
        fits = (self.min_aspect_ratio <= aspects) & (aspects <= self.max_aspect_ratio)
        return np.floor((size[..., None] - sizes) * draw[:, 1]), sizes, fits

    def for_eval(self) -> tuple[Step, ...]:
        return ()


def _best_overlaps(corners: Floats, owners: NDArray[np.int64], starts: Floats, sizes: Floats) -> Floats:
    """(images, trials): the best among the boxes whose centre the crop holds, or -inf. Every image has a box."""
    firsts, lasts = starts[owners], (starts + sizes)[owners]
    lows, highs = corners[:, 1::-1, None], corners[:, :1:-1, None]
    centres, sides = (lows + highs) / 2, np.minimum(highs, lasts) - np.maximum(lows, firsts)
    holds = (firsts < centres) & (centres < lasts)
    holds, shared = holds[:, 0] & holds[:, 1], sides[:, 0] * sides[:, 1]
    union = (sizes[:, 0] * sizes[:, 1])[owners] + (highs - lows).prod(axis=1) - shared
    overlaps = np.divide(shared, union, out=np.full_like(shared, -np.inf), where=holds)
    return np.maximum.reduceat(overlaps, owners.searchsorted(np.arange(len(starts))))


@dataclass(frozen=True, repr=False)
class RandomShortestSize(Step):
    """Resize the shorter side to one of `min_size`, or less if the longer would then pass `max_size`."""

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: str = "bilinear"
    antialias: bool = True
    varies_size = True

    def __post_init__(self) -> None:
        sizes = np.ravel(list(self.min_size) if isinstance(self.min_size, range) else self.min_size).tolist()
        if not sizes:
            raise ValueError("min_size must hold at least one size")
        self._keep(min_size=arguments.lengths("min_size", sizes, (len(sizes),)))
        if self.max_size is not None:
            self._keep(max_size=arguments.whole_number("max_size", self.max_size, 1, arguments.MAX_LENGTH))
        self._keep(**arguments.resampling(self.interpolation, self.antialias))

    @property
    def is_random(self) -> bool:
        return np.size(self.min_size) > 1

    def plan(self, plan: Plan, draws: Draws) -> None:
        choices = np.array(self.min_size)
        scale = choices[(draws.uniform(1) * len(choices)).astype(np.int64)] / plan.size.min(axis=1, keepdims=True)
        if self.max_size:
            scale = np.minimum(scale, self.max_size / plan.size.max(axis=1, keepdims=True))
        plan.resize(np.maximum((plan.size * scale).astype(np.int64), 1), self.interpolation, self.antialias)

    def for_eval(self) -> tuple[Step, ...]:
        """The largest size, as DETR evaluates."""
        size = int(np.max(self.min_size))
        shorter = size if size < (self.max_size or np.inf) else None
        return (Resize(shorter, self.interpolation, self.max_size, self.antialias),)


@dataclass(frozen=True, repr=False)
class SanitizeBoundingBoxes(Step):
    """Drop the boxes that, at this place in the recipe, have a side below `min_size` or an area below `min_area`."""

    min_size: float = 1.0
    min_area: float = 1.0

    def __post_init__(self) -> None:
        self._keep(**{name: arguments.not_negative(name, given) for name, given in self.arguments().items()})

    def plan(self, plan: Plan, draws: Draws) -> None:
        if boxes := plan.boxes:
            sides = boxes.corners[:, 2:] - boxes.corners[:, :2]
            plan.boxes = boxes.only((sides.min(axis=1) >= self.min_size) & (sides.prod(axis=1) >= self.min_area))

    def for_eval(self) -> tuple[Step, ...]:
        """Small objects count in a score."""
        return ()
