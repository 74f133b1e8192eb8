"""Photos with palette masks, through a random resized crop and a flip. Masks end as int64, as losses want them."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from . import meters
from .job import Job, derived
from .meters import Batches, Figures
from .workloads import MEAN, MEAN_255, SIDES, STD, STD_255, index_batches

SCALE, OBJECTS, CLASSES, IGNORE, EPOCH_BATCHES = (0.25, 1.0), 4, 21, 255, 16


def _mask_paths(job: Job) -> dict[str, str]:
    """Like VOC's: a few objects, each with an outline that is ignored."""

    def write(folder: Path) -> None:
        from PIL import Image, ImageDraw

        folder.mkdir()
        rng = np.random.default_rng(0)
        for number, file in enumerate(job.files):
            with Image.open(file) as photo:
                mask = Image.new("P", photo.size)
            mask.putpalette(rng.bytes(768))
            for _ in range(OBJECTS):
                corners = np.sort(rng.random((2, 2)) * mask.size, axis=0).ravel().tolist()
                ImageDraw.Draw(mask).ellipse(corners, int(rng.integers(1, CLASSES)), IGNORE, 4)
            mask.save(folder / f"{number}.png")

    folder = derived(job.work, "masks", job.files, write)
    return {file: str(folder / f"{number}.png") for number, file in enumerate(job.files)}


def ours(job: Job) -> Figures:
    import pixfeed as pf

    from .ours import _measure

    files = job.files * math.ceil(EPOCH_BATCHES * job.batch / len(job.files))
    data = pf.open(files, masks=_mask_paths(job).__getitem__)
    crop = pf.RandomResizedCrop(SIDES[job.workload], SCALE)
    recipe = pf.Recipe(crop, pf.RandomHorizontalFlip(), pf.Normalize(MEAN, STD))

    def epochs() -> Batches:
        with closing(pf.Loader(data, recipe, job.batch, shuffle=True, threads=job.threads, seek_memory=0)) as loader:
            while True:
                yield from (batch.images for batch in loader)

    return _measure(meters.rate_figures, epochs(), job)


class Pairs:
    def __init__(self, job: Job) -> None:
        from torchvision.transforms import v2

        self.paths, self.pil = list(_mask_paths(job).items()), job.variant == "pil"
        self.steps = v2.Compose([v2.RandomResizedCrop(SIDES[job.workload], SCALE), v2.RandomHorizontalFlip()])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        import PIL.Image
        from torchvision import io, tv_tensors
        from torchvision.transforms.v2.functional import pil_to_tensor

        photo, mask = self.paths[index]
        if self.pil:
            image = PIL.Image.open(photo)
            image = image if image.mode == "RGB" else image.convert("RGB")
        else:
            image = io.decode_jpeg(io.read_file(photo), io.ImageReadMode.RGB)
        image, mask = self.steps(image, tv_tensors.Mask(io.decode_png(io.read_file(mask))))
        return pil_to_tensor(image) if self.pil else image, mask[0]


def batches(job: Job) -> Batches:
    """torchvision's v2 in a DataLoader. Workers hand over uint8, and the main process fills reused batches."""
    import torch

    torch.set_num_threads(1)
    side = SIDES[job.workload]
    batch, targets = torch.empty(job.batch, 3, side, side), torch.empty(job.batch, side, side, dtype=torch.int64)
    mean, gain = torch.tensor(MEAN_255).view(3, 1, 1), 1 / torch.tensor(STD_255).view(3, 1, 1)
    for images, masks in torch.utils.data.DataLoader(
        Pairs(job), batch_sampler=index_batches(job), num_workers=job.threads, persistent_workers=True
    ):
        for out, image in zip(batch, images, strict=True):
            out.copy_(image).sub_(mean).mul_(gain)
        targets.copy_(masks)
        yield batch
