"""For each sample, a number that changes whenever its stored bytes do. 0 means that there is no telling."""

import ctypes
import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import reading, records
from pixfeed.kernels.cache import tag_files
from pixfeed.rendering.files import WAIT_NANOSECONDS, file_records
from pixfeed.sources import Source
from pixfeed.sources.base import Subset
from pixfeed.sources.containers.base import Container
from pixfeed.sources.files import Files
from pixfeed.sources.fingerprints import wait_out_tick
from pixfeed.sources.joined import Joined
from pixfeed.sources.parquet.reading import InGroups
from pixfeed.sources.remote.objects import UNKNOWN, Objects
from pixfeed.sources.remote.store import concurrently
from pixfeed.sources.storage import Files as Storage
from pixfeed.sources.storage import LocalFiles
from pixfeed.sources.stored import FileRanges, stamp_of

Numbers = NDArray[np.int64]
FILES_AT_ONCE = 4  # on each thread, when looking at a file is a round trip
SLOW_CHUNKS = 16  # After so many that were shared out, one is timed again.


@dataclass(frozen=True, slots=True)
class Tags:
    of: Callable[[Numbers], Numbers]
    needs_requests: bool = False  # whether `of` waits for the network, so that it cannot be asked ahead


def tags_for(data: Source) -> Tags:
    match data:
        case Files():
            look = _Looker()
            return Tags(lambda indices: look(data.locate(indices)))
        case Container():
            ranges, within = data.ranges, _within(data.files, type(data).__name__)
            return Tags(lambda at: within(ranges.files[at].astype(np.int64), ranges.offsets[at], ranges.lengths[at]))
        case InGroups():
            return Tags(_of_groups(data))
        case Objects() if data.is_listed:
            return Tags(partial(_of_listed, data, np.zeros(len(data), np.int64)))
        case Objects():
            return Tags(partial(_of_objects, data), needs_requests=True)
        case Joined():
            parts = {id(part): tags_for(part) for part in data.parts}
            return Tags(partial(_of_joined, data, parts), any(tags.needs_requests for tags in parts.values()))
        case Subset() if type(data).locate is Subset.locate:
            whole = tags_for(data.whole)
            return Tags(lambda indices: whole.of(data.indices[indices]), whole.needs_requests)
        case _ if data.image_shape:
            return Tags(np.zeros_like)
    return Tags(partial(_of_digests, data), needs_requests=bool(data.lookahead))


def _tag(*state: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(state).encode()).digest()[:8], "little", signed=True) | 1


class _Looker:
    """Tags ranges of local files, on many threads if those turn out to lie on a network mount."""

    def __init__(self) -> None:
        self._slow_chunks = 0
        self._look(np.zeros(0, records.IMAGE))  # The kernel loads now, on the caller's thread.

    def __call__(self, ranges: FileRanges) -> Numbers:
        images, began = file_records(ranges), time.time_ns()
        if self._slow_chunks > 0 and len(images):
            self._slow_chunks -= 1
            parts = [images[start : start + FILES_AT_ONCE] for start in range(0, len(images), FILES_AT_ONCE)]
            tags, changed, _ = map(np.hstack, zip(*concurrently(self._look, parts), strict=True))
        else:
            tags, changed, waited = self._look(images)
            self._slow_chunks = SLOW_CHUNKS * (waited > len(images) // 2 + 1)
        # Of the files that changed up to now, since one from a clock that runs ahead would hide them.
        newest = changed[changed < began + 10**9].max(initial=0)
        return self._look(images)[0] if wait_out_tick(int(newest), began) else tags

    @staticmethod
    def _look(images: NDArray[np.void]) -> tuple[Numbers, Numbers, int]:
        tags, changed = np.zeros((2, len(images)), np.int64)
        if reading.HAS_STATX:
            tag_files(images, tags, changed, np.zeros(reading.SLOTS, np.int64))
        else:
            _tag_in_python(images, tags, changed)
        return tags, changed, int(np.count_nonzero(images["read_time"] > WAIT_NANOSECONDS))


def _tag_in_python(images: NDArray[np.void], tags: Numbers, changed: Numbers) -> None:
    for i, (address, *place) in enumerate(images[["path", "offset", "length", "stamp"]].tolist()):
        with suppress(OSError):
            status = os.stat(path := ctypes.string_at(address))
            tags[i], changed[i] = _tag(path, place, status.st_ino, stamp_of(status)), status.st_ctime_ns


def _within(files: Storage, kind: str) -> Callable[[Numbers, Numbers, Numbers], Numbers]:
    """Tags for places in a container's files, each given by the file's number and two more."""
    if isinstance(files, LocalFiles):
        look, salt = _Looker(), _tag(kind) & -2
        return lambda *place: (tags := look(files.locate(*place))) ^ salt * (tags != 0)
    # Every read checks that a remote file is still the version that was opened.
    versions = np.array([_tag(kind, *state) for state in zip(files.names, files.stamps, strict=True)], np.int64)
    return lambda numbers, first, second: (versions[numbers] + 2 * first) * (2 * second + 1)


def _of_groups(data: InGroups) -> Callable[[Numbers], Numbers]:
    rows = data.rows
    within = _within(rows.files, f"column {rows.columns.image!r}")
    files, numbers = np.array([(group.file, group.number) for group in rows.groups], np.int64).T

    def tags(indices: Numbers) -> Numbers:
        groups = rows.firsts.searchsorted(indices, side="right") - 1
        return within(files[groups], indices - rows.firsts[groups], numbers[groups])

    return tags


def _of_objects(data: Objects, indices: Numbers) -> Numbers:
    return np.array([0 if state == UNKNOWN else _tag(state) for state in data.states(indices)], np.int64)


def _of_listed(data: Objects, known: Numbers, indices: Numbers) -> Numbers:
    if len(new := indices[known[indices] == 0]):
        known[new] = _of_objects(data, new)
    return known[indices]


def _of_joined(data: Joined, parts: dict[int, Tags], indices: Numbers) -> Numbers:
    tags = np.zeros(len(indices), np.int64)
    for part, positions, own in data.by_part(indices):
        tags[positions] = parts[id(part)].of(own)
    return tags


def _of_digests(data: Source, indices: Numbers) -> Numbers:
    return np.array([_tag(type(data).__name__, data.digest(one)) for one in indices[:, None]], np.int64)
