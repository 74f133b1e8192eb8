"""Reads files and their headers without the GIL."""

import ctypes
import os
import sys
import time
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.jpeg.header import TABLE_SLOTS, read_baseline_scan, read_markers
from pixfeed.kernels.records import DECLINED, IMAGE, JPEG, UNREAD, UNREADABLE
from pixfeed.kernels.simd import Pointer, address_of, int64s_at, traced

HAS_LIBC = os.name == "posix"
# Without O_NONBLOCK, opening a named pipe would wait for ever.
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_CLOEXEC", 0) | getattr(os, "O_NONBLOCK", 0)
SEEK_END = os.SEEK_END
CLOCK = getattr(time, "CLOCK_MONOTONIC", 0)
ALIGNMENT = 64
# Unlike `stat`, `statx` has one layout on every machine. These are its places in 64-bit words.
HAS_STATX = HAS_LIBC and hasattr(ctypes.CDLL(None), "statx")
SIZE_WORD, CTIME_WORD, MTIME_WORD = 5, 12, 14
SLOTS = max(TABLE_SLOTS, 32)  # words of scratch, for a header or a `statx`
HAS_THREAD_USAGE, RUSAGE_THREAD, SLEEPS_WORD = sys.platform == "linux", 1, 16  # ru_nvcsw
AT_EMPTY_PATH, STATX_BASIC_STATS = 0x1000, 0x7FF

_open = types.ExternalFunction("open", types.int32(types.intp, types.int32))
_close = types.ExternalFunction("close", types.int32(types.int32))
_lseek = types.ExternalFunction("lseek", types.int64(types.int32, types.int64, types.int32))
_pread = types.ExternalFunction("pread", types.intp(types.int32, types.intp, types.intp, types.int64))
_statx = types.ExternalFunction("statx", types.int32(types.int32, types.intp, types.int32, types.int32, types.intp))
_getrusage = types.ExternalFunction("getrusage", types.int32(types.int32, types.intp))
_clock_gettime = types.ExternalFunction("clock_gettime", types.int32(types.int32, types.intp))


@kernel
def _nanoseconds(scratch: Any) -> int:
    _clock_gettime(CLOCK, address_of(scratch))
    return int(scratch[0] * 1_000_000_000 + scratch[1])


@kernel
def _sleeps(scratch: Any) -> int:
    """How often this thread has blocked, or -1 where that is not known."""
    return int(scratch[SLEEPS_WORD]) if HAS_THREAD_USAGE and _getrusage(RUSAGE_THREAD, address_of(scratch)) == 0 else -1


@traced
def statx_times(words: Pointer) -> tuple[int, int]:
    """The ctime and the mtime, in nanoseconds."""
    changed, modified = (words[at] * 1_000_000_000 + (words[at + 1] & 0xFFFFFFFF) for at in (CTIME_WORD, MTIME_WORD))
    return changed, modified


@kernel
def _stamp_of(file: int, scratch: int) -> int:
    """`sources.stored.stamp_of` for an open file, or 0."""
    words, stamp = int64s_at(scratch), 0
    words[0] = 0  # It serves as the empty path too.
    if HAS_STATX and _statx(file, scratch, AT_EMPTY_PATH, STATX_BASIC_STATS, scratch) == 0:
        changed, modified = statx_times(words)
        stamp = ((changed + 3 * modified + 5 * words[SIZE_WORD]) & ((1 << 62) - 1)) + 1
    return stamp


@kernel
def _read_file(image: Any, into: int, room: int, max_bytes: int, scratch: int) -> bool:
    """Read the image's bytes, or mark it unreadable. False means that `image.length` is more than `room`."""
    file, done = _open(image.path, OPEN_FLAGS), 0
    if file < 0:
        image.state = UNREADABLE
        return True
    length = image.length if image.length >= 0 else _lseek(file, 0, SEEK_END) - image.offset
    got = 1 if length <= min(room, max_bytes) else 0
    while done < length and got > 0:
        got = _pread(file, into + done, length - done, image.offset + done)
        done += max(got, 0)
    if image.stamp and _stamp_of(file, scratch) != image.stamp:  # After the read, so that no write slips between.
        done = -1
    _close(file)
    image.data, image.length = into, length
    if room < length <= max_bytes:
        return False
    if done != length:
        image.state = UNREADABLE
    return True


def _read_images(images: Any, arena: Any, slots: Any, use_exif: bool, max_bytes: int, max_pixels: int) -> int:
    """Read images until `arena` is full, and sort them into JPEG, DECLINED and UNREADABLE. Return how many."""
    used = 0
    for i in range(len(images)):
        image = images[i]
        if HAS_LIBC and image.path:
            sleeps, began = _sleeps(slots), _nanoseconds(slots)
            if not _read_file(image, address_of(arena) + used, len(arena) - used, max_bytes, address_of(slots)):
                return i
            # Losing the CPU, or copying slowly, is no sign of a slow disk. More readers would only make it worse.
            image.read_time = (_nanoseconds(slots) - began) * (sleeps < 0 or _sleeps(slots) > sleeps)
            if image.state == UNREAD:
                used = min((used + image.length + ALIGNMENT - 1) & -ALIGNMENT, len(arena))
        if image.state == UNREAD:
            frame, scan, _ = read_markers(image, int64s_at(slots), use_exif)
            taken = read_baseline_scan(image, frame, scan, int64s_at(slots))
            taken &= image.height * image.width <= max_pixels
            image.state = JPEG if taken and image.length <= max_bytes else DECLINED
    return len(images)


read_images = Entry(_read_images)


def read_rows(path: NDArray[np.uint8], stamp: int, offsets: NDArray[np.int64], width: int) -> NDArray[np.uint8] | None:
    """`width` bytes from each offset of one file, or None if Python has to read them or to say what is wrong."""
    if not HAS_STATX:
        return None
    images, rows = np.zeros(len(offsets), IMAGE), np.empty((len(offsets), width + -width % ALIGNMENT), np.uint8)
    images["path"], images["stamp"], images["offset"], images["length"] = path.ctypes.data, stamp, offsets, width
    read_images(images, rows.reshape(-1), np.zeros(SLOTS, np.int64), False, width, 0)
    return None if (images["state"] == UNREADABLE).any() else rows[:, :width]
