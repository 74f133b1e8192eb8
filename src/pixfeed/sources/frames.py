"""The frame in which a sample's boxes lie, which its image's header tells."""

from contextlib import suppress

from pixfeed.errors import DecodeError
from pixfeed.sources.contents import contents
from pixfeed.sources.stored import Stored


def frame_of(stored: Stored) -> tuple[int, int, int]:
    """One sample's upright height and width, and its EXIF orientation."""
    from pixfeed.decoding.options import DecodeOptions
    from pixfeed.decoding.pillow_files import read_file
    from pixfeed.decoding.pillow_formats import format_of, open_as
    from pixfeed.decoding.raster import orientation_of

    [(_, data)] = contents(stored, 1)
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
