"""What is settled once, before threads render a source."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import MAX_PIXELS
from pixfeed.recipe.cropping import Pad
from pixfeed.recipe.mosaic import mosaic_of
from pixfeed.recipe.plan import Unfit
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.recipe.windows import CropWindow
from pixfeed.sources import Source
from pixfeed.sources.stored import are_floats, parts_of
from pixfeed.sources.windows import Windows

PROBE_SIZE = (1009, 1013)
FLOAT_PROBES = 4


def holds_floats(data: Source) -> bool:
    return _float_image(data, 0) is not None


def _float_image(data: Source, index: int) -> NDArray[np.float32] | None:
    if not data.image_shape:
        return None
    [(_, stored)] = parts_of(data.locate(np.array([index], np.int64)), 1)
    return stored.copied()[0] if are_floats(stored) else None


def channel_count(recipe: BaseRecipe, data: Source) -> int:
    """It raises if the recipe does not suit the source."""
    if isinstance(data, Windows) and not any(isinstance(step, CropWindow) for step in recipe.steps):
        raise ValueError(
            "The samples are windows, and the recipe would show their whole images. "
            "Give a recipe that starts with pf.CropWindow(size), or use the source's .images"
        )
    return recipe.channel_count(data.image_shape[2] if data.image_shape else 3, holds_floats(data))


def result_shape(recipe: BaseRecipe, data: Source) -> tuple[int, int, int] | None:
    """The shape of every result, if that is known to be one. It raises if the recipe does not suit the source."""
    count = channel_count(recipe, data)
    if holds_floats(data):
        probes = (_float_image(data, index) for index in range(0, len(data), -(-len(data) // FLOAT_PROBES)))
        recipe.check_floats(np.stack([image for image in probes if image is not None]))
    size = recipe.output_size(data.image_shape and data.image_shape[:2], count)
    if size and size[0] * size[1] > MAX_PIXELS:
        raise ValueError(
            f"Results of {size[0]:,}×{size[1]:,} are above the limit of {MAX_PIXELS:,} pixels. Give a smaller size"
        )
    return size and recipe.shape(size, count)


def after_mosaic(recipe: BaseRecipe) -> BaseRecipe:
    """For canvases that are joined already. The other steps keep their places, and so their random numbers."""
    if not mosaic_of(recipe.steps):
        return recipe
    return BaseRecipe(Pad(0), *recipe.steps[1:], dtype=recipe.dtype, layout=recipe.layout, channels=recipe.channels)


def load_kernels(recipe: BaseRecipe, data: Source) -> None:
    from pixfeed.rendering.workspace import Workspace

    shape, floats, float_passes = data.image_shape, holds_floats(data), False
    operations = False
    with suppress(Unfit):
        sizes = np.array([shape[:2] if shape else PROBE_SIZE], np.int64)
        plan = after_mosaic(recipe).plan(sizes, channel_count(recipe, data), np.zeros(1, np.uint64))
        float_passes = any(view.affine for view in plan.passes[:-1])
        operations = plan.operates
    Workspace().compile(
        files=not shape or bool(data.backing(np.zeros(1, np.int64))),
        levels=not floats or bool(data.masks),
        floats=floats or float_passes or bool(data.masks and not 0 <= data.masks.ignore <= 255),
        operations=operations,
    )
