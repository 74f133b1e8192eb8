"""One walk over a source, in chunks on threads, for jobs that need every sample and no batches."""

import math
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.announcing import Announcer, locate_announced
from pixfeed.loader.cpus import READERS, usable_cpus
from pixfeed.loader.crew import Crew, Task
from pixfeed.loader.failures import OnFailure, report
from pixfeed.loader.line import CHUNK_SAMPLES, CHUNK_SECONDS, FIRST_CHUNK
from pixfeed.loader.read_ahead import READER_ARENA_BYTES, Disk, ReadAhead
from pixfeed.recipe import draws
from pixfeed.rendering.masks import MaskTracker
from pixfeed.rendering.mosaic import Mosaics
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.request import Failure, Request
from pixfeed.rendering.sinks import Sink
from pixfeed.rendering.tracking import Tracker
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import Source
from pixfeed.sources.annotations import Annotations
from pixfeed.sources.stored import Stored

Walk = Callable[..., Generator[Any]]
"""`sweep`, or something with its arguments that runs the chunks elsewhere. Work and results must then pickle."""
_Locate = Callable[[Workspace], Stored | None]


@dataclass(frozen=True, slots=True)
class Chunk:
    """Some samples, in the hands of one thread. Rows are positions in `indices`."""

    data: Source
    indices: NDArray[np.int64]
    stored: Stored
    workspace: Workspace
    is_cancelled: Callable[[], bool]
    failures: dict[int, Failure] = field(default_factory=dict)
    """By row. `render` adds to it, and so may the work."""

    def render(self, recipe: Recipe, sink: Sink, *, boxes: bool = False, masks: bool = False) -> Request:
        """Random steps draw as in the first epoch of a loader with its default seed and no shuffling.

        With `boxes`, or if a step needs them, they are placed and followed in the request's `tracker`. With `masks`,
        a sample fails if its mask does.
        """
        keys = draws.keys_of(draws.stream(0, 0, draws.AUGMENT), self.indices)
        request = Request(recipe, keys, sink, self.workspace, None, self.is_cancelled, self.failures)
        if boxes or any(step.needs_boxes for step in recipe.steps):
            request.tracker = Tracker.of(self.data, self.indices, recipe)
            recipe.check_boxes(request.tracker is not None)
        elif masks and self.data.masks:
            follower = MaskTracker(self.data.masks.take(self.indices), recipe.decoding.exif, as_rendered=True)
            request.tracker = Tracker(Annotations.background(len(self.indices)), True, False, masks=follower)
        if mosaics := Mosaics.of(recipe, self.data):
            mosaics.render(request, self.stored, self.indices)
        else:
            request.render(self.stored)
        return request


@dataclass(slots=True)
class _Job:
    indices: NDArray[np.int64]
    task: Task = field(init=False)
    seconds: float = 0
    failures: dict[int, Failure] = field(default_factory=dict)
    result: Any = None


def sweep[T](
    data: Source,
    work: Callable[[Chunk], T],
    *,
    indices: NDArray[np.int64] | None = None,
    threads: int | None = None,
    chunk_size: int | None = None,
    on_failure: OnFailure = None,
    progress: Callable[[int, int], object] | None = None,
) -> Generator[T]:
    """Run `work` on every chunk of `indices` (by default, all samples), and yield its results in their order.

    A failed sample raises, or else goes to `on_failure`. That and `progress(done, total)` run on the caller's thread,
    before the chunk's result is yielded. Chunks are sized by their cost, unless `chunk_size` fixes them. Threads keep
    only a few chunks ahead, and stop when the generator is closed. Call `load_kernels` first if the work renders.
    """
    indices = np.arange(len(data), dtype=np.int64) if indices is None else indices
    total, threads = len(indices), threads or usable_cpus()
    crew, readers, jobs, disk = Crew(threads), Crew(READERS, READER_ARENA_BYTES), deque[_Job](), Disk()
    read_ahead = ReadAhead(data, indices, disk, readers, READERS)
    announcer = Announcer(data) if data.lookahead else None
    done = cut = 0
    affordable: float = FIRST_CHUNK
    try:
        if progress:
            progress(0, total)
        while done < total:
            while cut < total and len(jobs) <= 2 * threads:
                # Chunks shrink towards the end, so that the threads finish together.
                size = chunk_size or math.ceil(min(affordable, CHUNK_SAMPLES, (total - cut) / threads + 1))
                stop = min(cut + size, total)
                locate: _Locate = partial(read_ahead.locate, cut, stop)
                if announcer:
                    if (announced := cut + announcer.ahead) < (horizon := min(stop + data.lookahead, total)):
                        announcer.announce(indices[announced:horizon])
                    locate = partial(locate_announced, data, announcer, announcer.assign(stop - cut), indices[cut:stop])
                jobs.append(job := _Job(indices[cut:stop]))
                cut, job.task = stop, crew.submit(partial(_run, data, work, job, locate, disk))
            crew.wait(jobs[0].task)
            job = jobs.popleft()
            done += len(job.indices)
            affordable = (affordable + CHUNK_SECONDS * len(job.indices) / max(job.seconds, 1e-6)) / 2
            for row, failure in sorted(job.failures.items()):
                report(data, int(job.indices[row]), failure, on_failure)
            if progress:
                progress(done, total)
            yield job.result
    finally:
        readers.stop()  # First, since the others may be waiting for them.
        crew.stop()
        if announcer:
            announcer.give_up()


def _run(
    data: Source,
    work: Callable[[Chunk], Any],
    job: _Job,
    locate: _Locate,
    disk: Disk,
    workspace: Workspace,
    is_cancelled: Callable[[], bool],
) -> None:
    began = perf_counter()
    if (stored := locate(workspace)) is None:
        return
    job.result = work(Chunk(data, job.indices, stored, workspace, is_cancelled, job.failures))
    disk.note(workspace.tally)
    job.seconds = perf_counter() - began
