"""Sums a chunk's images as they are finished, or where they lie, and keeps none."""

import threading

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.fitting.totals import Totals
from pixfeed.loader.sweep import Chunk
from pixfeed.recipe.passes import Pairs
from pixfeed.rendering.memory import address_of, aligned_bytes
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.request import Failure
from pixfeed.rendering.sinks import Rows
from pixfeed.rendering.workspace import KEPT_BYTES
from pixfeed.sources.stored import Pixels

_NOT_FINITE = Failure('holds NaN or infinity. Replace those values, or pass on_error="skip"', is_unreadable=False)


class Room(threading.local):
    """Memory for finished images. Each thread reuses a buffer, unless only a huge image needs so much."""

    _kept: NDArray[np.uint8] = np.zeros(0, np.uint8)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Room, ()

    def take(self, size: int) -> NDArray[np.uint8]:
        if size > KEPT_BYTES:
            return aligned_bytes(size)
        if self._kept.size < size:
            self._kept = aligned_bytes(min(2 * size, KEPT_BYTES))
        return self._kept


class IntoTotals:
    stream, is_transient = False, True

    def __init__(self, totals: Totals, chunk: Chunk, room: Room) -> None:
        self._totals, self._chunk, self._room = totals, chunk, room
        self._buffer: NDArray[np.uint8] | None = None

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64]:
        wanted = self._totals.wanted
        if channels != wanted.channels:
            raise DataError(
                f"{wanted.data.key(int(self._chunk.indices[rows[0]]))} has {channels} channels and the first sample "
                f"has {wanted.channels}. Fit them separately."
            )
        lengths = sizes[:, 0] * sizes[:, 1] * (channels * wanted.dtype.itemsize)
        self._buffer = self._room.take(int(lengths.sum()))
        self._rows, self._sizes = rows, sizes
        addresses: NDArray[np.int64] = address_of(self._buffer) + lengths.cumsum() - lengths
        self._addresses = addresses
        return addresses

    def filled(self, rows: Rows) -> None:
        done = slice(None) if len(rows) == len(self._rows) else np.isin(self._rows, rows)
        rows = self._rows[done]
        left_out = self._totals.add_images(self._chunk.indices[rows], self._addresses[done], self._sizes[done])
        self._chunk.failures.update(dict.fromkeys(rows[left_out].tolist(), _NOT_FINITE))
        self._buffer = None  # before a huge image's turn ends


def add_in_place(totals: Totals, chunk: Chunk, recipe: Recipe) -> bool:
    """Sum arrays of planes that `recipe` would only copy. False leaves the chunk to be rendered."""
    if not isinstance(stored := chunk.stored, Pixels):
        return False
    if stored.array.shape[3] != totals.wanted.channels or not stored.array[0].transpose(2, 0, 1).flags.c_contiguous:
        return False
    if recipe.channels == "BGR" or recipe != Recipe(dtype=recipe.dtype, channels=recipe.channels):
        return False
    with stored.held() as pixels:
        array, rows = pixels.array, pixels.rows
        addresses, sizes = address_of(array) + rows * array.strides[0], np.tile(array.shape[1:3], (len(rows), 1))
        left_out = totals.add_images(chunk.indices, addresses, sizes)
    chunk.failures.update(dict.fromkeys(np.flatnonzero(left_out).tolist(), _NOT_FINITE))
    return True
