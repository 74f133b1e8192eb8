"""The augmentations that are timed. `api` is pixfeed or torchvision's v2, which share their names and arguments."""

from typing import Any

STEPS = {
    "jitter": lambda api: api.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "grayscale": lambda api: api.RandomGrayscale(1),
    "solarize": lambda api: api.RandomSolarize(128, 1),
    "blur": lambda api: api.GaussianBlur(23),
    "rotation": lambda api: api.RandomRotation(30),
    "affine": lambda api: api.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), 10, "bilinear"),
    "randaugment": lambda api: api.RandAugment(),
    "trivial": lambda api: api.TrivialAugmentWide(),
    "erasing": lambda api: api.RandomErasing(1),
}
RECIPES = ("modern", "mixing", "deit", "simclr")
CLASSES = 1000


def before_normalising(api: Any, workload: str, side: int) -> list[Any]:
    if workload == "simclr":
        jitter, blur = api.ColorJitter(0.8, 0.8, 0.8, 0.2), api.GaussianBlur(23)
        colours = [api.RandomApply([jitter], 0.8), api.RandomGrayscale(0.2), api.RandomApply([blur], 0.5)]
        return [api.RandomResizedCrop(side), api.RandomHorizontalFlip(), *colours]
    interpolation = "bicubic" if workload == "deit" else "bilinear"
    # torchvision has no bicubic warp of tensors, so DeiT's are bilinear for everyone.
    policy = api.RandAugment if workload == "deit" else api.TrivialAugmentWide
    crop = api.RandomResizedCrop(side, interpolation=interpolation)
    return [crop, api.RandomHorizontalFlip(), policy(interpolation="bilinear")]


def mixing(api: Any) -> Any:
    return api.RandomChoice([api.MixUp(alpha=0.2, num_classes=CLASSES), api.CutMix(alpha=1.0, num_classes=CLASSES)])


def erasing(api: Any, workload: str) -> Any:
    return (
        api.RandomErasing(0.25, value="random", inplace=True)
        if workload == "deit"
        else api.RandomErasing(0.1, inplace=True)
    )
