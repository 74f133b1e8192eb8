"""Looks at files, and reads and extends a loader's cache file, without the GIL. It needs POSIX."""

import os
from typing import Any

import numpy as np
from numba import types

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.reading import (
    ALIGNMENT,
    SEEK_END,
    SIZE_WORD,
    STATX_BASIC_STATS,
    _close,
    _lseek,
    _nanoseconds,
    _open,
    _pread,
    _statx,
    statx_times,
)
from pixfeed.kernels.simd import address_of, bytes_at, int64s_at

# The file is a header, an entry for each sample, and then their contents in the order in which they came.
HEADER_BYTES = 64
END_WORD = 4  # of the header: how long the file has been. The words before it say what kind of file it is.
ENTRY = np.dtype(
    [(name, "<i8") for name in ("tag", "offset", "length", "checksum")]  # The tag of an empty entry is 0.
    + [(name, "<i4") for name in ("height", "width", "channels", "source_height", "source_width", "orientation")]
    + [("seal", "<i8")]  # a checksum of the rest, since a reader may meet an entry that is half written
)
ENTRY_BYTES = ENTRY.itemsize
SEAL_WORD = ENTRY_BYTES // 8 - 1

AT_FDCWD, MADV_WILLNEED, LOCK_EX, LOCK_UN = -100, 3, 2, 8
WRITE_FLAGS = os.O_RDWR | getattr(os, "O_CLOEXEC", 0)
PAGE_MASK = -(1 << 16)  # for the largest pages in use
_STEP, _FACTOR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)

_pwrite = types.ExternalFunction("pwrite", types.intp(types.int32, types.intp, types.intp, types.int64))
_ftruncate = types.ExternalFunction("ftruncate", types.int32(types.int32, types.int64))
_flock = types.ExternalFunction("flock", types.int32(types.int32, types.int32))
_mincore = types.ExternalFunction("mincore", types.int32(types.intp, types.intp, types.intp))
_madvise = types.ExternalFunction("madvise", types.int32(types.intp, types.intp, types.int32))


@kernel
def _mixed(word: int, place: int) -> np.uint64:
    value = np.uint64(word) + np.uint64(place + 1) * _STEP
    value = (value ^ value >> np.uint64(32)) * _FACTOR
    value = (value ^ value >> np.uint64(32)) * _FACTOR
    return value ^ value >> np.uint64(32)


@kernel
def _checksum(address: int, length: int) -> np.int64:
    """A sum of independent terms, so that it runs on vectors."""
    total = np.uint64(length)
    for i in range(length >> 3):
        total += _mixed(int64s_at(address)[i], i)
    for i in range(length & -8, length):
        total += _mixed(bytes_at(address)[i], i)
    return np.int64(total)


def _tag_files(images: Any, tags: Any, changed: Any, scratch: Any) -> None:
    """A tag for each range as its file is now, and the file's ctime. They stay 0 where it cannot be looked at.

    It needs `statx`.
    """
    for i in range(len(images)):
        image, words, length = images[i], int64s_at(address_of(scratch)), 0
        began = _nanoseconds(scratch)
        is_there = _statx(AT_FDCWD, image.path, 0, STATX_BASIC_STATS, address_of(scratch)) == 0
        image.read_time = _nanoseconds(scratch) - began
        if is_there:
            while bytes_at(image.path)[length]:
                length += 1
            changed[i], words[SIZE_WORD + 1] = statx_times(words)
            words[0], words[1], words[2], words[3] = image.offset, image.length, image.stamp, changed[i]
            words[SIZE_WORD + 2] = _checksum(image.path, length)
            tags[i] = _checksum(address_of(scratch), 8 * (SIZE_WORD + 3)) | 1  # with the inode and the size


@kernel
def _read_entry(file: int, slot: int, into: int) -> bool:
    is_whole = _pread(file, into, ENTRY_BYTES, HEADER_BYTES + slot * ENTRY_BYTES) == ENTRY_BYTES
    return bool(is_whole and int64s_at(into)[SEAL_WORD] == _checksum(into, ENTRY_BYTES - 8))


