"""One step alone, in one thread, from decoded photos to 8-bit pixels. The workload is the step's name."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from . import meters
from .augmentations import STEPS
from .job import Job
from .workloads import CROP

PHOTOS = 256


def _photos(job: Job) -> list[Image.Image]:
    return [Image.open(file).convert("RGB").resize((CROP, CROP)) for file in job.files[:PHOTOS]]


def ours(job: Job) -> meters.Figures:
    import pixfeed as pf

    data, recipe = pf.open(np.stack(_photos(job))), pf.Recipe(STEPS[job.workload](pf), dtype="uint8")
    with pf.Loader(data, recipe, job.batch, threads=1) as loader:
        return meters.rate_figures((batch.images for _ in itertools.count() for batch in loader), job)


def batches(job: Job) -> meters.Figures:
    """torchvision's results are not even stacked."""
    import torch
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    step, photos = STEPS[job.workload](v2), _photos(job)
    images = itertools.cycle(
        photos if job.variant == "pil" else [v2.functional.pil_to_tensor(photo).contiguous() for photo in photos]
    )

    def endless() -> Iterator[list[Any]]:
        while True:
            yield [step(image) for image in itertools.islice(images, job.batch)]

    return meters.rate_figures(endless(), job)
