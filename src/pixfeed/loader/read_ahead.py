"""Threads that only read, for local files that turn out to be slow: on a spinning disk or a network mount.

They hand over the bytes. Merely warming the page cache would cost a second round trip for each file on NFS, and a
second download on many FUSE mounts. Only what a source reads or maps by itself, its `backing`, is left in that cache.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.crew import Crew, Task
from pixfeed.rendering.files import read_files
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import Source
from pixfeed.sources.stored import Encoded, FileRanges, Stored, combined, parts_of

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
    is_backing: bool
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

    def locate(self, start: int, stop: int, workspace: Workspace) -> Stored:
        indices = self._indices[start:stop]
        if self._readers and not self._disk.is_slow:
            self._probe(indices, workspace)
        if not (self._disk.is_slow or self._begun):
            return self._data.locate(indices)
        with self._lock:
            if self._disk.is_slow:
                self._begin(start, stop)
            claims = [self._begun.pop(position, None) for position in range(start, stop)]
        items, is_read = [], np.zeros(stop - start, bool)
        for row, claim in enumerate(claims):
            if claim:
                reading, place = claim
                self._crew.wait(reading.task)
                if not reading.is_backing:
                    items.append(reading.items[place])
                    is_read[row] = True
        if not items:
            return self._data.locate(indices)
        parts: list[tuple[NDArray[np.int64], Stored]] = [(np.flatnonzero(is_read), Encoded(items))]
        if len(others := np.flatnonzero(~is_read)):
            parts.append((others, self._data.locate(indices[others])))
        return combined(parts)

    def _probe(self, indices: NDArray[np.int64], workspace: Workspace) -> None:
        """A source's own reads and page faults are not timed, so a few of them are made here first."""
        for _, ranges in self._data.backing(indices[:: max(len(indices) // MIN_WAITS, 1)]):
            read_files(ranges, workspace)
            self._disk.note(workspace.tally)

    def _begin(self, start: int, stop: int) -> None:
        readers = self._readers
        ahead = min(max(int(AHEAD_BYTES / self._disk.file_bytes), readers), 2 * FILES_AT_ONCE * readers)
        positions = [position for position in range(start, stop) if position not in self._begun]
        positions += range(max(self._next, stop), min(stop + ahead, len(self._indices)))
        if not positions:
            return
        self._next, step = max(self._next, positions[-1] + 1), max(ahead // (2 * readers), 1)
        for rows, ranges, is_backing in self._ranges(self._indices[positions]):
            for first in range(0, len(rows), step):
                reading = _Reading(ranges.take(slice(first, first + step)), is_backing)
                reading.task = self._crew.submit(partial(_read, reading, self._disk))
                for place, row in enumerate(rows[first : first + step].tolist()):
                    self._begun[positions[row]] = reading, place

    def _ranges(self, indices: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.int64], FileRanges, bool]]:
        is_left = np.ones(len(indices), bool)
        for rows, ranges in self._data.backing(indices):
            is_left[rows] = False
            yield rows, ranges, True
        if len(left := np.flatnonzero(is_left)):
            for rows, part in parts_of(self._data.locate(indices[left]), len(left)):
                if isinstance(part, FileRanges):
                    yield left[rows], part, False


def _read(reading: _Reading, disk: Disk, workspace: Workspace, _: Callable[[], bool]) -> None:
    items = read_files(reading.ranges, workspace)
    reading.items = [] if reading.is_backing else items
    disk.note(workspace.tally)
