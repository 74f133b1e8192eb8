"""One image with its boxes or its mask, and the way back from a model's predictions."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.box_formats import checked_boxes, corners_of, malformed, on_source, written
from pixfeed.recipe.boxes import Floats
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.masks import MaskTracker
from pixfeed.rendering.single import render_one
from pixfeed.rendering.tracking import Tracker
from pixfeed.sources.annotations import UNDECLARED, Annotations
from pixfeed.sources.mask_matching import checked_form
from pixfeed.sources.masks import IGNORE, Masks, array_fault
from pixfeed.sources.paths import absolute


@dataclass(frozen=True, slots=True, eq=False)
class Prepared:
    """What `Recipe.prepare` returns."""

    image: NDArray[Any]
    boxes: NDArray[np.float32]
    """(n, 4) corners in pixels of `image`."""
    kept: NDArray[np.int64]
    """(n,): each box's place among those that were given, to pick its label by."""
    size: tuple[int, int]
    """The height and width of `image`."""
    source_size: tuple[int, int]
    mask: NDArray[np.int64] | None
    """Of `size`, if one was given."""
    _matrix: Floats = field(repr=False)

    def to_source(
        self, boxes: Any, format: str = "xyxy", *, normalized: bool = False, to: str = "xyxy"
    ) -> NDArray[np.float32]:
        """Map (n, 4) predictions onto the source image: in pixels, clipped, and in the format `to`."""
        corners = corners_of(boxes, format, self.size if arguments.flag("normalized", normalized) else None)
        return written(on_source(corners, self._matrix, self.source_size), to)


def prepare(recipe: BaseRecipe, image: Any, boxes: Any, seed: int | None, mask: Any, ignore: int | None) -> Prepared:
    masks = _mask_tracker(recipe, mask, ignore)
    recipe.check_boxes(boxes is not None)
    corners = checked_boxes([] if boxes is None else boxes)
    is_wrong = malformed(corners)
    if is_wrong.any():
        place = int(is_wrong.argmax())
        raise ValueError(f"Box {place} is {corners[place].tolist()}. Give x1, y1, x2, y2, with x1 <= x2 and y1 <= y2")
    count, first = len(corners), np.zeros(1, np.int64)
    given = Annotations(
        np.array([0, count]), np.arange(count), corners.astype(np.float32), np.full((1, 2), UNDECLARED), first
    )
    tracker = Tracker(given, upright=True, reports=True, masks=masks)  # The boxes are in the recipe's own frame.
    result = render_one(recipe, image, seed, tracker)
    tracked = tracker.result(first)
    height, width = result.shape[1:] if recipe.layout == "CHW" else result.shape[:2]
    left, source_size = tracked.annotations, tuple(tracked.source_sizes[0].tolist())
    return Prepared(
        result,
        left.corners,
        left.labels,
        (height, width),
        source_size,
        masks.results[0] if masks else None,
        tracked.matrices[0],
    )


def _mask_tracker(recipe: BaseRecipe, mask: Any, ignore: int | None) -> MaskTracker | None:
    if mask is None:
        if ignore is not None:
            raise TypeError("ignore is the fill of a mask. Pass mask= too, or leave it out")
        return None
    recipe.check_masks()
    if isinstance(mask, str | os.PathLike):
        mask = str(absolute(mask))
    elif fault := array_fault(mask := np.asarray(mask)):
        raise ValueError(f"The mask {fault}")
    return MaskTracker(
        Masks.of([mask], *checked_form(IGNORE if ignore is None else ignore, "int64")), recipe.decoding.exif
    )
