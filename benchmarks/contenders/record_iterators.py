"""MXNet's record iterators and `pixfeed.compat.mxnet`, with the same parameters on the same file.

A variant is a name in `SETTINGS`, a slash, and a way to run it.
"""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from . import meters
from .job import Job, derived
from .meters import Batches, Figures
from .stored import SAMPLES
from .workloads import MEAN_255, RATIO, SCALE, SHORT_SIDE, SIDES, STD_255, check_batch

FIRST_EPOCH_RATE = 6_000  # images/s a thread, above any that is reached, so that the epoch outlasts the timing
_TRAIN = {
    "shuffle": True,
    "rand_mirror": True,
    "random_resized_crop": True,
    "min_random_area": SCALE[0],
    "min_aspect_ratio": RATIO[0],
    "max_aspect_ratio": RATIO[1],
}
SETTINGS: dict[str, dict[str, Any]] = {
    "train": _TRAIN,
    "crop": {"shuffle": True, "resize": SHORT_SIDE, "rand_crop": True, "rand_mirror": True},
    "jitter": {**_TRAIN, "brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "pca_noise": 0.1},
    "warp": {
        "shuffle": True,
        "rand_crop": True,
        "rand_mirror": True,
        "random_h": 36,
        "random_s": 50,
        "random_l": 50,
        "max_rotate_angle": 10,
        "max_shear_ratio": 0.1,
        "max_aspect_ratio": 0.25,
        "min_random_scale": 0.533,
    },
    "det": {"shuffle": True, "rand_mirror_prob": 0.5},
    "ssd": {  # those of MXNet's SSD example
        "shuffle": True,
        "rand_mirror_prob": 0.5,
        "rand_pad_prob": 0.5,
        "max_pad_scale": 4,
        "inter_method": 10,
        "rand_crop_prob": 0.833333,
        "num_crop_sampler": 5,
        "min_crop_overlaps": (0.1, 0.3, 0.5, 0.7, 0.9),
        "min_crop_scales": (0.3,),
        "min_crop_aspect_ratios": (0.5,),
        "max_crop_aspect_ratios": (2.0,),
        "max_random_hue": 18,
        "max_random_saturation": 32,
        "max_random_illumination": 32,
        **{f"random_{kind}_prob": 0.5 for kind in ("hue", "saturation", "illumination", "contrast")},
        "max_random_contrast": 0.5,
    },
}


def _boxes(photo: str) -> list[float]:
    """From the photo's YOLO file, or else one box in the middle."""
    path = Path("/labels/".join(photo.rsplit("/images/", 1))).with_suffix(".txt")
    rows = np.array(path.read_text().split() if path.exists() else [0, 0.5, 0.5, 0.5, 0.5], float).reshape(-1, 5)
    corners = np.hstack((rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2))
    return [2, 5, *np.hstack((rows[:, :1], corners)).ravel().tolist()]


def _call(job: Job, module: Any, write: Callable[[Path, Iterator[Any]], None], copies: int = 1, **more: Any) -> Any:
    is_detection, side = job.workload == "ssd", SIDES[job.workload]
    files = job.files * math.ceil(SAMPLES / len(job.files))
    samples = ((Path(file).read_bytes(), _boxes(file) if is_detection else i, i) for i, file in enumerate(files))
    path = derived(job.work, f"iterated-{job.workload}.rec", job.files, lambda path: write(path, samples))
    for channel, mean, std in zip("rgb", MEAN_255, STD_255, strict=False):
        more.update({f"mean_{channel}": mean, f"std_{channel}": std})
    return (module.ImageDetRecordIter if is_detection else module.ImageRecordIter)(
        path_imgrec=";".join([str(path)] * copies),
        data_shape=(3, side, side),
        batch_size=job.batch,
        verbose=False,
        **SETTINGS[job.variant.partition("/")[0]],
        **more,
    )


def _endless(iterator: Any, as_array: Callable[[Any], Any]) -> Batches:
    while True:
        for batch in iterator:
            yield as_array(batch.data[0])
        iterator.reset()


def theirs(job: Job) -> Batches:
    """MXNet keeps `preprocess_threads` below the number of cores, so "parts" runs a shard for each thread."""
    parts = job.threads if job.variant.endswith("/parts") else 1
    os.environ["OMP_NUM_THREADS"] = str(job.threads // parts)
    import mxnet as mx

    from .mxnet import as_array, write_records

    options: dict[str, Any] = {"preprocess_threads": job.threads // parts}
    if job.workload != "ssd" and parts == 1:
        options |= {"ctx": "cpu", "device_id": -1}  # which obeys OMP_NUM_THREADS instead
    shards = [_call(job, mx.io, write_records, num_parts=parts, part_index=i, **options) for i in range(parts)]
    yield from map(next, itertools.cycle([_endless(shard, as_array) for shard in shards]))


def _write_records(path: Path, samples: Iterator[Any]) -> None:
    from pixfeed.formats import recordio

    with path.open("wb") as file:
        file.writelines(recordio.frame(recordio.pack_image(*sample)) for sample in samples)


def ours(job: Job) -> Figures:
    """Seek points belong to a sample, so a "first" epoch over many copies of the file uses none."""
    from pixfeed.compat import mxnet

    is_first = job.variant.endswith("/first")
    copies = 1 + math.ceil(FIRST_EPOCH_RATE * job.threads * job.seconds / SAMPLES) if is_first else 1
    with closing(_call(job, mxnet, _write_records, copies, preprocess_threads=job.threads)) as iterator:
        batches = _endless(iterator, mxnet.NDArray.asnumpy)
        check_batch(next(batches), job)
        if not is_first:
            for _ in iterator:
                pass
        return meters.rate_figures(batches, job)
