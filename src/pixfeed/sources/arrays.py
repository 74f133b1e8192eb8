"""Images that are rows of an array, in memory or mapped from a file."""

import mmap
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.base import Source
from pixfeed.sources.labels import given_labels
from pixfeed.sources.leasing import MappedFile, extent_of_row
from pixfeed.sources.reader import Target
from pixfeed.sources.storage import LocalFiles
from pixfeed.sources.stored import Backing, FileRanges, Pixels

_MOST_COLOUR_CHANNELS = 4


class Array(Source):
    def __init__(self, array: NDArray[Any], classes: list[str] | None, labels: Any) -> None:
        self.array = array if array.ndim == 4 else array[..., None]
        self._mapping = _Mapping.of(self.array)
        self._file = self._mapping and self._mapping.file(self.array)
        self.origin = self._mapping.path if self._mapping else "array"
        self.classes, self.labels = given_labels(labels, classes, len(array), self.key)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.array.shape
        return height, width, channels

    def key(self, index: int) -> str:
        return f"{self.origin}[{index}]"

    def locate(self, indices: NDArray[np.int64]) -> Pixels:
        return Pixels(self.array, indices, self._file.hold if self._file else None)

    def backing(self, indices: NDArray[np.int64]) -> Backing:
        ranges = self._mapping and self._mapping.rows(indices)
        return [(np.arange(len(indices)), ranges)] if ranges else []

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "array": _Mapping.of(self.array) or self.array}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["array"], _Mapping):
            self.array = state["array"].reopen()


@dataclass(frozen=True, slots=True)
class _Mapping:
    """Where in its file a memory-mapped array, or any view of one, lies."""

    path: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, array: NDArray[Any]) -> _Mapping | None:
        owner = _owner(array)
        if not isinstance(owner, np.memmap) or not isinstance(owner.base, mmap.mmap):
            return None
        # Copy-on-write changes are not in the file, and a temporary file may have no name.
        if owner.mode == "c" or owner.filename is None or not os.path.isfile(owner.filename):
            return None
        offset = owner.offset + array.ctypes.data - owner.ctypes.data
        return cls(os.fspath(owner.filename), offset, array.shape, array.strides, array.dtype.str)

    def file(self, array: NDArray[Any]) -> MappedFile | None:
        """None if the caller may be writing to it, or if another file has taken its name."""
        if (owner := _owner(array)).mode != "r":
            return None
        files = LocalFiles([self.path])
        return MappedFile(files, self.offset) if files.sizes[0] == owner.base.size() else None

    def rows(self, indices: NDArray[np.int64]) -> FileRanges | None:
        """None if they are interleaved, as in Fortran order."""
        before, length = extent_of_row(self.shape, self.strides, np.dtype(self.dtype).itemsize)
        if length > abs(self.strides[0]):
            return None
        offsets = self.offset - before + indices * self.strides[0]
        path = np.frombuffer(os.fsencode(self.path) + b"\0", np.uint8)
        return FileRanges(path, np.zeros(len(indices), np.int64), offsets, length)

    def reopen(self) -> NDArray[Any]:
        try:
            return np.ndarray(self.shape, self.dtype, np.memmap(self.path, mode="r"), self.offset, self.strides)
        except (OSError, TypeError, ValueError) as error:
            raise DataError(f"{self.path} is gone or has shrunk since it was opened ({error}).") from None


def _owner(array: Any) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_array(target: Target) -> bool:
    return hasattr(target.value, "__array__")


def read_array(target: Target, *, classes: list[str] | None = None, labels: Any = None) -> Source:
    array = np.asarray(target.value)
    if fault := _fault(array):
        raise ValueError(f"The array {fault}")
    return Array(array, classes, labels)


def is_npy(target: Target) -> bool:
    return target.head.startswith(np.lib.format.MAGIC_PREFIX)


def read_npy(target: Target, *, classes: list[str] | None = None, labels: Any = None) -> Source:
    try:
        array = np.asarray(np.load(target.path, mmap_mode="r", allow_pickle=False))
    except Exception as error:  # NumPy's header parser lets several kinds through.
        raise DataError(f"{target.path} is cut short, damaged or not an array of numbers ({error}).") from None
    if fault := _fault(array):
        raise DataError(f"The array in {target.path} {fault}")
    return Array(array, classes, labels)


def _fault(array: NDArray[Any]) -> str | None:
    """Why the array is no stack of images."""
    shape = f"has the shape {array.shape}"
    if array.ndim not in (3, 4):
        return f"{shape}, but images are (N, H, W, C), or (N, H, W) when grey. Reshape it."
    if array.size == 0:
        return f"{shape}, so it holds no pixels."
    if array.ndim == 3 and array.shape[2] in (1, 3, 4):
        return f"{shape}, like one image. Pass array[None], or array[..., None] if these are narrow grey images."
    return image_fault(array if array.ndim == 4 else array[..., None])


def image_fault(array: NDArray[Any]) -> str | None:
    """Why the last three axes are no image."""
    first, second, last = array.shape[-3:]
    if last > _MOST_COLOUR_CHANNELS and (first <= _MOST_COLOUR_CHANNELS < second or first < second == last):
        order = (0, 2, 3, 1) if array.ndim == 4 else (1, 2, 0)
        return (
            f"has the shape {array.shape}, with its channels first. Pass array.transpose{order}, which copies nothing."
        )
    if array.dtype not in (np.uint8, np.float32):
        return f"holds {array.dtype}, but images are uint8 or float32. Convert it with astype(np.float32)."
    return None
