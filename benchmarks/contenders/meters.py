"""Rate and memory, taken in the same way for every contender."""

import contextlib
import itertools
import os
import re
import statistics
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from .job import Job
from .workloads import check_batch

Batches = Generator[Any, None, None]
Figures = dict[str, float]


def _tree() -> dict[int, float]:
    """The CPU seconds used by this process and by each of its descendants."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
    pids = [os.getpid()]
    for pid in pids:
        pids += [child for child, stat in stats.items() if int(stat[1]) == pid]
    return {pid: (int(stats[pid][11]) + int(stats[pid][12])) / os.sysconf("SC_CLK_TCK") for pid in pids}


def proc_mb(path: str, field: str) -> float:
    """A memory figure from a file under /proc."""
    return sum(map(int, re.findall(rf"^{field}:\s*(\d+) kB", Path(path).read_text(), re.MULTILINE))) * 1024 / 1e6


def _tree_mb() -> float:
    """PSS, so that pages which worker processes share count once."""
    total = 0.0
    for pid in _tree():
        with contextlib.suppress(OSError):
            total += proc_mb(f"/proc/{pid}/smaps_rollup", "Pss")
    return total


def evict(paths: Iterable[str | Path]) -> None:
    """Drop files of our own from the page cache."""
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def first_batch_s(batches: Iterator[Any], job: Job) -> float:
    """Take and check the first batch; the seconds from the start of the process to its arrival."""
    batch = next(batches)
    seconds = time.monotonic() - job.started
    check_batch(batch, job)
    return seconds


def slope(times: list[float], images: list[int]) -> float:
    """Images per second. Workers deliver in bursts; a slope does not depend on where in a burst timing starts."""
    return 1 / statistics.linear_regression(images, times).slope


def untimed_batches(job: Job) -> int:
    """More batches than any contender prefetches."""
    return 2 * job.threads + 4


def rate_figures(batches: Iterator[Any], job: Job) -> Figures:
    """The rate over `job.seconds`, after dropping whatever was prefetched."""
    cpu_before, start = sum(_tree().values()), time.perf_counter()
    for _ in range(untimed_batches(job)):
        next(batches)
    times, images = [time.perf_counter()], [0]
    for count in map(len, batches):
        times.append(time.perf_counter())
        images.append(images[-1] + count)
        if times[-1] - times[0] >= job.seconds and len(times) > job.fewest_batches:
            break
    busy_cores = (sum(_tree().values()) - cpu_before) / (time.perf_counter() - start)
    return {"images_per_s": slope(times, images), "busy_cores": busy_cores}


def steady_figures(batches: Batches, job: Job) -> Figures:
    """The figures of an endless run of batches, timed from its second epoch on, or if `cold` within its first."""
    with contextlib.closing(batches):
        if job.cold:
            evict(job.files)
            check_batch(next(batches), job)
            return rate_figures(itertools.islice(batches, len(job.files) // job.batch - 1), job)
        if job.started is None:
            check_batch(next(batches), job)
            for _ in range(len(job.files) // job.batch - untimed_batches(job)):
                next(batches)
            return rate_figures(batches, job)
        first = first_batch_s(batches, job)
        # Reading /proc is slow, so memory is sampled before and after the timed stretch.
        steps, memory = len(job.files) // job.batch, []
        for step in range(steps):
            next(batches)
            if step % (steps // 4 + 1) == 0:
                memory.append(_tree_mb())
        figures = rate_figures(batches, job)
        return {**figures, "first_batch_s": first, "peak_mb": max([*memory, _tree_mb()])}
