"""MXNet's augmenters and normalisers, as steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import pixfeed as pf
from pixfeed.compat.mxnet.parameters import CHANNELS, Classification, Common, Detection
from pixfeed.recipe.step import Step

MeanImage = Callable[[pf.Recipe], Any]
"""Gives the array in `mean_img`, which is the average of this recipe's results if the file has to be made."""

_SAMPLER_RANGES = {
    "scale": "crop_scales",
    "ratio": "crop_aspect_ratios",
    "overlap": "crop_overlaps",
    "crop_coverage": "crop_sample_coverages",
    "object_coverage": "crop_object_coverages",
}


def for_classification(given: Classification, mean_image: MeanImage) -> pf.Recipe:
    resize, warp, pad, crop = [*_resize(given)], [*_warp(given)], [*_pad(given)], _crop(given)
    framing = [*warp, *pad, crop]
    if warp and not pad and isinstance(crop, pf.CoverCrop):
        framing = [replace(warp[0], crop=crop.size, at_random=crop.at_random)]
    colour, stds = [*_colour(given)], given.each_channel("std")
    if given.dtype.startswith("float") and (flawed := [name for name in stds if getattr(given, name) <= 0]):
        raise ValueError(f"{flawed[0]} must be above 0, got {getattr(given, flawed[0])}. Leave it out to divide by 1")
    centre = pf.CoverCrop(crop.size, False, crop.interpolation) if isinstance(crop, pf.RandomAreaCrop) else crop
    averaged = _recipe(given, *resize, *pad, centre).for_eval()
    gain = pf.RandomGain(given.max_random_contrast, given.max_random_illumination)
    if not given.dtype.startswith("float"):
        given.ignore(f"on {given.dtype}", "max_random_contrast", "max_random_illumination")
    normalise = _normalise(given, lambda: mean_image(averaged), gain if gain != pf.RandomGain() else None)
    flip = [pf.RandomHorizontalFlip(1 if given.mirror else 0.5)] if given.mirror or given.rand_mirror else []
    if given.mirror:
        given.ignore("beside mirror", "rand_mirror")
    return _recipe(given, *resize, *framing, *colour, *normalise, *flip, dtype=given.dtype)


def for_detection(given: Detection, mean_image: MeanImage) -> pf.Recipe:
    resize, fit = [*_resize(given)], pf.ResizeInto(given.data_shape[1:], given.resize_mode, given.interpolation)
    steps = [*resize, *_detection_colour(given)]
    if given.rand_mirror_prob:
        steps.append(pf.RandomHorizontalFlip(given.rand_mirror_prob))
    if given.rand_pad_prob and given.max_pad_scale > 1:
        steps.append(pf.RandomExpand(given.max_pad_scale, given.rand_pad_prob, given.fill_value))
    if given.rand_crop_prob and given.num_crop_sampler:
        steps.append(_sampled_crop(given))
    normalise = _normalise(given, lambda: mean_image(_recipe(given, *resize, fit).for_eval()))
    return _recipe(given, *steps, fit, *normalise, dtype=given.dtype)


def _recipe(given: Common, *steps: Step, dtype: str = "float32") -> pf.Recipe:
    channels = CHANNELS[given.data_shape[0]]
    return pf.Recipe(*steps, dtype=dtype, channels=channels, exif=channels != "RGBA")  # as OpenCV decodes


def _resize(given: Common) -> Iterator[Step]:
    if given.resize > 0:
        if given.interpolation in ("auto", "random"):
            yield pf.ResizeShorterSide(given.resize, given.interpolation)
        else:
            yield pf.Resize(given.resize, given.interpolation, antialias=False)


def _aspects(given: Classification) -> Any:
    if given.min_aspect_ratio is not None:
        return given.interval("min_aspect_ratio", "max_aspect_ratio")
    if given.max_aspect_ratio > 1:
        raise ValueError(
            f"max_aspect_ratio={given.max_aspect_ratio} alone means 1 ± that, which reaches below 0. "
            "Give min_aspect_ratio too"
        )
    return 1 - given.max_aspect_ratio, 1 + given.max_aspect_ratio


