"""Runs a plan's passes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import records
from pixfeed.recipe.plan import Pairs, Pass, Plan
from pixfeed.recipe.recipe import Recipe
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.workspace import Records, Workspace


def rasters(addresses: Any, shapes: Any, strides: Any, count: int) -> Records:
    """Records for decoded images. `shapes` and `strides` are (rows, columns, channels), in values, for one or each."""
    images = np.zeros(count, records.IMAGE)
    images["state"], images["data"], images["orientation"] = records.RASTER, addresses, 1
    images["height"], images["width"], images["channels"] = shapes
    images["row_stride"], images["pixel_stride"], images["channel_stride"] = strides
    return images


def upright_sizes(images: Records) -> Pairs:
    sizes = np.empty((len(images), 2), np.int64)
    sizes[:, 0], sizes[:, 1] = images["height"], images["width"]
    return np.where((images["orientation"] > 4)[:, None], sizes[:, ::-1], sizes)


def run_passes(
    plan: Plan, recipe: Recipe, images: Records, floats: bool, out: Any, stream: bool, workspace: Workspace
) -> None:
    """Render `images` to the addresses `out`. Between passes they are planar, and 8-bit for as long as they can be."""
    count, source = plan.channel_count, None
    for view in plan.passes:
        is_last, makes_floats = view is plan.passes[-1], floats or view.affine is not None
        dtype = recipe.dtype if is_last else "float32" if makes_floats else "uint8"
        if is_last:
            images["out"] = out
        else:
            heights, widths = view.size.T
            sizes = heights * widths * (count * np.dtype(dtype).itemsize)
            between = np.zeros(sizes.sum(), np.uint8)
            images["out"] = address_of(between) + sizes.cumsum() - sizes
        interleaved = is_last and recipe.layout == "HWC"
        terms = _terms(view, count)
        bias_image = view.affine.bias_image(interleaved) if view.affine and view.affine.bias_image else None
        filter, antialias = view.resampling or ("nearest", True)
        settings = {
            "filter": records.FILTERS.index(filter),
            "antialias": antialias,
            "pad_mode": records.PAD_MODES.index(view.padding[0]) if view.padding else records.CONSTANT,
            "channels": count,
            "to_gray": recipe.channels == "gray",
            "reverse_channels": recipe.channels == "BGR" and source is None,
            "dtype": records.DTYPES.index(dtype),
            "interleaved": interleaved,
            "unchanged": dtype == "uint8" and not makes_floats,
            "stream": stream and is_last,
            "terms": address_of(terms),
            "bias_image": 0 if bias_image is None else address_of(bias_image),
        }
        shared = np.array([tuple(settings[name] for name in records.PASS.names or ())], records.PASS)
        workspace.draw(images, view.views(), shared, floats)
        if not is_last:
            source, floats = between, makes_floats  # The name keeps the memory alive through the next pass.
            images = rasters(images["out"], (heights, widths, count), (widths, 1, heights * widths), len(images))


def _terms(view: Pass, count: int) -> NDArray[np.float32]:
    terms = np.empty((count, 3), np.float32)
    terms[:, 0] = view.padding[1] if view.padding else 0
    terms[:, 1], terms[:, 2] = (view.affine.gain, view.affine.bias) if view.affine else (1, 0)
    return terms
