"""Everything that the fast paths leave, as 8-bit pixels. Errors hold only the predicate: "is empty"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.depth import levels_of
from pixfeed.decoding.options import DecodeOptions
from pixfeed.decoding.pillow_files import read_file
from pixfeed.decoding.pillow_memory import blank, core_over
from pixfeed.decoding.private_pillow import Image
from pixfeed.decoding.raster import Raster, read_image, unturned


@dataclass(frozen=True, slots=True)
class Picture:
    """`pixels` is uint8 (h, w, c) with c 1, 3 or 4 and any strides. The EXIF `orientation`, 1–8, is still to apply."""

    pixels: NDArray[np.uint8]
    orientation: int = 1
    stated_orientation: int = 1  # the file's, even if it has been applied or is to be ignored


def decode_with_pillow(data: bytes | memoryview, options: DecodeOptions, *, alpha: bool = False) -> Picture:
    """Decode a file's first picture. With `alpha`, transparency that no background fills is a fourth channel."""
    return _picture(read_file(bytes(data), options, _needs_opacity(options, alpha)), options)


def picture_of(image: Image.Image, options: DecodeOptions, *, alpha: bool = False) -> Picture:
    """Like `decode_with_pillow`, for an image that the caller has opened. The pixels are a copy."""
    return _picture(read_image(image, _needs_opacity(options, alpha)), options)


def picture_of_array(pixels: NDArray[np.uint8], options: DecodeOptions, *, alpha: bool = False) -> Picture:
    """The same for a grey, RGB or RGBA array of the shape (h, w, c)."""
    return picture_of(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), options, alpha=alpha)


def _needs_opacity(options: DecodeOptions, alpha: bool) -> bool:
    return alpha or options.background is not None


def _picture(raster: Raster, options: DecodeOptions) -> Picture:
    pixels = levels_of(raster.samples, options.value_range)
    if raster.opacity is not None:
        is_grey = pixels.shape[2] == 1
        pixels = _interleaved(pixels, raster.opacity)
        if options.background is not None:
            stays_grey = is_grey and len(set(options.background)) == 1
            pixels = _flattened(pixels, options.background)[..., : 1 if stays_grey else 3]
    if raster.is_turned:
        return Picture(pixels if options.exif else unturned(pixels, raster.orientation), 1, raster.orientation)
    return Picture(pixels, raster.orientation if options.exif else 1, raster.orientation)


def _interleaved(colour: NDArray[np.uint8], opacity: NDArray[Any]) -> NDArray[np.uint8]:
    whole = colour.base
    if whole is opacity.base and isinstance(whole, np.ndarray) and colour.strides == whole.strides:
        return whole  # both are still views of Pillow's RGBA
    rgba = np.empty((*colour.shape[:2], 4), np.uint8)
    for channel in range(3):  # NumPy is several times slower with a short inner loop
        rgba[..., channel] = colour[..., channel % colour.shape[2]]
    rgba[..., 3:] = opacity
    return rgba


def _flattened(rgba: NDArray[np.uint8], background: tuple[int, int, int]) -> NDArray[np.uint8]:
    box = (0, 0, rgba.shape[1], rgba.shape[0])
    flat = blank("RGB", box[2:])
    canvas, layer = core_over(flat, "RGB"), core_over(rgba, "RGBA")
    canvas.paste(background, box)
    canvas.paste(layer, box, layer)
    return flat
