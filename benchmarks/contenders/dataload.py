"""dataload's `fitImageNormalize` on 10,000 of 50,000 float images of 3×32×32, which it draws at random."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .job import Job
from .meters import Figures, rate_figures
from .workloads import tiny_images

SAMPLES, PART = 10_000, 50


def _timed(fit: Callable[[np.ndarray], tuple[Any, Any]], job: Job) -> Figures:
    images = tiny_images().transpose(0, 3, 1, 2).astype(np.float32, order="C")
    mean, std = fit(images)
    if not (np.allclose(mean, 127.5, atol=0.5) and np.allclose(std, 73.9, atol=0.5)):
        raise ValueError(f"the mean {mean} and the std {std} are not those of random bytes")
    return rate_figures((fit(images) and range(SAMPLES) for _ in itertools.count()), job)


def ours(job: Job) -> Figures:
    from pixfeed.compat.dataload import fit_image_normalize

    return _timed(lambda images: ((found := fit_image_normalize(images, SAMPLES)).mean, found.std), job)


def with_torch(job: Job) -> Figures:
    """Torch7's heir. `parts` sums a few images at a time, which stay in the cache."""
    import torch

    def fit(array: np.ndarray) -> tuple[Any, Any]:
        images, rows = torch.from_numpy(array), torch.randperm(len(array))[:SAMPLES]
        if job.variant == "whole":
            return torch.std_mean(images[rows], (0, 2, 3))[::-1]
        sums, squares = torch.zeros(2, 3, dtype=torch.float64)
        for some in rows.split(PART):
            part = images.index_select(0, some).flatten(2)
            sums += part.sum((0, 2))
            squares += part.square_().sum((0, 2))
        mean = sums / (count := SAMPLES * images[0, 0].numel())
        return mean, (squares / count - mean**2).sqrt()

    torch.set_num_threads(job.threads)
    return _timed(fit, job)
