"""A block of samples, and one thread's work on a chunk of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import thread_time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.line import CHUNK_SECONDS, OWN_ARRAYS_CHUNK, Line
from pixfeed.loader.mixing import MixedBlock
from pixfeed.loader.read_ahead import ReadAhead
from pixfeed.recipe.passes import Pairs
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.request import Failure, Request
from pixfeed.rendering.sinks import STREAM_BYTES, IntoArray, IntoOwnArrays, Rows, Sink
from pixfeed.rendering.tracking import Tracker
from pixfeed.rendering.views import IntoViews
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources.stored import Stored


@dataclass(frozen=True, slots=True)
class Epoch:
    number: int
    indices: NDArray[np.int64]
    reach: int
    stream: int
    read_ahead: ReadAhead


@dataclass(slots=True)
class Block:
    epoch: Epoch
    start: int  # in the rank's share of the epoch
    indices: NDArray[np.int64]
    images: Any  # one array, one for each view, or a dict of arrays by row when their size varies
    tracker: Tracker | None
    failures: dict[int, Failure] = field(default_factory=dict)
    mixed: MixedBlock | None = None
    largest_chunk: int = OWN_ARRAYS_CHUNK
    room: NDArray[Any] | None = None  # where the size may vary: a row for each result that has the likely shape
    columns: tuple[NDArray[Any], ...] = ()  # for the batcher


class _Rationed(IntoOwnArrays):
    """Counts its bytes, so that a chunk of results that turn out huge can stop early.

    Results that fit the rows of `room` go there, and then make a batch without a copy.
    """

    is_transient = True

    def __init__(self, recipe: Recipe, room: NDArray[Any] | None) -> None:
        super().__init__(recipe)
        self.complete: dict[int, NDArray[Any]] = {}
        self.bytes, self._room = 0, room

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> NDArray[np.int64] | list[int]:
        room, self.stream = self._room, False
        if room is None or self._recipe.shape(sizes[0], channels) != room.shape[1:] or (sizes != sizes[0]).any():
            return super().reserve(rows, sizes, channels)
        self.images.update({row: room[row] for row in rows.tolist()})
        self.stream = room.nbytes > STREAM_BYTES
        return address_of(room) + rows * int(room[0].nbytes)

    def filled(self, rows: Rows) -> None:
        for row in rows.tolist():
            self.complete[row] = self.images[row]
            self.bytes += self.images[row].nbytes


def render_chunk(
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
        own = _Rationed(recipe, None if block.room is None else block.room[start:stop])
        request = Request(recipe, keys, own, workspace, slots, lambda: own.bytes > line.chunk_bytes or is_cancelled())
    request.tracker = block.tracker and block.tracker.starting_at(start)
    if (stored := locate(workspace)) is None:
        return
    line.render(request, stored, block.indices[start:stop])
    largest = float(block.largest_chunk)
    if not line.settings.shape:
        block.images.update({start + row: image for row, image in own.complete.items()})
        count = len(own.complete) + len(request.failures)
        largest = min(largest, line.chunk_bytes / 2 * count / max(own.bytes, 1))
        if len(own.complete) > 1 and not line.settings.pads:
            shapes = {image.shape for image in own.complete.values()}
            line.likely_shape = shapes.pop() if len(shapes) == 1 else None
    block.failures.update({start + row: failure for row, failure in request.failures.items()})
    line.disk.note(workspace.tally)
    seconds = CHUNK_SECONDS * min(len(recipe.branches) or 1, 3)  # Each kind of view is planned by itself.
    affordable = min(seconds * count / max(thread_time() - began, 1e-6), largest)
    line.chunk_size = (line.chunk_size + affordable) / 2
    if block.mixed and not is_cancelled():
        block.mixed.note_rendered(start, stop, block.failures, workspace.tally)
