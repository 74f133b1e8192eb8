"""Statistics and checks, with the chunks of their walk over the data shared out among a cluster."""

from collections import deque
from collections.abc import Callable, Generator
from itertools import islice
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from pixfeed.checking import checking
from pixfeed.checking.report import Report
from pixfeed.fitting import fitting
from pixfeed.loader.batch import Skipped
from pixfeed.loader.sweep import Chunk, sweep
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source
from pixfeed.stats.values import Stats

TASK_SAMPLES = 512  # about half a second of photos, beside which a task's cost and its sums' size are small


def fit_stats(data: Any, recipe: Recipe | None = None, **options: Any) -> Stats:
    """`pf.fit_stats` on the cluster, with the same options, result and cache. `threads` limits the tasks at a time."""
    return fitting.fit_stats(data, recipe, walk=_sweep, **options)


def check(data: Any, **options: Any) -> Report:
    """`pf.check` on the cluster, with the same options and result. `threads` limits the tasks at a time."""
    return checking.check(data, walk=_sweep, **options)


def _sweep[T](
    data: Source,
    work: Callable[[Chunk], T],
    *,
    indices: NDArray[np.int64] | None = None,
    threads: int | None = None,
    chunk_size: int | None = None,
    on_failure: Callable[[Skipped], object] | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Generator[T]:
    indices = np.arange(len(data), dtype=np.int64) if indices is None else indices
    job, total = ray.put((data, work)), len(indices)
    cpus = max(int(ray.cluster_resources().get("CPU", 1)), 1)
    # A fixed `chunk_size` decides how floats are rounded, so tasks hold whole chunks.
    size = -(-min(TASK_SAMPLES, -(-total // cpus)) // (chunk_size or 1)) * (chunk_size or 1)
    parts = (indices[start : start + size] for start in range(0, total, max(size, 1)))
    tasks = (_run.remote(job, part, chunk_size or size, on_failure is not None) for part in parts)
    running, done = deque(islice(tasks, threads or 2 * cpus)), 0
    try:
        if progress:
            progress(0, total)
        while running:
            try:
                results, failures = ray.get(running.popleft())
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            running.extend(islice(tasks, 1))
            for failure in failures if on_failure else ():
                on_failure(failure)  # type: ignore[misc]
            done = min(done + size, total)
            if progress:
                progress(done, total)
            yield from results
    finally:
        for task in running:
            ray.cancel(task)


@ray.remote
def _run(job: Any, indices: NDArray[np.int64], chunk_size: int, skips: bool) -> tuple[list[Any], list[Skipped]]:
    (data, work), failures = job, list[Skipped]()
    on_failure = failures.append if skips else None
    return list(sweep(data, work, indices=indices, threads=1, chunk_size=chunk_size, on_failure=on_failure)), failures
