"""Raw Datums that are read in turn, straight from the page cache."""

import mmap
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.base import Source, Subset
from pixfeed.sources.containers.datums import Datums
from pixfeed.sources.leasing import MappedFile
from pixfeed.sources.storage import LocalFiles
from pixfeed.sources.stored import Pixels, Stored


def mapped(data: Datums) -> Source:
    """The same samples without the copy of their bytes that reading makes.

    The whole file stays mapped, as LMDB itself keeps it: mapping a page again costs as much as copying it.
    """
    if not (shape := data.image_shape) or shape[2] not in (1, 3) or not isinstance(data.files, LocalFiles):
        return data
    # Floats take more than a byte each, and damaged records have no length.
    return _Mapped(data, data.files, shape) if (data.ranges.lengths == shape[0] * shape[1] * shape[2]).all() else data


class _Mapped(Subset):
    def __init__(self, data: Datums, files: LocalFiles, shape: tuple[int, int, int]) -> None:
        super().__init__(data, np.arange(len(data), dtype=np.int64))
        self._files, self._offsets, self._shape = files, data.ranges.offsets, shape

    @cached_property
    def _images(self) -> NDArray[np.uint8]:
        """The image that would start at each byte of the file."""
        with self._files.open(0) as stream:
            whole = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        height, width, channels = self._shape
        shape, strides = (len(whole) - height * width * channels + 1, *self._shape), (1, width, 1, height * width)
        return np.ndarray(shape, np.uint8, whole, strides=strides)[..., ::-1]

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        height, width, channels = self._shape
        return Pixels(
            self._images, self._offsets[indices], MappedFile(self._files, (channels - 1) * height * width).hold
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_images"}
