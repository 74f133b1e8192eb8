"""Memory for batches. Fresh memory costs page faults, so it is used again, but only once nothing refers to it."""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.rendering.memory import aligned_bytes

Allocate = Callable[[int], NDArray[np.uint8]]
SPARE = 4  # blocks that the caller may hold for a while and still give back


class Pool:
    """It looks for unused memory when it needs some. A finaliser would swallow any Ctrl-C that came while it ran."""

    def __init__(self, shape: tuple[int, ...], dtype: str, allocate: Allocate | None = None) -> None:
        self.shape, self._dtype, self._allocate = shape, np.dtype(dtype), allocate or aligned_bytes
        self._lent: list[tuple[weakref.ref[NDArray[Any]], NDArray[np.uint8]]] = []

    def take(self, in_flight: int) -> NDArray[Any]:
        """An array that nobody else has. `in_flight` earlier ones are still to be delivered."""
        free = next((i for i in reversed(range(len(self._lent))) if self._lent[i][0]() is None), None)
        size = math.prod(self.shape) * self._dtype.itemsize
        memory = self._allocate(size) if free is None else self._lent.pop(free)[1]
        del self._lent[: -(in_flight + SPARE)]  # Older ones are the caller's for good.
        # NumPy makes every view point at the last array before a foreign buffer, so the lease outlives them all.
        lease = np.frombuffer(memory.data, self._dtype)
        self._lent.append((weakref.ref(lease), memory))
        return lease.reshape(self.shape)
