"""The file that holds a cache, in memory or on a disk. Any number of threads and processes read and extend it.

It is only ever extended by `pwrite`, and only what has been written is read through the mapping. A full disk is then
an error that a call returns, where a write to a mapping would end the process with SIGBUS.
"""

import ctypes
import logging
import math
import mmap
import os
import struct
import weakref
from time import monotonic
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.kernels.cache import ENTRY, ENTRY_BYTES, HEADER_BYTES, append_entries, find_entries
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.workspace import Records
from pixfeed.sources.stored import FileRanges

Numbers = NDArray[np.int64]
MAGIC, VERSION = b"pixfeed cache\n\0\0", 1
LIMIT_SECONDS = 0.25  # for how long what is free is taken as known
_HEADER = struct.Struct("<16sQQ")  # the magic, the version and the number of entries
_log = logging.getLogger(__name__)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype, _libc.mmap.argtypes = (
    ctypes.c_ssize_t,
    [ctypes.c_ssize_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long],
)
_libc.munmap.argtypes = [ctypes.c_ssize_t] * 2


class Place(Protocol):
    name: str
    is_disk: bool

    capacity: int
    """The file is never read beyond this size."""

    is_contended: bool
    """Whether other files may be growing into the same budget."""

    def limit(self, size: int, wanted: int) -> int:
        """How large the file, which has `size` bytes and would like `wanted` more, may get."""


def table_end(count: int) -> int:
    return HEADER_BYTES + count * ENTRY_BYTES


def start_file(file: int, count: int) -> None:
    os.ftruncate(file, table_end(count))
    os.pwrite(file, _HEADER.pack(MAGIC, VERSION, count), 0)


def is_sound(file: int, count: int, name: str) -> bool:
    magic, version, entries = _HEADER.unpack(os.pread(file, _HEADER.size, 0).ljust(_HEADER.size))
    if magic == MAGIC and version > VERSION:
        raise DataError(
            f"{name} has version {version}, and this pixfeed reads {VERSION}. Upgrade it, or delete the file."
        )
    return (magic, version, entries) == (MAGIC, VERSION, count) and os.fstat(file).st_size >= table_end(count)


class Store:
    """It takes over the descriptor. A slot is a sample's number, and its tag says which version of it is meant."""

    def __init__(self, file: int, count: int, place: Place) -> None:
        self._file, self._place = file, place
        self._path = np.frombuffer(bytearray(f"/proc/self/fd/{file}\0".encode()), np.uint8)
        weakref.finalize(self, os.close, file).atexit = False
        # Python's mmap cannot reach beyond the end of a file, and mapping it again would repeat every page fault.
        self._mapped = max(place.capacity, self.size, 1)
        self.address: int = _libc.mmap(0, self._mapped, mmap.PROT_READ, mmap.MAP_SHARED, file, 0)
        if self.address == -1:
            reason = os.strerror(ctypes.get_errno())
            raise OSError(f"Cannot map {self._mapped:,} bytes of the cache in {place.name}: {reason}. Lower its budget")
        weakref.finalize(self, _libc.munmap, self.address, self._mapped).atexit = False
        self._proven = np.zeros(count if place.is_disk else 0, np.int64)
        self._least = table_end(count)
        self._limit, self._limit_time, self._has_failed = 0, -LIMIT_SECONDS, False
        self._refused = math.inf  # a size that the file was last not allowed to reach
        self.find(nothing := np.zeros(0, np.int64), nothing)  # The kernels load now, on the caller's thread.
        self._append(nothing, np.zeros(0, ENTRY), nothing)

    @property
    def size(self) -> int:
        return os.fstat(self._file).st_size

    def find(self, slots: Numbers, tags: Numbers, prove: bool = True) -> Records:
        """An entry for each slot, whose tag is 0 if it is not held. Only proven contents may be used."""
        entries, proven = np.zeros(len(slots), ENTRY), self._proven if prove else self._proven[:0]
        slots, tags, scratch = np.array(slots), np.array(tags), np.zeros(1, np.int64)  # always of one array type
        find_entries(self._file, slots, tags, entries, self.address, self._mapped, proven, scratch)
        return entries

    def ranges(self, entries: Records) -> FileRanges:
        return FileRanges(self._path, np.zeros(len(entries), np.int64), entries["offset"], entries["length"])

    def room(self, wanted: int) -> int:
        """How many bytes may be added."""
        least, size = self._least, self.size
        self._least = max(least, size)
        if self._has_failed or size < least:  # In a file that was cut short, old entries would point at new contents.
            return 0
        was_refused = self._refused <= size + wanted  # Asking may evict other files, so each need is asked for once.
        if monotonic() - self._limit_time > LIMIT_SECONDS or (self._place.is_contended and not was_refused):
            self._limit, self._limit_time = min(self._place.limit(size, wanted), self._mapped), monotonic()
            self._refused = size + wanted if self._limit < size + wanted else math.inf
        return self._limit - size

    def add(self, slots: Numbers, entries: Records, addresses: Numbers) -> None:
        """Keep those that fit in what `room` last found. The entries need a tag, a length and a shape."""
        if len(slots) and not self._has_failed and not self._append(slots, entries, addresses):
            self._has_failed = True
            _log.warning("The cache in %s cannot grow, as on a full disk. The rest is read as usual.", self._place.name)

    def _append(self, slots: Numbers, entries: Records, addresses: Numbers) -> bool:
        arrays, scratch = (np.array(slots), np.array(entries), np.array(addresses)), np.zeros(ENTRY_BYTES, np.int64)
        return bool(append_entries(address_of(self._path), *arrays, self._limit, self._proven, scratch))
