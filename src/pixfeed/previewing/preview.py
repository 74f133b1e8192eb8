"""A contact sheet of samples as a recipe renders them."""

import io
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.atomic import write_atomically
from pixfeed.loader import Batch, Loader, Skipped
from pixfeed.previewing.boxes import with_boxes
from pixfeed.previewing.captions import label_text, short_key
from pixfeed.previewing.files import checked_format, write_sheet
from pixfeed.previewing.masks import with_mask
from pixfeed.previewing.sheet import Tile, contact_sheet, thumbnail
from pixfeed.previewing.undoing import has_mean_image, to_picture, with_plain_means
from pixfeed.recipe import arguments
from pixfeed.recipe.arguments import whole_number
from pixfeed.rendering.preparing import holds_floats, result_shape
from pixfeed.rendering.recipe import Recipe, checked_recipe
from pixfeed.sources import Source
from pixfeed.sources.wording import counted

COUNT, MAX_COUNT = 24, 1024
BATCH_VALUES = 16 << 20  # bounds the memory for large results


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Preview:
    """A notebook shows it as a picture."""

    image: Image.Image
    """The whole sheet."""
    tiles: list[Tile]
    """Row by row, each with its `.index` in the source, `.label` text and `.image`."""
    skipped: list[Skipped]
    origin: str

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a .png or .jpg outside the data's folder. `overwrite` replaces an earlier preview, nothing else."""
        format = checked_format(path, [self.origin], overwrite)
        with write_atomically(path) as file:
            write_sheet(self.image, file, format)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        write_sheet(self.image, buffer, "PNG")
        return buffer.getvalue()

    def __repr__(self) -> str:
        return f"<Preview: {counted(len(self.tiles), 'image')}. Call .save(path) or .image.show()>"


def preview(
    data: Source | Loader,
    recipe: Recipe | None = None,
    *,
    count: int = COUNT,
    seed: int = 0,
    on_error: str | None = None,
) -> Preview:
    """Draw `count` samples from all over the data as the model sees them, with `Normalize` undone, and boxes and masks.

    Give a source and a recipe, or a loader, which lends both and its `on_error`, and is not advanced.
    """
    if isinstance(data, Loader):
        if recipe is not None:
            raise TypeError("A loader has its own recipe. Pass the loader alone, or loader.data and a recipe")
        return preview(data.data, data.recipe, count=count, seed=seed, on_error=on_error or data.on_error)
    if not isinstance(data, Source):
        raise TypeError(f"data must be a source or a loader, got {type(data).__name__}. Pass pf.open(...) of it")
    recipe, seed = checked_recipe(recipe), arguments.seed(seed)
    views = recipe.view_recipes or (recipe,)
    chosen = _spread(len(data), whole_number("count", count, 1, MAX_COUNT // len(views)), seed)
    values = sum(math.prod(result_shape(view, data) or (BATCH_VALUES,)) for view in views)
    batch_size = max(min(len(chosen), BATCH_VALUES // values), 1 + recipe.mixes)

    def load(recipe: Recipe) -> Loader:
        options: dict[str, Any] = {"seed": seed, "rank": 0, "world_size": 1, "on_error": on_error or "raise"}
        return Loader(data, recipe, batch_size, sampler=chosen, seek_memory=0, **options)

    tiles, floats = [], holds_floats(data)
    with load(recipe) as loader:
        for batch, images in _undoable(loader, load):
            names = data.classes
            if recipe.mixes and len(names) != batch.labels.shape[1]:
                names = list(map(str, range(batch.labels.shape[1])))
            for (row, index), view in product(enumerate(batch.indices.tolist()), images):
                picture = thumbnail(to_picture(view[row], recipe, floats))
                if data.masks:
                    picture, classes = with_mask(picture, batch.masks[row], data.masks.ignore)
                if data.has_boxes:
                    picture, label = with_boxes(picture, batch, row, data.classes)
                else:
                    label = label_text(batch.labels[row], names)
                    label = "; ".join(filter(None, (label, classes))) if data.masks else label
                tiles.append(Tile(index, picture, label, short_key(data.key(index))))
    return Preview(contact_sheet(tiles), tiles, loader.skipped, data.origin)


def _spread(length: int, count: int, seed: int) -> NDArray[np.int64]:
    """One index from each of `count` equal stretches, because most data sets are sorted by class."""
    edges = np.unique(np.arange(count + 1) * length // count)
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def _undoable(loader: Loader, load: Callable[[Recipe], Loader]) -> Iterator[tuple[Batch, list[NDArray[Any]]]]:
    """Each batch, with its views as they would be if every mean were one value for each channel."""
    recipe = loader.recipe
    if not has_mean_image(recipe):
        yield from ((batch, batch._views()) for batch in loader)
        return
    # Later steps crop and flip a mean image too. What it contributed is the difference that leaving it out makes.
    options: dict[str, Any] = {**recipe.options(), "dtype": "float32"}
    exact = Recipe(*recipe.steps, **options)
    with load(exact) as with_image, load(with_plain_means(exact)) as without:
        for batch, one, other in zip(loader, with_image, without, strict=True):
            parts = zip(batch._views(), one._views(), other._views(), strict=True)
            yield batch, [images - with_mean + plain for images, with_mean, plain in parts]
