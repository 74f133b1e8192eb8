"""MXNet's parameters and defaults. It parses every value as text, so "True" and 1 are as good as True."""

# ruff: noqa: RUF009  (The calls in the defaults are all `field`.)

import inspect
import os
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from pixfeed.compat.parameters import check_names
from pixfeed.recipe import arguments

INTER_METHODS = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "area", 4: "lanczos", 9: "auto", 10: "random"}
CHANNELS = {1: "gray", 3: "RGB", 4: "RGBA"}
Wholes = tuple[int, ...]
Reals = tuple[float, ...]


def _limited(default: Any, least: float, most: float = np.inf) -> Any:
    return field(default=default, metadata={"limits": (least, most)})


def _amount(default: Any = 0) -> Any:
    return _limited(default, 0)


def _chance() -> Any:
    return _limited(0, 0, 1)


def _one_of(*options: Any) -> Any:
    """The first is the default."""
    return field(default=options[0], metadata={"options": options})


@dataclass(frozen=True, kw_only=True)
class Common:
    path_imgrec: str
    data_shape: Wholes = _limited(MISSING, 1, arguments.MAX_LENGTH)
    batch_size: int = _limited(MISSING, 1)
    path_imglist: str = ""
    label_width: int
    round_batch: bool = True
    shuffle: bool = False
    seed: int = 0
    shuffle_chunk_size: int = _amount()
    shuffle_chunk_seed: int = 0
    num_parts: int = _limited(1, 1)
    part_index: int = _amount()
    dtype: str = _one_of("float32", "float16", "uint8", "int8")
    preprocess_threads: int | None = _limited(None, 1)
    prefetch_buffer: int = _amount(4)
    verbose: bool = True
    ctx: str = _one_of("gpu", "cpu", "cpu_pinned")
    device_id: int = 0
    data_name: str = "data"
    label_name: str = "softmax_label"
    resize: int = _limited(-1, -1, arguments.MAX_LENGTH)
    inter_method: int = _one_of(1, 0, 2, 3, 4, 9, 10)
    fill_value: int
    mean_img: str = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float
    std_g: float
    std_b: float
    std_a: float
    scale: float = 1
    max_random_contrast: float = _amount()
    max_random_illumination: float = _amount()

    @classmethod
    def of(cls, owner: str, given: Mapping[str, Any]) -> Self:
        """None stands for the default."""
        known = {known.name: known for known in fields(cls)}
        check_names(owner, given, known)
        values = {name: _parsed(known[name], value) for name, value in given.items() if value is not None}
        if missing := [name for name in known if known[name].default is MISSING and not values.get(name)]:
            raise TypeError(f"{owner} needs {' and '.join(missing)}")
        return cls(**values)

    def __post_init__(self) -> None:
        if len(self.data_shape) != 3 or self.data_shape[0] not in CHANNELS:
            raise ValueError(
                f"data_shape must be (channels, height, width) with 1, 3 or 4 channels, got {self.data_shape}"
            )
        if self.part_index >= self.num_parts:
            raise ValueError(f"part_index must be below num_parts, which is {self.num_parts}, got {self.part_index}")
        if self.scale <= 0:
            raise ValueError(f"scale must be above 0, got {self.scale}")
        if self.resize == 0:
            raise ValueError("resize must be a length in pixels, or -1 for none, got 0")

    @property
    def interpolation(self) -> str:
        return INTER_METHODS[self.inter_method]

    def each_channel(self, name: str) -> list[str]:
        """The names of the means or stds that apply."""
        return [f"{name}_{channel}" for channel in "rgba"[: self.data_shape[0]]]

    def values(self, *names: str) -> list[Any]:
        return [getattr(self, name) for name in names]

    def changed(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) != self.__dataclass_fields__[name].default]

    def ignore(self, why: str, *names: str) -> None:
        """Warn of those that are away from their defaults."""
        if changed := self.changed(*names):
            verb = "has" if len(changed) == 1 else "have"
            warnings.warn(f"{', '.join(changed)} {verb} no effect {why}", stacklevel=_callers_level())

    def interval(self, low: str, high: str) -> Any:
        least, most = self.values(low, high)
        if np.any(np.greater(least, most)):
            raise ValueError(f"{low} must be at most {high}, got {least} and {most}")
        return least, most


