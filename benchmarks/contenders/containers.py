"""pixfeed on local containers, and on the same photos in a folder."""

import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import pixfeed as pf
from pixfeed.formats.caffe_messages import new_message

from . import meters, stored
from .job import Job, derived
from .meters import Figures
from .ours import _epochs, _measure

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
