"""Python's own reading of files: where there is no libc, and to say why the kernels could not read one."""

import os
import stat

import numpy as np

from pixfeed.decoding.options import MAX_FILE_BYTES
from pixfeed.errors import DecodeError
from pixfeed.sources.storage import FileChanged
from pixfeed.sources.stored import CHANGED, TO_THE_END, FileRanges, stamp_of

MAX_PATH_BYTES = 1 << 16


def check_length(length: int) -> None:
    if length > MAX_FILE_BYTES:
        raise DecodeError(f"has {length:,} bytes, above the limit of {MAX_FILE_BYTES >> 30} GiB")


def read_range(ranges: FileRanges, i: int) -> bytes | DecodeError:
    start = ranges.path_starts[i]
    path = ranges.paths[start : start + MAX_PATH_BYTES].tobytes().partition(b"\0")[0]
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
        return error
    return (
        data
        if len(data) == length
        else DecodeError(f"is cut short: the file ends after {len(data):,} of its {length:,} bytes")
    )
