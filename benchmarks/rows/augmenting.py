"""The augmentations of current recipes, beside torchvision's v2."""

from .. import peers
from ..contenders.augmentations import STEPS
from ..inputs import Inputs
from ..table import Contender, Contest, Row
from .photos import FIRST, LATER

TORCHVISION = tuple(peer for peer in peers.TORCHVISION if peer.variant != "tensor-noaa")
ALONE = (
    *peers.variants("torchvision", "torch", "tensor", "pil", module="steps"),
    *peers.variants("pillow-simd", "pillow-simd", "pil", module="steps"),
)
RECIPES = {
    Contest("modern", "modern", Inputs.photos, TORCHVISION): "crop, flip, TrivialAugment, erasing",
    Contest("mixing", "mixing", Inputs.photos, TORCHVISION): "crop, flip, TrivialAugment, erasing, MixUp or CutMix",
    Contest("simclr", "simclr", Inputs.photos, TORCHVISION, batch=32): "SimCLR's two views",
    Contest("deit", "deit", Inputs.photos, TORCHVISION): "DeiT: bicubic crop, flip, RandAugment, erasing",
}

ROWS = (
    *(
        Row(f"{contest.name}-{name}", f"{title}, {epochs}", contest, ours, at_least=3)
        for contest, title in RECIPES.items()
        for name, epochs, ours in (("first", "first epoch", FIRST), ("later", "later epochs", LATER))
    ),
    *(
        Row(
            f"step-{name}",
            f"one step alone: {name}",
            Contest(f"step-{name}", name, Inputs.photos, ALONE, batch=16, threads=1),
            Contender("pixfeed", "steps:ours"),
            at_least=1,
        )
        for name in STEPS
    ),
)
