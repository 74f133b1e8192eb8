"""Keeps threads rendering a bounded way ahead of the reader, on into the next epoch."""

import math
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.announcing import Announcer, locate_announced
from pixfeed.loader.chunks import Block, Epoch, render_chunk
from pixfeed.loader.crew import Crew, Task
from pixfeed.loader.line import Line
from pixfeed.loader.mixing import MixedBlock
from pixfeed.loader.order import Order
from pixfeed.loader.pool import Pool
from pixfeed.loader.read_ahead import READER_ARENA_BYTES, Disk, ReadAhead
from pixfeed.loader.spares import LoopWatch
from pixfeed.loader.targets import Trackers, reads_other_files
from pixfeed.recipe import draws
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import Source
from pixfeed.sources.stored import Stored


@dataclass(frozen=True, slots=True)
class _Chunk:
    block: Block
    start: int  # in the block
    stop: int
    task: Task
    digest: bytes | None  # of its samples before they were read, if it is a guess


def _locate_now(data: Source, indices: NDArray[np.int64], _: Workspace) -> Stored:
    if data.lookahead:  # Or it would end an announcement that was made for a chunk.
        data.prefetch(indices)
    return data.locate(indices)


def _stop(crew: Crew, readers: Crew, announcer: Announcer) -> None:
    readers.stop()  # First, since the others may be waiting for them.
    crew.stop()
    announcer.give_up()


