"""pixfeed with a cache of decoded pixels at full size."""

import math
import statistics
import tempfile
import time
from contextlib import closing

from . import meters
from .job import Job
from .meters import Figures
from .ours import EPOCH_BATCHES, _epochs, _files, _measure

FILLED_BATCHES = 20
TURNS = 3


def later_epochs(job: Job) -> Figures:
    files = _files(job, EPOCH_BATCHES * job.batch)
    with tempfile.TemporaryDirectory(dir=job.work) as folder:
        batches = _epochs(files, job, cache=folder if job.variant == "folder" else "memory")
        return _measure(meters.rate_figures, batches, job, skip=len(files) // job.batch)


def _first_epoch(files: list[str], job: Job, **options: object) -> float:
    """The seconds up to the last batch. A repeated file is a sample of its own, with its own entry."""
    with closing(_epochs(files, job, 1, **options)) as batches:
        began = time.perf_counter()
        for _ in range(math.ceil(len(files) / job.batch)):
            next(batches)
        return time.perf_counter() - began


def filling(job: Job) -> Figures:
    """The percentage of a first epoch's rate that filling the cache costs."""
    files, pairs = _files(job, FILLED_BATCHES * job.batch), []
    for _ in range(TURNS + 1):  # The first loads the kernels.
        with tempfile.TemporaryDirectory(dir=job.work) as folder:
            cache = folder if job.variant == "folder" else "memory"
            pairs.append((_first_epoch(files, job), _first_epoch(files, job, cache=cache)))
    cost = statistics.median(1 - plain / filled for plain, filled in pairs[1:])
    return {"cost": 100 * cost, "images_per_s": len(files) / statistics.median(filled for _, filled in pairs[1:])}
