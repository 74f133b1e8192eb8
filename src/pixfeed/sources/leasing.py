"""Pixels in a mapped file, which may be cut short at any time: `np.save` does that first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from pixfeed import leases
from pixfeed.sources.storage import LocalFiles
from pixfeed.sources.stored import Pixels


@dataclass(frozen=True, slots=True)
class MappedFile:
    """The file of an array whose first element lies at `offset`."""

    files: LocalFiles
    offset: int

    @contextmanager
    def hold(self, pixels: Pixels) -> Iterator[Pixels]:
        """In place while writers can be made to wait, and otherwise copied. A changed file is a `FileChanged`."""
        file = None
        with suppress(FileNotFoundError):
            file = os.open(self.files.names[0], os.O_RDONLY)
        if file is None:  # Nobody can open it any more, and the mapping keeps its bytes.
            yield pixels
            return
        try:
            with leases.lease(file) as is_leased:
                self.files.check(0, file)
                yield pixels if is_leased else self._copied(pixels)
                self.files.check(0, file)
        finally:
            os.close(file)

    def _copied(self, pixels: Pixels) -> Pixels:
        array = pixels.array
        before, length = extent_of_row(array.shape, array.strides, array.itemsize)
        if length > array[0].nbytes and length > abs(array.strides[0]):  # Rows are interleaved, as in Fortran order.
            return pixels
        rows = self.files.read_rows(0, self.offset - before + pixels.rows * array.strides[0], length)
        firsts: NDArray[Any] = rows[:, before : before + array.itemsize].view(array.dtype)
        copy = as_strided(firsts, (len(rows), *array.shape[1:]), (rows.strides[0], *array.strides[1:]))
        return Pixels(copy, np.arange(len(rows)))


def extent_of_row(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """How many of a row's bytes lie before its first element, and how many it spans."""
    reaches = [(size - 1) * stride for size, stride in zip(shape[1:], strides[1:], strict=True)]
    return -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + itemsize
