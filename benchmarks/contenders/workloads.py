"""The sizes, constants and geometry that every contender shares."""

import math
import random
from collections.abc import Iterator
from typing import Any

from .augmentations import RECIPES
from .job import Job

CROP, SHORT_SIDE = 224, 256
BOX, PAD = 640, 114
TINY, TINY_PAD, TINY_COUNT = 32, 4, 50_000
SCALE, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MEAN_255, STD_255 = [255 * m for m in MEAN], [255 * s for s in STD]
SIDES = {"train": CROP, "eval": CROP, "single": CROP, "letterbox": BOX, "arrays": TINY, "ssd": 300, "masks": 512}
SIDES |= dict.fromkeys(RECIPES, CROP)
SIDES |= {"thumbnails": 64, "faces": 112}
CROPPED = ("train", "thumbnails")  # at random, and resized
FLIPPED = (*CROPPED, "faces")  # Faces keep their size.
SHUFFLED = (*FLIPPED, "arrays", *RECIPES)
PACKED_SIDE, PACKED_QUALITY, CALIBRATED = 256, 95, 500

Window = tuple[int, int, int, int]  # x, y, width, height


def tiny_images() -> Any:
    """An NHWC array the size of CIFAR's training set. No step's speed depends on its values."""
    import numpy as np

    return np.random.default_rng(0).integers(0, 256, (TINY_COUNT, TINY, TINY, 3), np.uint8)


def index_batches(job: Job) -> Iterator[list[int]]:
    """Endless full batches of sample indices, reshuffled every epoch when training."""
    order = list(range(TINY_COUNT if job.workload == "arrays" else len(job.files)))
    pending: list[int] = []
    while True:
        if job.workload in SHUFFLED:
            random.shuffle(order)
        pending += order
        whole = len(pending) - len(pending) % job.batch
        for start in range(0, whole, job.batch):
            yield pending[start : start + job.batch]
        del pending[:whole]


def random_window(width: int, height: int) -> Window:
    """The source pixels of a random resized crop."""
    for _ in range(10):
        area = width * height * random.uniform(*SCALE)
        ratio = math.exp(random.uniform(math.log(RATIO[0]), math.log(RATIO[1])))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            return random.randint(0, width - w), random.randint(0, height - h), w, h
    w, h = min(width, round(height * RATIO[1])), min(height, round(width / RATIO[0]))
    return (width - w) // 2, (height - h) // 2, w, h


def centre_window(width: int, height: int) -> Window:
    """The source pixels that survive a resize and a centre crop."""
    side = round(min(width, height) * CROP / SHORT_SIDE)
    return (width - side) // 2, (height - side) // 2, side, side


def letterbox_window(width: int, height: int) -> Window:
    """The resized picture inside the padded square."""
    scale = BOX / max(width, height)
    w, h = max(1, round(width * scale)), max(1, round(height * scale))
    return (BOX - w) // 2, (BOX - h) // 2, w, h


def check_batch(batch: Any, job: Job) -> None:
    """Raise unless the batch has the layout and the range that the workload asks for."""
    import numpy as np

    batch, side = np.asarray(batch), SIDES[job.workload]
    if batch.shape != (job.batch, 3, side, side):
        raise ValueError(f"the batch has shape {batch.shape}, not {(job.batch, 3, side, side)}")
    if batch.dtype != np.float32 or not batch.flags.c_contiguous:
        raise ValueError(f"the batch is {batch.dtype} with strides {batch.strides}, not contiguous float32")
    low, high = (0.0, 1.0) if job.workload == "letterbox" else (-2.118, 2.640)
    # DeiT erases with normal noise, which has no bounds.
    least, most = (
        np.quantile(batch, (0.01, 0.99)) if job.workload == "deit" else (float(batch.min()), float(batch.max()))
    )
    # Photos need not reach black and white, but values left at 0 to 1 span less than a third of the normalised range.
    is_wide = most - least > (high - low) / 3 or job.batch == 1  # One crop may be dull.
    if not (low - 0.1 < least and most < high + 0.1 and is_wide):
        raise ValueError(f"the batch spans {least:.3g} to {most:.3g}, not about {low} to {high}")
    # A crop may hit an empty background now and then.
    if (blank := int((np.ptp(batch, axis=(2, 3)) == 0).all(axis=1).sum())) > max(
        job.batch // 8, job.workload in CROPPED
    ):
        raise ValueError(f"{blank} of the batch's {job.batch} images are blank")
