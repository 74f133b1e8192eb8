"""FFCV on a .beton file: JPEG re-encoded at quality 90, or raw pixels, both at full size."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
from ffcv.fields import RGBImageField
from ffcv.fields.decoders import CenterCropRGBImageDecoder, RandomResizedCropRGBImageDecoder
from ffcv.loader import Loader, OrderOption
from ffcv.pipeline.allocation_query import AllocationQuery
from ffcv.pipeline.compiler import Compiler
from ffcv.pipeline.operation import Operation
from ffcv.writer import DatasetWriter
from PIL import Image

from .job import Job, derived
from .meters import Batches
from .workloads import (
    CROP,
    MEAN_255,
    RATIO,
    SCALE,
    SHORT_SIDE,
    STD_255,
)

EPOCHS_PER_PASS = 100  # FFCV reallocates its buffers on every pass, which a small folder would magnify


class Photos:
    def __init__(self, files: list[str]) -> None:
        self.files = files

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Image.Image]:
        return (Image.open(self.files[index]).convert("RGB"),)


class FlipNormalise(Operation):
    """Flip, normalise and transpose in one pass; FFCV's own operations only give channels-last."""

    def __init__(self, flip_probability: float) -> None:
        super().__init__()
        self.flip_probability = flip_probability

    def declare_state_and_memory(self, state: Any) -> tuple[Any, AllocationQuery]:
        shape, dtype = (3, CROP, CROP), np.dtype(np.float32)
        return dataclasses.replace(state, jit_mode=True, shape=shape, dtype=dtype), AllocationQuery(shape, dtype)

    def generate_code(self) -> Any:
        parallel_range, probability = Compiler.get_iterator(), self.flip_probability
        table = np.float32((np.arange(256) - np.c_[MEAN_255]) / np.c_[STD_255])

        def convert(images: Any, out: Any) -> Any:
            for i in parallel_range(images.shape[0]):
                flip = np.random.rand() < probability
                for y in range(CROP):
                    for c in range(3):
                        source, target, values = images[i, y], out[i, c, y], table[c]
                        if flip:
                            for x in range(CROP):
                                target[x] = values[source[CROP - 1 - x, c]]
                        else:
                            for x in range(CROP):
                                target[x] = values[source[x, c]]
            return out

        convert.is_parallel = True
        return convert


def batches(job: Job) -> Batches:
    def write(path: Path) -> None:
        field = RGBImageField(write_mode="jpg" if job.variant == "jpeg" else "raw", jpeg_quality=90)
        largest = max(3 * math.prod(Image.open(file).size) for file in job.files) if job.variant == "raw" else 0
        page_size = max(1 << 23, 1 << largest.bit_length())  # a page must hold the largest sample
        writer = DatasetWriter(str(path), {"image": field}, page_size=page_size, num_workers=job.threads)
        writer.from_indexed_dataset(Photos(job.files))

    train = job.workload == "train"
    if train:
        decoder = RandomResizedCropRGBImageDecoder((CROP, CROP), SCALE, RATIO)
    else:
        decoder = CenterCropRGBImageDecoder((CROP, CROP), CROP / SHORT_SIDE)
    loader = Loader(
        str(derived(job.work, f"{job.variant}.beton", job.files, write)),
        job.batch,
        num_workers=job.threads,
        os_cache=True,
        order=OrderOption.RANDOM if train else OrderOption.SEQUENTIAL,
        batches_ahead=2,
        indices=np.tile(np.arange(len(job.files), dtype=np.uint64), EPOCHS_PER_PASS),
        pipelines={"image": [decoder, FlipNormalise(0.5 if train else 0.0)]},
    )
    while True:
        for (batch,) in loader:
            yield batch
