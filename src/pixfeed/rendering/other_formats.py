"""The fast paths beside baseline JPEG's. Each is imported, and compiled, when a file of its kind is first met."""

import ctypes
import importlib
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import MAX_FILE_BYTES
from pixfeed.kernels import records
from pixfeed.rendering.huge import HUGE_PIXELS

if TYPE_CHECKING:
    from pixfeed.rendering.workspace import Records, Workspace

# By signature, modules with `read_headers(images, use_exif, drops_alpha)`, which gives those that it takes a state.
_READERS = {
    rb"\x89PNG\r\n\x1a\n": "pixfeed.kernels.png.header",
    rb"\xff\xd8": "pixfeed.kernels.multiscan.header",
    rb"RIFF....WEBP": "pixfeed.decoding.webp",
    rb"BM|II\*\0|MM\0\*": "pixfeed.kernels.uncompressed",
}
# By that state, modules with `decode(images, boxes, memory)`, which makes each image a RASTER or DECLINED until the
# memory is full. It returns how many are done, and the bytes that the next needs.
_DECODERS = {
    records.PNG: "pixfeed.kernels.png.decoder",
    records.MULTISCAN: "pixfeed.kernels.multiscan.decoder",
    records.WEBP: "pixfeed.decoding.webp",
}
_ANY_SIGNATURE, _SIGNATURE_BYTES = re.compile(b"|".join(b"(%s)" % start for start in _READERS), re.DOTALL), 12
_module = cache(importlib.import_module)


def taken_by_format(images: Records, exif: bool, drops_alpha: bool) -> Iterator[tuple[NDArray[np.int64], Records]]:
    """Of the DECLINED images, the positions of those that one fast path takes, and new records for them."""
    groups: dict[int, list[int]] = {}
    for i, (state, data, length) in enumerate(images[["state", "data", "length"]].tolist()):
        if state == records.DECLINED and _SIGNATURE_BYTES <= length <= MAX_FILE_BYTES:
            match = _ANY_SIGNATURE.match(ctypes.string_at(data, _SIGNATURE_BYTES))
            if match and match.lastindex:
                groups.setdefault(match.lastindex - 1, []).append(i)
    for number, positions in groups.items():
        own = images[at := np.array(positions)]
        _module(list(_READERS.values())[number]).read_headers(own, exif, drops_alpha)
        # Huge images are left to Pillow, where they take turns.
        is_taken = (own["state"] != records.DECLINED) & (own["height"] * own["width"] <= HUGE_PIXELS)
        if is_taken.all():
            yield at, own
        elif is_taken.any():
            yield at[is_taken], own[is_taken]


def needs_decoding(images: Records) -> bool:
    """Images that are drawn together are all of one kind."""
    return bool(len(images) and images["state"][0] in _DECODERS)


def decoded_groups(images: Records, views: Records | None, workspace: Workspace) -> Iterator[tuple[slice, Records]]:
    """Decode what the views show, or everything. Each group's rasters hold until the next is asked for.

    An irregular file becomes DECLINED, in `images` too.
    """
    decode, rasters, boxes = _module(_DECODERS[images["state"][0]]).decode, images.copy(), _boxes(images, views)
    start = needed = 0
    while start < len(images):
        memory = workspace.decoding_room(needed)  # Drawing may make the workspace let go of it.
        count, needed = decode(rasters[start:], boxes[start:], memory)
        group = slice(start, start := start + count)
        if (is_declined := rasters["state"][group] == records.DECLINED).any():
            images["state"][group][is_declined] = records.DECLINED
        if count:
            yield group, rasters[group]


def _upright_boxes(views: Records) -> tuple[Any, Any]:
    """Starts and sizes. An axis that is neither resized nor padded reads only what the output shows of its crop."""
    start, whole, offset, size = views["crop_start"], views["crop_size"], views["offset"], views["size"]
    beyond = offset + views["kept_size"] - size
    is_cut = (whole == views["scaled"]) & (size < whole) & (offset <= 0) & (beyond >= 0)
    if not is_cut.any():
        return start, whole
    before = views["kept_start"] + np.where(views["flip_after"], beyond, -offset)
    before = np.where(views["flip_before"], whole - before - size, before)
    return start + before * is_cut, np.where(is_cut, size, whole)


def _boxes(images: Records, views: Records | None) -> Any:
    """The part of each stored image that its view reads."""
    corners = np.zeros((len(images), 2, 2), np.int64)
    corners[:, 1, 0], corners[:, 1, 1] = images["height"], images["width"]
    if views is not None:
        sizes, orientations = corners[:, 1].copy(), images["orientation"][:, None]
        start, size = _upright_boxes(views)
        if (orientations > 1).any():
            is_mirrored = np.array([records.MIRRORS_ROWS, records.MIRRORS_COLUMNS]) >> orientations & 1
            upright = np.where(orientations > 4, sizes[:, ::-1], sizes)
            start = np.where(is_mirrored, upright - start - size, start)
            start, size = (np.where(orientations > 4, pairs[:, ::-1], pairs) for pairs in (start, size))
        corners[:, 0] = np.clip(start, 0, sizes - 1)
        corners[:, 1] = np.clip(start + size, corners[:, 0] + 1, sizes)
    return corners.reshape(-1).view(records.BOX)
