"""What a loaded Pillow image holds: samples, opacity and orientation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.depth import Samples
from pixfeed.decoding.options import check_size
from pixfeed.decoding.pillow_memory import copy_of
from pixfeed.decoding.private_pillow import Image
from pixfeed.errors import DecodeError

ORIENTATION, BITS_PER_SAMPLE, PHOTOMETRIC, PLANAR_CONFIGURATION, SAMPLE_FORMAT = 274, 258, 262, 284, 339  # TIFF tags
_UNSIGNED, _SIGNED = 1, 2


@dataclass(frozen=True, slots=True)
class Raster:
    """A decoded file before the options apply. `opacity` is (h, w, 1), or None where absent or not asked for."""

    samples: Samples
    opacity: NDArray[np.uint8] | None = None
    orientation: int = 1
    is_turned: bool = False  # the decoder has applied the orientation already


def read_image(image: Image.Image, needs_opacity: bool) -> Raster:
    """Read an image of the caller's, which loads it, as any use does, and changes nothing else."""
    check_size(*image.size)
    if 0 in image.size:
        raise DecodeError(f"is empty: it has {image.width} x {image.height} pixels")
    try:
        image.load()
        # Some releases of Pillow write transparency into the palette of the image that they convert.
        samples, opacity = contents_of(image.copy() if image.mode == "P" else image, needs_opacity)
    except Exception as error:
        raise DecodeError(f"cannot be loaded by Pillow ({str(error) or type(error).__name__})") from error
    return Raster(samples, opacity, orientation_of(image))


def orientation_of(image: Image.Image) -> int:
    """The turn that `ImageOps.exif_transpose` would make, and none where the metadata is damaged."""
    try:
        tag = image.getexif().get(ORIENTATION)
        return int(tag) if tag is not None and tag in range(1, 9) else 1
    except Exception:
        return 1


def unturned(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """A view of upright `pixels` as a file with this orientation stores them."""
    flipped = pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    return flipped.swapaxes(0, 1) if orientation > 4 else flipped


def contents_of(
    image: Image.Image, needs_opacity: bool, stored: NDArray[Any] | None = None
) -> tuple[Samples, NDArray[np.uint8] | None]:
    """The samples and opacity of a loaded image. `stored` is its memory, where that is an array already."""
    mode = image.mode
    transparent = needs_opacity and image.has_transparency_data
    if mode in ("I", "F") or mode.startswith("I;16") or (mode == "L" and not transparent):
        values = copy_of(image) if stored is None else stored
        key = image.info.get("transparency") if transparent else None
        return _grey_samples(image, values), None if key is None else keyed_opacity(values, key)

    if mode == "La":
        image = image.convert("LA")
    is_grey = mode in ("1", "L", "LA", "La")
    if transparent or mode == "RGBa" or (mode == "P" and image.has_transparency_data):
        usable = ["RGBA"]
    else:
        usable = ["L", "LA"] if is_grey else ["RGB", "RGBA", "RGBX"]
    if mode not in usable:
        image, stored = image.convert(usable[0]), None
    pixels = copy_of(image) if stored is None else stored
    return Samples(pixels[..., : 1 if is_grey else 3]), pixels[..., 3:] if transparent else None


def keyed_opacity(values: NDArray[Any], key: int | tuple[int, ...]) -> NDArray[np.uint8]:
    """The opacity of an image in which one stored value or colour is transparent."""
    opaque = (values != np.array(key)).any(axis=2, keepdims=True)
    return np.where(opaque, np.uint8(255), np.uint8(0))


def _grey_samples(image: Image.Image, values: NDArray[Any]) -> Samples:
    """Recover what Pillow's modes forget: a TIFF's sign, bit count and polarity, and a PGM's depth."""
    if image.format == "PPM" and image.mode == "I":
        return Samples(values.astype(np.uint16))
    tags = getattr(image, "tag_v2", None)
    if tags is None:
        return Samples(values)
    bits, kind = tags.get(BITS_PER_SAMPLE, (1,))[0], tags.get(SAMPLE_FORMAT, (_UNSIGNED,))[0]
    if kind == _SIGNED and bits < 32:
        values = values.astype(f"i{bits // 8}")
    elif kind == _UNSIGNED and bits == 32:
        values = values.view(np.uint32)
    # Pillow inverts only up to 8 bits.
    return Samples(values, (0, 4095) if bits == 12 else None, white_is_zero=bits > 8 and tags.get(PHOTOMETRIC) == 0)
