"""Pixels in a mapped file. Touching a mapping whose file was cut short, as `np.save` does first, kills the process."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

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
            with lease(file) as is_leased:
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


@contextmanager
def lease(file: int) -> Iterator[bool]:
    """Whoever opens the file for writing waits until the block ends. Linux grants that to the file's owner."""
    if sys.platform != "linux":
        yield False
        return
    from fcntl import F_RDLCK, F_SETLEASE, F_SETSIG, F_UNLCK

    fcntl = _libc().fcntl
    # A waiting writer is announced by a signal, and the usual one would end the process.
    is_leased = fcntl(file, F_SETSIG, signal.SIGURG) == 0 and fcntl(file, F_SETLEASE, F_RDLCK) == 0
    try:
        yield is_leased
    finally:
        fcntl(file, F_SETLEASE, F_UNLCK)  # Closing is not enough, since a forked child may have the descriptor too.


@cache
def _libc() -> ctypes.CDLL:
    """Its calls keep the GIL, which can take 5 ms to get back."""
    return ctypes.PyDLL(None)
