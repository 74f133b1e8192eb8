"""The forms in which a source hands samples to the renderer. Each describes several samples at once."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError

TO_THE_END = -1
CHANGED = "has changed since it was opened, so its index no longer holds. Open it again"


class FileChanged(DataError):
    """A container is no longer the one that was indexed. This is no fault of one sample, so it is never skipped."""


def stamp_of(status: os.stat_result) -> int:
    """A number that changes when a file is written or replaced, and is never 0. No program can set a ctime back."""
    changed = 0 if sys.platform == "win32" else status.st_ctime_ns  # There, `stat` and `fstat` give different ones.
    return (changed + 3 * status.st_mtime_ns + 5 * status.st_size) % (1 << 62) + 1


@dataclass(frozen=True, slots=True)
class FileRanges:
    """Encoded images in local files, which compiled code opens and reads without the GIL."""

    paths: NDArray[np.uint8]  # absolute paths in the file system's encoding, each ended by a zero byte
    path_starts: NDArray[np.int64]  # where each sample's path starts in `paths`
    offsets: NDArray[np.int64] | int = 0
    lengths: NDArray[np.int64] | int = TO_THE_END
    stamps: NDArray[np.int64] | int = 0  # unless 0, the `stamp_of` that the file must still have once it is read

    def take(self, rows: slice | NDArray[np.int64]) -> FileRanges:
        columns = (self.offsets, self.lengths, self.stamps)
        offsets, lengths, stamps = (value[rows] if isinstance(value, np.ndarray) else value for value in columns)
        return FileRanges(self.paths, self.path_starts[rows], offsets, lengths, stamps)


@dataclass(frozen=True, slots=True)
class Encoded:
    """Encoded images in memory. An exception in a sample's place says why it could not be fetched."""

    items: Sequence[bytes | memoryview | Exception]


@dataclass(frozen=True, slots=True)
class Pixels:
    """Rows of one uint8 or float32 (N, H, W, C) array with any strides. Colour is in RGB or RGBA order."""

    array: NDArray[Any]
    rows: NDArray[np.int64]
    hold: Callable[[Pixels], AbstractContextManager[Pixels]] | None = None  # for an array that maps a file

    def held(self) -> AbstractContextManager[Pixels]:
        """The same samples. Their values may be read only within this block."""
        return self.hold(self) if self.hold else nullcontext(self)

    def copied(self, rows: slice = slice(None)) -> NDArray[Any]:
        """The samples, or some of them, in an array of their own."""
        with Pixels(self.array, self.rows[rows], self.hold).held() as pixels:
            return np.ascontiguousarray(pixels.array[pixels.rows])


@dataclass(frozen=True, slots=True)
class Parts:
    """Samples from several sources: for each, their positions within the request and their form, never `Parts`."""

    parts: Sequence[tuple[NDArray[np.int64], Stored]]


type Stored = FileRanges | Encoded | Pixels | Parts

type Backing = list[tuple[NDArray[np.int64], FileRanges]]
"""Positions within a request, and the stretches of local files that hold those samples in some other form."""


def parts_of(stored: Stored, count: int) -> list[tuple[NDArray[np.int64], Stored]]:
    """The positions and the form of each part of `count` samples, even if there is only one."""
    return list(stored.parts) if isinstance(stored, Parts) else [(np.arange(count), stored)]


def are_floats(stored: Stored) -> TypeGuard[Pixels]:
    return isinstance(stored, Pixels) and stored.array.dtype == np.float32


def combined(parts: Sequence[tuple[NDArray[np.int64], Stored]]) -> Parts:
    """`Parts` of forms that may be `Parts` themselves."""
    return Parts([(rows[at], piece) for rows, part in parts for at, piece in parts_of(part, len(rows))])
