"""Runs a plan's passes."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import records
from pixfeed.kernels.augmenting.operations import CANVAS, LANES, OPERATION
from pixfeed.recipe.passes import Affine, Edit, Operation, Pairs, Pass, Raised
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.workspace import Records, Workspace

_in_record_order = itemgetter(*records.PASS.names or ())


def rasters(addresses: Any, shapes: Any, strides: Any, count: int) -> Records:
    """Records for decoded images. `shapes` and `strides` are (rows, columns, channels), in values, for one or each."""
    images = np.zeros(count, records.IMAGE)
    images["state"], images["data"], images["orientation"] = records.RASTER, addresses, 1
    images["height"], images["width"], images["channels"] = shapes
    images["row_stride"], images["pixel_stride"], images["channel_stride"] = strides
    return images


def rasters_of(arrays: Sequence[NDArray[Any]]) -> Records:
    """Records for (h, w, c) arrays of one type, which the caller keeps alive."""
    shapes, strides = np.array([array.shape for array in arrays]).T, np.array([array.strides for array in arrays]).T
    return rasters([array.ctypes.data for array in arrays], shapes, strides // arrays[0].itemsize, len(arrays))


def upright_sizes(images: Records) -> Pairs:
    sizes = np.empty((len(images), 2), np.int64)
    sizes[:, 0], sizes[:, 1] = images["height"], images["width"]
    return np.where((images["orientation"] > 4)[:, None], sizes[:, ::-1], sizes)


def run_passes(
    plan: Plan, recipe: BaseRecipe, images: Records, floats: bool, out: Any, stream: bool, workspace: Workspace
) -> dict[int, Raised]:
    """Render `images` to the addresses `out`. Between passes they are 8-bit for as long as they can be.

    Return what a user's function raised, by position.
    """
    raised: dict[int, Raised] = {}
    count, stored = plan.channel_count, images
    for number, view in enumerate(plan.passes):
        is_last, makes_floats = view is plan.passes[-1], floats or view.affine is not None
        settings = settings_of(plan, view, recipe, floats, stream)
        if is_last:
            images["out"] = out
        else:
            sizes, dtype = count * _largest_areas(view), records.DTYPES[settings["dtype"][0]]
            length, starts = (int(sizes.sum()) + LANES) * np.dtype(dtype).itemsize, sizes.cumsum() - sizes
            # A user's function may keep what it is given, so edits get memory of their own.
            room = np.empty(length, np.uint8) if view.holds(Edit) else workspace.room(number % 2, length)
            between = room[:length].view(dtype)
            images["out"] = address_of(between) + starts * between.itemsize
        terms = terms_of(view, count)
        images["terms"] = address_of(terms) + (np.arange(len(images)) * terms[0].nbytes if len(terms) > 1 else 0)
        _place_bias_image(view, images)
        workspace.draw(images, view.views(), settings, floats)
        if is_last:
            if view.edits:
                _operate(view, images["out"], settings, recipe, False, workspace)
            break
        floats, declined = makes_floats, (stored["state"] == records.DECLINED).nonzero()[0].tolist()
        for i in declined:  # It is rendered again later, but goes along, and must not hold stray NaNs.
            between[starts[i] : starts[i] + sizes[i]] = 0
        if view.holds(Edit):  # `source` keeps the memory alive through the next pass.
            parts = zip(np.split(between[:-LANES], starts[1:]), view.size.tolist(), strict=True)
            source = _edited([part.reshape(*size, count) for part, size in parts], view, {*declined}, raised)
            images = rasters_of(source)
        else:
            if view.edits:
                _operate(view, images["out"], settings, recipe, floats, workspace)
            source, (heights, widths) = [between], (view.edits[-1] if view.edits else view).size.T
            images = rasters(images["out"], (heights, widths, count), (widths, 1, heights * widths), len(images))
    return raised


def settings_of(plan: Plan, view: Pass, recipe: BaseRecipe, floats: bool, stream: bool) -> Records:
    """What the images of one of the plan's passes share. `floats` says what that pass is given."""
    is_last, makes_floats = view is plan.passes[-1], floats or view.affine is not None
    dtype = recipe.dtype if is_last else "float32" if makes_floats else "uint8"
    bias_image = view.affine.image if view.affine else None
    settings = {
        "antialias": not view.resampling or view.resampling[1],
        "pad_mode": records.PAD_MODES.index(view.padding[0]) if view.padding else records.CONSTANT,
        "channels": plan.channel_count,
        "to_gray": recipe.channels == "gray",
        "reverse_channels": recipe.channels == "BGR" and view is plan.passes[0],
        "dtype": records.DTYPES.index(dtype),
        "interleaved": recipe.layout == "HWC" if is_last else view.holds(Edit),
        "unchanged": dtype == "uint8" and not makes_floats,
        "stream": stream and is_last,
        "pads_last": view.pads_last,
        "bias_plane": 0 if bias_image is None else bias_image[0].size,
    }
    return np.array([_in_record_order(settings)], records.PASS)


