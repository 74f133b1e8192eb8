"""The `webdataset` package on tar shards, in a DataLoader with persistent workers.

It decodes with torchvision or, as `pil`, in its own way. Samples are shuffled before they are decoded.
"""

import torch
import webdataset
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

from . import stored
from .job import Job
from .meters import Batches
from .workloads import CROP, MEAN_255, RATIO, SCALE, STD_255

TRAIN = v2.Compose([v2.RandomResizedCrop(CROP, SCALE, RATIO), v2.RandomHorizontalFlip()])
SHUFFLED = 1000


def _tensor(sample: dict) -> torch.Tensor:
    return TRAIN(decode_jpeg(torch.frombuffer(bytearray(sample["jpg"]), dtype=torch.uint8), ImageReadMode.RGB))


def _pil(sample: dict) -> torch.Tensor:
    return v2.functional.pil_to_tensor(TRAIN(sample["jpg"]))


def batches(job: Job) -> Batches:
    torch.set_num_threads(1)
    shards = sorted(map(str, stored.shards(job).iterdir()))
    data = webdataset.WebDataset(shards, resampled=True, shardshuffle=False).shuffle(SHUFFLED)
    data = data.decode("pil").map(_pil) if job.variant == "pil" else data.map(_tensor)
    batch = torch.empty(job.batch, 3, CROP, CROP)
    mean, gain = torch.tensor(MEAN_255).view(3, 1, 1), 1 / torch.tensor(STD_255).view(3, 1, 1)
    for images in torch.utils.data.DataLoader(data, job.batch, num_workers=job.threads, persistent_workers=True):
        for out, image in zip(batch, images, strict=True):
            out.copy_(image).sub_(mean).mul_(gain)
        yield batch
