"""Hashes that tell whether stored samples have changed."""

import hashlib
import math
import os
import struct
import time
from collections.abc import Callable, Iterator
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.stored import Encoded, FileRanges, Parts, Pixels, Stored

SECOND = 10**9
_SAMPLES_AT_ONCE = 1024
_VALUES_AT_ONCE = 1 << 22
_pack_status = struct.Struct("<QQdq").pack


def digest_samples(
    locate: Callable[[NDArray[np.int64]], Stored], indices: NDArray[np.int64], shape: tuple[int, int, int] | None
) -> bytes:
    step = max(_VALUES_AT_ONCE // max(math.prod(shape), 1), 1) if shape else _SAMPLES_AT_ONCE
    digest = hashlib.sha256()
    for start in range(0, len(indices), step):
        for piece in _pieces(locate(indices[start : start + step])):
            digest.update(piece)
    return digest.digest()


def _pieces(stored: Stored) -> Iterator[bytes | memoryview]:
    match stored:
        case FileRanges():
            paths = stored.paths.tobytes()
            names = [paths[start : paths.index(0, start)] for start in stored.path_starts.tolist()]
            yield b"\0".join(names)
            yield file_states(names)
            yield np.asarray(stored.offsets, np.int64).tobytes() + np.asarray(stored.lengths, np.int64).tobytes()
        case Pixels():
            yield repr((stored.array.dtype.str, stored.array.shape[1:])).encode()
            yield stored.copied().data
        case Encoded():
            for item in stored.items:
                yield hashlib.sha256(repr(item).encode() if isinstance(item, Exception) else item).digest()
        case Parts():
            for positions, part in stored.parts:
                yield positions.tobytes()
                yield from _pieces(part)
        case _:
            assert_never(stored)


def file_states(paths: list[bytes]) -> bytes:
    """Bytes that change when a file is edited or replaced. No program can set a file's ctime back."""
    began = time.time_ns()
    states, newest = _look_at(paths)
    return _look_at(paths)[0] if wait_out_tick(newest, began) else states


def wait_out_tick(changed: int, seen: int) -> bool:
    """A second edit within one tick of the file system's clock would leave the same times. True means: look again."""
    tick = 2 * SECOND if changed % SECOND == 0 else SECOND // 50
    if is_recent := abs(seen - changed) < tick:
        time.sleep(max(changed + tick - time.time_ns(), 0) / SECOND)
    return is_recent


def _look_at(paths: list[bytes]) -> tuple[bytes, int]:
    states, newest = [], 0
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:  # Reading the sample will report it.
            states.append(_pack_status(0, 0, 0, 0))
            continue
        changed = status.st_ctime_ns
        if changed > newest:
            newest = changed
        states.append(_pack_status(status.st_ino, status.st_size, status.st_mtime, changed))
    return b"".join(states), newest
