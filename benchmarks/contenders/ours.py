"""pixfeed, through its public API and with its default settings."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import pixfeed as pf

from . import meters
from .augmentations import CLASSES, RECIPES, before_normalising, erasing, mixing
from .job import Job
from .meters import Batches, Figures
from .workloads import (
    BOX,
    CROP,
    CROPPED,
    MEAN,
    SHORT_SIDE,
    SHUFFLED,
    SIDES,
    STD,
    TINY,
    TINY_PAD,
    check_batch,
    tiny_images,
)

IMAGENET_TRAIN = 1_281_167
EPOCH_BATCHES = 7  # a smaller folder is repeated, since the peers' epochs run into each other


def _recipe(workload: str) -> Any:
    if workload == "letterbox":
        return pf.Recipe(pf.Letterbox(BOX), pf.Normalize())
    if workload == "simclr":
        return pf.Recipe(pf.Views([before_normalising(pf, workload, CROP)] * 2), pf.Normalize(MEAN, STD))
    if workload in RECIPES:
        last = [erasing(pf, workload), mixing(pf)] if workload == "mixing" else [erasing(pf, workload)]
        return pf.Recipe(*before_normalising(pf, workload, CROP), pf.Normalize(MEAN, STD), *last)
    if workload in CROPPED:
        steps = [pf.RandomResizedCrop(SIDES[workload]), pf.RandomHorizontalFlip()]
    elif workload == "faces":
        steps = [pf.RandomHorizontalFlip()]
    elif workload == "arrays":
        steps = [pf.Pad(TINY_PAD), pf.RandomCrop(TINY), pf.RandomHorizontalFlip()]
    else:
        steps = [pf.Resize(SHORT_SIDE), pf.CenterCrop(CROP)]
    return pf.Recipe(*steps, pf.Normalize(MEAN, STD))


def _files(job: Job, at_least: float) -> list[str]:
    return job.files * math.ceil(at_least / len(job.files))


def _epochs(data: Any, job: Job, count: float = math.inf, **options: Any) -> Batches:
    options = {"batch_size": job.batch, "shuffle": job.workload in SHUFFLED, **options}
    labels = [i % CLASSES for i in range(len(data))] if job.workload == "mixing" else None
    loader = pf.Loader(pf.open(data, labels=labels), _recipe(job.workload), threads=job.threads or None, **options)
    try:
        while (count := count - 1) >= 0:
            for batch in loader:
                yield batch.images[-1] if job.workload == "simclr" else batch.images
    finally:
        loader.close()


def _first_epochs(job: Job) -> Batches:
    """New loaders' first passes, each longer than a timing. Seek points belong to a sample, so a repeat has none."""
    sample = _files(job, meters.untimed_batches(job) * job.batch)
    check_batch(next(_epochs(sample[: job.batch], job, 1)), job)  # compiles or loads the kernels
    start = time.perf_counter()
    rough_rate = sum(map(len, _epochs(sample, job, 1))) / (time.perf_counter() - start)
    files = _files(job, 3 * len(sample) + 4 * rough_rate * job.seconds)
    while True:
        yield from _epochs(files, job, 1)


def _measure(meter: Callable[[Batches, Job], Figures], batches: Batches, job: Job, skip: int = 0) -> Figures:
    with closing(batches):
        check_batch(next(batches), job)
        for _ in range(skip):
            next(batches)
        return meter(batches, job)


def first_epoch(job: Job) -> Figures:
    return _measure(meters.rate_figures, _first_epochs(job), job)


def later_epochs(job: Job) -> Figures:
    files, options = _files(job, EPOCH_BATCHES * job.batch), {}
    if job.variant == "at-scale":  # the seek memory per sample that ImageNet's training set would get
        from pixfeed.loader import SEEK_MEMORY

        options["seek_memory"] = SEEK_MEMORY * len(files) // IMAGENET_TRAIN
    return _measure(meters.rate_figures, _epochs(files, job, **options), job, skip=len(files) // job.batch)


def batches(job: Job) -> Batches:
    yield from _epochs(job.files, job)


def arrays(job: Job) -> Batches:
    return _epochs(tiny_images(), job)


def single(job: Job) -> Batches:
    recipe = _recipe(job.workload)
    while True:
        for path in job.files:
            yield recipe(path)[None]


def start(job: Job) -> Figures:
    with closing(_epochs(job.files, job)) as batches:
        return {"first_batch_s": meters.first_batch_s(batches, job)}


def memory(job: Job) -> Figures:
    """The peak of resident memory over ten epochs, and how far it rose after the third."""
    options = {"batch_size": 1, "seek_memory": 0} if job.variant == "bare" else {}
    batches, peaks = _epochs(job.files, job, **options), []
    for _ in range(10):
        images = 0
        while images < len(job.files):
            images += len(next(batches))
        peaks.append(meters.proc_mb("/proc/self/status", "VmHWM"))
    batches.close()
    return {"peak_mb": peaks[-1], "growth_mb": peaks[-1] - peaks[2]}
