"""A rectangle of a WebP, from the libwebp that Pillow has loaded. Pillow itself can only ask for the whole picture."""

import ctypes
import re
import struct
from ctypes import c_int, c_size_t, c_void_p
from typing import Any

from PIL import _webp

from pixfeed.kernels.records import DECLINED, MARGIN, RASTER, WEBP

_ABI_VERSION, _BGRA, _OK = 0x0200, 3, 0
_PLAIN = re.compile(rb"(VP8X(ICCP)?)?VP8[ L]|VP8X(ICCP)?ALPHVP8 ")
_ALPHA_AND_PROFILE = 0x30  # among the flags of VP8X
_REACH = 2  # pixels from a crop's edge, within which chroma is upsampled as if the picture ended there


def _integers(names: str) -> list[tuple[str, Any]]:
    return [(name, c_int) for name in names.split()]


class _Features(ctypes.Structure):
    _fields_ = (*_integers("width height has_alpha has_animation format"), ("reserved", c_int * 5))


class _Buffer(ctypes.Structure):
    _fields_ = (
        *_integers("colorspace width height is_external_memory"),
        *(("pixels", c_void_p), ("stride", c_int), ("size", c_size_t)),
        *(("for_planes", c_void_p * 5), ("reserved", c_int * 8), ("private_memory", c_void_p)),
    )


class _Config(ctypes.Structure):
    """`WebPDecoderConfig` of libwebp's decode.h."""

    _fields_ = (
        *(("input", _Features), ("output", _Buffer)),
        *_integers("bypass_filtering no_fancy_upsampling use_cropping left top width height"),
        ("other_options", c_int * 12),
    )


# A look-up in Pillow's module also searches the libraries that it links to. On Windows it does not.
_library = ctypes.CDLL(_webp.__file__)
_read_features = getattr(ctypes.PyDLL(_webp.__file__), "WebPGetFeaturesInternal", None)  # too quick to give up the GIL


def _is_plain(data: int, length: int) -> bool:
    """Whether the chunks fill the file exactly, and are those of a still picture without an orientation."""
    names, at = b"", 12
    while at + 8 <= length and len(names) < 16:
        name, size = struct.unpack("<4sI", ctypes.string_at(data + at, 8))
        names, at = names + name, at + 8 + size + size % 2
    if at != length or not _PLAIN.fullmatch(names):
        return False
    size, name, flags = struct.unpack("<4xI4x4s4xB", ctypes.string_at(data, min(length, 21)).ljust(21))
    return bool(size + 8 == length and not (name == b"VP8X" and flags & ~_ALPHA_AND_PROFILE))


def read_headers(images: Any, _use_exif: bool, drops_alpha: bool) -> None:
    features, found = _Features(), []
    for i, (data, length) in enumerate(images[["data", "length"]].tolist()):
        if _read_features and _is_plain(data, length):
            status = _read_features(c_void_p(data), c_size_t(length), ctypes.byref(features), _ABI_VERSION)
            if status == _OK and (drops_alpha or not features.has_alpha):
                found.append((i, features.height, features.width))
    if found:
        at, heights, widths = map(list, zip(*found, strict=True))
        images["state"][at], images["height"][at], images["width"][at] = WEBP, heights, widths
        images["channels"], images["orientation"] = 3, 1


def decode(images: Any, boxes: Any, memory: Any) -> tuple[int, int]:
    config, start, used = _Config(), memory.ctypes.data, MARGIN
    rasters = images[["state", "data", "row_stride", "pixel_stride", "channel_stride"]]
    files = images[["data", "length", "height", "width"]].tolist()
    for i, ((data, length, height, width), (top, left, _, right)) in enumerate(zip(files, boxes.tolist(), strict=True)):
        top, left = max(top - _REACH, 0) & -2, max(left - _REACH, 0) & -2
        # To the last row: WebP has no checksum, and damage that garbles the crop often shows only at the stream's end.
        height, width = height - top, min(right + _REACH, width) - left
        stride, output = 4 * width, config.output
        if used + stride * height + MARGIN > len(memory):
            return i, stride * height + 2 * MARGIN
        output.colorspace, output.is_external_memory = _BGRA, True
        output.pixels, output.stride, output.size = start + used, stride, stride * height
        config.use_cropping, config.top, config.left, config.height, config.width = True, top, left, height, width
        if _library.WebPDecode(c_void_p(data), c_size_t(length), ctypes.byref(config)) == _OK:
            rasters[i] = RASTER, start + used - top * stride - 4 * left + 2, stride, 4, -1
            used += stride * height
        else:
            images["state"][i] = DECLINED
    return len(images), 0
