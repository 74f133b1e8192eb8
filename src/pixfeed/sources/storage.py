"""The files that hold a container's bytes, wherever they are."""

import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pixfeed.leases import lease
from pixfeed.sources.fetching import Blocks
from pixfeed.sources.fingerprints import file_states
from pixfeed.sources.paths import PathTable
from pixfeed.sources.stored import CHANGED, FileChanged, FileRanges, Stored, stamp_of

Numbers = NDArray[np.int64]
Read = Callable[[int, int, int], bytes]
_SPARSE = 32 << 10  # bytes from row to row, beyond which it pays to read only the rows
_BUFFER = 4096  # Indexing reads a header and skips the image.
_WINDOW = 64 << 20  # of a file that is mapped at once, since mapped pages count as the process's memory


class Files(ABC):
    """Files as they were when they were opened, by number. It pickles, and several threads may use it at once."""

    names: list[str]
    """Absolute paths or URLs."""

    sizes: list[int]

    stamps: list[str]
    """Each changes whenever its file does. A cached index is found by the name and the stamp."""

    def __len__(self) -> int:
        return len(self.names)

    @abstractmethod
    def read(self, file: int, offset: int, length: int) -> bytes:
        """These bytes, or fewer where the file ends. Raises `FileChanged` rather than give another version's."""

    @abstractmethod
    def open(self, file: int) -> BinaryIO:
        """A buffered stream that can seek, for indexing."""

    @abstractmethod
    def locate(self, files: Numbers, offsets: Numbers, lengths: Numbers) -> Stored:
        """The encoded images in these ranges."""

    @abstractmethod
    def companion(self, name: str) -> Files | None:
        """Another file in the same storage, such as an index, if it exists."""

    @contextmanager
    def reading(self) -> Iterator[Read]:
        """`read`, for several in a row."""
        yield self.read

    def blocks(self, files: NDArray[Any], offsets: Numbers, lengths: Numbers) -> Blocks | None:
        """These ranges merged into blocks, where reading them one by one is dear."""
        return None

    def each[T, R](self, work: Callable[[T], R], items: Iterable[T], at_once: int = 8) -> list[R]:
        """`map`, for work that reads these files: on up to `at_once` threads, where reads have to be waited for."""
        return list(map(work, items))

    def stamps_now(self, files: Sequence[int]) -> list[str]:
        """The stamps as they are now, where that is cheap to find out."""
        return [self.stamps[file] for file in files]

    def gather(self, file: int, offsets: Numbers, width: int) -> NDArray[np.uint8]:
        """A row of `width` bytes from each of the ascending `offsets`, with zeros beyond the end of the file."""
        rows = b"".join(self.read(file, offset, width).ljust(width, b"\0") for offset in offsets.tolist())
        return np.frombuffer(rows, np.uint8).reshape(len(offsets), width)

    def read_rows(self, file: int, offsets: Numbers, width: int) -> NDArray[np.uint8]:
        """Like `gather`, for raw images while batches are being made: they are whole, and come in any order."""
        return np.stack([np.frombuffer(self.read(file, offset, width), np.uint8) for offset in offsets.tolist()])


class LocalFiles(Files):
    """Holds no descriptor, so there may be any number of them. Every read checks that its file is unchanged."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        self.names = [os.fspath(path) for path in paths]
        file_states([os.fsencode(name) for name in self.names])  # Waits until a further edit would show in the times.
        statuses = [os.stat(name) for name in self.names]
        self.sizes, self.stamps = [status.st_size for status in statuses], list(map(_identity, statuses))
        self._checks = np.array([stamp_of(status) for status in statuses], np.int64)
        self._paths = PathTable.from_names("", self.names)

    def read(self, file: int, offset: int, length: int) -> bytes:
        with self.open(file) as stream:
            return self._read(stream, file, offset, length)

    @contextmanager
    def reading(self) -> Iterator[Read]:
        """The file of the last read stays open."""
        streams: dict[int, BinaryIO] = {}

        def read(file: int, offset: int, length: int) -> bytes:
            if file not in streams:
                streams.clear()
                last.close()
                streams[file] = last.enter_context(self.open(file))
            return self._read(streams[file], file, offset, length)

        with ExitStack() as last:
            yield read

    def _read(self, stream: BinaryIO, file: int, offset: int, length: int) -> bytes:
        stream.seek(min(offset, self.sizes[file]))
        data = stream.read(max(min(length, self.sizes[file] - offset), 0))
        self.check(file, stream.fileno())
        return data

    def open(self, file: int) -> BinaryIO:
        stream = open(self.names[file], "rb", _BUFFER)  # noqa: SIM115
        try:
            self.check(file, stream.fileno())
        except FileChanged:
            stream.close()
            raise
        return stream

    def check(self, file: int, descriptor: int) -> None:
        """Raise `FileChanged` unless the open file is as it was."""
        if stamp_of(os.fstat(descriptor)) != self._checks[file]:
            raise FileChanged(f"{self.names[file]} {CHANGED}.")

    def locate(self, files: Numbers, offsets: Numbers, lengths: Numbers) -> FileRanges:
        paths = np.frombuffer(self._paths.text, np.uint8)
        return FileRanges(paths, self._paths.bounds[files], offsets, lengths, self._checks[files])

    def companion(self, name: str) -> Files | None:
        return LocalFiles([name]) if os.path.isfile(name) else None

    def stamps_now(self, files: Sequence[int]) -> list[str]:
        names = [self.names[file] for file in files]
        return [_identity(os.stat(name)) if os.path.exists(name) else "" for name in names]

    def gather(self, file: int, offsets: Numbers, width: int) -> NDArray[np.uint8]:
        rows, size = np.zeros((len(offsets), width), np.uint8), self.sizes[file]
        done, whole = 0, int(np.searchsorted(offsets, size - width, side="right"))
        with self.open(file) as stream, lease(stream.fileno()):
            self.check(file, stream.fileno())
            while done < whole:
                start = int(offsets[done]) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
                stop = min(int(np.searchsorted(offsets, start + _WINDOW)), whole)
                length = int(offsets[stop - 1]) + width - start
                with mmap.mmap(stream.fileno(), length, access=mmap.ACCESS_READ, offset=start) as window:
                    if length > _SPARSE * (stop - done):
                        _ask_for_pages(window, offsets[done:stop] - start, width)
                    rows[done:stop] = sliding_window_view(np.frombuffer(window, np.uint8), width)[
                        offsets[done:stop] - start
                    ]
                done = stop
        for row in range(whole, int(np.searchsorted(offsets, size))):
            tail = self.read(file, int(offsets[row]), width)
            rows[row, : len(tail)] = np.frombuffer(tail, np.uint8)
        return rows

    def read_rows(self, file: int, offsets: Numbers, width: int) -> NDArray[np.uint8]:
        from pixfeed.kernels.reading import read_rows

        ranges = self.locate(np.full(1, file), offsets, np.full(1, width))
        rows = read_rows(ranges.paths[ranges.path_starts[0] :], int(self._checks[file]), offsets, width)
        return super().read_rows(file, offsets, width) if rows is None else rows


def _ask_for_pages(window: mmap.mmap, offsets: Numbers, width: int) -> None:
    """All at once. Left alone, the system would wait for each in turn, and read the images between them too."""
    if hasattr(mmap, "MADV_WILLNEED"):
        window.madvise(mmap.MADV_RANDOM)
        for offset in offsets.tolist():
            within = offset % mmap.PAGESIZE
            window.madvise(mmap.MADV_WILLNEED, offset - within, within + width)


def _identity(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
