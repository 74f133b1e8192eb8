"""Where finished images go. `rows` are positions in the request."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.memory import address_of

Rows = NDArray[np.int64]
STREAM_BYTES = 4 << 20  # A result larger than this would not stay in a core's own cache anyway.


class Sink(Protocol):
    stream: bool
    """Whether to write past the caches."""

    is_transient: bool
    """Whether it lets go of images once they are filled, so that rendering few at a time saves memory."""

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64] | list[int]:
        """An address for each image, with room for all of it. A row that then fails may be reserved again."""

    def filled(self, rows: Rows) -> None:
        """These, of the rows that were reserved last, are complete."""


class IntoArray:
    """The rows of one contiguous array."""

    is_transient = False

    def __init__(self, array: NDArray[Any], recipe: BaseRecipe, stream: bool) -> None:
        self._array, self._recipe, self.stream = array, recipe, stream

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64]:
        shape = self._array.shape[1:]
        size, room = (shape[1:], shape[0]) if self._recipe.layout == "CHW" else (shape[:2], shape[2])
        if channels != room or (sizes != size).any():  # The kernels would write outside the array.
            raise RuntimeError(f"The steps or the source promised images of shape {shape}, and gave others")
        return address_of(self._array) + rows * int(self._array[0].nbytes)

    def filled(self, rows: Rows) -> None:
        pass


class IntoOwnArrays:
    """A new array for each image, in `images`."""

    stream = is_transient = False

    def __init__(self, recipe: BaseRecipe) -> None:
        self.images: dict[int, NDArray[Any]] = {}
        self._recipe = recipe

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64] | list[int]:
        images = [np.empty(self._recipe.shape(size, channels), self._recipe.dtype) for size in sizes.tolist()]
        self.images.update(zip(rows.tolist(), images, strict=True))
        return list(map(address_of, images))

    def filled(self, rows: Rows) -> None:
        pass
