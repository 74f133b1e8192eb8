"""Drives Pillow over a file's bytes, and recovers the stored samples where it would reduce or rescale them."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.depth import Samples
from pixfeed.decoding.heic import read_heic
from pixfeed.decoding.options import DecodeOptions
from pixfeed.decoding.pillow_formats import format_of, open_as
from pixfeed.decoding.pillow_memory import blank, copy_of, core_over
from pixfeed.decoding.private_pillow import ImageFile
from pixfeed.decoding.raster import PLANAR_CONFIGURATION, Raster, contents_of, keyed_opacity, orientation_of
from pixfeed.errors import DecodeError

# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_DEEP_COLOUR = re.compile(r"[A-Za-z]+;16[BLN]")
_DEEP_GREY_ALPHA = "LA;16B"  # which Pillow spreads over RGBA
_JPEG_2000_START, _JPEG_2000_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42


def read_file(data: bytes, options: DecodeOptions, needs_opacity: bool) -> Raster:
    """Decode the first picture in `data`, or raise a `DecodeError`."""
    name = format_of(data)
    with reporting(name, data):
        return read_heic(data, needs_opacity) if name == "HEIC" else _read(name, data, options, needs_opacity)


@contextmanager
def reporting(name: str, data: bytes) -> Iterator[None]:
    """Turn what Pillow raises on a file of this format into a `DecodeError`."""
    try:
        yield
    except DecodeError, ImportError:
        raise
    except Exception as error:  # plugins raise all kinds on bad bytes
        reason = " ".join(str(error).split()) or type(error).__name__
        if "truncated" in reason.lower():
            raise DecodeError(f"is cut short: its {name} data ends after {len(data):,} bytes") from error
        raise DecodeError(f"is damaged, cut short, or a kind of {name} that cannot be read ({reason})") from error


def _read(name: str, data: bytes, options: DecodeOptions, needs_opacity: bool) -> Raster:
    image = open_as(name, data)
    windowed = options.value_range is not None
    if name == "PNM" and (samples := _rescaled_pnm(image, data, windowed)) is not None:
        return Raster(samples)

    # Loading forgets the packing, and turns a TIFF and forgets its orientation.
    packing = packing_of(image) if name in ("PNG", "TIFF") else ""
    turned_by = orientation_of(image) if name == "TIFF" else None
    stored = load(image)
    samples, opacity = contents_of(image, needs_opacity, stored)

    if packing == _DEEP_GREY_ALPHA:
        samples = Samples(samples.values[..., :1])
    if len(image.getbands()) > 1 and _DEEP_COLOUR.fullmatch(packing):
        key = image.info.get("transparency") if needs_opacity else None
        if windowed or key is not None:
            whole = samples.values.astype(np.uint16) << 8 | _low_bytes(name, data, packing)
            samples, opacity = Samples(whole), opacity if key is None else keyed_opacity(whole, key)
    elif name == "JPEG 2000" and windowed:
        samples = _unshifted_jpeg_2000(samples, data)

    if turned_by is not None:
        return Raster(samples, opacity, turned_by, is_turned=True)
    return Raster(samples, opacity, orientation_of(image))


def load(image: ImageFile.ImageFile) -> NDArray[Any] | None:
    """Decode `image`. Where its plugin allows, that is straight into an array, which is returned."""
    if image.format not in ("JPEG", "PNG", "BMP", "PPM") or image.mode == "1":
        image.load()
        return None
    if not image.tile:  # Pillow would take the blank array for the picture
        raise OSError("it has no pixel data")
    stored = blank(image.mode, image.size)
    image.im = core = core_over(stored, image.mode)
    image.load()
    return stored if image.im is core else None


def packing_of(image: ImageFile.ImageFile) -> str:
    """How the file lays out a pixel: Pillow's raw mode."""
    arguments: Any = image.tile[0].args if image.tile else ""
    return arguments if isinstance(arguments, str) else str(arguments[0])


def _low_bytes(name: str, data: bytes, packing: str) -> NDArray[np.uint8]:
    image = open_as(name, data)
    # libtiff's separate planes are unpacked without regard to the raw mode.
    in_planes = image.tile[0].codec_name == "libtiff" and image.getexif().get(PLANAR_CONFIGURATION) == 2
    if in_planes or image.mode == "CMYK" or packing.startswith("RGBa"):
        raise _out_of_reach("16-bit CMYK, premultiplied alpha or compressed planes")
    image.tile = [tile._replace(args=_for_low_bytes(tile.args)) for tile in image.tile]
    stored = load(image)
    pixels = copy_of(image) if stored is None else stored
    return pixels[..., 1:2] if packing == _DEEP_GREY_ALPHA else pixels[..., :3]


def _for_low_bytes(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return (_for_low_bytes(arguments[0]), *arguments[1:])
    return "RGBA" if arguments == _DEEP_GREY_ALPHA else arguments[:-1] + _OTHER_BYTE_ORDER[arguments[-1]]


def _rescaled_pnm(image: ImageFile.ImageFile, data: bytes, windowed: bool) -> Samples | None:
    """The samples of a binary PNM with an unusual maximum, which Pillow would rescale one by one in Python."""
    tile: Any = image.tile[0]
    if tile.codec_name == "raw" or image.mode == "1":
        return None
    maximum = tile.args[-1]
    if tile.codec_name == "ppm_plain":
        if windowed and maximum != (65535 if image.mode == "I" else 255):
            raise _out_of_reach(f"text samples up to {maximum}")
        return None
    shape = (image.height, image.width, len(image.getbands()))
    dtype = np.dtype("u1" if maximum < 256 else ">u2")
    if len(data) - tile.offset < np.prod(shape) * dtype.itemsize:
        raise OSError("image file is truncated")
    return Samples(np.ndarray(shape, dtype, data, tile.offset), full_range=(0, maximum))


def _unshifted_jpeg_2000(samples: Samples, data: bytes) -> Samples:
    """Pillow makes the samples unsigned, and shifts them to fill 8 bits, or 16 for grey."""
    depth = data[data.index(_JPEG_2000_START) + _JPEG_2000_DEPTH_OFFSET]
    is_signed, bits = depth >= 0x80, (depth & 0x7F) + 1
    spare_bits = 8 * samples.values.itemsize - bits
    if spare_bits < 0:
        raise _out_of_reach(f"{bits}-bit samples")
    if bits <= 8:
        return samples
    return Samples((samples.values >> spare_bits).astype(np.int32) - (is_signed << (bits - 1)))


def _out_of_reach(what: str) -> DecodeError:
    return DecodeError(f"has {what}, whose stored values Pillow does not give, so value_range cannot be applied")
