"""One path a call, to RGB pixels. The variant names the library."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .job import Job
from .meters import Figures, rate_figures


def _decoder(library: str) -> Callable[[str], Any]:
    if library == "opencv":
        from .opencv import decode, read

        return lambda path: decode(read(path))
    if library == "kornia":
        from kornia_rs.io import read_image_jpegturbo

        return read_image_jpegturbo
    if library == "torchvision":
        from torchvision.io import ImageReadMode, decode_jpeg, read_file

        return lambda path: decode_jpeg(read_file(path), ImageReadMode.RGB)
    import pixfeed as pf

    return pf.decode


def decoding(job: Job) -> Figures:
    decode = _decoder(job.variant)
    for image in map(np.asarray, map(decode, job.files[:16])):
        if image.dtype != np.uint8 or image.ndim != 3 or 3 not in image.shape[::2]:
            raise ValueError(f"the image is {image.dtype} {image.shape}")
    return rate_figures(([decode(path)] for path in itertools.cycle(job.files)), job)
