"""What the layers share."""

import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.formats.spelling import why_missing
from pixfeed.sources.files import Files, some_exist
from pixfeed.sources.labels import Labelling
from pixfeed.sources.paths import PathTable

PASS_SAMPLES = 1 << 18  # The threads run dry at the end of each of the loader's passes, so those are long.


def batches_in_a_pass(batch_size: int) -> int:
    return -(-PASS_SAMPLES // batch_size)


def listed_files(source: str, root_folder: str, names: list[str], labelling: Labelling) -> Files:
    paths = PathTable.from_names(os.getcwd(), [root_folder + name for name in names])
    if not some_exist(paths):
        raise pf.DataError(
            f"{source}: found neither {paths[0]} nor the next images. Correct root_folder, which is put before each "
            f"path with no slash added. Relative paths start at the working folder.{why_missing(paths[0])}"
        )
    return Files(paths, labelling, source)


class Layer:
    """An endless iterator of float32 `(data, label)`. The arrays belong to the caller."""

    def __init__(
        self, data: pf.Source, recipe: pf.Recipe, batch_size: int, sampler: Any, seed: int, threads: int | None
    ) -> None:
        self.data, self.recipe, self.batch_size = data, recipe, batch_size
        self._loader = pf.Loader(
            data, recipe, batch_size, sampler=sampler, seed=seed, threads=threads, rank=0, world_size=1
        )
        self._pass: Iterator[pf.Batch] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        try:
            while (batch := next(self._pass or iter(()), None)) is None:  # An error ends a pass too.
                self._pass = iter(self._loader)
        except pf.DataError as error:
            raise type(error)(self._reworded(str(error))) from None
        return self._delivered(batch.images), batch.labels.astype(np.float32)

    def _reworded(self, message: str) -> str:
        """With remedies that a layer has."""
        return message.replace(', or pass on_error="skip"', "")

    def _delivered(self, images: NDArray[np.float32]) -> NDArray[np.float32]:
        return images

    def close(self) -> None:
        """Stop the threads and free the buffers."""
        self._pass = None
        self._loader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pass": None}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: batches of {self.batch_size} from {self.data!r}, {self.recipe!r}>"
