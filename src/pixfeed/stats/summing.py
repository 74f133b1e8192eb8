"""A sink that sums images as they are finished, and keeps none."""

import threading
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.loader.sweep import Chunk
from pixfeed.recipe.passes import Pairs
from pixfeed.rendering.memory import address_of, aligned_bytes
from pixfeed.rendering.request import Failure
from pixfeed.rendering.sinks import Rows
from pixfeed.rendering.workspace import KEPT_BYTES
from pixfeed.stats.totals import Totals

SHARED_BYTES = 1 << 30
_NOT_FINITE = Failure('holds NaN or infinity. Replace those values, or pass on_error="skip"', is_unreadable=False)


class Room:
    """Memory for finished images. Each thread reuses a buffer, and huge images take turns within `SHARED_BYTES`."""

    def __init__(self) -> None:
        self._own, self._lent, self._returned = threading.local(), 0, threading.Condition()

    def take(self, size: int, loan: ExitStack) -> NDArray[np.uint8]:
        """At least `size` bytes, until `loan` is closed."""
        if size <= KEPT_BYTES:
            if len(getattr(self._own, "buffer", ())) < size:
                self._own.buffer = aligned_bytes(min(2 * size, KEPT_BYTES))
            return self._own.buffer  # type: ignore[no-any-return]
        with self._returned:
            self._returned.wait_for(lambda: not self._lent or self._lent + size <= SHARED_BYTES)
            self._lent += size
        loan.callback(self._give_back, size)
        return aligned_bytes(size)

    def _give_back(self, size: int) -> None:
        with self._returned:
            self._lent -= size
            self._returned.notify_all()


class IntoTotals:
    """It must be closed."""

    stream, is_transient = False, True

    def __init__(self, totals: Totals, chunk: Chunk, room: Room) -> None:
        self._totals, self._chunk, self._room, self._loan = totals, chunk, room, ExitStack()
        self._buffer: NDArray[np.uint8] | None = None
        self._addresses: NDArray[np.int64] = np.zeros(0, np.int64)

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64]:
        wanted = self._totals.wanted
        if channels != wanted.channels:
            raise DataError(
                f"{wanted.data.key(int(self._chunk.indices[rows[0]]))} has {channels} channels and the first sample "
                f"has {wanted.channels}. Fit them separately."
            )
        self.close()
        lengths = sizes[:, 0] * sizes[:, 1] * (channels * wanted.dtype.itemsize)
        self._buffer = self._room.take(int(lengths.sum()), self._loan)
        self._rows, self._sizes = rows, sizes
        self._addresses = (address_of(self._buffer) + lengths.cumsum() - lengths).astype(np.int64)
        return self._addresses

    def filled(self, rows: Rows) -> None:
        done = slice(None) if len(rows) == len(self._rows) else np.isin(self._rows, rows)
        rows = self._rows[done]
        left_out = self._totals.add_images(self._chunk.indices[rows], self._addresses[done], self._sizes[done])
        self._chunk.failures.update(dict.fromkeys(rows[left_out].tolist(), _NOT_FINITE))
        self.close()

    def close(self) -> None:
        self._buffer = None
        self._loan.close()
