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
RECIPES = ("modern", "deit")


def before_normalising(api: Any, workload: str, side: int) -> list[Any]:
    interpolation = "bicubic" if workload == "deit" else "bilinear"
    # torchvision has no bicubic warp of tensors, so DeiT's are bilinear for everyone.
    policy = api.RandAugment if workload == "deit" else api.TrivialAugmentWide
    crop = api.RandomResizedCrop(side, interpolation=interpolation)
    return [crop, api.RandomHorizontalFlip(), policy(interpolation="bilinear")]


def erasing(api: Any, workload: str) -> Any:
    return (
        api.RandomErasing(0.25, value="random", inplace=True)
        if workload == "deit"
        else api.RandomErasing(0.1, inplace=True)
    )
