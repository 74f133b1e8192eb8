"""Calibration batches, in the forms that quantisers ask for."""

import copy
import os
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.calibration.arrays import save_batches
from pixfeed.calibration.choosing import Indices, first_readable, spread_order
from pixfeed.calibration.loading import single_pass
from pixfeed.errors import checked_on_error
from pixfeed.loader.cpus import checked_threads
from pixfeed.recipe import arguments
from pixfeed.recipe.arguments import whole_number
from pixfeed.rendering.preparing import result_shape
from pixfeed.rendering.recipe import Recipe, checked_recipe
from pixfeed.sources import Source, open
from pixfeed.sources.wording import counted

if TYPE_CHECKING:
    from pixfeed.calibration.tensorrt.cache import Weights
    from pixfeed.calibration.tensorrt.calibrator import Calibrator, Upload

Feed = dict[str, NDArray[Any]]
Progress = Callable[[int], object]
"""Called with the number of images just done."""

COUNT = 500


class Calibration:
    """Exactly `count` images of `data`, chosen by `seed`, spread over the classes and decoded as they are asked for.

    ONNX Runtime, ModelOpt and Polygraphy take it as it is. Each item is `{input_name: batch}`, and `len` counts those.
    Every `for` loop runs from the first batch to the last, wherever `get_next` stands. With `on_error="skip"`, the
    images are tried once beforehand, and others take the place of those that cannot be decoded.
    """

    _stream: Iterator[NDArray[Any]] | None

    def __init__(
        self,
        data: Any,
        recipe: Recipe,
        *,
        count: int = COUNT,
        batch_size: int = 1,
        seed: int = 0,
        input_name: str = "input",
        threads: int | None = None,
        on_error: str = "raise",
    ) -> None:
        recipe = checked_recipe(recipe)
        if recipe.is_random:
            step = next(step for step in recipe.steps if step.is_random)
            raise ValueError(f"Calibration must see what inference sees, but {step} is random. Use recipe.for_eval()")
        if not isinstance(input_name, str) or not input_name:
            raise TypeError(f"input_name must be the name of the model's input, got {input_name!r}")
        self.recipe, self.input_name = recipe, input_name
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self._seed = arguments.seed(seed)
        self._threads = checked_threads(threads)
        self._on_error = checked_on_error(on_error)
        self.data: Source = open(data)
        self.shape = result_shape(recipe, self.data)
        """The shape of every image, if the recipe or the data fix it."""
        self.indices = self._choose(spread_order(self.data, self._seed), self._checked(count), "The data has")
        """The chosen images' places in `data`, in the order of delivery."""
        self._used = self.indices
        self.rewind()

    @property
    def count(self) -> int:
        return len(self.indices)

    def __len__(self) -> int:
        return self.count // self.batch_size

    def __iter__(self) -> Iterator[Feed]:
        return ({self.input_name: images} for images in self.arrays())

    def arrays(self, start: int = 0, stop: int | None = None) -> Generator[NDArray[Any]]:
        """The batches themselves, from number `start` up to `stop`."""
        chosen = self.indices[start * self.batch_size : None if stop is None else stop * self.batch_size]
        if not len(chosen):
            return
        with single_pass(self.data[chosen], self.recipe, self.batch_size, self._threads) as loader:
            for batch in loader:
                yield batch.images

    def get_next(self) -> Feed | None:
        """The next batch, or None after the last."""
        if self._position >= self._stop:
            return None
        # A stream that raises is not put back, so the error comes again instead of an early end.
        stream, self._stream = self._stream or self.arrays(self._position), None
        images = next(stream)
        self._position += 1
        if self._position < len(self):
            self._stream = stream
        return {self.input_name: images}

    def get_first(self) -> Feed:
        """The first batch. `get_next` stays where it is."""
        (images,) = self.arrays(0, 1)
        return {self.input_name: images}

    def rewind(self) -> None:
        """Let `get_next` give every batch again."""
        self._position, self._stop = 0, len(self)
        self._stream = None

    def set_range(self, start_index: int, end_index: int) -> None:
        """Let `get_next` give the batches from `start_index` up to `end_index`."""
        start = whole_number("start_index", start_index, 0, len(self))
        self._stop = min(whole_number("end_index", end_index, start), len(self))
        if start != self._position:
            self._position, self._stream = start, None

    def held_out(self, count: int | None = None, *, at_most: int | None = None) -> Calibration:
        """The same for images that this one leaves: `count` of them, or else whole batches of all, or of `at_most`."""
        if count is not None and at_most is not None:
            raise TypeError("Give count or at_most, not both")
        order = spread_order(self.data, self._seed)
        order, other = order[~np.isin(order, self._used)], copy.copy(self)
        if count is None:
            order = self._usable(
                order, len(order) if at_most is None else whole_number("at_most", at_most, self.batch_size)
            )
            count = max(len(order) - len(order) % self.batch_size, self.batch_size)
        other.indices = self._choose(order, self._checked(count), "Beside the calibration images, the data has")
        other._used = np.concatenate([self._used, other.indices])
        other.rewind()
        return other

    def save(self, path: str | os.PathLike[str], *, progress: Progress | None = None) -> None:
        """Write all the images as one array, as they come: a `.npy`, or a `.npz` with the key `input_name`."""
        save_batches(self, path, progress)

    def for_nncf(self, transform: Callable[[Feed], Any] | None = None) -> Any:
        """An `nncf.Dataset`. Pass `subset_size=len(calibration)` beside it, or NNCF stops after 300 batches."""
        try:
            from nncf import Dataset  # type: ignore[import-untyped,unused-ignore]
        except ModuleNotFoundError as error:
            raise ImportError("for_nncf needs NNCF: pip install nncf", name=error.name) from error
        return Dataset(self, transform)

    def for_tensorrt(
        self,
        table: str | os.PathLike[str] | None = None,
        *,
        model: "Weights | None" = None,  # noqa: UP037
        upload: "Upload | None" = None,  # noqa: UP037
    ) -> "Calibrator":  # noqa: UP037
        """An `IInt8EntropyCalibrator2`. It keeps TensorRT's table in the file `table`, for the weights in `model`."""
        from pixfeed.calibration.tensorrt.cache import TableCache
        from pixfeed.calibration.tensorrt.calibrator import Calibrator

        if (table is None) != (model is None):
            raise TypeError("Give both table and model, or neither: a table holds only for the weights that made it")
        cache = None if table is None else TableCache(table, self.arrays, model)
        return Calibrator(self.arrays, self.batch_size, self.input_name, cache, upload)

    def _checked(self, count: int) -> int:
        count = whole_number("count", count, 1)
        if extra := count % self.batch_size:
            nearest = " or ".join(map(str, filter(None, (count - extra, count - extra + self.batch_size))))
            raise ValueError(
                f"Quantisers need full batches, and {count} images do not divide into batches of {self.batch_size}. "
                f"Make the count {nearest}"
            )
        return count

    def _usable(self, order: Indices, count: int) -> Indices:
        if self._on_error == "skip":
            return first_readable(self.data, self.recipe, order, count, self._threads)
        return order[:count].copy()

    def _choose(self, order: Indices, count: int, holder: str) -> Indices:
        chosen = order if len(order) < count else self._usable(order, count)
        if len(chosen) < count:
            images = counted(len(chosen), "image" if chosen is order else "readable image")
            raise ValueError(f"{holder} {images}, too few for a count of {count:,}. Lower the count, or add images")
        return chosen

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stream": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> Calibration:
        return copy.copy(self)  # The data may be gigabytes of pixels, and nothing here changes it.

    def __repr__(self) -> str:
        return f"<Calibration: {counted(self.count, 'image')} in batches of {self.batch_size}, {self.recipe!r}>"
