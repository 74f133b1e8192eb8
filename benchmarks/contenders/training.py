"""pixfeed beside a training loop. Each figure compares two settings that take turns in one process."""

import os
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from . import meters
from .job import Job
from .meters import Batches, Figures
from .ours import EPOCH_BATCHES, _epochs, _files, _first_epochs
from .workloads import tiny_images

TURN_SECONDS = 0.6
HELD_SECONDS = 0.02  # at a stretch: several of Python's switch intervals


def _later_epochs(job: Job, **options: object) -> Batches:
    data = tiny_images() if job.workload == "arrays" else _files(job, EPOCH_BATCHES * job.batch)
    batches = _epochs(data, job, **options)
    for _ in range(2 * len(data) // job.batch):
        next(batches)
    return batches


def _rate(batches: Batches, job: Job, step: Callable[[], None] = lambda: None) -> float:
    """Over one turn, after dropping what was made in between."""
    for _ in range(2 * meters.untimed_batches(job)):
        next(batches)
        step()
    times, images = [time.perf_counter()], [0]
    while times[-1] - times[0] < TURN_SECONDS or len(times) <= job.fewest_batches:
        images.append(images[-1] + len(next(batches)))
        step()
        times.append(time.perf_counter())
    return meters.slope(times, images)


def _turns(job: Job) -> range:
    return range(max(round(job.seconds / TURN_SECONDS), 3))


def tensors(job: Job) -> Figures:
    """The percentage of the rate that to="torch" costs."""
    with closing(_later_epochs(job)) as arrays, closing(_later_epochs(job, to="torch")) as converted:
        pairs = [(_rate(arrays, job), _rate(converted, job)) for _ in _turns(job)]
    cost = statistics.median(1 - after / before for before, after in pairs)
    return {"cost": 100 * cost, "images_per_s": statistics.median(after for _, after in pairs)}


class _Loop:
    """Runs Python for as long as it has not, so that it holds the GIL or fights for it half of the time."""

    def __init__(self) -> None:
        self.began, self.held, self.cpu = 0.0, 0.0, 0.0

    def step(self) -> None:
        now, cpu = time.perf_counter(), time.thread_time()
        self.began = self.began or now
        if (owed := now - self.began - 2 * self.held) >= HELD_SECONDS:
            while time.perf_counter() < now + owed:
                pass
            self.held, self.cpu = self.held + time.perf_counter() - now, self.cpu + time.thread_time() - cpu


def busy_loop(job: Job) -> Figures:
    """The percentage that is lost of the rate that the cores allow which the loop leaves free."""
    cpus, losses, rates = len(os.sched_getaffinity(0)), [], []
    ours = replace(job, threads=0) if job.threads == cpus else job  # The default may start spare threads.
    with closing(_first_epochs(ours) if job.variant == "first" else _later_epochs(ours)) as batches:
        for _ in _turns(job):
            alone, loop = _rate(batches, job), _Loop()
            rates.append(_rate(batches, job, loop.step))
            free = cpus - loop.cpu / (time.perf_counter() - loop.began)
            losses.append(1 - rates[-1] / (alone * min(free / min(job.threads, cpus), 1)))
    return {"cost": 100 * statistics.median(losses), "images_per_s": statistics.median(rates)}
