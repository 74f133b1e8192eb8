"""A recipe as a function for `map_batches`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pixfeed.errors import DataError
from pixfeed.recipe import arguments, draws
from pixfeed.recipe.mosaic import mosaic_of
from pixfeed.rendering.recipe import Recipe, checked_recipe


@dataclass(frozen=True)
class Transform:
    """Replaces `column` of a NumPy batch with the column `image`, and keeps the others.

    `column` holds encoded files, paths, (H, W[, C]) arrays or Hugging Face's image records. Random steps draw afresh,
    unless `seed` is given with `id_column`, whose whole numbers tell the rows apart.
    """

    recipe: Recipe
    column: str = "bytes"
    _: KW_ONLY
    seed: int | None = None
    id_column: str | None = None

    def __post_init__(self) -> None:
        checked_recipe(self.recipe).check_boxes(False)
        self.recipe.check_unmixed()
        if self.recipe.view_recipes:
            raise ValueError("The recipe gives several views, and a row holds one image. Use one view's steps")
        if mosaic_of(self.recipe.steps):
            raise ValueError("Mosaic needs other images, and a row holds one. Use dataset(), or recipe.for_eval()")
        if (self.seed is None) != (self.id_column is None):
            raise ValueError("Ray cuts batches differently in each run, so give seed and id_column together")
        if self.seed is not None:
            arguments.seed(self.seed)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        items, images = _column(batch, self.column), []
        if self.column != "image" and "image" in batch:
            raise ValueError("The batch has a column 'image' already, which would be lost. Drop or rename it")
        for row, (item, seed) in enumerate(zip(items, self._seeds(batch, len(items)), strict=True)):
            try:
                images.append(self.recipe(item["bytes"] or item["path"] if isinstance(item, dict) else item, seed))
            except DataError as error:
                name = next((batch[name][row] for name in ("path", self.id_column or "path") if name in batch), None)
                raise error if name is None else type(error)(f"Row {name}: {error}") from None
        is_even = len({image.shape for image in images}) == 1
        others = {name: values for name, values in batch.items() if name != self.column}
        return others | {"image": np.stack(images) if is_even else images}

    def _seeds(self, batch: Mapping[str, Any], count: int) -> list[Any]:
        if self.seed is None or self.id_column is None:
            return [None] * count
        ids = np.asarray(_column(batch, self.id_column))
        if ids.dtype.kind not in "iu":
            raise TypeError(f"id_column must hold whole numbers, and {self.id_column!r} holds {ids.dtype}")
        return list(draws.keys_of(draws.stream(self.seed, 0, draws.AUGMENT), ids).tolist())


def _column(batch: Mapping[str, Any], name: str) -> Any:
    if name not in batch:
        raise ValueError(f"The batch has no column {name!r}. Name one of {', '.join(map(repr, batch))}")
    return batch[name]
