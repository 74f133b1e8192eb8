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

    def of_pictures(self, pictures: NDArray[np.int64], count: int) -> SeekSlots:
        """For samples that are parts of `count` images: the same memory, shared out among those."""
        return self.memory.slots(pictures, count) if isinstance(self.memory, SeekMemory) else self


class SeekMemory:
    """An equal slot for each sample, so points thin out as the data set grows. Only pages that are used take memory."""

    def __init__(self, samples: int, budget: int, min_pixels: int = 0) -> None:
        self._min_pixels = min_pixels
        self._samples, self._bytes = samples, min(budget, samples * MAX_SLOT_BYTES)
        # Not NumPy's memory, whose huge pages would make all of it resident. Private, or forks would share it.
        memory = mmap.mmap(-1, max(self._bytes, 1), access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):  # Systems without huge pages lack or refuse the advice.
            memory.madvise(mmap.MADV_NOHUGEPAGE)
        self._memory = np.frombuffer(memory, np.uint8)
        self._address = self._memory.ctypes.data

    def slots(self, indices: NDArray[np.int64], count: int | None = None) -> SeekSlots:
        """Of `count` slots, by default one for each sample. All the slots that are used must have the same count."""
        words = min(self._bytes // (count or self._samples), MAX_SLOT_BYTES) // WORD
        return SeekSlots(self._address + indices * (words * WORD), words, self, self._min_pixels)