def _warp(given: Classification) -> Iterator[pf.RandomWarp]:
    angles: Any = range(-given.max_rotate_angle, given.max_rotate_angle + 1)
    if given.rotate_list:
        angles = given.rotate_list
        given.ignore("beside rotate_list", "rotate", "max_rotate_angle")
    elif given.rotate not in (-1, 0):
        angles = given.rotate
        given.ignore("beside rotate", "max_rotate_angle")
    shape = {
        "angles": angles,
        "shear": given.max_shear_ratio,
        "scale": given.interval("min_random_scale", "max_random_scale"),
        "ratio": (1, 1) if given.random_resized_crop else _aspects(given),
    }
    if given.changed("min_img_size", "max_img_size"):
        shape["side_limits"] = given.interval("min_img_size", "max_img_size")
    if pf.RandomWarp(**shape) != pf.RandomWarp():
        yield pf.RandomWarp(**shape, fill=given.fill_value, interpolation=given.interpolation)


def _pad(given: Classification) -> Iterator[Step]:
    if given.pad:
        yield pf.Pad(given.pad, given.fill_value)


def _crop(given: Classification) -> Step:
    size, sides = given.data_shape[1:], ("min_crop_size", "max_crop_size")
    if not given.random_resized_crop:
        given.ignore("without random_resized_crop", "min_random_area", "max_random_area")
    elif clashing := given.changed("rand_crop", *sides, "min_random_scale", "max_random_scale"):
        raise ValueError(f"random_resized_crop cannot be combined with {', '.join(clashing)}. Leave one of them out")
    elif (ranges := (given.interval("min_random_area", "max_random_area"), _aspects(given))) != ((1, 1), (1, 1)):
        return pf.RandomAreaCrop(size, *ranges, given.interpolation)
    if not given.changed(*sides):
        return pf.CoverCrop(size, given.rand_crop, given.interpolation)
    if min(given.values(*sides)) < 1:
        raise ValueError(f"Give both min_crop_size and max_crop_size, from 1 up, got {given.values(*sides)}")
    return pf.SquareCrop(size, given.interval(*sides), given.rand_crop, given.interpolation)


def _colour(given: Classification) -> Iterator[Step]:
    if given.changed("brightness", "contrast", "saturation"):
        yield pf.RandomBlend(given.brightness, given.contrast, given.saturation)
    if given.changed("random_h", "random_l", "random_s"):
        yield pf.RandomHLSShift(given.random_h, given.random_l, given.random_s, tapered=True)
    if given.pca_noise:
        yield pf.RandomLighting(given.pca_noise)


def _detection_colour(given: Detection) -> Iterator[Step]:
    kinds = ("hue", "illumination", "saturation", "contrast")
    amounts = given.values(*(f"max_random_{kind}" for kind in kinds))
    chances = given.values(*(f"random_{kind}_prob" for kind in kinds))
    if np.dot(amounts[:3], chances[:3]):
        yield pf.RandomHLSShift(amounts[0], amounts[1], amounts[2], p=chances[:3])
    if amounts[3] and chances[3]:
        yield pf.RandomBlend(brightness=amounts[3], p=chances[3])


def _sampled_crop(given: Detection) -> Step:
    count = given.num_crop_sampler
    for name in ("max_crop_trials", *(f"{end}_{name}" for name in _SAMPLER_RANGES.values() for end in ("min", "max"))):
        if len(values := getattr(given, name)) not in (1, count):
            raise ValueError(f"{name} has {len(values)} values, and num_crop_sampler is {count}. Give 1 or {count}")
    ranges: dict[str, Any] = {
        own: np.transpose(np.broadcast_arrays(*given.interval(f"min_{name}", f"max_{name}")))
        for own, name in _SAMPLER_RANGES.items()
    }
    return pf.RandomSampledCrop(
        **ranges,
        trials=given.max_crop_trials * (count // len(given.max_crop_trials)),
        keep_above=given.emit_overlap_thresh if given.crop_emit_mode == "overlap" else None,
        p=given.rand_crop_prob,
    )


def _normalise(given: Common, mean_image: Callable[[], Any], gain: Step | None = None) -> list[Step]:
    means, stds = given.each_channel("mean"), given.each_channel("std")
    if given.dtype == "uint8":
        given.ignore("on uint8", "mean_img", *means, *stds, "scale")
        return []
    if given.mean_img:
        given.ignore("beside mean_img", *means)
    mean = mean_image() if given.mean_img else np.array(given.values(*means))
    if given.dtype == "int8":
        given.ignore("on int8", *stds, "scale")
        return [pf.Normalize(np.trunc(mean + np.copysign(0.5, mean, dtype=np.float64)), scale=1)]
    divisors = [(std if std > 0 else 1) / given.scale for std in given.values(*stds)]
    if gain:
        return [pf.Normalize(mean, scale=1), gain, pf.Normalize(0, divisors, scale=1)]
    return [pf.Normalize(mean, divisors, scale=1)]
