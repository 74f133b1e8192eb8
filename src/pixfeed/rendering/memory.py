"""Addresses and alignment of arrays."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64


def address_of(array: NDArray[Any]) -> int:
    if array.flags.carray and array.size:  # This way takes a third of the time.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    return array.ctypes.data


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -address_of(memory) % CACHE_LINE
    return memory[start : start + size]