@dataclass(frozen=True, kw_only=True)
class Classification(Common):
    path_imgidx: str = ""
    label_width: int = _limited(1, 1)
    seed_aug: int | None = None
    aug_seq: str = _one_of("aug_default")
    fill_value: int = _limited(255, 0, 255)
    rotate: int = -1
    rotate_list: Wholes = ()
    max_rotate_angle: int = _limited(0, 0, 3600)
    max_shear_ratio: float = _amount()
    min_random_scale: float = _amount(1)
    max_random_scale: float = _amount(1)
    min_img_size: float = _amount()
    max_img_size: float = _limited(1e10, 1)
    min_aspect_ratio: float | None = _amount(None)
    max_aspect_ratio: float = _amount()
    pad: int = _limited(0, 0, arguments.MAX_LENGTH)
    random_resized_crop: bool = False
    min_random_area: float = _amount(1)
    max_random_area: float = _amount(1)
    min_crop_size: int = _limited(-1, -1, arguments.MAX_LENGTH)
    max_crop_size: int = _limited(-1, -1, arguments.MAX_LENGTH)
    rand_crop: bool = False
    brightness: float = _amount()
    contrast: float = _amount()
    saturation: float = _amount()
    random_h: int = _amount()
    random_s: int = _amount()
    random_l: int = _amount()
    pca_noise: float = _amount()
    mirror: bool = False
    rand_mirror: bool = False
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1


@dataclass(frozen=True, kw_only=True)
class Detection(Common):
    label_width: int = _limited(-1, -1)
    label_pad_width: int = _limited(0, -1, 1 << 24)
    label_pad_value: float = -1
    aug_seq: str = _one_of("det_aug_default")
    fill_value: int = _limited(127, 0, 255)
    max_random_hue: int = _amount()
    random_hue_prob: float = _chance()
    max_random_saturation: int = _amount()
    random_saturation_prob: float = _chance()
    random_illumination_prob: float = _chance()
    random_contrast_prob: float = _chance()
    rand_mirror_prob: float = _chance()
    rand_pad_prob: float = _chance()
    max_pad_scale: float = _amount(1)
    rand_crop_prob: float = _chance()
    num_crop_sampler: int = _amount(1)
    max_crop_trials: Wholes = _limited((25,), 1)
    min_crop_scales: Reals = _limited((0,), 0, 1)
    max_crop_scales: Reals = _limited((1,), 0, 1)
    min_crop_aspect_ratios: Reals = _amount((1,))
    max_crop_aspect_ratios: Reals = _amount((1,))
    min_crop_overlaps: Reals = _amount((0,))
    max_crop_overlaps: Reals = _amount((1,))
    min_crop_sample_coverages: Reals = _amount((0,))
    max_crop_sample_coverages: Reals = _amount((1,))
    min_crop_object_coverages: Reals = _amount((0,))
    max_crop_object_coverages: Reals = _amount((1,))
    crop_emit_mode: str = _one_of("center", "overlap")
    emit_overlap_thresh: float = _amount(0.3)
    resize_mode: str = _one_of("force", "fit", "shrink")
    std_r: float = 0
    std_g: float = 0
    std_b: float = 0
    std_a: float = 0


def _callers_level() -> int:
    """The `stacklevel` at which our own caller's warning points outside this package."""
    frame, level = inspect.currentframe(), 0
    while frame and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    return level


def _text(value: Any) -> str:
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    return os.fsdecode(value)


def _switch(value: Any) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[str(value).strip().lower()]


def _real(value: Any) -> float:
    return arguments.number("", float(str(value)))


def _whole(value: Any) -> int:
    return int(re.sub(r"\.0*$", "", str(value).strip()))


def _several(parse: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def parsed(value: Any) -> Any:
        items = re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else np.ravel(value).tolist()
        return tuple(map(parse, items))

    return parsed


_PARSERS: dict[Any, tuple[Callable[[Any], Any], str]] = {
    str: (_text, "text"),
    bool: (_switch, "True or False"),
    int: (_whole, "a whole number"),
    int | None: (_whole, "a whole number"),
    float: (_real, "a finite number"),
    float | None: (_real, "a finite number"),
    Wholes: (_several(_whole), "whole numbers"),
    Reals: (_several(_real), "finite numbers"),
}


def _parsed(known: Any, given: Any) -> Any:
    if known.default is None and str(given) == "None":
        return None
    (parse, wanted), options = _PARSERS[known.type], known.metadata.get("options")
    if options:
        wanted = f"one of {', '.join(map(repr, options))}"
    if limits := known.metadata.get("limits"):
        wanted += f" from {limits[0]:,}" + (f" to {limits[1]:,}" if limits[1] < np.inf else " up")
    with suppress(TypeError, ValueError, KeyError):
        value = parse(given)
        is_within = not limits or all(limits[0] <= item <= limits[1] for item in np.ravel(value))
        if is_within and (not options or value in options):
            return value
    raise ValueError(f"{known.name} must be {wanted}, got {given!r:.80}")
