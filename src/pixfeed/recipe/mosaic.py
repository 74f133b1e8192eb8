"""YOLO's mosaic: where four photos go. Pairs are (rows, columns)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import Floats
from pixfeed.recipe.draws import Draws, Keys, between
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.resizing import Letterbox
from pixfeed.recipe.step import Size, Step

MAX_SIZE, MAX_SCALE = 4096, 16
# The share of each photo that lies before the point where they meet. The sample's own is at the top left.
ANCHORS = np.array([(1.0, 1.0), (1, 0), (0, 1), (0, 0)])
MIN_SIDE, MIN_SHARE, MAX_ASPECT = 2, 0.1, 100  # of the boxes that Ultralytics keeps


@dataclass(frozen=True, repr=False)
class Mosaic(Filling):
    """With probability `p`, join the image and three others of the data set, as Ultralytics does. It comes first.

    Each has its longer side at `size`, and they meet at a random point of a canvas twice as large. That is zoomed by
    `scale` and shifted by ± `translate` of `size`, and the result is its middle `crop`, by default `size`. Boxes of
    which little is left are dropped, unless `keep_slivers`.
    """

    size: int
    p: float = 1.0
    scale: Sequence[float] = (0.5, 1.5)
    translate: float = 0.1
    crop: int | None = None
    fill: Fill = 114
    interpolation: str = "bilinear"
    antialias: bool = False
    keep_slivers: bool = False
    is_random = True

    def __post_init__(self) -> None:
        self._keep(size=arguments.whole_number("size", self.size, 1, MAX_SIZE), p=arguments.probability(self.p))
        if np.ndim(self.scale) == 0:
            raise ValueError(f"scale must be (low, high), got {self.scale!r}. Ultralytics' 0.5 is (0.5, 1.5)")
        self._keep(scale=arguments.interval("scale", self.scale), fill=arguments.numbers("fill", self.fill))
        if not self.scale[0] or self.scale[1] > MAX_SCALE:
            raise ValueError(f"scale must be above 0 and at most {MAX_SCALE}, got {self.scale!r}")
        self._keep(translate=arguments.number("translate", self.translate))
        if not 0 <= self.translate <= 1:
            raise ValueError(f"translate must be a share from 0 to 1, got {self.translate!r}")
        if self.crop is not None:
            self._keep(crop=arguments.whole_number("crop", self.crop, 1, 2 * MAX_SIZE))
        self._keep(interpolation=arguments.filter_name(self.interpolation))
        self._keep(**{name: arguments.flag(name, getattr(self, name)) for name in ("antialias", "keep_slivers")})

    @property
    def fixed_size(self) -> tuple[int, int]:
        return (self.crop or self.size,) * 2

    def output_size(self, size: Size, channels: str, count: int) -> Size:
        return self.fixed_size

    def for_eval(self) -> tuple[Step, ...]:
        return (Letterbox(self.size, self.fill, self.interpolation, self.antialias),)

    def plan(self, plan: Plan, draws: Draws) -> None:
        raise ValueError(f"{self} needs other images. Use a Loader or pf.preview, or recipe.for_eval() for one image")

    def tiles(self, keys: Keys) -> Tiles:
        draw, half, side = Draws(keys, 0).uniform(6), -(-self.size // 2), self.fixed_size[0]
        is_mosaic, zoom = draw[:, :1] < self.p, between(self.scale, draw[:, 1:2])
        centre = np.where(is_mosaic, np.floor(between((half, 2 * self.size - half), draw[:, 2:4])), self.size)
        meeting = (centre - self.size) * zoom + side / 2 + (2 * draw[:, 4:] - 1) * self.translate * self.size
        meeting = np.where(is_mosaic, np.rint(meeting), meeting)
        canvas = meeting[:, None] + np.rint(np.stack((-centre, 2 * self.size - centre), axis=1) * zoom[:, None])
        anchors = np.where(is_mosaic[:, None], ANCHORS, 0.5)
        is_needed = is_mosaic & np.where(ANCHORS, meeting[:, None] > 0, meeting[:, None] < side).all(axis=2)
        is_needed[:, 0] = True
        samples, corners = is_needed.nonzero()
        return Tiles(self, samples, corners, zoom[samples], meeting[samples], anchors[is_needed], canvas[samples])

    @staticmethod
    def partners(keys: Keys, corners: NDArray[np.int64], attempt: int, count: int) -> NDArray[np.int64]:
        """For each key, which of `count` samples goes into that corner."""
        draw = Draws(keys, 0).nested(attempt).uniform(len(ANCHORS))
        return (draw[np.arange(len(keys)), corners] * count).astype(np.int64)


class Tiles(Step):
    """The photos that may show in some mosaics, as a step that cuts out what does. Its keys are their numbers."""

    def __init__(
        self, mosaic: Mosaic, samples: Any, corners: Any, zoom: Floats, meeting: Floats, anchors: Floats, canvas: Floats
    ) -> None:
        self.mosaic, self.samples, self.corners = mosaic, samples, corners
        self.zoom, self.meeting, self.anchors, self.canvas = zoom, meeting, anchors, canvas
        # Known once they are planned. One that turns out not to show is a single pixel.
        self.places, self.shows = np.zeros((len(samples), 2), np.int64), np.zeros(len(samples), bool)

    def plan(self, plan: Plan, draws: Draws) -> None:
        mosaic, rows = self.mosaic, draws.keys.astype(np.int64)
        fitted = np.minimum(np.ceil(plan.size * (mosaic.size / plan.size.max(axis=1, keepdims=True))), mosaic.size)
        size = np.maximum(np.rint(fitted * self.zoom[rows]), 1).astype(np.int64)
        origin = np.floor(self.meeting[rows] - size * self.anchors[rows])
        canvas = self.canvas[rows] - origin[:, None]
        seen = self.canvas[rows].clip(0, mosaic.fixed_size[0]) - origin[:, None]
        seen = np.floor(seen.clip(0, size[:, None])).astype(np.int64)
        plan.resize(size, mosaic.interpolation, mosaic.antialias)
        shows = (seen[:, 1] > seen[:, 0]).all(axis=1)
        if boxes := plan.boxes:
            is_kept = shows[boxes.owners]
            if not mosaic.keep_slivers:
                is_kept &= _is_enough(boxes.corners, canvas[boxes.owners], seen[boxes.owners])
            plan.boxes = boxes.only(is_kept)
        start = seen[:, 0] * shows[:, None]
        plan.crop(start, np.where(shows[:, None], seen[:, 1] - start, 1))
        self.places[rows], self.shows[rows] = origin + start, shows

    def __repr__(self) -> str:
        return repr(self.mosaic)


def _is_enough(corners: Floats, canvas: Floats, seen: Any) -> Any:
    """Whether enough is `seen` of what boxes had on the `canvas`. Both are (boxes, first and last, 2)."""
    points = corners.reshape(-1, 2, 2)[..., ::-1]
    before, after = (np.diff(points.clip(part[:, :1], part[:, 1:]), axis=1)[:, 0] for part in (canvas, seen))
    short, long = after.min(axis=1), after.max(axis=1)
    return (short > MIN_SIDE) & (short * long > MIN_SHARE * before.prod(axis=1)) & (long < MAX_ASPECT * short)


def mosaic_of(steps: Sequence[Step]) -> Mosaic | None:
    return steps[0] if steps and isinstance(steps[0], Mosaic) else None


def check_comes_first(later_steps: Sequence[Step]) -> None:
    if any(isinstance(step, Mosaic) for step in later_steps):
        raise ValueError("Mosaic must be the first step of a recipe, and in no other step. It has its own size and p")
