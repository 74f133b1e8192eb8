"""Epochs in which some samples come more often than others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources import Source
from pixfeed.sources.labels import NO_LABEL, are_class_numbers


def checked_weights(weights: Any, data: Source) -> NDArray[np.float64]:
    """A copy, scaled so that the largest is 1. "balanced" gives every class the same total."""
    if isinstance(weights, str):
        if weights != "balanced":
            raise ValueError(f'weights must be "balanced" or one number for each sample, got {weights!r:.40}')
        return _balanced(data)
    try:
        values = np.asarray(weights, np.float64)
    except TypeError, ValueError:
        raise TypeError(f'weights must be "balanced" or one number for each sample, got {weights!r:.60}') from None
    if values.shape != (len(data),):
        raise ValueError(
            f"weights has the shape {values.shape} for {len(data):,} samples. "
            "For one weight a class, pass np.asarray(weights)[data.labels]"
        )
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise ValueError(f"weights must be finite and not negative, and that of sample {bad[0]} is {values[bad[0]]}")
    if not values.any():
        raise ValueError("weights are all 0, so no sample could be drawn")
    scaled: NDArray[np.float64] = values / values.max()
    return scaled


def _balanced(data: Source) -> NDArray[np.float64]:
    if data.has_boxes or not are_class_numbers(data.labels):
        raise ValueError('weights="balanced" needs one class for each sample. Pass one weight for each sample instead')
    if len(missing := np.flatnonzero(data.labels == NO_LABEL)):
        raise ValueError(
            f'weights="balanced" needs a class for each sample, and {data.key(int(missing[0]))} has none. '
            "Leave such samples out, or pass one weight for each sample"
        )
    _, classes, counts = np.unique(data.labels, return_inverse=True, return_counts=True)
    weights: NDArray[np.float64] = counts.min() / counts[classes]
    return weights


def drawn(weights: NDArray[np.float64], shuffled: NDArray[np.int64], count: int, offset: float) -> NDArray[np.int64]:
    """`count` samples, each as often as its weight asks, rounded up or down. A sample's repeats stand together.

    The weights are laid end to end and met by evenly spaced points. Independent draws would miss 37% of equal weights.
    """
    shuffled = shuffled[weights[shuffled] > 0]
    ends = weights[shuffled].cumsum()
    points = (np.arange(count) + offset) * (ends[-1] / count)
    chosen: NDArray[np.int64] = shuffled[np.searchsorted(ends[:-1], points, side="right")]
    return chosen
