"""Tells a source which samples are coming, and which no longer are."""

import os
from collections import deque

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources import Source
from pixfeed.sources.stored import Stored


class Announcer:
    """Every announced sample ends up located or released, once. It takes no lock, since a finaliser calls it."""

    def __init__(self, data: Source) -> None:
        self._data, self._process = data, os.getpid()
        self._waiting: deque[NDArray[np.int64]] = deque()
        self._assigned: dict[int, NDArray[np.int64]] = {}  # to chunks that no thread has begun
        self._tickets = 0
        self.ahead = 0
        """How many samples are announced and in no chunk yet."""

    def announce(self, indices: NDArray[np.int64]) -> None:
        self._waiting.append(indices)
        self.ahead += len(indices)
        self._data.prefetch(indices)

    def assign(self, count: int) -> int:
        """Set the next samples aside for a chunk, and return the ticket for `claim`."""
        pieces, self.ahead, self._tickets = [], self.ahead - count, self._tickets + 1
        while count:
            piece = self._waiting.popleft()
            if len(piece) > count:
                self._waiting.appendleft(piece[count:])
            pieces.append(piece[:count])
            count -= len(pieces[-1])
        self._assigned[self._tickets] = np.concatenate(pieces)
        return self._tickets

    def claim(self, ticket: int) -> bool:
        """Whether the chunk is still wanted. If so, the caller must locate it."""
        return self._assigned.pop(ticket, None) is not None

    def give_up(self) -> None:
        pieces = [self._assigned.pop(ticket, None) for ticket in list(self._assigned)]
        left = [piece for piece in (*pieces, *self._waiting) if piece is not None]
        self._waiting.clear()
        if left and self._process == os.getpid():  # A forked child has announced nothing.
            self._data.release(np.concatenate(left))


def locate_announced(
    data: Source, announcer: Announcer, ticket: int, indices: NDArray[np.int64], _: object
) -> Stored | None:
    return data.locate(indices) if announcer.claim(ticket) else None
