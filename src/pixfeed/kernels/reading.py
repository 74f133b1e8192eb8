"""Reads files and their headers without the GIL."""

import os
from typing import Any

from numba import types

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.jpeg.header import read_header
from pixfeed.kernels.records import DECLINED, JPEG, UNREAD, UNREADABLE
from pixfeed.kernels.simd import address_of, int64s_at

HAS_LIBC = os.name == "posix"
# Without O_NONBLOCK, opening a named pipe would wait for ever.
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_CLOEXEC", 0) | getattr(os, "O_NONBLOCK", 0)
SEEK_END = os.SEEK_END
ALIGNMENT = 64

_open = types.ExternalFunction("open", types.int32(types.intp, types.int32))
_close = types.ExternalFunction("close", types.int32(types.int32))
_lseek = types.ExternalFunction("lseek", types.int64(types.int32, types.int64, types.int32))
_pread = types.ExternalFunction("pread", types.intp(types.int32, types.intp, types.intp, types.int64))


@kernel
def _read_file(image: Any, into: int, room: int, max_bytes: int) -> bool:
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
            if not _read_file(image, address_of(arena) + used, len(arena) - used, max_bytes):
                return i
            if image.state == UNREAD:
                used = min((used + image.length + ALIGNMENT - 1) & -ALIGNMENT, len(arena))
        if image.state == UNREAD:
            taken = read_header(image, int64s_at(slots), use_exif) and image.height * image.width <= max_pixels
            image.state = JPEG if taken and image.length <= max_bytes else DECLINED
    return len(images)


read_images = Entry(_read_images)
