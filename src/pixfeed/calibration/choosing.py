"""Which images calibrate."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.calibration.loading import single_pass
from pixfeed.errors import DataError
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source
from pixfeed.sources.labels import are_class_numbers

Indices = NDArray[np.int64]
TRIED_AT_LEAST = 16


def spread_order(data: Source, seed: int) -> Indices:
    """Every index, so that any first part is a fair sample: one of each class, then each class by its share."""
    total = len(data)
    groups = data.labels if are_class_numbers(data.labels) else np.zeros(total, np.int64)
    # NumPy keeps a bit generator's raw stream the same in every release, but not `permutation`.
    draws, lots = np.random.PCG64(seed).random_raw((2, total))
    by_class = np.lexsort((draws, groups))
    _, firsts, sizes = np.unique(groups[by_class], return_index=True, return_counts=True)
    # Adams's rule: a class's k-th image, from 0, is due at k / size.
    due = (np.arange(total) - np.repeat(firsts, sizes)) / np.repeat(sizes, sizes)
    order: Indices = by_class[np.lexsort((lots, due))].astype(np.int64)
    return order


def first_readable(data: Source, recipe: Recipe, order: Indices, count: int, threads: int | None) -> Indices:
    """The first `count` of `order` that can be decoded, or as many as there are."""
    found, tried = order[:0], 0
    while len(found) < count and tried < len(order):
        part = order[tried : tried + max(count - len(found), TRIED_AT_LEAST)]
        tried += len(part)
        with single_pass(data[part], recipe, 1, threads, "skip") as loader:
            try:
                found = np.concatenate([found, *(part[batch.indices] for batch in loader)])
            except DataError:
                if len(loader.skipped) < len(part):
                    raise
    return found[:count]