@kernel
def _is_resident(mapping: int, entry: Any, scratch: int) -> bool:
    """Judged by one page, since asking for pages that are there costs a sixth of drawing from them."""
    middle = (entry.offset + entry.length // 2) & PAGE_MASK
    return bool(_mincore(mapping + middle, 1, scratch) == 0 and bytes_at(scratch)[0] & 1)


def _find_entries(
    file: int, slots: Any, tags: Any, entries: Any, mapping: int, mapped: int, ask: bool, scratch: Any
) -> None:
    """Read each slot's entry. Its tag becomes 0 unless it is sound, within the mapping, and has the tag that is given.

    With `ask`, the disk is asked for all their contents before any is waited for.
    """
    end = min(_lseek(file, 0, SEEK_END), mapped)
    for i in range(len(slots)):
        entry = entries[i]
        is_found = _read_entry(file, slots[i], address_of(entries) + i * ENTRY_BYTES) and entry.tag == tags[i]
        if not (is_found and 0 < entry.length <= end and 0 < entry.offset <= end - entry.length):
            entry.tag = 0
        elif ask and not _is_resident(mapping, entry, address_of(scratch)):
            start = entry.offset & PAGE_MASK
            _madvise(mapping + start, entry.offset + entry.length - start, MADV_WILLNEED)


def _check_contents(file: int, slots: Any, entries: Any, addresses: Any, copy: bool, proven: Any) -> None:
    """An entry's tag becomes 0 unless its contents are at its address. With `copy`, they are read there first.

    Unless `proven` is empty the contents are on a disk, and have a checksum. It holds the seal that each slot passed
    with in place, when no program could be writing, or the inverse of the one that it failed with.
    """
    for i in range(len(slots)):
        entry = entries[i]
        if copy and _pread(file, addresses[i], entry.length, entry.offset) != entry.length:
            entry.tag = 0
        # A cut that a writer did not notice in time leaves zeros, up to the end of each image that it touched.
        elif len(proven) and (copy or proven[slots[i]] != entry.seal or not bytes_at(addresses[i])[entry.length - 1]):
            if _checksum(addresses[i], entry.length) != entry.checksum:
                entry.tag, proven[slots[i]] = 0, ~entry.seal
            elif not copy:
                proven[slots[i]] = entry.seal


@kernel
def _may_grow(file: int, header: Any, end: int, scratch: Any) -> bool:
    """In a file that was cut short, old entries would point at new contents."""
    is_same = _pread(file, address_of(scratch), HEADER_BYTES, 0) == HEADER_BYTES
    for i in range(END_WORD):
        is_same &= scratch[i] == header[i]
    return bool(is_same and scratch[END_WORD] <= end)


def _append_entries(
    path: int, header: Any, slots: Any, entries: Any, addresses: Any, limit: int, proven: Any, scratch: Any
) -> bool:
    """Add the contents that the file lacks, while it stays within `limit` bytes. False means that it cannot grow.

    An entry is written after its contents, so a kill at any moment leaves none that points at nothing.
    """
    for i in range(len(slots) if len(proven) else 0):
        entries[i].checksum = _checksum(addresses[i], entries[i].length)
    # The lock belongs to this opening of the file, so it serves between threads too.
    file, words, is_sound = _open(path, WRITE_FLAGS), address_of(scratch), True
    if file < 0:
        return False
    if _flock(file, LOCK_EX) == 0:
        end = _lseek(file, 0, SEEK_END)
        is_sound = _may_grow(file, header, end, scratch)
        for i in range(len(slots)):
            entry, at = entries[i], address_of(entries) + i * ENTRY_BYTES
            entry.offset = (end + ALIGNMENT - 1) & -ALIGNMENT
            is_there = _read_entry(file, slots[i], words) and scratch[0] == entry.tag
            is_there = is_there and not (len(proven) > 0 and proven[slots[i]] == ~scratch[SEAL_WORD])
            if not is_sound or entry.offset + entry.length > limit or (is_there and scratch[1] + scratch[2] <= end):
                continue
            entry.seal, scratch[0] = _checksum(at, ENTRY_BYTES - 8), entry.offset + entry.length
            is_sound = _pwrite(file, addresses[i], entry.length, entry.offset) == entry.length
            if not is_sound:
                _ftruncate(file, end)
            is_sound = is_sound and _pwrite(file, words, 8, 8 * END_WORD) == 8
            is_sound = is_sound and _pwrite(file, at, ENTRY_BYTES, HEADER_BYTES + slots[i] * ENTRY_BYTES) == ENTRY_BYTES
            if is_sound and len(proven):
                proven[slots[i]] = 0
            end = entry.offset + entry.length
        _flock(file, LOCK_UN)  # Closing would not do if a fork has copied the descriptor.
    _close(file)
    return is_sound


tag_files, find_entries = Entry(_tag_files), Entry(_find_entries)
check_contents, append_entries = Entry(_check_contents), Entry(_append_entries)
