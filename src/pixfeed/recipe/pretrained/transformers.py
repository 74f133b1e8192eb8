"""The settings of an image processor of transformers, as steps with its rounding."""

import re
from typing import Any

from pixfeed.recipe import arguments
from pixfeed.recipe.cropping import CenterCrop
from pixfeed.recipe.normalize import Normalize
from pixfeed.recipe.pretrained.processors import MODEL_TYPES, PROCESSORS
from pixfeed.recipe.pretrained.settings import before_crop, refuse_others, unreproducible
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.recipe.resizing import Resize
from pixfeed.recipe.step import Step

NAMING = ("image_processor_type", "feature_extractor_type")
SIGNS = {*NAMING, "image_processor", "image_mean", "size"}
"""Any of these keys marks a processor's file."""
NOT_ABOUT_PIXELS = {
    *NAMING,
    *("auto_map", "processor_class", "_processor_class", "_valid_processor_keys", "transformers_version"),
    *("device", "disable_grouping", "input_data_format", "return_tensors"),
    *("do_convert_annotations", "do_reduce_labels", "format", "reduce_labels", "return_segmentation_masks"),
    # Without a "pad_size", which is refused, these only bring the images of one call to a common size.
    *("do_pad", "pad_and_return_pixel_mask"),
}
OLD_NAMES = {"do_flip_channels": "do_flip_channel_order"}
FIRST_SETTINGS = {"do_normalize", "do_resize", "image_mean", "image_std", "resample", "size"}
FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "area"}  # by Pillow's numbers
UNCROPPED_FROM = 384  # ConvNext stretches to this size and larger ones.
WHITE = 255


def named_kind(settings: dict[str, Any]) -> str | None:
    name = next((settings[key] for key in NAMING if key in settings), None)
    return None if name is None else re.sub(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", str(name))


def kind_of_model(config: dict[str, Any]) -> str:
    model_type = config.get("model_type")
    kind = named_kind(config) or next((kind for kind, types in MODEL_TYPES.items() if model_type in types), None)
    if kind is None:
        raise ValueError(f"no image processor is named, and pixfeed knows none for the model type {model_type!r:.80}")
    return kind


def recipe_of(given: dict[str, Any], kind: str | None) -> BaseRecipe:
    settings = _settings(given, kind)
    steps = _resizing(settings) if settings["do_resize"] else []
    if settings.get("do_center_crop"):
        size = _size("crop_size", settings["crop_size"], square=True)
        if size.keys() != {"height", "width"}:
            raise unreproducible("crop_size", settings["crop_size"])
        steps.append(CenterCrop((size["height"], size["width"]), "floor"))
    scale = arguments.number("rescale_factor", settings["rescale_factor"]) if settings["do_rescale"] else 1
    if settings.get("do_normalize"):
        steps.append(Normalize(settings["image_mean"], settings["image_std"], scale=scale))
    elif scale != 1:
        steps.append(Normalize(scale=scale))
    recipe = BaseRecipe(
        *steps,
        channels="BGR" if settings.get("do_flip_channel_order") else "RGB",
        background=WHITE if settings["do_convert_rgb"] else None,
    )
    recipe.channel_count()
    return recipe


def _settings(given: dict[str, Any], kind: str | None) -> dict[str, Any]:
    if re.search("Auto(ImageProcessor|FeatureExtractor)", str(given.get("auto_map"))):
        raise ValueError('"auto_map" names a processor with code of its own, which pixfeed does not run')
    # ViT's files are older than the key that names a processor.
    if kind is None and not given.keys() <= FIRST_SETTINGS:
        raise ValueError('there is no "image_processor_type", nor a config.json beside it that tells the processor')
    if (defaults := PROCESSORS.get(kind or "ViT")) is None:
        raise ValueError(f"pixfeed cannot reproduce the processor {kind!r:.80}. It knows {', '.join(PROCESSORS)}")
    given = {OLD_NAMES.get(key, key): value for key, value in given.items()}
    for key in filter(lambda key: key.startswith(("do_", "default_")), given):
        arguments.flag(key, given[key])
    if given.pop("data_format", "channels_first") != "channels_first":
        raise ValueError('"data_format" must be "channels_first". For another, pass layout="HWC"')
    switched_off = (key for key, value in given.items() if key.startswith("do_") and not value)
    refuse_others(given, {*defaults, *NOT_ABOUT_PIXELS, *switched_off})
    return defaults | given


def _size(key: str, given: Any, square: bool, longest: Any = None) -> dict[str, int]:
    """A number, a pair or an object, in the last form."""
    if not isinstance(given, dict):
        sides = arguments.lengths(key, given, (1, 2))
        if len(sides) == 2 or square:
            return {"height": sides[0], "width": sides[-1]}
        given = {"shortest_edge": sides[0], "longest_edge": longest}
    return {name: arguments.whole_number(name, side, 1) for name, side in given.items() if side is not None}


def _resizing(settings: dict[str, Any]) -> list[Step]:
    if (name := FILTERS.get(arguments.whole_number("resample", settings["resample"], 0))) is None:
        raise unreproducible("resample", settings["resample"])
    size = _size("size", settings["size"], settings["default_to_square"], settings.get("max_size"))
    side = size.get("shortest_edge", 0)
    if "crop_pct" in settings:
        if size.keys() != {"shortest_edge"}:
            raise unreproducible("size", settings["size"])
        if side >= UNCROPPED_FROM:
            return [Resize((side, side), name)]
        return [Resize(before_crop(side, settings["crop_pct"]), name), CenterCrop(side, "floor")]
    if size.keys() == {"height", "width"}:
        return [Resize((size["height"], size["width"]), name)]
    if size.keys() == {"shortest_edge"}:
        return [Resize(side, name)]
    if size.keys() == {"shortest_edge", "longest_edge"}:
        return [Resize(side, name, size["longest_edge"], rounding="detr")]
    raise unreproducible("size", settings["size"])
