"""SINGA's transformer on decoded float32 photos: resize to 256×256, a random crop to 224 and a random flip."""

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any

import numpy as np

from .job import Job
from .meters import Figures, rate_figures
from .workloads import CROP, SHORT_SIDE

HEIGHT, WIDTH, COUNT = 375, 500, 64  # ImageNet's most common size


def _rate(transform: Callable[[Any], Any], job: Job) -> Figures:
    """No step's speed depends on the values. The images take turns, as they do in training."""
    shape = (3, HEIGHT, WIDTH) if job.variant.startswith("CHW") else (HEIGHT, WIDTH, 3)
    images = np.random.default_rng(0).random((max(COUNT, job.batch), *shape), np.float32)
    if job.batch == 1:
        return rate_figures((transform(image)[None] for image in cycle(images)), job)
    return rate_figures((transform(batch) for batch in cycle([images[: job.batch]])), job)


def ours(job: Job) -> Figures:
    from pixfeed.compat import singa

    transformer = singa.ImageTransformer(
        resize_height=SHORT_SIDE,
        resize_width=SHORT_SIDE,
        crop_shape=(CROP, CROP),
        horizontal_mirror=True,
        image_dim_order=job.variant,
        threads=job.threads,
    )
    return _rate(lambda array: transformer.apply(singa.TRAIN, array), job)


def opencv(job: Job) -> Figures:
    """Planes are resized one by one, which is faster than transposing. Threads fill one reused batch."""
    import cv2

    cv2.setNumThreads(1)
    is_planar = job.variant == "CHW"
    batch = np.empty((job.batch, 3, CROP, CROP) if is_planar else (job.batch, CROP, CROP, 3), np.float32)

    def one(image: Any, out: Any = batch[0]) -> Any:
        top, left = (random.randint(0, SHORT_SIDE - CROP) for _ in range(2))
        flips = random.random() < 0.5
        for part, room in zip(image, out, strict=True) if is_planar else [(image, out)]:
            kept = cv2.resize(part, (SHORT_SIDE, SHORT_SIDE))[top : top + CROP, left : left + CROP]
            if flips:
                cv2.flip(kept, 1, room)
            else:
                room[...] = kept
        return out

    def share(images: Any, first: int) -> None:
        for row in range(first, len(images), job.threads):
            one(images[row], batch[row])

    def several(images: Any) -> Any:
        list(pool.map(share, [images] * job.threads, range(job.threads)))
        return batch

    with ThreadPoolExecutor(job.threads) as pool:
        return _rate(one if job.batch == 1 else several, job)