def _largest_areas(view: Pass) -> Any:
    """Operations work in place, so an image needs room for each size that it goes through."""
    areas = view.size[:, 0] * view.size[:, 1]
    for operation in view.edits if view.holds(Operation) else ():
        if operation.size is not view.size:
            areas = np.maximum(areas, operation.size.prod(axis=1))
    return areas


def _operate(
    view: Pass, addresses: Any, settings: Records, recipe: BaseRecipe, floats: bool, workspace: Workspace
) -> None:
    table = np.zeros((len(addresses), len(view.edits)), OPERATION)
    for column, operation in zip(table.T, view.edits, strict=True):
        column["code"], (column["height"], column["width"]) = operation.codes, operation.size.T
        column["values"][:, : np.shape(operation.values)[-1]] = operation.values
        if operation.constants is not None:
            column["constants"] = address_of(operation.constants)
    shared = settings[0]
    canvas = shared["channels"], recipe.channels == "BGR", shared["dtype"], shared["interleaved"]
    workspace.operate(addresses.copy(), view.size.copy(), table, np.array([canvas], CANVAS), floats)


def _edited(arrays: list[NDArray[Any]], view: Pass, declined: set[int], raised: dict[int, Raised]) -> list[Any]:
    edits = [(edit, edit.size.tolist(), None if edit.where is None else edit.where.tolist()) for edit in view.edits]
    for i, pixels in enumerate(arrays):  # One image at a time, which then stays in the cache.
        dtype, count = pixels.dtype, pixels.shape[2]
        for edit, sizes, where in edits:
            if i not in declined and i not in raised and (where is None or where[i]):
                try:
                    pixels = edit.function(i, pixels)
                except Raised as error:
                    raised[i] = error
                pixels = pixels[..., None] if pixels.ndim == 2 else pixels  # as OpenCV returns one channel
            if i in declined or i in raised:
                pixels = np.zeros((*sizes[i], count), dtype)
            if pixels.shape != (*sizes[i], count) or pixels.dtype != dtype or not pixels.flags.aligned:
                raise RuntimeError(
                    f"A step promised {dtype} {(*sizes[i], count)}, and gave {pixels.dtype} {pixels.shape}"
                )
        arrays[i] = pixels
    return arrays


def terms_of(view: Pass, count: int) -> NDArray[np.float32]:
    """(1 or samples, channels, 4)"""
    affine = view.affine or Affine(1, 0)
    terms = np.empty(
        (len(view.size) if max(np.ndim(affine.gain), np.ndim(affine.bias)) > 1 else 1, count, 4), np.float32
    )
    terms[..., 0], terms[..., 3] = view.padding[1] if view.padding else 0, affine.image_gain
    terms[..., 1], terms[..., 2] = affine.gain, affine.bias
    return terms


def _place_bias_image(view: Pass, images: Records) -> None:
    """Point each image at the value that belongs to its output's corner."""
    if view.affine is None or (image := view.affine.image) is None:
        return
    height, width = image.shape[1:]
    top, left = np.broadcast_to(-view.image_offset, view.size.shape).T
    upside_down, mirrored = np.broadcast_to(view.image_flip, view.size.shape).T
    start = np.where(upside_down, height - 1 - top, top) * width + np.where(mirrored, width - 1 - left, left)
    images["bias_image"] = address_of(image) + start * image.itemsize
    images["bias_stride"], images["bias_step"] = np.where(upside_down, -width, width), np.where(mirrored, -1, 1)
