"""Raw Datums that are read in turn, straight from the page cache."""

import mmap

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.base import Source, Subset
from pixfeed.sources.containers.datums import Datums
from pixfeed.sources.storage import LocalFiles
from pixfeed.sources.stored import Pixels, Stored

MIN_BYTES = 16 << 10  # Smaller images are copied in less time than their pages take to map.


def mapped(data: Datums) -> Source:
    """The same samples without the copy of their bytes that reading makes.

    As with any mapped file, cutting the database short during a read ends the process.
    """
    if not (shape := data.image_shape) or shape[2] not in (1, 3) or not isinstance(data.files, LocalFiles):
        return data
    size = shape[0] * shape[1] * shape[2]
    # Floats take more than a byte each, and damaged records have no length.
    return _Mapped(data, shape) if size >= MIN_BYTES and (data.ranges.lengths == size).all() else data


class _Mapped(Subset):
    def __init__(self, data: Datums, shape: tuple[int, int, int]) -> None:
        super().__init__(data, np.arange(len(data), dtype=np.int64))
        self._files, self._offsets, self._shape = data.files, data.ranges.offsets, shape

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        """Only the stretch that holds them is mapped, since mapped pages count as the process's memory."""
        offsets, (height, width, channels) = self._offsets[indices], self._shape
        size = height * width * channels
        start = int(offsets.min()) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
        length = int(offsets.max()) + size - start
        if length > 2 * size * len(indices):
            return super().locate(indices)
        with self._files.open(0) as stream:
            window = mmap.mmap(stream.fileno(), length, access=mmap.ACCESS_READ, offset=start)
        # An image could start at any byte.
        shape, strides = (length - size + 1, height, width, channels), (1, width, 1, height * width)
        return Pixels(np.ndarray(shape, np.uint8, window, strides=strides)[..., ::-1], offsets - start)
