"""What follows the images of a loader: boxes and masks."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.padding import size_axes
from pixfeed.loader.pool import Pool
from pixfeed.recipe.mosaic import mosaic_of
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.tracking import Tracker
from pixfeed.sources import NO_LABEL, Source


def check_targets(recipe: Recipe, data: Source) -> None:
    """Raise if the recipe would make the source's boxes, masks or labels wrong."""
    recipe.check_boxes(data.annotations(np.zeros(1, np.int64)) is not None)
    if data.masks:
        recipe.check_masks()
    if not (mosaic := mosaic_of(recipe.steps)):
        return
    if not data.masks and (data.labels != NO_LABEL).any():
        raise ValueError(
            f"{mosaic} joins four images, and a label would describe only one. "
            "Load a set with boxes or masks, or open this one with labels=False"
        )
    if (blocks := data.blocks()) is not None and len(np.unique(blocks)) < len(data):
        raise ValueError(
            f"{mosaic} takes images from all over the data, and {data.origin} is read in large blocks. "
            "Keep the images as files, or in local tar or RecordIO shards"
        )


def reads_other_files(recipe: Recipe, data: Source) -> bool:
    """Whether a result depends on more than the source's `digest` of its sample covers."""
    return bool(data.masks or mosaic_of(recipe.steps))


class Trackers:
    """Makes the tracker of each block of at most `samples`. `shape` is that of every image, if it is known."""

    def __init__(self, data: Source, recipe: Recipe, shape: tuple[int, ...] | None, samples: int) -> None:
        self._data, self._recipe, self._pool = data, recipe, None
        if data.masks and shape:
            self._pool = Pool((samples, *shape[size_axes(recipe.layout)]), data.masks.dtype)

    def of(self, indices: NDArray[np.int64], in_flight: int) -> Tracker | None:
        """`in_flight` earlier blocks are still to be delivered."""
        if not (masks := self._data.masks):
            return Tracker.of(self._data, indices, self._recipe)
        from pixfeed.rendering.masks import MaskTracker

        out = self._pool.take(in_flight) if self._pool else None
        follower = MaskTracker(masks.take(indices), self._recipe.decoding.exif, out)
        return Tracker.of(self._data, indices, self._recipe, follower)
