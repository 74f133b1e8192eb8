"""The file that holds a cache, in memory or on a disk. Any number of threads and processes read and extend it.

It is only ever extended by `pwrite`, and read through the mapping only while no program can cut it short. A full disk
or a cut is then an error that a call returns, where the mapping would end the process with SIGBUS.
"""

import ctypes
import logging
import math
import mmap
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed import leases
from pixfeed.errors import DataError
from pixfeed.kernels.cache import ENTRY, ENTRY_BYTES, HEADER_BYTES, append_entries, check_contents, find_entries
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.workspace import Records

Numbers = NDArray[np.int64]
MAGIC, VERSION = b"pixfeed cache\n\0\0", 1
LIMIT_SECONDS = 0.25  # for how long what is free is taken as known
_HEADER = struct.Struct("<16sQQQ")  # the magic, the version, the number of entries, and how long the file has been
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

    file: int
    """A descriptor, which the store takes over. On a disk it only reads, since a writer would rule out leases."""

    path: str
    """Opens the file again, unless it has been deleted or replaced."""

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
    os.pwrite(file, _HEADER.pack(MAGIC, VERSION, count, 0), 0)


def is_sound(file: int, count: int, name: str) -> bool:
    magic, version, entries, end = _HEADER.unpack(os.pread(file, _HEADER.size, 0).ljust(_HEADER.size))
    if magic == MAGIC and version > VERSION:
        raise DataError(
            f"{name} has version {version}, and this pixfeed reads {VERSION}. Upgrade it, or delete the file."
        )
    is_whole = os.fstat(file).st_size >= max(table_end(count), end)
    return is_whole and (magic, version, entries) == (MAGIC, VERSION, count)


class Store:
    """A slot is a sample's number, and its tag says which version of it is meant."""

    def __init__(self, place: Place, count: int) -> None:
        self._file, self._place = place.file, place
        self._path = np.frombuffer(bytearray(os.fsencode(place.path) + b"\0"), np.uint8)
        self._header = np.frombuffer(bytearray(_HEADER.pack(MAGIC, VERSION, count, 0)), np.int64)
        weakref.finalize(self, os.close, self._file).atexit = False
        # Python's mmap cannot reach beyond the end of a file, and mapping it again would repeat every page fault.
        self._mapped = max(place.capacity, self.size, 1)
        self._address: int = _libc.mmap(0, self._mapped, mmap.PROT_READ, mmap.MAP_SHARED, self._file, 0)
        if self._address == -1:
            reason = os.strerror(ctypes.get_errno())
            raise OSError(f"Cannot map {self._mapped:,} bytes of the cache in {place.name}: {reason}. Lower its budget")
        weakref.finalize(self, _libc.munmap, self._address, self._mapped).atexit = False
        self._proven = np.zeros(count if place.is_disk else 0, np.int64)
        self._limit, self._limit_time, self._has_failed = 0, -LIMIT_SECONDS, False
        self._refused = math.inf  # a size that the file was last not allowed to reach
        self.find(nothing := np.zeros(0, np.int64), nothing)  # The kernels load now, on the caller's thread.
        self.copy(nothing, np.zeros(0, ENTRY), nothing)
        self._append(nothing, np.zeros(0, ENTRY), nothing)

    @property
    def size(self) -> int:
        return os.fstat(self._file).st_size

    def find(self, slots: Numbers, tags: Numbers, is_due: bool = True) -> Records:
        """An entry for each slot, whose tag is 0 if it is not held. `is_due` says that the contents are wanted next."""
        entries, ask = np.zeros(len(slots), ENTRY), is_due and self._place.is_disk
        slots, tags, scratch = np.array(slots), np.array(tags), np.zeros(1, np.int64)  # always of one array type
        find_entries(self._file, slots, tags, entries, self._address, self._mapped, ask, scratch)
        return entries

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Whether what is found within the block can be used `in_place`. Nothing may be added within it."""
        with ExitStack() as stack:
            is_held = not self._place.is_disk
            with suppress(OSError):
                if not is_held:
                    stack.callback(os.close, file := os.open(self._place.path, os.O_RDONLY | os.O_NONBLOCK))
                    is_held = os.path.sameopenfile(file, self._file) and stack.enter_context(leases.lease(file))
            yield is_held

    def in_place(self, slots: Numbers, entries: Records) -> tuple[Numbers, NDArray[np.bool_]]:
        """The addresses of their contents, and which of those are sound."""
        addresses = self._address + entries["offset"]
        is_disk = self._place.is_disk
        return addresses, self._checked(slots, entries, addresses, False) if is_disk else np.ones(len(slots), bool)

    def copy(self, slots: Numbers, entries: Records, addresses: Numbers) -> NDArray[np.bool_]:
        """Read the contents to these addresses. Return which of them are sound."""
        return self._checked(slots, entries, addresses, True)

    def _checked(self, slots: Numbers, entries: Records, addresses: Numbers, copy: bool) -> NDArray[np.bool_]:
        entries = np.array(entries)
        check_contents(self._file, np.array(slots), entries, np.array(addresses), copy, self._proven)
        return np.asarray(entries["tag"], bool)

    def room(self, wanted: int) -> int:
        """How many bytes may be added."""
        if self._has_failed:
            return 0
        size = self.size
        was_refused = self._refused <= size + wanted  # Asking may evict other files, so each need is asked for once.
        if monotonic() - self._limit_time > LIMIT_SECONDS or (self._place.is_contended and not was_refused):
            self._limit, self._limit_time = min(self._place.limit(size, wanted), self._mapped), monotonic()
            self._refused = size + wanted if self._limit < size + wanted else math.inf
        return self._limit - size

    def add(self, slots: Numbers, entries: Records, addresses: Numbers) -> None:
        """Keep those that fit in what `room` last found. The entries need a tag, a length and a shape."""
        if len(slots) and not self._has_failed and not self._append(slots, entries, addresses):
            self._has_failed = True
            why = "the disk is full, or its file was cut or deleted"
            _log.warning("The cache in %s cannot grow: %s. The rest is read as usual.", self._place.name, why)

    def _append(self, slots: Numbers, entries: Records, addresses: Numbers) -> bool:
        arrays, scratch = (np.array(slots), np.array(entries), np.array(addresses)), np.zeros(ENTRY_BYTES, np.int64)
        return bool(append_entries(address_of(self._path), self._header, *arrays, self._limit, self._proven, scratch))
