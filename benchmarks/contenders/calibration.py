"""Calibration batches. Each function imports what its own environment has."""

import itertools
import math
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from .job import Job
from .meters import Batches, Figures, rate_figures
from .workloads import CROP, MEAN, SHORT_SIDE, STD, index_batches

COUNT, YOLO_SIDE = 500, 416
TASK = 8  # images that a peer's thread or worker takes at once, which spreads the cost of handing them over


def _run_of(job: Job) -> list[str]:
    """pixfeed starts afresh for each run of this length, so its start counts and no seek point helps."""
    return (job.files * math.ceil(COUNT / len(job.files)))[:COUNT]


def _tasks(job: Job) -> Any:
    files = (job.files[index] for indices in index_batches(job) for index in indices)
    return iter(lambda: list(itertools.islice(files, TASK * job.batch)), None)


def _in_threads(work: Callable[[list[str]], np.ndarray], job: Job) -> Batches:
    tasks = _tasks(job)
    with ThreadPoolExecutor(job.threads) as pool:
        pending = deque(pool.submit(work, next(tasks)) for _ in range(job.threads + 2))
        while True:
            yield from np.split(pending.popleft().result(), TASK)
            pending.append(pool.submit(work, next(tasks)))


def _stretch_figures(batches: Batches, job: Job) -> Figures:
    with closing(batches):
        for batch in itertools.islice(batches, 4 * TASK * job.threads):
            shape = (job.batch, 3, YOLO_SIDE, YOLO_SIDE)
            if batch.shape != shape or batch.dtype != np.float32 or not 0 <= batch.min() < batch.max() < 1.001:
                raise ValueError(f"the batch is not float32 {shape} from 0 to 1")
        return rate_figures(batches, job)


def ours(job: Job) -> Batches:
    import pixfeed as pf

    recipe = pf.Recipe(pf.Resize(SHORT_SIDE, "bicubic"), pf.CenterCrop(CROP, "floor"), pf.Normalize(MEAN, STD))
    while True:
        calibration = pf.Calibration(_run_of(job), recipe, batch_size=job.batch, threads=job.threads)
        for feed in iter(calibration.get_next, None):
            yield feed["input"]


def processor(job: Job) -> Batches:
    """The processor and the settings of microsoft/resnet-50."""
    import torch
    import transformers
    from PIL import Image

    backend, spread = job.variant.split("-")
    kind = transformers.ConvNextImageProcessorPil if backend == "pil" else transformers.ConvNextImageProcessor
    process = kind(size=CROP, crop_pct=CROP / SHORT_SIDE, resample=3, image_mean=MEAN, image_std=STD)

    def work(files: list[str]) -> Any:
        return process([Image.open(file).convert("RGB") for file in files], return_tensors="pt")["pixel_values"]

    torch.set_num_threads(1)
    if spread == "threads":
        yield from _in_threads(lambda files: work(files).numpy(), job)
        return
    batches = (range(start, start + TASK * job.batch) for start in itertools.count(0, TASK * job.batch))
    sampler = ([index % len(job.files) for index in indices] for indices in batches)
    for images in torch.utils.data.DataLoader(
        job.files, batch_sampler=sampler, num_workers=job.threads, collate_fn=work
    ):
        yield from np.split(images.numpy(), TASK)


def batch_stream(job: Job) -> Figures:
    from pixfeed.compat.tkdnn import BatchStream

    def batches(names: Path) -> Batches:
        while True:
            stream = BatchStream((1, 3, YOLO_SIDE, YOLO_SIDE), job.batch, COUNT, names, threads=job.threads)
            while stream.next():
                yield stream.get_batch()

    with tempfile.TemporaryDirectory() as folder:
        (names := Path(folder, "images.txt")).write_text("\n".join(_run_of(job)), encoding="utf-8")
        return _stretch_figures(batches(names), job)


def stretch(job: Job) -> Figures:
    import cv2

    from .opencv import decode, read

    # Reused, as the other OpenCV contenders' batches are.
    buffers = [np.empty((TASK * job.batch, 3, YOLO_SIDE, YOLO_SIDE), np.float32) for _ in range(job.threads + 3)]
    free = itertools.cycle(buffers)

    def work(files: list[str]) -> np.ndarray:
        for out, file in zip(batch := next(free), files, strict=True):
            image = cv2.resize(decode(read(file)), (YOLO_SIDE, YOLO_SIDE), interpolation=cv2.INTER_CUBIC)
            for plane, target in zip(cv2.split(image), out, strict=True):
                cv2.addWeighted(plane, 1 / 255, plane, 0, 0, target, cv2.CV_32F)
        return batch

    cv2.setNumThreads(1)
    return _stretch_figures(_in_threads(work, job), job)
