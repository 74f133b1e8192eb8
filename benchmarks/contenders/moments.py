"""The mean and the pooled std of photos at full size. Each function imports what its own environment has."""

import io
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .job import Job, derived
from .meters import Figures

FEWEST_IMAGES, CHECKED_IMAGES = 1000, 16  # A pass is long enough that starting workers hardly counts.
CACHED_FILES, FILES_PER_FOLDER = 100_000, 1000
POOL_CHUNK = 16


def _timed(fit: Callable[[list[str]], Any], job: Job) -> Figures:
    """The rate over whole passes, with a few figures of the answer, by which contenders can be compared."""
    mean, std = fit(job.files[:CHECKED_IMAGES])
    if not (np.shape(mean) == np.shape(std) == (3,) and min(*mean, *std) > 0 and max(*mean, 2 * max(std)) <= 1):
        raise ValueError(f"the mean {mean} and the std {std} are not of three channels in 0 to 1")
    files, images = job.files * math.ceil(FEWEST_IMAGES / len(job.files)), 0
    start = time.perf_counter()
    while (seconds := time.perf_counter() - start) < job.seconds or not images:
        mean, std = fit(files)
        images += len(files)
    return {"images_per_s": images / seconds, "red_mean": float(mean[0]), "red_std": float(std[0])}


def _pooled(totals: np.ndarray, white: int) -> tuple[np.ndarray, np.ndarray]:
    pixels, sums, squares = totals
    return sums / pixels / white, np.sqrt(squares / pixels - (sums / pixels) ** 2) / white


def ours(job: Job) -> Figures:
    import pixfeed as pf

    def fit(files: list[str]) -> Any:
        stats = pf.fit_stats(files, cache=False, threads=job.threads)
        return stats.mean, stats.std

    return _timed(fit, job)


def pool(job: Job) -> Figures:
    from .scripts import totals

    return _timed(lambda files: _pooled(totals(files, job.threads), 255), job)


def loop(job: Job) -> Figures:
    """`usual` sums float tensors in the loop. In `in-workers` they decode to uint8 and hand over only their sums."""
    import torch
    from torchvision.datasets.folder import pil_loader
    from torchvision.io import ImageReadMode, decode_image
    from torchvision.transforms.functional import to_tensor

    def totals_of(image: Any) -> np.ndarray:
        values = image.flatten(1).float()
        return np.array([[values.shape[1]] * 3, values.sum(1).tolist(), [float(row.dot(row)) for row in values]])

    def fit(files: list[str]) -> Any:
        if job.variant == "usual":  # Sizes vary, so a batch is one image.
            options = {"batch_size": None, "collate_fn": lambda file: to_tensor(pil_loader(file))}
            return _pooled(
                sum(map(totals_of, torch.utils.data.DataLoader(files, num_workers=job.threads, **options))), 1
            )
        options = {"batch_size": POOL_CHUNK, "collate_fn": in_worker}
        return _pooled(sum(torch.utils.data.DataLoader(files, num_workers=job.threads, **options)), 255)

    def in_worker(files: list[str]) -> Any:
        return sum(totals_of(decode_image(file, ImageReadMode.RGB)) for file in files)

    torch.set_num_threads(1)
    return _timed(fit, job)


def cache_hit(job: Job) -> Figures:
    """From the folder's name to the answer, so listing the files counts. Their size plays no part."""
    from PIL import Image

    import pixfeed as pf

    def write(folder: Path) -> None:
        Image.new("RGB", (8, 8), "teal").save(tiny := io.BytesIO(), "JPEG")
        for index in range(CACHED_FILES):
            (path := folder / f"{index // FILES_PER_FOLDER}/{index}.jpg").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(tiny.getvalue())

    folder = derived(job.work, "many", [], write)
    with tempfile.TemporaryDirectory() as cache:
        pf.fit_stats(folder, cache=cache, threads=job.threads)
        measured, start = [], time.perf_counter()
        data = pf.open(folder)
        opened = time.perf_counter()
        pf.fit_stats(data, cache=cache, progress=lambda *at: measured.append(at))
        if measured:
            raise ValueError("the second call was no hit")
        return {"hit_s": time.perf_counter() - start, "opening_s": opened - start}
