"""HEIC through pillow-heif's own interface, so that no plugin is registered with the program's Pillow."""

from typing import Any

import numpy as np

from pixfeed.decoding.options import check_size
from pixfeed.decoding.private_pillow import Image
from pixfeed.decoding.raster import Raster, contents_of, unturned
from pixfeed.extras import require


def read_heic(data: bytes, needs_opacity: bool) -> Raster:
    """Decode the primary picture. libheif turns it as the container says; the EXIF tag only repeats that."""
    file = require("pillow_heif", extra="heic", purpose="Reading HEIC").open_heif(data, remove_stride=False)
    primary = file[file.primary_index]
    check_size(*primary.size)
    pixels = primary.data  # decoding can change the size
    image = Image.frombytes(primary.mode, primary.size, pixels, "raw", primary.mode, primary.stride)
    return Raster(*contents_of(image, needs_opacity), _applied_orientation(primary), is_turned=True)


def _applied_orientation(picture: Any) -> int:
    stored = upright = np.arange(6).reshape(2, 3)
    for kind, amount, *_ in picture._c_image.transformations:
        if kind == "irot":
            upright = np.rot90(upright, amount // 90)
        elif kind == "imir":
            upright = np.flip(upright, axis=amount)
    return next(turn for turn in range(1, 9) if np.array_equal(unturned(upright, turn), stored))
