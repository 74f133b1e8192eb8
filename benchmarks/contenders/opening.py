"""Opening large data sets, whose images are stubs since none is read."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sized
from pathlib import Path

from . import meters
from .job import Job, derived
from .meters import Figures

MANY, FILES, CLASSES = 5_000_000, 200_000, 1000
OPENINGS = 5


def _name(number: int, count: int) -> str:
    """As long as ImageNet's."""
    folder = f"n{number * CLASSES // count:08}"
    return f"{folder}/{folder}_{number}.JPEG"


def _touch(root: Path, names: list[str]) -> None:
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def _write_rec(root: Path) -> None:
    import numpy as np

    from pixfeed.formats import recordio

    root.mkdir()
    records = np.zeros(MANY, [*recordio.HEAD.descr, ("image", "S32")])
    records["magic"], records["word"] = recordio.MAGIC, records.itemsize - recordio.FRAME.size
    records["id"], records["label"] = np.arange(MANY), np.arange(MANY) % CLASSES
    records.tofile(root / "many.rec")
    with (root / "many.idx").open("w") as index:
        index.writelines(f"{key}\t{key * records.itemsize}\n" for key in range(MANY))


def _write_txt(root: Path) -> None:
    _touch(root, [_name(number, MANY) for number in range(200)])  # The first are looked for.
    with (root / "many.txt").open("w") as lines:
        lines.writelines(f"{_name(number, MANY)} {number * CLASSES // MANY}\n" for number in range(MANY))


def many(job: Job) -> Figures:
    """With an empty cache. Memory is the rise of the peak beyond the paths, so it includes what is freed again."""
    from pixfeed import open as open_data

    # Written by another process, to keep this one's peak low.
    write = f"import sys, pathlib, {__name__} as m; m._write_{job.variant}(pathlib.Path(sys.argv[1]))"
    name = f"many-{job.variant}"
    root = derived(job.work, name, [], lambda path: subprocess.run([sys.executable, "-c", write, path], check=True))
    before, start = meters.proc_mb("/proc/self/status", "VmRSS"), time.perf_counter()
    data = open_data(root / f"many.{job.variant}")
    seconds = time.perf_counter() - start
    rises = [(meters.proc_mb("/proc/self/status", name) - before) * 1e6 for name in ("VmHWM", "VmRSS")]
    paths = sum(len(_name(number, MANY)) for number in range(MANY)) if job.variant == "txt" else 0
    peak, kept = ((rise - paths) / len(data) for rise in rises)
    return {"open_s": seconds, "peak_bytes": peak, "kept_bytes": kept}


def _listing_rate(open_folder: Callable[[str], Sized], job: Job) -> Figures:
    root = derived(job.work, "many-files", [], lambda path: _touch(path, [_name(n, FILES) for n in range(FILES)]))
    rates = []
    for _ in range(OPENINGS):
        start = time.perf_counter()
        rates.append(len(open_folder(os.fspath(root))) / (time.perf_counter() - start))
    return {"images_per_s": statistics.median(rates)}


def folder(job: Job) -> Figures:
    from pixfeed import open as open_data

    return _listing_rate(open_data, job)


def image_folder(job: Job) -> Figures:
    from torchvision.datasets import ImageFolder

    return _listing_rate(ImageFolder, job)
