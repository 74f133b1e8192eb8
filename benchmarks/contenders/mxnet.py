"""MXNet ImageRecordIter on a RecordIO file that holds the original JPEG bytes."""

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .job import Job, derived
from .meters import Batches, evict
from .workloads import (
    CROPPED,
    MEAN_255,
    RATIO,
    SCALE,
    SHORT_SIDE,
    SIDES,
    STD_255,
)


def write_records(path: Path, samples: Iterable[tuple[bytes, Any, int]]) -> None:
    """Each sample is an image file, its label and its id."""
    import mxnet as mx

    record = mx.recordio.MXRecordIO(str(path), "w")
    for image, label, id in samples:
        record.write(mx.recordio.pack(mx.recordio.IRHeader(0, label, id, 0), image))
    record.close()


def as_array(data: Any) -> Any:
    """An NDArray's own memory, which asnumpy() would copy."""
    import mxnet as mx

    address = ctypes.POINTER(ctypes.c_float)()
    data.wait_to_read()
    mx.base.check_call(mx.base._LIB.MXNDArrayGetData(data.handle, ctypes.byref(address)))
    return np.ctypeslib.as_array(address, data.shape)


def batches(job: Job) -> Batches:
    # preprocess_threads is capped at half of the cores; ctx="cpu" obeys OMP_NUM_THREADS instead.
    os.environ["OMP_NUM_THREADS"] = str(job.threads)
    import mxnet as mx

    def write(path: Path) -> None:
        write_records(path, ((Path(file).read_bytes(), index, index) for index, file in enumerate(job.files)))

    if job.workload in CROPPED:
        options = {
            "shuffle": True,
            "rand_mirror": True,
            "random_resized_crop": True,
            "min_random_area": SCALE[0],
            "max_random_area": SCALE[1],
            "min_aspect_ratio": RATIO[0],
            "max_aspect_ratio": RATIO[1],
        }
    elif job.workload == "faces":
        options = {"shuffle": True, "rand_mirror": True}
    else:
        options = {"resize": SHORT_SIDE}
    for channel, mean, std in zip("rgb", MEAN_255, STD_255, strict=False):
        options.update({f"mean_{channel}": mean, f"std_{channel}": std})
    records = derived(job.work, "images.rec", job.files, write)
    if job.cold:
        evict([records])
    loader = mx.io.ImageRecordIter(
        path_imgrec=str(records),
        data_shape=(3, SIDES[job.workload], SIDES[job.workload]),
        batch_size=job.batch,
        ctx="cpu",
        device_id=-1,
        inter_method=1,
        verbose=False,
        **options,
    )
    while True:
        for batch in loader:
            yield as_array(batch.data[0])
        loader.reset()
