"""Memory for batches. Fresh memory costs page faults, so it is used again, but only once nothing refers to it."""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.rendering.memory import aligned_bytes

SPARE = 3


class Pool:
    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._free: deque[NDArray[np.uint8]] = deque(maxlen=SPARE)

    def take(self) -> NDArray[Any]:
        try:
            memory = self._free.pop()
        except IndexError:
            memory = aligned_bytes(math.prod(self._shape) * self._dtype.itemsize)
        # NumPy makes every view point at the last array before a foreign buffer, so the lease outlives them all.
        lease = np.frombuffer(memory.data, self._dtype)
        weakref.finalize(lease, _give_back, weakref.ref(self), memory).atexit = False
        return lease.reshape(self._shape)


def _give_back(pool: "weakref.ref[Pool]", memory: NDArray[np.uint8]) -> None:
    if owner := pool():
        owner._free.append(memory)
