"""Hugging Face's `datasets` on Parquet files, in a DataLoader with persistent workers.

`arrow` first converts the files to its own mapped cache, which is not timed; `streaming` reads them as they are.
Both decode with torchvision, which is faster than the library's own way through Pillow.
"""

import datasets
import torch
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

from . import stored
from .job import Job
from .meters import Batches
from .workloads import CROP, MEAN_255, RATIO, SCALE, STD_255

TRAIN = v2.Compose([v2.RandomResizedCrop(CROP, SCALE, RATIO), v2.RandomHorizontalFlip()])


def _collate(rows: list[dict]) -> torch.Tensor:
    files = (torch.frombuffer(bytearray(row["image"]["bytes"]), dtype=torch.uint8) for row in rows)
    return torch.utils.data.default_collate([TRAIN(decode_jpeg(file, ImageReadMode.RGB)) for file in files])


def batches(job: Job) -> Batches:
    torch.set_num_threads(1)
    way, form = job.variant.split("-")
    files = sorted(map(str, stored.parquet(job, form).iterdir()))
    read = datasets.IterableDataset.from_parquet if way == "streaming" else datasets.Dataset.from_parquet
    data = read(files).cast_column("image", datasets.Image(decode=False))
    loader = torch.utils.data.DataLoader(
        data.shuffle(seed=0, max_buffer_input_shards=1) if way == "streaming" else data,
        job.batch,
        shuffle=way != "streaming",
        num_workers=job.threads,
        collate_fn=_collate,
        drop_last=True,
        persistent_workers=True,
    )
    batch = torch.empty(job.batch, 3, CROP, CROP)
    mean, gain = torch.tensor(MEAN_255).view(3, 1, 1), 1 / torch.tensor(STD_255).view(3, 1, 1)
    while True:
        for images in loader:
            for out, image in zip(batch, images, strict=True):
                out.copy_(image).sub_(mean).mul_(gain)
            yield batch