class Feed:
    """Renders from sample `start` of `epoch` on. One thread at a time may use it."""

    def __init__(self, line: Line, order: Order, epoch: int, start: int) -> None:
        self.line, self._order, self.epoch, settings = line, order, epoch, line.settings
        self.crew, self._readers = Crew(settings.threads + settings.spares), Crew(settings.readers, READER_ARENA_BYTES)
        self._loop = LoopWatch()
        self._announcer = Announcer(settings.data)
        self.stop = weakref.finalize(self, _stop, self.crew, self._readers, self._announcer)
        self._pool = settings.pool(line.block_size, settings.allocate)
        self._rooms: Pool | None = None
        self._trackers = Trackers(settings.data, settings.recipe, settings.shape, line.block_size)
        self._epochs: dict[int, Epoch] = {}
        self._chunks: deque[_Chunk] = deque()
        self._ahead = 0  # samples in them
        self._done: Task | None = None  # the last that was waited for
        self._block, self._cut = self._new_block(epoch, start), 0

    def take(self, start: int, stop: int) -> Block:
        """Wait for the next batch, and return the block that holds it."""
        chunk = self._chunks[0] if self._pool and self._chunks else None
        if chunk and chunk.task is self._done and stop < chunk.block.start + chunk.stop:  # It is ready already.
            self.crew.check_not_stopped()
            return chunk.block
        self._top_up()
        block, reached = self._chunks[0].block, start
        while reached < stop:
            chunk = self._chunks[0]
            self.crew.wait(chunk.task)
            self._done = chunk.task
            if (reached := block.start + chunk.stop) <= stop:
                self._chunks.popleft()
                self._ahead -= chunk.stop - chunk.start
                self._top_up()
        if not self._pool:  # Chunks whose results were huge have left some out.
            rows = range(start - block.start, stop - block.start)
            self._render_now(block, [row for row in rows if row not in block.images and row not in block.failures])
        return block

    def stand_in(self, position: int) -> Block | None:
        """The first sound sample of the source, alone in a block, to take the place of a batch that was skipped."""
        line, pool = self.line, self.line.settings.pool(1, None)
        images: Any = pool.take(0) if pool else {}
        for index in range(line.first_sound, len(line.settings.data)):
            block = self._block_of(self._epoch(self.epoch), position, np.array([index], np.int64), images)
            self._render_now(block, [0])
            if not block.failures:
                line.first_sound = index
                return block
        return None

    def continues_with(self, order: Order, epoch: int) -> bool:
        """After a whole epoch: go on to `epoch` if the work done ahead was for it, on data that has not changed."""
        if order.given is not None and not self.crew.is_inherited:  # Nothing was done ahead. Threads and buffers stay.
            self._order, self.epoch, self._epochs = order, epoch, {}
            self._block, self._cut = self._new_block(epoch, 0), 0
            return True
        if epoch != self.epoch + 1 or self.crew.is_inherited or self._order.phase:
            return False
        self._epochs.pop(self.epoch, None)
        self.epoch = epoch
        if epoch in self._epochs and self._epochs[epoch].read_ahead.has_begun:  # It may hold files that have no digest.
            return False
        return all(
            chunk.digest is not None
            and chunk.digest == self._digest(chunk.block, chunk.start, chunk.stop)
            and not (chunk.task.error or chunk.block.failures)  # They may have been passing troubles.
            for chunk in self._chunks
        )

    def _render_now(self, block: Block, rows: list[int]) -> None:
        locate = partial(_locate_now, self.line.settings.data)
        works = [
            partial(render_chunk, self.line, block, i, i + 1, partial(locate, block.indices[i : i + 1])) for i in rows
        ]
        for task in [self.crew.submit(work) for work in works]:
            self.crew.wait(task)

    def _digest(self, block: Block, start: int, stop: int) -> bytes | None:
        with suppress(Exception):  # The guess is then dropped, and the error is met again if it matters.
            return self.line.settings.data.digest(block.indices[start:stop])
        return None

    def _epoch(self, number: int) -> Epoch:
        if number not in self._epochs:
            settings = self.line.settings
            indices, reach = self._order.share(number)
            disk = self.line.disk if settings.readers else Disk()
            read_ahead = ReadAhead(settings.data, indices, disk, self._readers, settings.readers)
            stream = draws.stream(settings.order.seed, number, draws.AUGMENT)
            self._epochs[number] = Epoch(number, indices, reach, stream, read_ahead)
        return self._epochs[number]

    def _new_block(self, number: int, start: int) -> Block:
        epoch, line, likely = self._epoch(number), self.line, self.line.likely_shape
        size, largest_chunk = line.settings.cuts(likely) if likely else (line.block_size, line.largest_chunk)
        images: Any = self._pool.take(self._ahead // size + 1) if self._pool else {}
        block = self._block_of(epoch, start, epoch.indices[start : start + size], images)
        block.largest_chunk = largest_chunk
        if likely:
            if not self._rooms or self._rooms.shape != (size, *likely):
                self._rooms = Pool((size, *likely), line.settings.recipe.dtype)
            block.room = self._rooms.take(self._ahead // size + 1)
        return block

    def _block_of(self, epoch: Epoch, start: int, indices: NDArray[np.int64], images: Any) -> Block:
        settings = self.line.settings
        block = Block(
            epoch, start, indices, images, self._trackers.of(indices, self._ahead // self.line.block_size + 1)
        )
        if settings.mixer:
            keys = partial(settings.keys, epoch.stream, start)
            block.mixed = MixedBlock(settings.mixer, images, indices, settings.order.batch_size, keys)
        return block

    def _may_render(self, epoch: int) -> bool:
        """A guess is checked when its epoch begins. For arrays and slow storage that costs as much as it saves."""
        data = self.line.settings.data
        is_dear = data.image_shape or data.lookahead or (self.line.disk.is_slow and self.line.settings.readers)
        is_dear = is_dear or reads_other_files(self.line.settings.recipe, data)
        return epoch <= self.epoch + (not is_dear and self._order.given is None)

    def _top_up(self) -> None:
        line, settings = self.line, self.line.settings
        threads = self.crew.limit = settings.threads + settings.spares * self._loop.is_busy()
        count = len(self._order)
        batches_ahead = 1 if not self._pool and self._block.room is None else 2
        while len(self._chunks) < threads + threads // 2 + 1 or self._ahead < batches_ahead * settings.order.batch_size:
            block = self._block
            later, position = divmod(block.start + self._cut, count)
            if not self._may_render(block.epoch.number + later):
                return
            if self._cut == len(block.indices):
                block = self._block = self._new_block(block.epoch.number + later, position)
                self._cut = 0
            left = len(block.indices) - self._cut
            wanted = max(min(line.chunk_size, block.largest_chunk, count / threads), 1)
            self._submit(block, self._cut, self._cut + math.ceil(left / max(round(left / wanted), 1)))

    def _submit(self, block: Block, start: int, stop: int) -> None:
        data = self.line.settings.data
        locate: Callable[[Workspace], Stored | None]
        if data.lookahead:
            self._announce(block.epoch, block.start + start, stop - start)
            ticket = self._announcer.assign(stop - start)
            locate = partial(locate_announced, data, self._announcer, ticket, block.indices[start:stop])
        else:
            locate = partial(block.epoch.read_ahead.locate, block.start + start, block.start + stop)
        digest = self._digest(block, start, stop) if block.epoch.number > self.epoch else None
        task = self.crew.submit(partial(render_chunk, self.line, block, start, stop, locate))
        self._chunks.append(_Chunk(block, start, stop, task, digest))
        self._cut, self._ahead = stop, self._ahead + stop - start

    def _announce(self, epoch: Epoch, start: int, count: int) -> None:
        """Announce a chunk, the next sample of each of its blocks, and what the source asks for beyond."""
        total, lookahead = len(epoch.indices), self.line.settings.data.lookahead
        first, stop = start + self._announcer.ahead, start + count + lookahead + epoch.reach
        if first < min(stop, total):
            self._announcer.announce(epoch.indices[first:stop])
        # Only at the very end, since two epochs' blocks are open from then on.
        first, stop = max(first - total, 0), min(start + count + lookahead - total, total)
        if first < stop and self._order.given is None:
            self._announcer.announce(self._epoch(epoch.number + 1).indices[first:stop])
