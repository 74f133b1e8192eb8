"""SPDL: FFmpeg decodes, crops and scales in YUV, inside a thread pipeline."""

import random

import numpy as np
import spdl.io
from spdl.pipeline import PipelineBuilder

from .job import Job
from .meters import Batches
from .workloads import FLIPPED, MEAN_255, SIDES, STD_255, centre_window, index_batches, random_window

OFFSET = np.float32(MEAN_255).reshape(3, 1, 1)
GAIN = 1 / np.float32(STD_255).reshape(3, 1, 1)
DEMUX = spdl.io.demux_config(format="image2pipe", buffer_size=1 << 16)  # skips format probing


def batches(job: Job) -> Batches:
    train, side = job.workload in FLIPPED, SIDES[job.workload]
    window = random_window if train else centre_window
    algorithm = "bilinear" if job.variant == "aa" else "fast_bilinear"

    def load(task: tuple[np.ndarray, list[int]]) -> np.ndarray:
        batch, indices = task
        for out, index in zip(batch, indices, strict=False):
            with open(job.files[index], "rb", buffering=0) as file:
                data = file.read()
            packets = spdl.io.demux_image(data, demux_config=DEMUX)
            x, y, w, h = window(packets.width, packets.height)
            flip = "hflip," if train and random.getrandbits(1) else ""
            resize = "" if job.workload == "faces" else f"crop={w}:{h}:{x}:{y},scale={side}:{side}:flags={algorithm},"
            filters = f"{resize}{flip}format=pix_fmts=rgb24"
            image = spdl.io.to_numpy(spdl.io.convert_frames(spdl.io.decode_packets(packets, filter_desc=filters)))
            out[...] = image.transpose(2, 0, 1)
            out -= OFFSET
            out *= GAIN
        return batch

    tasks = ((np.empty((job.batch, 3, side, side), np.float32), indices) for indices in index_batches(job))
    pipeline = (
        PipelineBuilder()
        .add_source(tasks)
        .pipe(load, concurrency=job.threads, output_order="completion" if train else "input")
        .add_sink(2)
        .build(num_threads=job.threads)
    )
    with pipeline.auto_stop():
        yield from pipeline
