"""tkDNN's INT8 calibration: `BatchStream` and `Int8EntropyCalibrator`."""

import copy
import os
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.calibration.loading import single_pass
from pixfeed.calibration.tensorrt.cache import TableCache, Weights
from pixfeed.calibration.tensorrt.calibrator import Calibrator, Upload
from pixfeed.formats.binary import FilePath
from pixfeed.formats.spelling import why_missing
from pixfeed.formats.text_files import MAX_LIST_BYTES, read_lines
from pixfeed.loader.cpus import checked_threads
from pixfeed.recipe.arguments import choice, flag, lengths, whole_number
from pixfeed.sources.wording import counted

__all__ = ["BatchStream", "Int8EntropyCalibrator"]

FILL, NO_LABEL = 128, -1.0


class BatchStream:
    """Up to `max_batches` full batches of the images in `image_list`, in its order, as float32 CHW from 0 to 1.

    `dim` is the network's input, `(n, C, H, W)` or `(C, H, W)`. Images are stretched to it, or with `letterbox` keep
    their aspect on a grey canvas. The lists have one path a line, and `label_list` names Darknet label files.
    """

    def __init__(
        self,
        dim: Sequence[int],
        batch_size: int,
        max_batches: int,
        image_list: FilePath,
        label_list: FilePath | None = None,
        *,
        channels: str = "RGB",
        letterbox: bool = False,
        interpolation: str = "bicubic",
        threads: int | None = None,
    ) -> None:
        self._dim = lengths("dim", dim, (3, 4))
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._max_batches = whole_number("max_batches", max_batches, 1)
        self._threads = checked_threads(threads)
        size = self._dim[-2:]
        fit = (
            pf.Letterbox(size, FILL, interpolation, rounding="floor")
            if flag("letterbox", letterbox)
            else pf.Resize(size, interpolation, antialias=False)
        )
        self.recipe = pf.Recipe(fit, pf.Normalize(), channels=_channels(self._dim[-3], channels))
        """What each image goes through. Use it at inference too."""

        self._list, paths, folder = image_list, _paths(image_list), os.getcwd()
        self._label_files = None if label_list is None else [Path(line).absolute() for line in _paths(label_list)]
        if self._label_files is not None and len(self._label_files) != len(paths):
            raise pf.DataError(
                f"{image_list} names {counted(len(paths), 'image')} and {label_list} names "
                f"{counted(len(self._label_files), 'label file')}. Give one label file for each image, in its order."
            )
        if len(paths) < self._batch_size:
            raise pf.DataError(
                f"{image_list} names {counted(len(paths), 'image')}, too few for a batch of {self._batch_size}. "
                "Add images, or lower batch_size."
            )
        self._data = pf.open([os.path.join(folder, path) for path in paths])
        if len(self._data) != len(paths):
            raise pf.DataError(f"{image_list} names a folder or a data set. Give one image a line.")
        self._images: NDArray[np.float32] = np.zeros((self._batch_size, *self._dim[-3:]), np.float32)
        self._labels = np.zeros(self._batch_size, np.float32)
        self.reset(0)

    def reset(self, first_batch: int = 0) -> None:
        """Count from 0 again, and go to the batch `first_batch` of the list."""
        self._position = self._batch_size * whole_number("first_batch", first_batch, 0)
        self._read = 0
        self._stream: Iterator[NDArray[Any]] | None = None

    def skip(self, count: int) -> None:
        """Pass over `count` batches. They do not count towards `max_batches`."""
        if whole_number("count", count, 0):
            self._position, self._stream = self._position + count * self._batch_size, None

    def next(self) -> bool:
        """Load the next batch. False at `max_batches`, or when no full batch is left."""
        if not (left := self._left()):
            return False
        stop = self._position + self._batch_size
        if self._label_files is None:
            labels = [NO_LABEL] * self._batch_size
        else:
            labels = [_first_label(path) for path in self._label_files[self._position : stop]]
        # A stream that raises is not put back, so the error comes again instead of an early end.
        stream, self._stream = self._stream or self._remaining(), None
        self._images, self._labels = next(stream), np.array(labels, np.float32)
        self._position, self._read, self._stream = stop, self._read + 1, stream if left > 1 else None
        return True

    def get_batch(self) -> NDArray[np.float32]:
        """(batch_size, C, H, W): zeros before the first `next()`, and a new array after each."""
        return self._images

    def get_labels(self) -> NDArray[np.float32]:
        """The first number of each image's label file; -1 if that is empty, or there is no label list."""
        return self._labels

    def get_batches_read(self) -> int:
        return self._read

    def get_batch_size(self) -> int:
        return self._batch_size

    def get_dims(self) -> tuple[int, ...]:
        return self._dim

    def _left(self) -> int:
        return max(min(self._max_batches - self._read, (len(self._data) - self._position) // self._batch_size), 0)

    def _remaining(self) -> Generator[NDArray[Any]]:
        part = self._data[self._position : self._position + self._left() * self._batch_size]
        return _batches(single_pass(part, self.recipe, self._batch_size, self._threads, "skip"), self._list)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stream": None}


class Int8EntropyCalibrator(Calibrator):
    """TensorRT's first entropy calibrator, over a copy of `stream` from `first_batch` on.

    The table at `table_path` is reused unless it was made from other batches, or from other weights than `model`.
    """

    INTERFACE = "IInt8EntropyCalibrator"

    def __init__(
        self,
        stream: BatchStream,
        first_batch: int = 0,
        table_path: FilePath | None = None,
        input_name: str = "data",
        read_cache: bool = True,
        *,
        model: Weights | None = None,
        upload: Upload | None = None,
    ) -> None:
        if not isinstance(stream, BatchStream):
            raise TypeError(f"stream must be a BatchStream, got {type(stream).__name__}")
        if model is not None and table_path is None:
            raise TypeError("model tells whether a table is stale, so it needs a table_path")
        stream = copy.copy(stream)
        stream.reset(first_batch)
        if not stream._left():
            raise ValueError(f"{stream._list} has no full batch left after first_batch={first_batch}. Lower it")
        cache = None if table_path is None else TableCache(table_path, stream._remaining, model)
        read_cache = flag("read_cache", read_cache)
        super().__init__(stream._remaining, stream.get_batch_size(), input_name, cache, upload, read_cache)


def _batches(loader: pf.Loader, image_list: FilePath) -> Generator[NDArray[Any]]:
    """Any image that the loader skips is an error here, with a remedy that tkDNN's users have."""
    with loader:
        delivered = 0
        try:
            for batch in loader:
                if len(batch.images) < loader.batch_size or batch.indices[0] != delivered:
                    break
                delivered += loader.batch_size
                yield batch.images
        except pf.DataError:
            if not loader.skipped:
                raise
        if loader.skipped:
            first = loader.skipped[0]
            raise pf.DecodeError(f"{first}. Replace the file, or take it out of {image_list}.{why_missing(first.key)}")


def _channels(count: int, order: str) -> str:
    allowed = {1: ("RGB", "BGR", "gray"), 3: ("RGB", "BGR"), 4: ("RGB", "RGBA")}
    if count not in allowed:
        raise ValueError(f"dim must have 1, 3 or 4 channels, got {count}. Its order is (n, C, H, W)")
    order = choice(f"With {counted(count, 'channel')} in dim, channels", order, allowed[count])
    return {1: "gray", 4: "RGBA"}.get(count, order)


def _paths(listing: FilePath) -> list[str]:
    lines = read_lines(os.path.expanduser(listing), MAX_LIST_BYTES)
    paths = [line.replace("\\", "/") for _, line in lines]
    if paths and not os.path.isfile(paths[0]):
        raise pf.DataError(
            f"{listing} starts with {paths[0]!r:.200}, which is no file. Give one path a line; "
            f"relative ones start at the working folder, {os.getcwd()}.{why_missing(paths[0])}"
        )
    return paths


def _first_label(path: Path) -> float:
    if not (lines := [line for _, line in read_lines(path)]):
        return NO_LABEL
    try:
        return float(lines[0].split()[0])
    except ValueError:
        raise pf.DataError(f"{path} starts with {lines[0]!r:.80}. Each line must be: class cx cy w h.") from None
