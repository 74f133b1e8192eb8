"""torchvision's transforms in a DataLoader with persistent workers.

Workers hand over uint8, a quarter of the shared memory, and the main process normalises
into one reused batch.
"""

import PIL.Image
import torch
from torchvision import transforms as v1
from torchvision.io import ImageReadMode, decode_image, read_file
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from .augmentations import CLASSES, RECIPES, before_normalising, erasing, mixing
from .job import Job
from .meters import Batches
from .workloads import (
    BOX,
    CROP,
    FLIPPED,
    MEAN_255,
    PAD,
    RATIO,
    SCALE,
    SIDES,
    STD_255,
    TINY,
    TINY_PAD,
    centre_window,
    index_batches,
    letterbox_window,
    tiny_images,
)


class Photos(torch.utils.data.Dataset):
    def __init__(self, job: Job) -> None:
        self.files, self.workload = job.files, job.workload
        self.pil, self.antialias = job.variant == "pil", job.variant != "tensor-noaa"
        self.train = v2.Compose(
            [
                v2.RandomResizedCrop(SIDES[job.workload], SCALE, RATIO, antialias=self.antialias),
                v2.RandomHorizontalFlip(),
            ]
        )
        if job.workload == "faces":
            self.train = v1.RandomHorizontalFlip()
        if job.workload in RECIPES:
            self.train = v2.Compose(before_normalising(v2, job.workload, CROP))

    def __getitem__(self, index: int) -> torch.Tensor | list[torch.Tensor]:
        if self.pil:
            image = PIL.Image.open(self.files[index])
            image = image if image.mode == "RGB" else image.convert("RGB")
        else:
            image = decode_image(read_file(self.files[index]), ImageReadMode.RGB)
        height, width = F.get_size(image)
        if self.workload == "simclr":
            views = [self.train(image) for _ in range(2)]
            return [F.pil_to_tensor(view) for view in views] if self.pil else views
        if self.workload in (*FLIPPED, *RECIPES):
            image = self.train(image)
        elif self.workload in ("eval", "single"):
            x, y, w, h = centre_window(width, height)
            image = F.resized_crop(image, y, x, h, w, [CROP, CROP], antialias=self.antialias)
        else:
            x, y, w, h = letterbox_window(width, height)
            image = F.resize(image, [h, w], antialias=self.antialias)
            image = F.pad(image, [x, y, BOX - w - x, BOX - h - y], fill=PAD)
        return F.pil_to_tensor(image) if self.pil else image


class Arrays(torch.utils.data.Dataset):
    def __init__(self, job: Job) -> None:
        self.pil, self.images = job.variant.startswith("pil"), tiny_images()
        self.planar = None if self.pil else torch.from_numpy(self.images).permute(0, 3, 1, 2).contiguous()
        # On images this small the calls cost more than the pixels, and the first API has fewer layers.
        api = v1 if job.variant.endswith("v1") else v2
        self.crop, self.flip = api.RandomCrop(TINY, padding=TINY_PAD), api.RandomHorizontalFlip()

    def __getitem__(self, index: int) -> torch.Tensor:
        image = self.flip(self.crop(PIL.Image.fromarray(self.images[index]) if self.pil else self.planar[index]))
        return F.pil_to_tensor(image) if self.pil else image


def batches(job: Job) -> Batches:
    torch.set_num_threads(1)
    side = SIDES[job.workload]
    batch = torch.empty(job.batch, 3, side, side)
    mean, gain = torch.tensor(MEAN_255).view(3, 1, 1), 1 / torch.tensor(STD_255).view(3, 1, 1)
    erase = erasing(v2, job.workload) if job.workload in RECIPES and job.workload != "simclr" else None
    mix, labels = mixing(v2), torch.arange(job.batch) % CLASSES
    outputs = [*batch, *torch.empty_like(batch)] if job.workload == "simclr" else batch
    samples = Arrays(job) if job.workload == "arrays" else Photos(job)
    if job.workload == "single":
        loader = (samples[index][None] for (index,) in index_batches(job))
    else:
        loader = torch.utils.data.DataLoader(
            samples, batch_sampler=index_batches(job), num_workers=job.threads, persistent_workers=True
        )
    for images in loader:
        # One large image at a time stays in the cache; small ones go all at once.
        whole = job.workload in ("arrays", "single", "thumbnails")
        images = [*images[0], *images[1]] if job.workload == "simclr" else images
        for out, image in [(batch, images)] if whole else zip(outputs, images, strict=False):
            if job.workload == "letterbox":
                out.copy_(image).mul_(1 / 255)
            else:
                out.copy_(image).sub_(mean).mul_(gain)
                if erase:
                    erase(out)
        yield mix(batch, labels)[0] if job.workload == "mixing" else batch
