"""OpenCV in a thread pool, each thread filling a reused batch in place."""

import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from .job import Job
from .meters import Batches
from .workloads import (
    CROPPED,
    FLIPPED,
    MEAN,
    MEAN_255,
    PAD,
    SIDES,
    STD,
    STD_255,
    centre_window,
    index_batches,
    letterbox_window,
    random_window,
)

FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
# These flags only scale; FLAGS still asks for colour.
REDUCED = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2}
FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
TASK_IMAGES = 8


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def decode(data: bytes, flags: int = FLAGS) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def jpeg_size(data: bytes) -> tuple[int, int]:
    """Width and height from the frame header, which OpenCV has no call for."""
    at = 2
    while data[at + 1] not in FRAME_MARKERS:
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return int.from_bytes(data[at + 7 : at + 9]), int.from_bytes(data[at + 5 : at + 7])


def resize(image: np.ndarray, w: int, h: int, area: bool) -> np.ndarray:
    shrinking = area and image.shape[0] > h and image.shape[1] > w
    return cv2.resize(image, (w, h), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def crop(data: bytes, job: Job) -> np.ndarray:
    if job.workload == "faces":
        return decode(data)
    window = random_window if job.workload in CROPPED else centre_window
    if job.variant == "reduced" and data.startswith(b"\xff\xd8"):
        # libjpeg-turbo scales while it decodes, as far as leaves the crop no smaller than the output.
        place = window(*jpeg_size(data))
        factor = next((factor for factor in REDUCED if min(place[2:]) >= factor * SIDES[job.workload]), 1)
        image = decode(data, FLAGS | REDUCED.get(factor, 0))
        x, y, w, h = (value // factor for value in place)
    else:
        image = decode(data)
        x, y, w, h = window(image.shape[1], image.shape[0])
    return image[y : y + h, x : x + w]


def classify(data: bytes, out: np.ndarray, job: Job) -> None:
    image = crop(data, job)
    if job.workload != "faces":
        image = resize(image, *out.shape[1:], job.variant == "area")
    if job.workload in FLIPPED and random.getrandbits(1):
        image = cv2.flip(image, 1)
    for plane, target, mean, std in zip(cv2.split(image), out, MEAN_255, STD_255, strict=False):
        # One SIMD pass from uint8 to normalised float32.
        cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, target, cv2.CV_32F)


def classify_kornia(data: bytes, out: np.ndarray, job: Job) -> None:
    from kornia_rs.pipeline import resize_normalize_to_tensor

    image = crop(data, job)
    flip = job.workload in FLIPPED and random.getrandbits(1)
    image = cv2.flip(image, 1) if flip else np.ascontiguousarray(image)
    out[...] = resize_normalize_to_tensor(image, out.shape[1:], MEAN, STD)


def letterbox(data: bytes, out: np.ndarray, job: Job) -> None:
    image = decode(data)
    x, y, w, h = letterbox_window(image.shape[1], image.shape[0])
    image = resize(image, w, h, job.variant == "area")
    out[:, :y] = out[:, y + h :] = out[:, :, :x] = out[:, :, x + w :] = PAD / 255
    for plane, target in zip(cv2.split(image), out[:, y : y + h, x : x + w], strict=False):
        cv2.addWeighted(plane, 1 / 255, plane, 0, 0, target, cv2.CV_32F)


def batches(job: Job) -> Batches:
    cv2.setNumThreads(1)
    transform = letterbox if job.workload == "letterbox" else classify_kornia if job.variant == "kornia" else classify
    side = SIDES[job.workload]

    def fill(batch: np.ndarray, indices: list[int]) -> np.ndarray:
        for out, index in zip(batch, indices, strict=False):
            transform(read(job.files[index]), out, job)
        return batch

    # Handing over a tiny batch would cost as much as filling it, so a task fills several.
    group = -(-TASK_IMAGES // job.batch)
    indices = index_batches(replace(job, batch=group * job.batch))
    with ThreadPoolExecutor(job.threads) as pool:
        buffers = (np.empty((group * job.batch, 3, side, side), np.float32) for _ in range(job.threads + 2))
        pending = deque(pool.submit(fill, buffer, next(indices)) for buffer in buffers)
        while True:
            batch = pending.popleft().result()
            yield from batch.reshape(group, job.batch, 3, side, side)
            pending.append(pool.submit(fill, batch, next(indices)))
