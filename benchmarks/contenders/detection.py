"""What boxes cost while loading, and how fast a COCO file opens."""

import json
import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from . import meters
from .job import Job, derived
from .meters import Figures

BOXES_PER_IMAGE, CLASSES, POINTS = 7.3, 80, 28  # as in COCO's training set
COCO_IMAGES = 118_000
EPOCH_BATCHES = 16


def _write_coco(path: Path, files: list[str], count: int) -> None:
    """Random boxes with outlines, on `count` entries that repeat the photos."""
    from PIL import Image

    rng, sizes = np.random.default_rng(0), []
    for file in files:
        with Image.open(file) as image:
            sizes.append(image.size)
    images = [
        {"id": id, "file_name": files[own], "width": sizes[own][0], "height": sizes[own][1]}
        for id, own in enumerate((np.arange(count) % len(files)).tolist())
    ]
    owners = rng.integers(count, size=round(BOXES_PER_IMAGE * count))
    boxes = rng.uniform(0.02, 0.5, (len(owners), 4)) * np.tile(sizes, 2)[owners % len(files)]
    outline = json.dumps([rng.uniform(0, 500, 2 * POINTS).round(2).tolist()], separators=(",", ":"))
    annotations = (
        f'{{"segmentation":{outline},"iscrowd":0,"image_id":{owner},"bbox":{box},'
        f'"category_id":{id % CLASSES},"id":{id}}}'
        for id, (owner, box) in enumerate(zip(owners.tolist(), boxes.round(2).tolist(), strict=True))
    )
    categories = json.dumps([{"id": id, "name": f"class {id}"} for id in range(CLASSES)])
    path.write_text(
        f'{{"images":{json.dumps(images)},"annotations":[{",".join(annotations)}],"categories":{categories}}}'
    )


def _coco(job: Job, count: int) -> Path:
    return derived(job.work, f"coco-{count}.json", job.files, lambda path: _write_coco(path, job.files, count))


def loading(job: Job) -> Figures:
    import pixfeed as pf

    from .ours import _epochs, _measure

    count = len(job.files) * math.ceil(EPOCH_BATCHES * job.batch / len(job.files))
    data = pf.open(_coco(job, count), **({} if job.variant == "boxes" else {"labels": False}))
    return _measure(meters.rate_figures, _epochs(data, job), job)


def opening(job: Job) -> Figures:
    read: Any
    if job.variant == "pycocotools":
        from pycocotools.coco import COCO as read
    else:
        from pixfeed import open as read
    path, start = _coco(job, COCO_IMAGES), time.perf_counter()
    _kept = read(str(path))  # Freeing it is not timed.
    return {"images_per_s": COCO_IMAGES / (time.perf_counter() - start)}
