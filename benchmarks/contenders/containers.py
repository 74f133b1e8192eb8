"""pixfeed on local containers, and on the same photos in a folder."""

import io
import math
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import pixfeed as pf
from pixfeed.formats import recordio
from pixfeed.formats.caffe_messages import new_message

from . import meters, stored
from .job import Job, derived
from .meters import Figures
from .ours import _epochs, _measure

MANY = 5_000_000
RAW_SIZE = (256, 256)  # as in Caffe's ImageNet example
FIRST_EPOCH_RATE = 10_000  # images/s a thread, above any that is reached, so that the epoch outlasts the timing


def _write_zip(job: Job, method: int, path: Path) -> None:
    with zipfile.ZipFile(path, "w", method) as archive:
        for number, (image, label) in enumerate(stored.samples(job)):
            archive.writestr(f"{label}/{number:05}.jpg", image)


def _datums(job: Job, raw: bool) -> Iterator[Any]:
    for image, label in stored.samples(job):
        if raw:
            planes = np.asarray(Image.open(io.BytesIO(image)).convert("RGB").resize(RAW_SIZE)).transpose(2, 0, 1)[::-1]
            shape = dict(zip(("channels", "height", "width"), planes.shape, strict=True))
            yield new_message("Datum", data=planes.tobytes(), label=label, **shape)
        else:
            yield new_message("Datum", data=image, label=label, encoded=True)


def _write_lmdb(job: Job, raw: bool, path: Path) -> None:
    import lmdb

    with lmdb.open(str(path), map_size=1 << 40) as database, database.begin(write=True) as transaction:
        for number, datum in enumerate(_datums(job, raw)):
            transaction.put(b"%08d" % number, datum.SerializeToString())


def container(job: Job, kind: str) -> Path:
    if kind in ("folder", "tar"):
        return stored.folder(job) if kind == "folder" else stored.shards(job)

    def write(root: Path) -> None:
        root.mkdir()
        if kind == "rec":
            pf.pack(stored.folder(job), root / "photos.rec")
        elif kind.startswith("lmdb"):
            _write_lmdb(job, kind == "lmdb-raw", root)
        else:
            _write_zip(job, zipfile.ZIP_STORED if kind == "zip" else zipfile.ZIP_DEFLATED, root / "photos.zip")

    return derived(job.work, f"stored-{kind}", job.files, write)


def later_epochs(job: Job) -> Figures:
    data = pf.open(container(job, job.variant))
    return _measure(meters.rate_figures, _epochs(data, job), job, skip=len(data) // job.batch)


def first_epoch(job: Job) -> Figures:
    """Seek points belong to a sample, so a repeat has none."""
    data = pf.open(container(job, job.variant))
    repeats = 1 + math.ceil(FIRST_EPOCH_RATE * job.threads * job.seconds / len(data))
    return _measure(meters.rate_figures, _epochs(data[np.tile(np.arange(len(data)), repeats)], job), job)


def _write_many(root: Path) -> None:
    """The images are stubs: opening reads only the headers."""
    root.mkdir()
    records = np.zeros(MANY, [*recordio.HEAD.descr, ("image", "S32")])
    records["magic"], records["word"] = recordio.MAGIC, records.itemsize - recordio.FRAME.size
    records["id"], records["label"] = np.arange(MANY), np.arange(MANY) % 1000
    records.tofile(root / "many.rec")
    with (root / "many.idx").open("w") as index:
        index.writelines(f"{key}\t{key * records.itemsize}\n" for key in range(MANY))


def opening(job: Job) -> Figures:
    """With an empty cache. Memory is the rise of the peak, so it includes what is freed again."""
    # Written by another process, to keep this one's peak low.
    write = f"import sys, pathlib, {__name__} as m; m._write_many(pathlib.Path(sys.argv[1]))"
    root = derived(job.work, "many", [], lambda path: subprocess.run([sys.executable, "-c", write, path], check=True))
    before, start = meters.proc_mb("/proc/self/status", "VmRSS"), time.perf_counter()
    data = pf.open(root / "many.rec")
    seconds = time.perf_counter() - start
    peak, kept = ((meters.proc_mb("/proc/self/status", name) - before) * 1e6 / len(data) for name in ("VmHWM", "VmRSS"))
    return {"open_s": seconds, "peak_bytes": peak, "kept_bytes": kept}
