"""Reading a binary file without trusting any size that it declares."""

import math
import os
import reprlib
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pixfeed.atomic import write_atomically
from pixfeed.errors import DataError

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 512 << 20  # A float64 mean image of 3×4096×4096 takes 384 MiB.
MAX_DIMENSIONS = 32


def damaged(name: FilePath, problem: str) -> DataError:
    return DataError(f"{name} {problem}. The file is damaged or of another kind: copy or create it again.")


def read_file(path: FilePath, *, first: int | None = None, limit: int | None = None) -> bytes:
    """The bytes of a file that is small enough to hold in memory, or only its `first` ones."""
    file = Path(path).expanduser()
    size = file.stat().st_size
    if not file.is_file():
        raise DataError(f"{path} is a folder, a pipe or a device. Give the name of a file.")
    if size > (limit := limit or MAX_FILE_BYTES):
        raise DataError(f"{path} has {size:,} bytes, over the limit of {limit >> 20} MiB. Check the path.")
    with file.open("rb") as stream:
        return stream.read(size if first is None else first)


def write_file(path: FilePath, data: bytes) -> None:
    """Write `data` atomically, unless `read_file` would then refuse it."""
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"Cannot write {path}: {len(data):,} bytes are over the limit of {MAX_FILE_BYTES >> 20} MiB")
    with write_atomically(path) as file:
        file.write(data)


def is_plausible(shape: Sequence[int]) -> bool:
    """Whether NumPy could hold an array of this shape. It minds huge sizes even when another one is 0."""
    return len(shape) <= MAX_DIMENSIONS and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) < 1 << 56


class Cursor:
    """A position in the bytes of the file `name`. Numbers are little-endian, and every read is checked first."""

    def __init__(self, data: bytes, name: FilePath, position: int = 0) -> None:
        self.name = name
        self.position = position
        self._data = memoryview(data)

    def damaged(self, problem: str) -> DataError:
        return damaged(self.name, f"{problem}, near byte {self.position:,}")

    def take(self, size: int, what: str) -> memoryview:
        if size < 0:
            raise self.damaged(f"gives {what} a negative length")
        if size > len(self._data) - self.position:
            place = f"{what} needs {size:,} from byte {self.position:,} on"
            raise damaged(self.name, f"ends after {len(self._data):,} bytes, but {place}")
        self.position += size
        return self._data[self.position - size : self.position]

    def integer(self, code: str, what: str) -> int:
        """One integer, whose type `code` names as in `struct`."""
        return self.integers(code, 1, what)[0]

    def integers(self, code: str, count: int, what: str) -> tuple[int, ...]:
        data = self.take(count * struct.calcsize(f"<{code}"), what)
        return struct.unpack(f"<{count}{code}", data)

    def text(self, length_code: str, what: str) -> str:
        """A length, and then that many bytes."""
        return str(self.take(self.integer(length_code, what), what), "utf-8", "replace")

    def shape(self, code: str, dimensions: int) -> tuple[int, ...]:
        if not 0 <= dimensions <= MAX_DIMENSIONS:
            raise self.damaged(f"declares an array of {dimensions:,} dimensions")
        return self.integers(code, dimensions, "a shape")

    def array(self, dtype: DTypeLike, shape: Sequence[int]) -> NDArray[Any]:
        """A read-only view of the next elements, in C order."""
        if not is_plausible(shape):
            raise self.damaged(f"declares the impossible shape {reprlib.repr(shape)}")
        data = self.take(math.prod(shape) * np.dtype(dtype).itemsize, f"an array of the shape {tuple(shape)}")
        return np.frombuffer(data, dtype).reshape(shape)

    def expect_end(self) -> None:
        if left := len(self._data) - self.position:
            raise self.damaged(f"has {left:,} more bytes where it should end")
