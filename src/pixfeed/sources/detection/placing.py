"""One sample's boxes in pixels, which takes its image's header."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.sources.base import Source
from pixfeed.sources.contents import contents


def upright_boxes(source: Source, index: int) -> NDArray[np.float64]:
    """The (k, 4) corners in pixels of the upright picture."""
    indices = np.array([index], np.int64)
    annotations = source.annotations(indices)
    if annotations is None or not len(annotations.labels):
        return np.zeros((0, 4))
    try:
        height, width, orientation = frame_of(source, index)
    except DecodeError as error:
        raise DecodeError(f"{source.key(index)} {error}.") from None
    corners, faults = annotations.place(np.array([[height, width]]), np.array([orientation]))
    if faults:
        raise DataError(f"{source.key(index)} {faults[0]}.")
    return corners


def frame_of(source: Source, index: int) -> tuple[int, int, int]:
    """A sample's upright height and width, and its EXIF orientation."""
    from pixfeed.decoding.options import DecodeOptions
    from pixfeed.decoding.pillow_files import read_file
    from pixfeed.decoding.pillow_formats import format_of, open_as
    from pixfeed.decoding.raster import orientation_of

    [(_, data)] = contents(source.locate(np.array([index], np.int64)), 1)
    if not isinstance(data, bytes):
        raise data if isinstance(data, DecodeError) else DecodeError("is an array, and has no header")
    if format_of(data) == "JPEG":
        with suppress(Exception):  # Decoding says what is wrong.
            image = open_as("JPEG", data)
            orientation = orientation_of(image)
            return *(image.size if orientation > 4 else image.size[::-1]), orientation
    raster = read_file(data, DecodeOptions(), False)  # Other formats may keep their EXIF after the pixels.
    height, width = raster.samples.values.shape[:2]
    is_swapped = raster.orientation > 4 and not raster.is_turned
    return *((width, height) if is_swapped else (height, width)), raster.orientation
