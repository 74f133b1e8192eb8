"""Puts images of different sizes into one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments


def pad_multiple(pad: Any) -> int:
    """What the sides of a padded batch are multiples of, or 0 for no padding."""
    return int(pad) if isinstance(pad, bool | np.bool_) else arguments.whole_number("pad", pad, 1, 1024)


def size_axes(layout: str) -> slice:
    """Where an image's shape has its height and width."""
    return slice(1, 3) if layout == "CHW" else slice(0, 2)


def padded(images: Sequence[NDArray[Any]], layout: str, multiple: int, fill: int = 0) -> NDArray[Any]:
    """Each image at the top left, and `fill` below it and to its right."""
    shape, axes = np.array([image.shape for image in images], np.int64).max(axis=0), size_axes(layout)
    shape[axes] += -shape[axes] % multiple
    if isinstance(images, np.ndarray) and images.shape[1:] == tuple(shape):
        return images
    batch = np.zeros((len(images), *shape), images[0].dtype)
    if fill:
        batch.fill(fill)
    for room, image in zip(batch, images, strict=True):
        room[tuple(map(slice, image.shape))] = image
    return batch


def batch_of_masks(masks: Sequence[NDArray[Any]], multiple: int, ignore: int) -> NDArray[Any]:
    """(H, W) masks in one array, padded as their images are."""
    return padded(masks, "HWC", multiple or 1, ignore)
