"""What stored samples hold, read by Python."""

import ctypes
import os
import stat
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import MAX_FILE_BYTES
from pixfeed.errors import DecodeError
from pixfeed.sources.stored import (
    CHANGED,
    TO_THE_END,
    Encoded,
    FileChanged,
    FileRanges,
    Parts,
    Stored,
    parts_of,
    stamp_of,
)

Content = bytes | NDArray[Any] | DecodeError


def contents(stored: Stored, count: int, wanted: Container[int] | None = None) -> Iterator[tuple[int, Content]]:
    """Each of the `count` rows, or those `wanted`, in any order: an image file, (H, W, C) pixels, or what is wrong."""
    for rows, part in parts_of(stored, count):
        for i, row in enumerate(rows.tolist()):
            if wanted is not None and row not in wanted:
                continue
            if isinstance(part, FileRanges):
                yield row, read_range(part, i)
            elif isinstance(part, Encoded):
                item = part.items[i]
                if isinstance(item, OSError):
                    item = DecodeError(f"cannot be read: {item}")
                if isinstance(item, Exception) and not isinstance(item, DecodeError):
                    raise item
                yield row, item if isinstance(item, DecodeError) else bytes(item)
            elif not isinstance(part, Parts):
                yield row, part.copied(slice(i, i + 1))[0]


def check_length(length: int) -> None:
    if length > MAX_FILE_BYTES:
        raise DecodeError(f"has {length:,} bytes, above the limit of {MAX_FILE_BYTES >> 30} GiB")


def read_range(ranges: FileRanges, i: int) -> bytes | DecodeError:
    path = ctypes.string_at(ranges.paths.ctypes.data + int(ranges.path_starts[i]))
    offset, length, stamp = (
        int(value[i] if isinstance(value, np.ndarray) else value)
        for value in (ranges.offsets, ranges.lengths, ranges.stamps)
    )
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return DecodeError("is a folder" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
        length = max(status.st_size - offset, 0) if length == TO_THE_END else length
        check_length(length)
        with open(path, "rb") as file:
            file.seek(offset)
            data = file.read(length)
            if stamp and stamp_of(os.fstat(file.fileno())) != stamp:
                raise FileChanged(f"{os.fsdecode(path)} {CHANGED}.")
    except FileNotFoundError:
        return DecodeError("does not exist")
    except OSError as error:
        return DecodeError(f"cannot be read: {error.strerror}")
    except DecodeError as error:
        return error.with_traceback(None)
    return (
        data
        if len(data) == length
        else DecodeError(f"is cut short: the file ends after {len(data):,} of its {length:,} bytes")
    )
