"""Caffe's `.binaryproto` files: one BlobProto, usually a mean image."""

import math
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.formats.binary import MAX_DIMENSIONS, FilePath, damaged, is_plausible, read_file, write_file
from pixfeed.formats.caffe_messages import new_message, parse_message

# There is no magic number, but a blob starts with the tag of one of its fields.
FIRST_BYTES = tuple(bytes([tag]) for tag in b"\x08\x10\x18\x20\x2a\x2d\x32\x3a\x41\x42\x4a")

_LEGACY_AXES = ("num", "channels", "height", "width")


def read_blob(path: FilePath) -> NDArray[Any]:
    """The blob's values in its own shape: float64 if it has `double_data`, else float32."""
    blob = parse_message("BlobProto", read_file(path), path)
    if any(blob.HasField(axis) for axis in _LEGACY_AXES):
        shape = tuple(getattr(blob, axis) for axis in _LEGACY_AXES)
    elif blob.HasField("shape"):
        shape = tuple(blob.shape.dim[: MAX_DIMENSIONS + 1])
    else:
        raise damaged(path, "is a Caffe blob without a shape")
    values, dtype = (blob.double_data, np.float64) if blob.double_data else (blob.data, np.float32)
    if not is_plausible(shape) or math.prod(shape) != len(values):
        raise damaged(path, f"declares the shape {reprlib.repr(shape)}, but holds {len(values):,} values")
    return np.array(values, dtype).reshape(shape)


def write_blob(path: FilePath, image: NDArray[Any]) -> None:
    """Write a `(C, H, W)` array in float32, with the same fields as Caffe's `compute_image_mean`."""
    if image.ndim != 3:
        raise ValueError(f"A mean blob has the shape (C, H, W), got {image.shape}")
    blob = new_message("BlobProto", **dict(zip(_LEGACY_AXES, (1, *image.shape), strict=True)))
    for plane in image:
        blob.data.extend(plane.ravel().tolist())
    write_file(path, blob.SerializeToString())
