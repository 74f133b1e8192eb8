"""NVIDIA DALI without a GPU, decoding only the region that is kept."""

from typing import Any

import numpy as np
from nvidia.dali import fn, math, pipeline_def, types

from .job import Job
from .meters import Batches
from .workloads import BOX, CROP, CROPPED, FLIPPED, MEAN_255, PAD, RATIO, SCALE, SHORT_SIDE, SIDES, STD_255


@pipeline_def(device_id=None)
def graph(files: list[str], workload: str, antialias: bool, fast_idct: bool) -> Any:
    jpegs, _ = fn.readers.file(files=files, shuffle_after_epoch=workload in FLIPPED)
    decode = {"device": "cpu", "use_fast_idct": fast_idct, "adjust_orientation": False}
    resize = {"interp_type": types.INTERP_LINEAR, "antialias": antialias}
    output = {"dtype": types.FLOAT, "output_layout": "CHW"}

    if workload == "letterbox":
        images = fn.resize(fn.decoders.image(jpegs, **decode), size=[BOX, BOX], mode="not_larger", **resize)
        # Faster than letting crop_mirror_normalize pad.
        images = fn.crop(images, crop=[BOX, BOX], out_of_bounds_policy="pad", fill_values=PAD)
        return fn.crop_mirror_normalize(images, std=255.0, **output)

    if workload in FLIPPED:
        output["mirror"] = fn.random.coin_flip()
    if workload == "faces":
        return fn.crop_mirror_normalize(fn.decoders.image(jpegs, **decode), mean=MEAN_255, std=STD_255, **output)
    if workload in CROPPED:
        images = fn.decoders.image_random_crop(jpegs, random_area=SCALE, random_aspect_ratio=RATIO, **decode)
    else:
        shape = fn.peek_image_shape(jpegs, adjust_orientation=False, dtype=types.FLOAT)
        side = math.floor(math.min(shape[0], shape[1]) * (CROP / SHORT_SIDE) + 0.5)
        images = fn.decoders.image_crop(jpegs, crop_h=side, crop_w=side, **decode)
    images = fn.resize(images, size=[SIDES[workload]] * 2, **resize)
    return fn.crop_mirror_normalize(images, mean=MEAN_255, std=STD_255, **output)


def batches(job: Job) -> Batches:
    pipeline = graph(
        job.files,
        job.workload,
        antialias="noaa" not in job.variant,
        fast_idct="fastidct" in job.variant,
        batch_size=job.batch,
        num_threads=job.threads,
    )
    pipeline.build()
    while True:
        yield np.asarray(pipeline.run()[0].as_tensor())
