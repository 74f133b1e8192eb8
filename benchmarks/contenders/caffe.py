"""Caffe's input layers and ours, from one network file and on one core."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pixfeed.compat import caffe
from pixfeed.formats.caffe_blob import write_blob

from .containers import RAW_SIZE, container
from .job import Job, derived
from .meters import Figures, rate_figures

SIDE, CONTEXT = 227, 16
IMAGES, WINDOWS = 5011, 50  # as many images as VOC 2007's trainval, so that few windows of a batch share one
MEAN = (104, 117, 123)
# Caffe's build needs this OpenCV, and the solver stalls if both are asked for at once.
ENVIRONMENTS = {"caffe": "caffe=1.0", "caffe-opencv": "libopencv=4.2.0"}
# It runs in Caffe's Python 3.6: it saves the first batch, and then makes one for each line that it reads.
DRIVER = """
import sys, caffe, numpy
net = caffe.Net(sys.argv[1], caffe.TRAIN)
net.forward()
numpy.save(sys.argv[2], net.blobs["data"].data)
print(flush=True)
for line in sys.stdin:
    net.forward()
    print(flush=True)
"""


def _write_windows(job: Job, path: Path) -> None:
    """Like selective search's: 1% to all of the area, evenly in its logarithm. The larger ones are foreground."""
    rng, sizes = np.random.default_rng(0), []
    for file in job.files:
        with Image.open(file) as image:
            sizes.append(image.size[::-1] if image.getexif().get(0x112, 1) > 4 else image.size)
    with path.open("w") as out:
        for number in range(IMAGES):
            file, size = job.files[number % len(sizes)], np.array(sizes[number % len(sizes)])
            area, ratio = np.exp(rng.uniform(np.log((0.01, 0.5)), np.log((1, 2)), (WINDOWS, 2))).T
            extent = (np.sqrt(np.stack([area * ratio, area / ratio], axis=1)) * size).astype(int).clip(1, size)
            start = rng.integers(size - extent + 1)
            out.write(f"# {number}\n{file}\n3\n{size[1]}\n{size[0]}\n{WINDOWS}\n")
            np.savetxt(out, np.column_stack([area > 0.2, start, start + extent - 1]), "1 %.3f %d %d %d %d")


def _network(job: Job) -> Path:
    mean = np.full((3, *RAW_SIZE), np.reshape(MEAN, (3, 1, 1))) + np.random.default_rng(0).random(RAW_SIZE)
    mean_file = derived(job.work, "mean.binaryproto", [], lambda path: write_blob(path, mean))
    transform = f'mean_file: "{mean_file}"'
    if job.workload == "windows":
        source = derived(job.work, "windows.txt", job.files, lambda path: _write_windows(job, path))
        cache = "true" if job.variant == "cached" else "false"
        layer = f'type: "WindowData" window_data_param {{ context_pad: {CONTEXT} cache_images: {cache}'
    elif job.workload == "list":
        lines = "".join(f"{file} 0\n" for file in job.files * -(-IMAGES // len(job.files)))
        source = derived(job.work, "list.txt", job.files, lambda path: path.write_text(lines))
        layer = (
            f'type: "ImageData" image_data_param {{ shuffle: true new_height: {RAW_SIZE[0]} new_width: {RAW_SIZE[1]}'
        )
    else:
        source, layer = container(job, job.workload), 'type: "Data" data_param { backend: LMDB'
        if job.workload == "lmdb":  # The photos differ in size and in channels.
            transform = f"force_color: true {' '.join(f'mean_value: {value}' for value in MEAN)}"
            source = container(Job(**vars(job) | {"files": _large_enough(job.files)}), job.workload)
    path = Path(job.work, f"{job.workload}-{job.variant}.prototxt")
    path.write_text(
        f'layer {{ name: "data" top: "data" top: "label" {layer} source: "{source}" batch_size: {job.batch} }}\n'
        f"transform_param {{ crop_size: {SIDE} mirror: true {transform} }} }}\n"
    )
    return path


def _large_enough(files: list[str]) -> list[str]:
    def shorter_side(file: str) -> int:
        with Image.open(file) as image:
            return min(image.size)

    return [file for file in files if shorter_side(file) >= SIDE]


def _check(batch: Any, job: Job) -> None:
    if batch.shape != (job.batch, 3, SIDE, SIDE) or batch.dtype != np.float32:
        raise ValueError(f"the batch is {batch.dtype} {batch.shape}")
    if not (-125 < batch.min() < -50 and 50 < batch.max() < 152):
        raise ValueError(f"the batch spans {batch.min():.3g} to {batch.max():.3g}, not 0 to 255 less the mean")


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def ours(job: Job) -> Figures:
    network = _network(job)
    _keep_to_one_core()
    with caffe.from_prototxt(network, "TRAIN", threads=1) as layer:
        _check(next(layer)[0], job)
        return rate_figures((data for data, _ in layer), job)


def real(job: Job) -> Figures:
    homes = [Path(job.work, "conda", name) for name in ENVIRONMENTS]
    for home, package in zip(homes, ENVIRONMENTS.values(), strict=True):
        if not (home / "lib").exists():
            subprocess.run(["micromamba", "create", "-y", "-p", home, "-c", "conda-forge", package], check=True)
    variables = {"LD_LIBRARY_PATH": ":".join(f"{home}/lib" for home in homes), "GLOG_minloglevel": "2"}
    first = Path(job.work, "caffe-first.npy")
    command = [homes[0] / "bin/python", "-c", DRIVER, _network(job), first]
    _keep_to_one_core()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": sys.stderr, "bufsize": 0}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:

        def batches() -> Iterator[range]:
            while process.stdout.readline():
                yield range(job.batch)
                process.stdin.write(b"\n")
            raise RuntimeError("Caffe stopped")

        next(stream := batches())
        _check(np.load(first), job)
        first.unlink()
        return rate_figures(stream, job)
