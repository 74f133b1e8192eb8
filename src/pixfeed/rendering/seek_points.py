"""Memory for the seek points of a data set. The kernels fill and use it."""

import mmap
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

WORD = 8
MAX_SLOT_BYTES = 256 << 10  # A point for every 4 MCUs of a 30-megapixel photo.


@dataclass(frozen=True, slots=True)
class SeekSlots:
    addresses: NDArray[np.int64]
    words: int
    memory: object  # kept alive
    min_pixels: int = 0  # Smaller images leave their slots untouched.


class SeekMemory:
    """An equal slot for each sample, so points thin out as the data set grows. Only pages that are used take memory."""

    def __init__(self, samples: int, budget: int, min_pixels: int = 0) -> None:
        self._min_pixels = min_pixels
        self._words = min(budget // samples, MAX_SLOT_BYTES) // WORD
        # Not NumPy's memory, whose huge pages would make all of it resident. Private, or forks would share it.
        memory = mmap.mmap(-1, max(samples * self._words * WORD, 1), access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):  # Systems without huge pages lack or refuse the advice.
            memory.madvise(mmap.MADV_NOHUGEPAGE)
        self._memory = np.frombuffer(memory, np.uint8)
        self._address = self._memory.ctypes.data

    def slots(self, indices: NDArray[np.int64]) -> SeekSlots:
        return SeekSlots(self._address + indices * (self._words * WORD), self._words, self._memory, self._min_pixels)
