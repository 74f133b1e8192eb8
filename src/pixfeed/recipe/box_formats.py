"""The usual ways of writing a box, and the way from a result back to its source."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import Floats, warped

FORMATS = ("xyxy", "xywh", "cxcywh")


def checked_boxes(boxes: Any) -> Floats:
    """A copy of a list, an array or a tensor of (n, 4) numbers."""
    if hasattr(boxes, "detach"):  # NumPy can take neither gradients, nor a device's memory, nor bfloat16.
        boxes = boxes.detach().cpu().float()
    array = np.asarray(boxes).astype(np.float64)
    if array.shape != (0,) and (array.ndim != 2 or array.shape[1] != 4):
        raise ValueError(f"An image's boxes have the shape (n, 4), got {array.shape}. Leave out scores and labels")
    return array.reshape(-1, 4)


def malformed(corners: Floats) -> NDArray[np.bool_]:
    """For each box, whether a corner is not finite or they are the wrong way round."""
    return ~np.isfinite(corners).all(axis=1) | (corners[:, 2:] < corners[:, :2]).any(axis=1)


def written(corners: NDArray[Any], format: str, sizes: Any = None) -> NDArray[np.float32]:
    """(n, 4) corners in `format`, and as fractions if there are `sizes`: one (height, width), or one for each box."""
    format, corners = arguments.choice("format", format, FORMATS), corners.astype(np.float64)
    if sizes is not None:
        corners /= np.asarray(sizes)[..., (1, 0, 1, 0)]
    if format != "xyxy":
        corners[:, 2:] -= corners[:, :2]
    if format == "cxcywh":
        corners[:, :2] += corners[:, 2:] / 2
    return corners.astype(np.float32)


def corners_of(boxes: Any, format: str, size: Any = None) -> Floats:
    """The reverse of `written`."""
    format, corners = arguments.choice("format", format, FORMATS), checked_boxes(boxes)
    if format == "cxcywh":
        corners[:, :2] -= corners[:, 2:] / 2
    if format != "xyxy":
        corners[:, 2:] += corners[:, :2]
    return corners if size is None else corners * np.asarray(size)[..., (1, 0, 1, 0)]


def on_source(corners: Floats, matrix: Floats, source_size: Any) -> Floats:
    """Undo one image's `Plan.matrices`, and clip. No box is dropped, so that scores stay beside theirs."""
    inverse: Any = np.linalg.inv(matrix)
    inside: Floats = warped(corners, inverse[None, :2]).clip(0, np.asarray(source_size)[[1, 0, 1, 0]])
    return inside
