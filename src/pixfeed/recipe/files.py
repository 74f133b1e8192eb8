"""Recipes as versioned JSON."""

import base64
import json
import os
import re
from typing import Any

import numpy as np

from pixfeed.atomic import write_atomically
from pixfeed.errors import DataError
from pixfeed.formats.binary import read_file
from pixfeed.recipe.augmenting.blurring import GaussianBlur
from pixfeed.recipe.augmenting.choosing import RandomApply, RandomChoice
from pixfeed.recipe.augmenting.colour import ColorJitter, RandomGrayscale, RandomHSV, RandomSolarize
from pixfeed.recipe.augmenting.erasing import RandomErasing
from pixfeed.recipe.augmenting.functions import Apply
from pixfeed.recipe.augmenting.mixing import CutMix, MixUp
from pixfeed.recipe.augmenting.policies import RandAugment, TrivialAugmentWide
from pixfeed.recipe.augmenting.views import FiveCrop, TenCrop, Views
from pixfeed.recipe.augmenting.warps import RandomAffine, RandomRotation
from pixfeed.recipe.classic.colour import RandomBlend, RandomGain, RandomHLSShift, RandomLighting
from pixfeed.recipe.classic.detection import RandomExpand, RandomSampledCrop
from pixfeed.recipe.classic.sizing import CoverCrop, RandomAreaCrop, ResizeInto, ResizeShorterSide, SquareCrop
from pixfeed.recipe.classic.warping import RandomWarp
from pixfeed.recipe.cropping import CenterCrop, Pad, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.recipe.detection import RandomIoUCrop, RandomShortestSize, RandomZoomOut, SanitizeBoundingBoxes
from pixfeed.recipe.mosaic import Mosaic
from pixfeed.recipe.normalize import Normalize
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.recipe.resizing import Letterbox, RandomResizedCrop, Resize
from pixfeed.recipe.step import Step
from pixfeed.recipe.windows import CropWindow, FillPadding

FORMAT, VERSION = "pixfeed recipe", 1
MAX_BYTES = 256 << 20  # enough for a mean image of 15 megapixels
STEPS: dict[str, type[Step]] = {
    step.__name__: step
    for step in (
        CenterCrop,
        ColorJitter,
        CoverCrop,
        CropWindow,
        CutMix,
        FillPadding,
        FiveCrop,
        GaussianBlur,
        Letterbox,
        MixUp,
        Mosaic,
        Normalize,
        Pad,
        RandAugment,
        RandomAffine,
        RandomApply,
        RandomAreaCrop,
        RandomBlend,
        RandomChoice,
        RandomCrop,
        RandomErasing,
        RandomExpand,
        RandomGain,
        RandomGrayscale,
        RandomHLSShift,
        RandomHSV,
        RandomHorizontalFlip,
        RandomIoUCrop,
        RandomLighting,
        RandomResizedCrop,
        RandomRotation,
        RandomSampledCrop,
        RandomShortestSize,
        RandomSolarize,
        RandomVerticalFlip,
        RandomWarp,
        RandomZoomOut,
        Resize,
        ResizeInto,
        ResizeShorterSide,
        SanitizeBoundingBoxes,
        SquareCrop,
        TenCrop,
        TrivialAugmentWide,
        Views,
    )
}


def to_json(recipe: BaseRecipe) -> str:
    """One line for each option and step. Equal recipes give equal text."""
    steps = ["\n    " + json.dumps(step, default=_encode) for step in recipe.steps]
    head = {"format": FORMAT, "version": VERSION, **recipe.options()}
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in head.items()]
    return "{\n" + ",\n".join([*lines, f'  "steps": [{",".join(steps)}\n  ]']) + "\n}\n"


def save_recipe(recipe: BaseRecipe, path: str | os.PathLike[str]) -> None:
    text = to_json(recipe).encode()
    if len(text) > MAX_BYTES:
        raise ValueError(
            f"The recipe's mean image makes it larger than the limit of {MAX_BYTES >> 20} MiB. Use per_channel=True"
        )
    with write_atomically(path) as file:
        file.write(text)


def load_recipe(path: str | os.PathLike[str]) -> BaseRecipe:
    try:
        data = read_file(path, limit=MAX_BYTES)
        document = json.loads(data, object_pairs_hook=_without_repeats, parse_float=_number)
    except OSError as error:
        raise DataError(f"Cannot read the recipe {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Mend it, or save the recipe again.") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise DataError(f'{path} is not a recipe: it lacks "format": "{FORMAT}". Give a file that Recipe.save wrote.')
    if (version := document.pop("version", None)) != VERSION:
        remedy = "Upgrade pixfeed" if isinstance(version, int) and version > VERSION else "Mend it"
        raise DataError(f'{path} has "version": {version!r:.40}, and this pixfeed reads version {VERSION}. {remedy}.')
    place, steps = '"steps"', []
    try:
        if not isinstance(entries := document.pop("steps", None), list):
            raise TypeError("it must be a list")
        for number, entry in enumerate(entries, 1):
            place = f"step {number}"
            steps.append(_step(entry))
        place = "options"
        return BaseRecipe(*steps, **document)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        problem = re.sub(r".*\(\) got an unexpected keyword argument", "there is no key", str(error))
        raise DataError(f"{path}, {place}: {problem}. Mend it, or save the recipe again.") from None


def _number(text: str) -> float:
    """To JSON, 224.0 and 224 are the same number."""
    return int(number) if (number := float(text)).is_integer() else number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r:.40} is given twice")
        found[name] = value
    return found


def _step(entry: Any) -> Step:
    name = entry.pop("step", None) if isinstance(entry, dict) else None
    name = next((known for known in STEPS if known.lower() == str(name).lower()), name)
    if not isinstance(name, str) or name not in STEPS:
        raise ValueError(f'"step" is {name!r:.40}, and this pixfeed knows {", ".join(STEPS)}')
    return STEPS[name](**{key: _decode(key, value) for key, value in entry.items()})


def _decode(key: str, value: Any) -> Any:
    if key == "transforms" and isinstance(value, list):
        return [_decode(key, entry) if isinstance(entry, list) else _step(entry) for entry in value]
    return _decode_image(**value) if isinstance(value, dict) else value


def _encode(value: Any) -> dict[str, Any]:
    if not isinstance(value, Step):
        return _encode_image(value)
    if isinstance(value, Apply):
        raise TypeError(
            f"A recipe with {value} cannot be saved: recipe files hold no code. Save the other steps, or pickle it"
        )
    if type(value) not in STEPS.values():
        raise TypeError(f"{value} is not one of pixfeed's steps, so it could not be loaded again")
    return {"step": type(value).__name__, **value.arguments()}


def _encode_image(image: Any) -> dict[str, Any]:
    return {"shape": image.shape, "float32_base64": base64.b64encode(image.astype("<f4").tobytes()).decode()}


def _decode_image(shape: list[int], float32_base64: str) -> Any:
    return np.frombuffer(base64.b64decode(float32_base64, validate=True), "<f4").reshape(shape)
