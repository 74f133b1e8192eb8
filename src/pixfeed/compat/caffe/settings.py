"""A layer's parameters, checked and with their defaults."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.compat.parameters import check_names
from pixfeed.formats.caffe_blob import read_blob
from pixfeed.recipe.arguments import MAX_LENGTH, choice, flag, number, numbers, whole_number

TRAIN, TEST = 0, 1  # as in pycaffe
_PHASES = ("TRAIN", "TEST")
REQUIRED = object()


def checked_phase(phase: Any) -> str:
    return choice("phase", _PHASES[phase] if isinstance(phase, int) and phase in (TRAIN, TEST) else phase, _PHASES)


def _flag(name: str, given: Any) -> bool:
    """Also in the spellings of protobuf's text format."""
    if isinstance(given, Integral | str) and str(given) in ("0", "1", "true", "false", "True", "False", "t", "f"):
        return str(given)[0] in "1tT"
    return flag(name, given)


def _text(name: str, given: Any) -> str:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{name} must be a string or a path, got {given!r:.80}")
    return os.path.expanduser(os.fsdecode(given))


def _folder(name: str, given: Any) -> str:
    """A string is put before each path as it is. A `Path` cannot end in a slash, so it gets one."""
    return _text(name, given) if isinstance(given, str) else os.path.join(_text(name, given), "")


def _scale(name: str, given: Any) -> float:
    if (scale := number(name, given)) <= 0:
        raise ValueError(f"{name} must be above 0, got {given!r}")
    return scale


def _mean_values(name: str, given: Any) -> tuple[float, ...]:
    return () if isinstance(given, list | tuple) and not given else numbers(name, given)


def _backend(name: str, given: Any) -> str:
    options = ("LEVELDB", "LMDB")
    return choice(name, options[given] if isinstance(given, int) and given in (0, 1) else given, options)


_count, _length = partial(whole_number, least=0), partial(whole_number, least=0, most=MAX_LENGTH)
PARAMETERS: dict[str, tuple[Callable[[str, Any], Any], Any]] = {
    "source": (_text, REQUIRED),
    "batch_size": (partial(whole_number, least=1), REQUIRED),
    "scale": (_scale, 1.0),
    "mean_file": (_text, ""),
    "mean_value": (_mean_values, ()),
    "crop_size": (_length, 0),
    "mirror": (_flag, False),
    "force_color": (_flag, False),
    "force_gray": (_flag, False),
    "force_encoded_color": (_flag, False),
    "backend": (_backend, "LMDB"),
    "prefetch": (_count, 4),
    "rand_skip": (_count, 0),
    "root_folder": (_folder, ""),
    "shuffle": (_flag, False),
    "new_height": (_length, 0),
    "new_width": (_length, 0),
    "is_color": (_flag, True),
    "fg_threshold": (number, 0.5),
    "bg_threshold": (number, 0.5),
    "fg_fraction": (number, 0.25),
    "context_pad": (_length, 0),
    "crop_mode": (partial(choice, options=("warp", "square")), "warp"),
    "cache_images": (_flag, False),
}
_IN_EITHER = ("scale", "mean_file", "crop_size", "mirror")
_TRANSFORM = (*_IN_EITHER, "mean_value", "force_color", "force_gray")


def read_settings(
    section: str, own: Any, transform: Any, names: Collection[str], ignored: Collection[str], **defaults: Any
) -> dict[str, Any]:
    """Both dicts as one. `names` are what `section` takes besides the four that may stand in either."""
    known, found = (*names, "source", "batch_size", *_IN_EITHER), dict[str, Any]()
    for owner, given, allowed in (section, own, known), ("transform_param", transform or {}, _TRANSFORM):
        if not isinstance(given, Mapping):
            raise TypeError(f"{owner} must be a dict, got {given!r:.80}")
        check_names(owner, given, allowed)
        for name, value in given.items():
            if found.setdefault(name, checked := PARAMETERS[name][0](name, value)) != checked:
                raise ValueError(f"{name} is {found[name]!r} in {section} and {checked!r} in {owner}. Give it once")
    settings = {name: PARAMETERS[name][1] for name in (*known, *_TRANSFORM)} | defaults | found
    for name, value in settings.items():
        if value is REQUIRED:
            raise TypeError(f"{section} needs {name}")
        if value and name in ignored:
            warnings.warn(f"{name} has no effect on this layer, as in Caffe", stacklevel=3)
    if settings["mean_file"] and settings["mean_value"]:
        raise ValueError("Give mean_file or mean_value, not both")
    return settings


def read_mean(settings: dict[str, Any], channels: int) -> NDArray[Any]:
    """`(C,)` values or a `(C, H, W)` image, in Caffe's order and units."""
    if not (path := settings["mean_file"]):
        values = settings["mean_value"] or (0.0,)
        if len(values) not in (1, channels):
            raise ValueError(f"mean_value has {len(values)} values for {channels} channels. Give one, or one for each")
        return np.broadcast_to(values, channels)
    mean = read_blob(path)
    if mean.ndim < 3 or mean.shape[:-2] not in ((channels,), (1, channels)) or not np.isfinite(mean).all():
        raise pf.DataError(
            f"{path} has the shape {mean.shape}, and should be one finite image of {channels} channels. "
            "Compute the mean of this data."
        )
    return mean.reshape(mean.shape[-3:])


def normalizing(mean: NDArray[Any], scale: float) -> list[pf.Normalize]:
    """`(x − mean) · scale`, unless that changes nothing."""
    return [pf.Normalize(mean, 1 / scale, scale=1)] if mean.any() or mean.ndim > 1 or scale != 1 else []
