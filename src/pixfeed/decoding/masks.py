"""Mask files as the numbers that they store. Errors hold only the predicate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.pillow_files import load, packing_of, reporting
from pixfeed.decoding.pillow_formats import format_of, open_as
from pixfeed.decoding.pillow_memory import copy_of
from pixfeed.decoding.raster import orientation_of, unturned
from pixfeed.errors import DecodeError

_STRETCHES = {"L;2": 85, "L;4": 17}  # by which Pillow fills 8 bits


def decode_mask(data: bytes) -> tuple[NDArray[Any], int]:
    """(h, w) grey values or palette indices, and the EXIF orientation that is still to apply."""
    if (name := format_of(data)) in ("JPEG", "HEIC"):
        raise DecodeError(f"is a {name} file, whose compression changes class numbers. Save the masks as PNG")
    with reporting(name, data):
        image = open_as(name, data)
        stretch = _STRETCHES.get(packing_of(image)) if name in ("PNG", "TIFF") else None
        turned_by = orientation_of(image) if name == "TIFF" else None  # Loading turns a TIFF, and forgets that.
        if (values := load(image)) is None:
            values = np.asarray(image)[..., None] != 0 if image.mode == "1" else copy_of(image)
    if image.mode == "F":
        raise DecodeError("holds floats, and not class numbers")
    if len(image.getbands()) > 2 and ((values[..., 0] != values[..., 1]) | (values[..., 0] != values[..., 2])).any():
        raise DecodeError("is in colour. Save the masks as class numbers: grey, or with a palette")
    mask = values[..., 0] // stretch if stretch else values[..., 0]
    return (unturned(mask, turned_by), turned_by) if turned_by else (mask, orientation_of(image))
