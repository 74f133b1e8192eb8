"""YOLO's training steps: mosaic, zoom and shift, HSV and a flip, with boxes."""

import math
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np

from . import meters
from .detection import BOXES_PER_IMAGE, EPOCH_BATCHES, _coco
from .job import Job
from .meters import Batches, Figures
from .workloads import BOX, PAD, index_batches

SCALE, TRANSLATE, GAINS = (0.5, 1.5), 0.1, (0.015, 0.7, 0.4)
CORNERS = ((1, 1), (0, 1), (1, 0), (0, 0))  # whether each photo lies left of and above the point where they meet


def ours(job: Job) -> Figures:
    import pixfeed as pf

    from .ours import _measure

    data = pf.open(_coco(job, len(job.files) * math.ceil(EPOCH_BATCHES * job.batch / len(job.files))))
    recipe = pf.Recipe(pf.Mosaic(BOX), pf.RandomHSV(), pf.RandomHorizontalFlip(), pf.Normalize())
    options: dict[str, Any] = {"seek_memory": 0} if job.variant == "first" else {}

    def epochs() -> Batches:
        with closing(pf.Loader(data, recipe, job.batch, shuffle=True, threads=job.threads, **options)) as loader:
            while True:
                yield from (batch.images for batch in loader)

    return _measure(meters.rate_figures, epochs(), job, skip=0 if options else EPOCH_BATCHES)


def _joined(paths: list[str], boxes: np.ndarray, canvas: np.ndarray, meeting: Any, zoom: float) -> np.ndarray:
    """Paste the photos that can show, and return their boxes."""
    import cv2

    from .opencv import decode, read

    canvas.fill(PAD)
    side, found = len(canvas), [boxes[:0]]
    for path, before in zip(paths, CORNERS, strict=True):
        if any(place <= 0 if is_before else place >= side for place, is_before in zip(meeting, before, strict=True)):
            continue
        image = decode(read(path))
        w, h = (round(length * zoom * BOX / max(image.shape[:2])) for length in image.shape[1::-1])
        x, y = meeting[0] - w * before[0], meeting[1] - h * before[1]
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + w, side), min(y + h, side)
        if left < right and top < bottom:
            image = image if image.shape[:2] == (h, w) else cv2.resize(image, (w, h))
            canvas[top:bottom, left:right] = image[top - y : bottom - y, left - x : right - x]
            found.append(boxes * (w, h, w, h) + (x, y, x, y))
    return np.concatenate(found)


def _sample(job: Job, index: int, boxes: np.ndarray, canvas: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The variant "canvas" goes Ultralytics' way. "direct" skips the warp and the photos that it would not show."""
    import cv2

    paths, zoom = [job.files[index], *random.choices(job.files, k=3)], random.uniform(*SCALE)
    centre = [int(random.uniform(0.5, 1.5) * BOX) for _ in range(2)]
    shift = [(0.5 + random.uniform(-TRANSLATE, TRANSLATE) - zoom) * BOX for _ in range(2)]
    if job.variant == "direct":
        meeting = [round(place * zoom + offset) for place, offset in zip(centre, shift, strict=True)]
        image, boxes = canvas, _joined(paths, boxes, canvas, meeting, zoom)
    else:
        boxes = _joined(paths, boxes, canvas, centre, 1).clip(0, 2 * BOX) * zoom + shift * 2
        matrix = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]]])
        image = cv2.warpAffine(canvas, matrix, (BOX, BOX), borderValue=(PAD,) * 3)
    before, boxes = boxes[:, 2:] - boxes[:, :2], boxes.clip(0, BOX)
    after = boxes[:, 2:] - boxes[:, :2]
    boxes = boxes[(after.min(axis=1) > 2) & (after.prod(axis=1) > 0.1 * before.prod(axis=1))]

    hue, *gains = (random.uniform(-gain, gain) for gain in GAINS)
    levels = np.arange(256)
    table = np.stack([(levels + hue * 180) % 180, *((levels * (1 + gain)).clip(0, 255) for gain in gains)], axis=1)
    cv2.cvtColor(image, cv2.COLOR_RGB2HSV, image)
    cv2.cvtColor(cv2.LUT(image, table.astype(np.uint8)[None], image), cv2.COLOR_HSV2RGB, image)
    if random.getrandbits(1):
        image, boxes[:, [0, 2]] = cv2.flip(image, 1, image), BOX - boxes[:, [2, 0]]
    for plane, target in zip(cv2.split(image), out, strict=True):
        cv2.addWeighted(plane, 1 / 255, plane, 0, 0, target, cv2.CV_32F)
    return boxes


def batches(job: Job) -> Batches:
    """OpenCV in a thread pool, each thread filling a reused batch in place."""
    import cv2

    cv2.setNumThreads(1)
    boxes = np.sort(np.random.default_rng(0).random((round(BOXES_PER_IMAGE), 2, 2)), axis=1).reshape(-1, 4)
    side, indices = BOX if job.variant == "direct" else 2 * BOX, index_batches(job)

    def fill(batch: np.ndarray, chosen: list[int]) -> np.ndarray:
        canvas = np.empty((side, side, 3), np.uint8)
        for out, index in zip(batch, chosen, strict=True):
            _sample(job, index, boxes, canvas, out)
        return batch

    with ThreadPoolExecutor(job.threads) as pool:
        buffers = (np.empty((job.batch, 3, BOX, BOX), np.float32) for _ in range(job.threads + 2))
        pending = deque(pool.submit(fill, buffer, next(indices)) for buffer in buffers)
        while True:
            yield (batch := pending.popleft().result())
            pending.append(pool.submit(fill, batch, next(indices)))
