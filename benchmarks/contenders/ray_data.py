"""Whole runs of a Ray data set on a local cluster, taken as batches by the driver."""

import time
from collections.abc import Callable
from typing import Any

from .job import Job
from .local_ray import local_ray
from .meters import Figures
from .workloads import CROP, MEAN, RATIO, SCALE, STD, check_batch

RUN_IMAGES = 4000  # at least, so that starting a run counts for little
SCREENED_IMAGES = 500


def _timed(job: Job, make: Callable[[Any, list[str]], Any]) -> Figures:
    with local_ray(job.threads):
        import ray

        for batch in make(ray, job.files * -(-4 * job.batch // len(job.files))).iter_batches(batch_size=job.batch):
            if len(batch["image"]) == job.batch:  # This run warms the workers.
                check_batch(batch["image"], job)
        start = time.perf_counter()
        rows = make(ray, job.files * -(-(SCREENED_IMAGES if job.is_screening else RUN_IMAGES) // len(job.files)))
        count = sum(len(batch["image"]) for batch in rows.iter_batches(batch_size=job.batch))
        return {"images_per_s": count / (time.perf_counter() - start)}


def ours(job: Job) -> Figures:
    import pixfeed as pf

    recipe = pf.Recipe(pf.RandomResizedCrop(CROP), pf.RandomHorizontalFlip(), pf.Normalize(MEAN, STD))

    def make(ray: Any, files: list[str]) -> Any:
        from pixfeed.integrations import ray as on_ray

        if job.variant == "map":
            return ray.data.read_binary_files(files).map_batches(on_ray.Transform(recipe), batch_size=job.batch)
        return on_ray.dataset(files, recipe, shuffle=True)

    return _timed(job, make)


def read_images(job: Job) -> Figures:
    per_row = job.variant == "map"

    def transform(row: dict[str, Any]) -> dict[str, Any]:
        import torch
        from torchvision.transforms import v2

        steps = [v2.RandomResizedCrop(CROP, SCALE, RATIO), v2.RandomHorizontalFlip()]
        steps = v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)])
        images = [
            steps(torch.from_numpy(image).permute(2, 0, 1)) for image in ([row["image"]] if per_row else row["image"])
        ]
        return {"image": (images[0].contiguous() if per_row else torch.stack(images)).numpy()}

    def make(ray: Any, files: list[str]) -> Any:
        images = ray.data.read_images(files, mode="RGB")
        return images.map(transform) if per_row else images.map_batches(transform, batch_size=job.batch)

    return _timed(job, make)
