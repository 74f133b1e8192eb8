"""The files of a container, in a store."""

import io
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.sources.fetching import Blocks, Items
from pixfeed.sources.remote.store import Entry, concurrently
from pixfeed.sources.storage import Files, Numbers
from pixfeed.sources.stored import Stored

REQUEST_BYTES = 4 << 20  # about what a connection delivers in twice the time of a request's latency
GAP_BYTES = 1 << 20  # Fetching less than this in between is cheaper than another request.
_REQUESTS_AHEAD = 4  # of a stream


class RemoteFiles(Files):
    def __init__(self, entries: Sequence[Entry]) -> None:
        if unsized := [entry.name for entry in entries if entry.size is None]:
            raise DataError(f"{unsized[0]} cannot be read in parts, since its server tells no size. Download it first.")
        self.entries = list(entries)
        self.names, self.sizes = [entry.name for entry in entries], [entry.size or 0 for entry in entries]
        self.stamps = [entry.stamp() for entry in entries]

    def read(self, file: int, offset: int, length: int) -> bytes:
        entry, stop, step = self.entries[file], min(offset + length, self.sizes[file]), 2 * REQUEST_BYTES
        starts = range(offset, stop, step)
        return b"".join(self.each(lambda start: entry.store.read(entry, start, min(start + step, stop)), starts))

    def open(self, file: int) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(_Stream(self, file), 4096))

    def each[T, R](self, work: Callable[[T], R], items: Iterable[T], at_once: int = 8) -> list[R]:
        return concurrently(work, items, at_once)

    def blocks(self, files: NDArray[Any], offsets: Numbers, lengths: Numbers) -> Blocks:
        """Neighbouring ranges merged into requests."""
        ends = offsets + lengths
        apart = (files[1:] != files[:-1]) | (offsets[1:] < offsets[:-1]) | (offsets[1:] - ends[:-1] > GAP_BYTES)
        apart |= offsets[1:] // REQUEST_BYTES != offsets[:-1] // REQUEST_BYTES
        firsts = np.concatenate([[0], np.flatnonzero(apart) + 1, [len(files)]]) if len(files) else np.zeros(1, np.int64)
        sizes = np.maximum.reduceat(ends, firsts[:-1]) - offsets[firsts[:-1]]
        return Blocks(firsts, sizes, _Merged(self, files, offsets, lengths, firsts, sizes).read)

    def locate(self, files: Numbers, offsets: Numbers, lengths: Numbers) -> Stored:
        return self.blocks(files, offsets, lengths).locate(np.arange(len(files)))

    def companion(self, name: str) -> Files | None:
        folder, _, base = name.rpartition("/")
        parent = next((entry.parent for entry in self.entries if entry.name.rpartition("/")[0] == folder), None)
        try:
            found = parent and parent.store.look(parent.below(base))
        except PermissionError:  # A store that may not be listed says this of a missing file.
            return None
        return RemoteFiles([found]) if found and not found.is_folder else None

    def gather(self, file: int, offsets: Numbers, width: int) -> NDArray[np.uint8]:
        rows = np.zeros((len(offsets), width), np.uint8)
        blocks = self.blocks(np.full(len(offsets), file), offsets, np.full(len(offsets), width))

        def fill(bounds: tuple[int, int]) -> None:
            places = offsets[slice(*bounds)] - offsets[bounds[0]]
            length = int(places[-1]) + width
            data = np.frombuffer(self.read(file, int(offsets[bounds[0]]), length).ljust(length, b"\0"), np.uint8)
            rows[slice(*bounds)] = np.lib.stride_tricks.sliding_window_view(data, width)[places]

        concurrently(fill, pairwise(blocks.firsts.tolist()), 2 * _REQUESTS_AHEAD)
        return rows


@dataclass(frozen=True, eq=False, repr=False)
class _Merged:
    storage: RemoteFiles
    files: NDArray[Any]
    offsets: Numbers
    lengths: Numbers
    firsts: Numbers
    sizes: Numbers

    def read(self, block: int) -> Items:
        samples = slice(self.firsts[block], self.firsts[block + 1])
        start = int(self.offsets[samples.start])
        data = memoryview(self.storage.read(int(self.files[samples.start]), start, int(self.sizes[block])))
        return [
            data[at : at + length]
            if at + length <= len(data)
            else DecodeError(f"is cut short: the file ends after {max(len(data) - at, 0):,} of its {length:,} bytes")
            for at, length in zip((self.offsets[samples] - start).tolist(), self.lengths[samples].tolist(), strict=True)
        ]


class _Stream(io.RawIOBase):
    """Indexing reads a header and skips an image, over and over. A request for each would cost far more than reading
    everything, so this fetches large pieces, and further ahead the longer the reader moves forward through them."""

    def __init__(self, files: RemoteFiles, file: int) -> None:
        self._files, self._file, self._size = files, file, files.sizes[file]
        self._position, self._piece, self._ahead = 0, -1, 0
        self._pieces: dict[int, Future[bytes]] = {}
        self._pool = ThreadPoolExecutor(_REQUESTS_AHEAD, "pixfeed-request")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        piece, start = divmod(self._position, REQUEST_BYTES)
        if piece != self._piece:
            self._move_to(piece)
        data = memoryview(self._pieces[piece].result())[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _move_to(self, piece: int) -> None:
        self._ahead = min(2 * self._ahead + 1, _REQUESTS_AHEAD) if piece == self._piece + 1 else 0
        self._piece, last = piece, min(piece + self._ahead, (self._size - 1) // REQUEST_BYTES)
        for other in [other for other in self._pieces if not piece - 1 <= other <= piece + _REQUESTS_AHEAD]:
            self._pieces.pop(other).cancel()
        for other in range(piece, last + 1):
            if other not in self._pieces:
                read = self._files.read
                self._pieces[other] = self._pool.submit(read, self._file, other * REQUEST_BYTES, REQUEST_BYTES)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._pieces.clear()
        super().close()
