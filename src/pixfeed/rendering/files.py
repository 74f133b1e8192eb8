"""Reading files: into a workspace by the kernels, and by Python where there is no libc or they have failed."""

import ctypes
from collections.abc import Iterator
from time import perf_counter_ns

import numpy as np

from pixfeed.kernels import reading, records
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.workspace import Records, Workspace
from pixfeed.sources.contents import read_range
from pixfeed.sources.stored import FileRanges

# A read that takes longer than this, plus a nanosecond a byte, did not come from the page cache.
WAIT_NANOSECONDS = 60_000


def kernels_can_read(ranges: FileRanges) -> bool:
    return reading.HAS_LIBC and (reading.HAS_STATX or not np.any(ranges.stamps))


def file_records(ranges: FileRanges) -> Records:
    """What the kernels need to read the files. `ranges` must outlive it."""
    images = np.zeros(len(ranges.path_starts), records.IMAGE)
    images["path"] = address_of(ranges.paths) + ranges.path_starts
    images["offset"], images["length"], images["stamp"] = ranges.offsets, ranges.lengths, ranges.stamps
    return images


def tally_reads(images: Records, workspace: Workspace) -> None:
    """Count the files that the kernels have read, and those that they had to wait for."""
    lengths = images["length"] * (images["state"] != records.UNREADABLE)
    waits = np.count_nonzero(images["read_time"] > lengths + WAIT_NANOSECONDS)
    workspace.tally.update(reads=len(images), waits=int(waits), bytes=int(lengths.sum()))


def read_files(ranges: FileRanges, workspace: Workspace) -> list[bytes | Exception]:
    """Each file's bytes, or why they cannot be had."""
    if not kernels_can_read(ranges):
        return [item for group in read_in_python(ranges, workspace) for item in group]
    images = file_records(ranges)
    items: list[bytes | Exception] = []
    while (start := len(items)) < len(images):
        part = images[start : start + workspace.read(images[start:], False)]
        for state, data, length in zip(*(part[name].tolist() for name in ("state", "data", "length")), strict=True):
            is_read = state != records.UNREADABLE
            items.append(ctypes.string_at(data, length) if is_read else read_range(ranges, len(items)))
    tally_reads(images, workspace)
    workspace.trim()
    return items


def read_in_python(ranges: FileRanges, workspace: Workspace) -> Iterator[list[bytes | Exception]]:
    """The same without the kernels, in groups of about the size of the workspace's arena."""
    group: list[bytes | Exception] = []
    held = 0
    for i in range(len(ranges.path_starts)):
        began = perf_counter_ns()
        group.append(item := read_range(ranges, i))
        length = len(item) if isinstance(item, bytes) else 0
        # Python's own calls, and taking the GIL back after each, need more time.
        workspace.tally.update(reads=1, waits=perf_counter_ns() - began > length + 8 * WAIT_NANOSECONDS, bytes=length)
        if (held := held + length) >= workspace.arena.size:
            yield group
            group, held = [], 0
    if group:
        yield group
