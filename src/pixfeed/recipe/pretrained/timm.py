"""timm's config.json, as its `resolve_data_config` and `create_transform` read it."""

from typing import Any

from pixfeed.recipe import arguments
from pixfeed.recipe.cropping import CenterCrop
from pixfeed.recipe.normalize import Normalize
from pixfeed.recipe.pretrained.settings import IMAGENET_MEAN, IMAGENET_STD, before_crop, refuse_others, unreproducible
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.recipe.resizing import Resize

DEFAULTS = {
    "input_size": (3, 224, 224),
    "interpolation": "bicubic",
    "crop_pct": 0.875,
    "crop_mode": "center",
    "mean": IMAGENET_MEAN,
    "std": IMAGENET_STD,
    "fixed_input_size": False,
    "test_input_size": None,
    "test_crop_pct": None,
}
NOT_ABOUT_PIXELS = {
    *("architecture", "classifier", "first_conv", "min_input_size", "num_classes", "num_features", "pool_size"),
    *("label_descriptions", "label_names", "label_offset", "labels", "tags", "test_pool_size"),
    *("custom_load", "file", "hf_hub_filename", "hf_hub_id", "source", "state_dict", "tag", "url"),
    *("description", "license", "notes", "origin_url", "paper_ids", "paper_name"),
}
CHANNELS = {1: "gray", 3: "RGB"}


def is_config(settings: dict[str, Any]) -> bool:
    """Early files have the settings at the top, beside the architecture."""
    return "pretrained_cfg" in settings or {"architecture", "input_size"} <= settings.keys()


def recipe_of(config: dict[str, Any], use_test_size: bool) -> BaseRecipe:
    given, model = config.get("pretrained_cfg", config), config.get("model_args", {})
    if not isinstance(given, dict) or not isinstance(model, dict):
        raise TypeError('"pretrained_cfg" and "model_args" must be objects')
    given = {key: value for key, value in given.items() if value is not None}
    refuse_others(given, {*DEFAULTS, *NOT_ABOUT_PIXELS})
    settings: dict[str, Any] = DEFAULTS | given

    is_flexible = model.get("dynamic_img_size") or model.get("use_naflex") or model.get("strict_img_size") is False
    count, *size = arguments.lengths("input_size", settings["input_size"], (3,))
    if model.get("img_size") and settings["fixed_input_size"] and not is_flexible:
        size = list(arguments.height_and_width(model["img_size"]))
    share = settings["crop_pct"]
    if use_test_size:
        share = settings["test_crop_pct"] or share
        if settings["test_input_size"]:
            _, *size = arguments.lengths("test_input_size", settings["test_input_size"], (3,))
    if (count := model.get("in_chans") or count) not in CHANNELS:
        raise unreproducible("input_size", [count, *size])

    height, width = (before_crop(side, share) for side in size)
    mode = settings["crop_mode"]
    if mode not in ("center", "squash"):
        raise unreproducible("crop_mode", mode)
    if mode == "center" and height != width:
        raise unreproducible("input_size", [count, *size])
    return BaseRecipe(
        Resize(height if mode == "center" else (height, width), settings["interpolation"]),
        CenterCrop(size),
        Normalize(settings["mean"], settings["std"]),
        channels=CHANNELS[count],
    )
