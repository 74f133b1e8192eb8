"""The option --recipe."""

from pathlib import Path
from typing import Annotated

import typer

import pixfeed as pf

_IMAGENET = pf.Recipe(
    pf.RandomResizedCrop(224), pf.RandomHorizontalFlip(), pf.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
)
PRESETS = {
    "imagenet-train": _IMAGENET,
    "imagenet-eval": _IMAGENET.for_eval(),
    "yolo": pf.Recipe(pf.Letterbox(640), pf.Normalize()),
}

_OPTION = typer.Option("--recipe", "-r", metavar="RECIPE", help=f"A recipe's file, or one of {', '.join(PRESETS)}.")
RecipeName = Annotated[str, _OPTION]
OptionalRecipeName = Annotated[str | None, _OPTION]


def load_recipe(name: str) -> pf.Recipe:
    if name in PRESETS:
        return PRESETS[name]
    if not Path(name).expanduser().exists():
        raise FileNotFoundError(f"The recipe {name} is no file, nor one of {', '.join(PRESETS)}.")
    return pf.Recipe.load(name)
