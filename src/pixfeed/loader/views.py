"""The memory of batches that have several views of each sample."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from pixfeed.loader.pool import Allocate, Pool
from pixfeed.rendering.preparing import result_shape
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source

Shapes = tuple[tuple[int, int, int], ...]


def view_shapes(recipe: Recipe, data: Source) -> Shapes:
    """The shape of each view, and none if the recipe has no views. It raises if that does not suit the source."""
    shapes = []
    for number, view in enumerate(recipe.view_recipes, 1):
        if data.has_boxes or data.masks:
            raise ValueError("Boxes and masks do not follow into views. Open the images without them")
        if not (shape := result_shape(view, data)):
            raise ValueError(f"View {number} has no fixed size, so it cannot be batched. Add a crop or Resize((h, w))")
        shapes.append(shape)
    return tuple(shapes)


class ViewArrays:
    """An array for each view. Indexing gives a list with those rows of each."""

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._arrays, self.nbytes = arrays, sum(array.nbytes for array in arrays)

    def __getitem__(self, rows: Any) -> list[NDArray[Any]]:
        return [array[rows] for array in self._arrays]


class ViewPools:
    """A `Pool` for each view, so that the caller may keep one view and let go of the others."""

    def __init__(self, samples: int, shapes: Shapes, dtype: str, allocate: Allocate | None) -> None:
        self._pools = [Pool((samples, *shape), dtype, allocate) for shape in shapes]

    def take(self, in_flight: int) -> ViewArrays:
        return ViewArrays([pool.take(in_flight) for pool in self._pools])
