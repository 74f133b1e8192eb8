"""The option --recipe."""

from pathlib import Path
from typing import Annotated

import typer

import pixfeed as pf
from pixfeed.recipe.pretrained.finding import is_hub_name, read_config
from pixfeed.recipe.pretrained.loading import describes_a_model
from pixfeed.recipe.pretrained.settings import IMAGENET_MEAN, IMAGENET_STD

_IMAGENET = pf.Recipe(pf.RandomResizedCrop(224), pf.RandomHorizontalFlip(), pf.Normalize(IMAGENET_MEAN, IMAGENET_STD))
PRESETS = {
    "imagenet-train": _IMAGENET,
    "imagenet-eval": _IMAGENET.for_eval(),
    "yolo": pf.Recipe(pf.Letterbox(640), pf.Normalize()),
}

_HELP = f"A recipe's file; a Hugging Face or timm model's name, folder or config; or one of {', '.join(PRESETS)}."
_OPTION = typer.Option("--recipe", "-r", metavar="RECIPE", help=_HELP)
RecipeName = Annotated[str, _OPTION]
OptionalRecipeName = Annotated[str | None, _OPTION]


def load_recipe(name: str) -> pf.Recipe:
    if name in PRESETS:
        return PRESETS[name]
    path = Path(name).expanduser()
    if is_hub_name(name) or (name and path.is_dir()) or _is_model_config(path):
        return pf.Recipe.from_pretrained(name)
    if not path.exists():
        raise FileNotFoundError(
            f"The recipe {name} is no file, nor one of {', '.join(PRESETS)}, nor a name such as microsoft/resnet-50."
        )
    return pf.Recipe.load(name)


def _is_model_config(path: Path) -> bool:
    try:
        return describes_a_model(read_config(path).settings)
    except OSError, pf.DataError:
        return False
