"""Keeps threads rendering a bounded way ahead of the reader, on into the next epoch.

Whole batches share a block of memory, and threads take chunks of a block. Results do not depend on how either is cut.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.crew import Crew, Task
from pixfeed.loader.order import Order
from pixfeed.loader.pool import Pool
from pixfeed.recipe import draws
from pixfeed.recipe.recipe import Recipe
from pixfeed.rendering.preparing import load_kernels
from pixfeed.rendering.request import Failure, Request
from pixfeed.rendering.seek_points import SeekMemory
from pixfeed.rendering.sinks import STREAM_BYTES, IntoArray, IntoOwnArrays
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import Source

BLOCK_BYTES = 16 << 20  # Small batches share a block up to this size, so that they share the cost of planning too.
CHUNK_SECONDS = 0.02  # Long enough to hide the work under the GIL, short enough to share out evenly.
FIRST_CHUNK = 8  # samples, until their cost is known
OWN_ARRAYS_CHUNK = 32  # at most, when the size of the results is not known


class Line:
    """What all of a loader's passes share."""

    def __init__(
        self, data: Source, recipe: Recipe, shape: tuple[int, ...] | None, order: Order, threads: int, seek_memory: int
    ) -> None:
        self.data, self.recipe, self.order, self.threads = data, recipe, order, threads
        load_kernels(recipe, data)
        self.block_size, self.pool = order.batch_size * -(-OWN_ARRAYS_CHUNK // order.batch_size), None
        if shape:
            batch_bytes = order.batch_size * math.prod(shape) * np.dtype(recipe.dtype).itemsize
            self.block_size = min(order.batch_size * max(BLOCK_BYTES // batch_bytes, 1), len(order))
            self.pool = Pool((self.block_size, *shape), recipe.dtype)
        self.seek_memory = SeekMemory(len(data), seek_memory) if seek_memory and not data.image_shape else None
        self.chunk_size: float = FIRST_CHUNK


@dataclass(slots=True)
class Block:
    epoch: int
    start: int  # in the rank's share of the epoch
    indices: NDArray[np.int64]
    images: Any  # one array, or a dict of arrays by row when their size varies
    failures: dict[int, Failure] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Chunk:
    block: Block
    start: int  # in the block
    stop: int
    task: Task
    digest: bytes | None  # of its samples before they were read, if it is a guess


def _render(
    line: Line, block: Block, stream: int, start: int, stop: int, workspace: Workspace, is_cancelled: Callable[[], bool]
) -> None:
    began, indices = perf_counter(), block.indices[start:stop]
    keys = draws.keys_of(stream, line.order.positions(block.start + start, block.start + stop))
    sink = (
        IntoArray(block.images[start:stop], line.recipe, block.images.nbytes > STREAM_BYTES)
        if line.pool
        else IntoOwnArrays(line.recipe)
    )
    slots = line.seek_memory.slots(indices) if line.seek_memory else None
    request = Request(line.recipe, keys, sink, workspace, slots, is_cancelled)
    request.render(line.data.locate(indices))
    if isinstance(sink, IntoOwnArrays):
        block.images.update({start + row: image for row, image in sink.images.items()})
    block.failures.update({start + row: failure for row, failure in request.failures.items()})
    line.chunk_size = (line.chunk_size + CHUNK_SECONDS * (stop - start) / max(perf_counter() - began, 1e-6)) / 2


class Feed:
    """Renders from sample `start` of `epoch` on."""

    def __init__(self, line: Line, epoch: int, start: int) -> None:
        self.line, self.epoch, self.crew = line, epoch, Crew(line.threads)
        self._chunks: deque[_Chunk] = deque()
        self._ahead = 0  # samples in them
        self._begin(epoch)
        self._block, self._cut = self._new_block(epoch, start), 0

    def take(self, stop: int) -> Block:
        """Wait for the next batch, which ends at `stop`, and return the block that holds it."""
        self._top_up()
        block = self._chunks[0].block
        while True:
            chunk = self._chunks[0]
            self.crew.wait(chunk.task)
            if block.start + chunk.stop <= stop:
                self._chunks.popleft()
                self._ahead -= chunk.stop - chunk.start
                self._top_up()
            if block.start + chunk.stop >= stop:
                return block

    def continues_with(self, epoch: int) -> bool:
        """After a whole epoch: go on to `epoch` if the work done ahead was for it, on data that has not changed."""
        if epoch != self.epoch + 1 or self.crew.is_inherited:
            return False
        self.epoch, data = epoch, self.line.data
        return not any(
            chunk.task.error
            or chunk.block.failures
            or chunk.digest != data.digest(chunk.block.indices[chunk.start : chunk.stop])
            for chunk in self._chunks
        )

    def _begin(self, epoch: int) -> None:
        self._indices, self._stream = (
            self.line.order.indices(epoch),
            draws.stream(self.line.order.seed, epoch, draws.AUGMENT),
        )

    def _new_block(self, epoch: int, start: int) -> Block:
        line = self.line
        return Block(
            epoch, start, self._indices[start : start + line.block_size], line.pool.take() if line.pool else {}
        )

    def _top_up(self) -> None:
        line = self.line
        while len(self._chunks) <= 2 * line.threads or self._ahead < 2 * line.order.batch_size:
            block = self._block
            if self._cut == len(block.indices):
                epoch, start = block.epoch, block.start + self._cut
                if start == len(self._indices):
                    # Checking a guess about an array would cost as much as rendering it.
                    if epoch > self.epoch or (epoch == self.epoch and line.data.image_shape):
                        return
                    self._begin(epoch + 1)
                    epoch, start = epoch + 1, 0
                block, self._cut = self._new_block(epoch, start), 0
                self._block = block
            left = len(block.indices) - self._cut
            wanted = min(line.chunk_size, len(self._indices) / line.threads)
            start, stop = self._cut, self._cut + math.ceil(left / max(round(left / max(wanted, 1)), 1))
            digest = line.data.digest(block.indices[start:stop]) if block.epoch > self.epoch else None
            task = self.crew.submit(partial(_render, line, block, self._stream, start, stop))
            self._chunks.append(_Chunk(block, start, stop, task, digest))
            self._cut, self._ahead = stop, self._ahead + stop - start
