"""Picks the file that describes a model's preprocessing, and its reader."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath
from pixfeed.recipe.pretrained import timm, transformers
from pixfeed.recipe.pretrained.finding import Config, Folder, Repository, is_hub_name, read_config
from pixfeed.recipe.recipe import BaseRecipe


def load_pretrained(name: FilePath, use_test_size: bool) -> BaseRecipe:
    path, given = Path(name).expanduser(), None
    files: Folder | Repository
    if is_hub_name(name):
        files = Repository(str(name))
    elif name and path.is_dir():
        files = Folder(path)
    elif path.is_file():
        files, given = Folder(path.parent), read_config(name)
        if "steps" in given.settings:
            raise DataError(f"{name} is a recipe's own file. Open it with Recipe.load.")
        if not describes_a_model(given.settings):
            raise DataError(f"{name} holds no settings for images. Give the model's folder, or its name on the hub.")
    else:
        raise FileNotFoundError(f"{name} is no file or folder, nor a name on the hub such as microsoft/resnet-50.")

    processor = given if given and not _is_the_models_own(given.settings) else None
    model = None if processor else given or files.get("config.json")
    if model and timm.is_config(model.settings):
        with _explained(model):
            return timm.recipe_of(model.settings, use_test_size)
    if use_test_size:
        raise ValueError(f"use_test_size is for timm's models, and {name} is not one")
    processor = _processor(processor, files)
    kind = transformers.named_kind(processor.settings)
    if kind is None and (model := model or files.get("config.json")):
        with _explained(model):
            kind = transformers.kind_of_model(model.settings)
    with _explained(processor):
        return transformers.recipe_of(processor.settings, kind)


def describes_a_model(settings: dict[str, Any]) -> bool:
    return "steps" not in settings and (_is_the_models_own(settings) or not transformers.SIGNS.isdisjoint(settings))


def _is_the_models_own(settings: dict[str, Any]) -> bool:
    return timm.is_config(settings) or "model_type" in settings


def _processor(given: Config | None, files: Folder | Repository) -> Config:
    """In transformers' order: the part of a joint processor comes before a file of its own."""
    joint = given or files.get("processor_config.json")
    if joint and "image_processor" in joint.settings:
        return Config.of(joint.name, joint.settings["image_processor"])
    if found := given or files.get("preprocessor_config.json"):
        return found
    raise DataError(
        f"Found neither a preprocessor_config.json nor timm's config.json for {files.name}. "
        "Name an image model, or write its pf.Recipe out."
    )


@contextmanager
def _explained(config: Config) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{config.name}: {error}. Mend the file, or write the model's pf.Recipe out.") from None
