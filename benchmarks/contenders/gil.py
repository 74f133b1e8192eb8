"""The CPU time that all threads spend outside pixfeed's kernels, which bounds their time under the GIL."""

import time
from contextlib import closing
from typing import Any
from unittest.mock import patch

from pixfeed.kernels.compiling import Entry

from .job import Job
from .meters import Figures, untimed_batches
from .ours import _epochs, _files
from .workloads import check_batch

EPOCH_IMAGES = 3000  # at least


def outside_kernels(job: Job) -> Figures:
    """Over a first or a later epoch, between pauses in which the threads have run out of work."""
    call, inside = Entry.__call__, []

    def timed(entry: Entry, *arguments: Any) -> Any:
        began = time.thread_time()
        result = call(entry, *arguments)
        inside.append(time.thread_time() - began)
        return result

    def at_rest() -> tuple[float, float]:
        """A call that is under way would count as time outside."""
        cpu = -1.0
        while time.process_time() - cpu > 1e-3:
            cpu = time.process_time()
            time.sleep(0.1)
        return time.process_time(), sum(inside)

    files, untimed = _files(job, EPOCH_IMAGES + 2 * untimed_batches(job) * job.batch), untimed_batches(job)
    steps = len(files) // job.batch
    with patch.object(Entry, "__call__", timed), closing(_epochs(files, job)) as batches:
        check_batch(next(batches), job)
        for _ in range(untimed + steps * (job.variant == "later")):
            next(batches)
        before = at_rest()
        images = sum(len(next(batches)) for _ in range(steps - 2 * untimed))
        cpu, kernels = (after - earlier for after, earlier in zip(at_rest(), before, strict=True))
    outside = cpu - kernels
    return {"gil_us": 1e6 * outside / images, "serial": 100 * outside / cpu, "cores": cpu / outside}
