"""MXNet ImageRecordIter on a RecordIO file that holds the original JPEG bytes."""

import ctypes
import os
from pathlib import Path

import numpy as np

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


def batches(job: Job) -> Batches:
    # preprocess_threads is capped at half of the cores; ctx="cpu" obeys OMP_NUM_THREADS instead.
    os.environ["OMP_NUM_THREADS"] = str(job.threads)
    import mxnet as mx

    def write(path: Path) -> None:
        record = mx.recordio.MXRecordIO(str(path), "w")
        for index, file in enumerate(job.files):
            record.write(mx.recordio.pack(mx.recordio.IRHeader(0, index, index, 0), Path(file).read_bytes()))
        record.close()

    if job.workload == "train":
        options = {
            "shuffle": True,
            "rand_mirror": True,
            "random_resized_crop": True,
            "min_random_area": SCALE[0],
            "max_random_area": SCALE[1],
            "min_aspect_ratio": RATIO[0],
            "max_aspect_ratio": RATIO[1],
        }
    else:
        options = {"resize": SHORT_SIDE}
    for channel, mean, std in zip("rgb", MEAN_255, STD_255, strict=False):
        options.update({f"mean_{channel}": mean, f"std_{channel}": std})
    loader = mx.io.ImageRecordIter(
        path_imgrec=str(derived(job.work, "images.rec", job.files, write)),
        data_shape=(3, CROP, CROP),
        batch_size=job.batch,
        ctx="cpu",
        device_id=-1,
        inter_method=1,
        verbose=False,
        **options,
    )
    while True:
        for batch in loader:
            data, address = batch.data[0], ctypes.POINTER(ctypes.c_float)()
            data.wait_to_read()
            mx.base.check_call(mx.base._LIB.MXNDArrayGetData(data.handle, ctypes.byref(address)))
            yield np.ctypeslib.as_array(address, data.shape)  # asnumpy() would copy
        loader.reset()
