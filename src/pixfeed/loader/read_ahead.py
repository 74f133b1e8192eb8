"""Threads that only read, for local files that turn out to be slow: on a spinning disk or a network mount.

They hand over the bytes. Merely warming the page cache would cost a second round trip for each file on NFS, and a
second download on many FUSE mounts.
"""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.crew import Crew, Task
from pixfeed.rendering.files import read_files
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import Source
from pixfeed.sources.stored import Encoded, FileRanges, Parts, Stored

AHEAD_BYTES = 128 << 20
FILES_AT_ONCE = 4  # at most, in one task
READER_ARENA_BYTES = 1 << 20
MEMORY_READS = 256  # about how many of the latest reads decide whether the disk is slow
SLOW_SHARE, FAST_SHARE = 0.1, 0.02  # of reads that wait. Losing the CPU in mid-read accounts for a few.
MIN_WAITS = 4


class Disk:
    """What the latest reads say about the storage. Threads may lose each other's updates, which does no harm."""

    def __init__(self) -> None:
        self.is_slow = False
        self._reads = self._waits = self._bytes = 0.0

    @property
    def file_bytes(self) -> float:
        return max(self._bytes / max(self._reads, 1), 1)

    def note(self, tally: Counter[str]) -> None:
        """Take in a thread's reads since it last told of them."""
        if reads := tally.pop("reads", 0):
            kept = (1 - 1 / MEMORY_READS) ** reads
            self._reads = self._reads * kept + reads
            self._waits = self._waits * kept + tally.pop("waits", 0)
            self._bytes = self._bytes * kept + tally.pop("bytes", 0)
            limit = FAST_SHARE * self._reads if self.is_slow else max(SLOW_SHARE * self._reads, MIN_WAITS - 0.5)
            self.is_slow = self._waits > limit


@dataclass(slots=True)
class _Reading:
    ranges: FileRanges
    task: Task = field(init=False)
    items: list[bytes | Exception] = field(default_factory=list)


class ReadAhead:
    """Stands in for `Source.locate` during one epoch. The rendering threads drive it, so it stops when they do."""

    def __init__(self, data: Source, indices: NDArray[np.int64], disk: Disk, crew: Crew, readers: int) -> None:
        self._data, self._indices, self._disk, self._crew, self._readers = data, indices, disk, crew, readers
        self._begun: dict[int, tuple[_Reading, int]] = {}  # by position: the reading, and the place in it
        self._next = 0
        self._lock = threading.Lock()

    @property
    def has_begun(self) -> bool:
        return self._next > 0

    def locate(self, start: int, stop: int) -> Stored:
        if not (self._disk.is_slow or self._begun):
            return self._data.locate(self._indices[start:stop])
        with self._lock:
            if self._disk.is_slow:
                self._begin(start, stop)
            claims = [self._begun.pop(position, None) for position in range(start, stop)]
        items = []
        for reading, place in filter(None, claims):
            self._crew.wait(reading.task)
            items.append(reading.items[place])
        is_read = np.array([claim is not None for claim in claims])
        parts: list[tuple[NDArray[np.int64], Stored]] = [(np.flatnonzero(is_read), Encoded(items))]
        if len(others := np.flatnonzero(~is_read)):
            parts += [(others[rows], part) for rows, part in self._parts(start + others)]
        return Parts(parts)

    def _begin(self, start: int, stop: int) -> None:
        readers = self._readers
        ahead = min(max(int(AHEAD_BYTES / self._disk.file_bytes), readers), 2 * FILES_AT_ONCE * readers)
        positions = [position for position in range(start, stop) if position not in self._begun]
        positions += range(max(self._next, stop), min(stop + ahead, len(self._indices)))
        if not positions:
            return
        self._next, step = max(self._next, positions[-1] + 1), max(ahead // (2 * readers), 1)
        for rows, part in self._parts(np.array(positions)):
            if isinstance(part, FileRanges):
                for first in range(0, len(rows), step):
                    reading = _Reading(_some(part, slice(first, first + step)))
                    reading.task = self._crew.submit(partial(_read, reading, self._disk))
                    for place, row in enumerate(rows[first : first + step].tolist()):
                        self._begun[positions[row]] = reading, place

    def _parts(self, positions: NDArray[np.int64]) -> list[tuple[NDArray[np.int64], Stored]]:
        stored = self._data.locate(self._indices[positions])
        return list(stored.parts) if isinstance(stored, Parts) else [(np.arange(len(positions)), stored)]


def _some(ranges: FileRanges, rows: slice) -> FileRanges:
    columns = (ranges.offsets, ranges.lengths, ranges.stamps)
    offsets, lengths, stamps = (value[rows] if isinstance(value, np.ndarray) else value for value in columns)
    return FileRanges(ranges.paths, ranges.path_starts[rows], offsets, lengths, stamps)


def _read(reading: _Reading, disk: Disk, workspace: Workspace, _: Callable[[], bool]) -> None:
    reading.items = read_files(reading.ranges, workspace)
    disk.note(workspace.tally)
