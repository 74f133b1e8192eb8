"""Keeps threads rendering a bounded way ahead of the reader, on into the next epoch.

Whole batches share a block of memory, and threads take chunks of a block. Results do not depend on how either is cut.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import thread_time
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.announcing import Announcer
from pixfeed.loader.crew import Crew, Task
from pixfeed.loader.mixing import MixedBlock, Mixer
from pixfeed.loader.order import Order
from pixfeed.loader.pool import Allocate, Pool
from pixfeed.loader.read_ahead import READER_ARENA_BYTES, Disk, ReadAhead
from pixfeed.loader.spares import LoopWatch
from pixfeed.loader.targets import Trackers, reads_other_files
from pixfeed.loader.views import Shapes, ViewPools
from pixfeed.recipe import draws
from pixfeed.recipe.recipe import Recipe
from pixfeed.rendering.mosaic import Mosaics, render_plainly
from pixfeed.rendering.preparing import load_kernels
from pixfeed.rendering.request import Failure, Request
from pixfeed.rendering.seek_points import SeekMemory
from pixfeed.rendering.sinks import STREAM_BYTES, IntoArray, IntoOwnArrays, Rows, Sink
from pixfeed.rendering.tracking import Tracker
from pixfeed.rendering.views import IntoViews
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import Source
from pixfeed.sources.stored import Stored

if TYPE_CHECKING:
    from pixfeed.loader.cache.serving import OpenCache

BLOCK_BYTES = 12 << 20  # Small batches share a block up to this size, so that they share the cost of planning too.
BLOCK_SAMPLES, BLOCK_BATCHES = 64, 4  # Or up to the smaller of these, if one chunk can hold that.
CHUNK_SECONDS = 0.08  # Long enough to hide the work under the GIL, short enough to share out evenly.
CHUNK_BYTES = 40 << 20  # of results, at most
CHUNK_SAMPLES = 4096  # at most, since the plan of a tiny image is larger than its result
FIRST_CHUNK = 8  # samples, until their cost is known
SEEK_PIXELS = 128 * 128  # In a smaller image there is too little to jump over to be worth the memory.
OWN_ARRAYS_CHUNK = 32  # about the most, when the size of the results is not known


@dataclass(frozen=True, slots=True)
class Settings:
    data: Source
    recipe: Recipe
    shape: tuple[int, ...] | None  # of every result, if that is known. With `views`, it has their number of values.
    order: Order
    threads: int
    readers: int
    allocate: Allocate | None = None  # memory for batches, if not the usual
    spares: int = 0  # further threads, while the loop is busy
    cache: "OpenCache | None" = None  # If there is one, `data` is its.
    views: Shapes = ()
    mixer: Mixer | None = None

    def pool(self, samples: int, allocate: Allocate | None) -> Pool | ViewPools | None:
        if self.views:
            return ViewPools(samples, self.views, self.recipe.dtype, allocate)
        return Pool((samples, *self.shape), self.recipe.dtype, allocate) if self.shape else None

    def keys(self, stream: int, offset: int, start: int, stop: int) -> draws.Keys:
        return draws.keys_of(stream, self.order.positions(offset + start, offset + stop))


class Line:
    """What all of a loader's passes share."""

    def __init__(self, settings: Settings, seek_memory: int) -> None:
        self.settings, data, order = settings, settings.data, settings.order
        for recipe in settings.recipe.view_recipes or [settings.recipe]:
            load_kernels(recipe, data)
        if settings.mixer:
            settings.mixer.load_kernel()
        self.block_size = order.batch_size * -(-OWN_ARRAYS_CHUNK // order.batch_size)
        self.largest_chunk = OWN_ARRAYS_CHUNK
        if settings.shape:
            image_bytes = math.prod(settings.shape) * np.dtype(settings.recipe.dtype).itemsize
            samples = min(BLOCK_SAMPLES, BLOCK_BATCHES * order.batch_size)
            room = max(BLOCK_BYTES, min(samples * image_bytes, CHUNK_BYTES))
            batches = max(room // (order.batch_size * image_bytes), 1)
            self.block_size = order.batch_size * batches
            if order.given is None:
                self.block_size = min(self.block_size, len(order))
            self.largest_chunk = min(CHUNK_BYTES // image_bytes, CHUNK_SAMPLES)
        wants_points = seek_memory and not data.image_shape
        self.seek_memory = SeekMemory(len(data), seek_memory, SEEK_PIXELS) if wants_points else None
        self.render = settings.cache.render if settings.cache else render_plainly
        mosaics = Mosaics.of(settings.recipe, data, self.render, self.seek_memory)
        self.render = mosaics.render if mosaics else self.render
        self.chunk_size: float = FIRST_CHUNK
        self.disk = Disk()
        self.first_sound = 0  # No earlier sample can stand in for a skipped batch.


@dataclass(frozen=True, slots=True)
class _Epoch:
    number: int
    indices: NDArray[np.int64]
    reach: int
    stream: int
    read_ahead: ReadAhead


@dataclass(slots=True)
class Block:
    epoch: _Epoch
    start: int  # in the rank's share of the epoch
    indices: NDArray[np.int64]
    images: Any  # one array, one for each view, or a dict of arrays by row when their size varies
    tracker: Tracker | None
    failures: dict[int, Failure] = field(default_factory=dict)
    mixed: MixedBlock | None = None


@dataclass(frozen=True, slots=True)
class _Chunk:
    block: Block
    start: int  # in the block
    stop: int
    task: Task
    digest: bytes | None  # of its samples before they were read, if it is a guess


class _Rationed(IntoOwnArrays):
    """Counts its bytes, so that a chunk of results that turn out huge can stop early."""

    is_transient = True

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.complete: dict[int, NDArray[Any]] = {}
        self.bytes = 0

    def filled(self, rows: Rows) -> None:
        for row in rows.tolist():
            self.complete[row] = self.images[row]
            self.bytes += self.images[row].nbytes


def _render(
    line: Line,
    block: Block,
    start: int,
    stop: int,
    locate: Callable[[Workspace], Stored | None],
    workspace: Workspace,
    is_cancelled: Callable[[], bool],
) -> None:
    # The clock on the wall would count waiting for the GIL, and ever smaller chunks would then wait ever more.
    began, recipe, count = thread_time(), line.settings.recipe, stop - start
    keys = line.settings.keys(block.epoch.stream, block.start, start, stop)
    slots = line.seek_memory.slots(block.indices[start:stop]) if line.seek_memory else None
    if line.settings.shape:
        into = partial(IntoArray, recipe=recipe, stream=block.images.nbytes > STREAM_BYTES)
        rows = block.images[start:stop]
        sink: Sink = IntoViews(list(map(into, rows))) if line.settings.views else into(rows)
        request = Request(recipe, keys, sink, workspace, slots, is_cancelled)
    else:
        own = _Rationed(recipe)
        request = Request(recipe, keys, own, workspace, slots, lambda: own.bytes > CHUNK_BYTES or is_cancelled())
    request.tracker = block.tracker and block.tracker.starting_at(start)
    if (stored := locate(workspace)) is None:
        return
    line.render(request, stored, block.indices[start:stop])
    largest = float(line.largest_chunk)
    if not line.settings.shape:
        block.images.update({start + row: image for row, image in own.complete.items()})
        count = len(own.complete) + len(request.failures)
        largest = min(largest, CHUNK_BYTES / 2 * count / max(own.bytes, 1))
    block.failures.update({start + row: failure for row, failure in request.failures.items()})
    line.disk.note(workspace.tally)
    seconds = CHUNK_SECONDS * min(len(recipe.branches) or 1, 3)  # Each kind of view is planned by itself.
    affordable = min(seconds * count / max(thread_time() - began, 1e-6), largest)
    line.chunk_size = (line.chunk_size + affordable) / 2
    if block.mixed and not is_cancelled():
        block.mixed.note_rendered(start, stop, block.failures, workspace.tally)


def locate_announced(
    data: Source, announcer: Announcer, ticket: int, indices: NDArray[np.int64], _: Workspace
) -> Stored | None:
    return data.locate(indices) if announcer.claim(ticket) else None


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
        self._trackers = Trackers(settings.data, settings.recipe, settings.shape, line.block_size)
        self._epochs: dict[int, _Epoch] = {}
        self._chunks: deque[_Chunk] = deque()
        self._ahead = 0  # samples in them
        self._block, self._cut = self._new_block(epoch, start), 0

    def take(self, start: int, stop: int) -> Block:
        """Wait for the next batch, and return the block that holds it."""
        self._top_up()
        block, reached = self._chunks[0].block, start
        while reached < stop:
            chunk = self._chunks[0]
            self.crew.wait(chunk.task)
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
        works = [partial(_render, self.line, block, i, i + 1, partial(locate, block.indices[i : i + 1])) for i in rows]
        for task in [self.crew.submit(work) for work in works]:
            self.crew.wait(task)

    def _digest(self, block: Block, start: int, stop: int) -> bytes | None:
        with suppress(Exception):  # The guess is then dropped, and the error is met again if it matters.
            return self.line.settings.data.digest(block.indices[start:stop])
        return None

    def _epoch(self, number: int) -> _Epoch:
        if number not in self._epochs:
            settings = self.line.settings
            indices, reach = self._order.share(number)
            disk = self.line.disk if settings.readers else Disk()
            read_ahead = ReadAhead(settings.data, indices, disk, self._readers, settings.readers)
            stream = draws.stream(settings.order.seed, number, draws.AUGMENT)
            self._epochs[number] = _Epoch(number, indices, reach, stream, read_ahead)
        return self._epochs[number]

    def _new_block(self, number: int, start: int) -> Block:
        epoch, size = self._epoch(number), self.line.block_size
        images: Any = self._pool.take(self._ahead // size + 1) if self._pool else {}
        return self._block_of(epoch, start, epoch.indices[start : start + size], images)

    def _block_of(self, epoch: _Epoch, start: int, indices: NDArray[np.int64], images: Any) -> Block:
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
        batches_ahead = 2 if self._pool else 1
        while len(self._chunks) < threads + threads // 2 + 1 or self._ahead < batches_ahead * settings.order.batch_size:
            block = self._block
            later, position = divmod(block.start + self._cut, count)
            if not self._may_render(block.epoch.number + later):
                return
            if self._cut == len(block.indices):
                block = self._block = self._new_block(block.epoch.number + later, position)
                self._cut = 0
            left = len(block.indices) - self._cut
            wanted = max(min(line.chunk_size, line.largest_chunk, count / threads), 1)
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
        task = self.crew.submit(partial(_render, self.line, block, start, stop, locate))
        self._chunks.append(_Chunk(block, start, stop, task, digest))
        self._cut, self._ahead = stop, self._ahead + stop - start

    def _announce(self, epoch: _Epoch, start: int, count: int) -> None:
        """Announce a chunk, the next sample of each of its blocks, and what the source asks for beyond."""
        total, lookahead = len(epoch.indices), self.line.settings.data.lookahead
        first, stop = start + self._announcer.ahead, start + count + lookahead + epoch.reach
        if first < min(stop, total):
            self._announcer.announce(epoch.indices[first:stop])
        # Only at the very end, since two epochs' blocks are open from then on.
        first, stop = max(first - total, 0), min(start + count + lookahead - total, total)
        if first < stop and self._order.given is None:
            self._announcer.announce(self._epoch(epoch.number + 1).indices[first:stop])
