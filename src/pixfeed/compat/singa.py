"""Apache SINGA's `ImageTransformer`, and its functions `resize`, `crop` and `mirror`."""

import math
from dataclasses import dataclass, fields
from itertools import cycle
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.compat.parameters import check_names
from pixfeed.decoding.options import MAX_PIXELS
from pixfeed.loader.cpus import checked_threads, usable_cpus
from pixfeed.loader.pool import Pool
from pixfeed.recipe import arguments
from pixfeed.rendering.arrays import Floats, draw_crops

__all__ = ["EVAL", "TRAIN", "ImageTransformer", "crop", "mirror", "resize"]

TRAIN, EVAL = 4, 8  # kTrain and kEval
EPSILON = 1e-6  # Keras adds it to every std.
ORDERS = ("CHW", "HWC")
REFUSED = {
    "rotation_range": "Rotate with a step of a pf.Recipe",
    "zca_whitening": "Whiten the results yourself, or use featurewise_std_norm",
}


@dataclass(frozen=True, slots=True)
class _Conf:
    """The fields of `TransformerConf`."""

    resize_height: int = 0
    resize_width: int = 0
    crop_shape: tuple[int, ...] = ()
    image_dim_order: str = "CHW"
    horizontal_mirror: bool = False
    vertical_mirror: bool = False
    rescale: float = 0.0
    samplewise_center: bool = False
    samplewise_std_norm: bool = False
    featurewise_center: bool = False
    featurewise_std_norm: bool = False


def _checked_conf(given: dict[str, Any]) -> _Conf:
    types = {field.name: field.type for field in fields(_Conf)}
    check_names("ImageTransformer", given, [*types, *REFUSED, "seed", "threads"])
    checked: dict[str, Any] = {}
    for name, value in given.items():
        if name in REFUSED:
            if value:
                raise ValueError(f"{name} is not supported, and SINGA ignores it. {REFUSED[name]}")
        elif name == "crop_shape":
            checked[name] = arguments.lengths(name, value, (2,)) if np.size(value) else ()
        elif name == "image_dim_order":
            checked[name] = arguments.choice(name, value, ORDERS)
        elif types[name] is int:
            checked[name] = _length(name, value)
        else:
            checked[name] = (arguments.flag if types[name] is bool else arguments.number)(name, value)
    conf = _Conf(**checked)
    if bool(conf.resize_height) != bool(conf.resize_width):
        raise ValueError("resize_height and resize_width only work together. Give both, or neither")
    return conf


class ImageTransformer:
    """Resizes, crops, mirrors and scales arrays. `conf` holds the fields of SINGA's `TransformerConf`.

    `seed` fixes the crops and flips. A batch is shared among `threads`, by default one for each CPU.
    """

    def __init__(self, *, seed: int | None = None, threads: int | None = None, **conf: Any) -> None:
        self.conf = _checked_conf(conf)
        self.mean: NDArray[np.float64] | None = None
        self.std: NDArray[np.float64] | None = None
        self._random = np.random.default_rng(seed)
        self._threads = checked_threads(threads) or usable_cpus()
        self._pools: dict[tuple[int, ...], Pool] = {}

    def __getattr__(self, name: str) -> Any:
        """SINGA has a getter for each field, such as `crop_shape()`."""
        if name not in _Conf.__slots__:
            raise AttributeError(f"ImageTransformer has no attribute {name!r}")
        return lambda: getattr(self.conf, name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pools": {}}

    def fit(self, images: ArrayLike) -> None:
        """Measure each channel's `mean` and `std` after `rescale`, for the featurewise fields."""
        stack = _Stack(images, self.conf.image_dim_order).values
        mean = stack.mean(axis=(0, 2, 3), dtype=np.float64, keepdims=True)
        variance = np.mean([np.square(image - mean[0]).mean(axis=(1, 2)) for image in stack], axis=0)
        gain = self.conf.rescale or 1.0
        self.mean, self.std = mean.ravel() * gain, np.sqrt(variance).ravel() * abs(gain)

    def apply(self, flag: int, array: ArrayLike) -> Floats:
        """A new float32 array from one image or a batch, with the same rank and order. `flag` is TRAIN or EVAL."""
        if flag not in (TRAIN, EVAL):
            raise ValueError(f"flag must be singa.TRAIN (4) or singa.EVAL (8), got {flag!r:.40}")
        conf = self.conf
        stack = _Stack(array, conf.image_dim_order)
        scaled = (conf.resize_height, conf.resize_width) if conf.resize_height else stack.size
        size = conf.crop_shape or scaled
        _check_crop(size, (0, 0), scaled)
        rows, columns = scaled[0] - size[0], scaled[1] - size[1]
        if flag == TRAIN:
            choices = (rows + 1, columns + 1, conf.vertical_mirror + 1, conf.horizontal_mirror + 1)
            draws = self._random.random(4 * len(stack.values)).tolist()  # For one image, Python is the quicker.
            places = np.fromiter(map(mul, draws, cycle(choices)), np.int64, len(draws)).reshape(-1, 4)
        else:
            places = stack.each(rows // 2, columns // 2)
        out = self._room(stack.shape_of(size))
        draw_crops(stack.values, scaled, places, conf.rescale or 1.0, out, self._threads)
        self._standardize(out)
        return stack.shaped(out)

    def _room(self, shape: tuple[int, ...]) -> Floats:
        if shape[0] == 1:
            return np.empty(shape, np.float32)
        pool = self._pools.pop(shape, None) or Pool(shape, "float32")  # No other thread can have it meanwhile.
        out = pool.take(0)
        self._pools = {shape: pool}
        return out

    def _standardize(self, out: Floats) -> None:
        """In Keras's order, in which dividing by a std implies centring."""
        conf = self.conf
        if conf.samplewise_center or conf.samplewise_std_norm:
            for image in out:
                image -= np.float32(image.mean(dtype=np.float64))
                if conf.samplewise_std_norm:
                    image /= np.float32(np.sqrt(np.square(image).mean()) + EPSILON)
        if conf.featurewise_center or conf.featurewise_std_norm:
            if self.mean is None or self.std is None:
                raise ValueError("featurewise_center and featurewise_std_norm need statistics. Call fit(images) first")
            _, planes, _, width, depth = out.shape
            if np.size(self.mean) != planes * depth:
                raise ValueError(f"fit saw {np.size(self.mean)} channels, and the array has {planes * depth}")
            mean, std = (np.tile(np.reshape(one, (planes, 1, 1, depth)), (width, 1)) for one in (self.mean, self.std))
            out -= mean.astype(np.float32)
            if conf.featurewise_std_norm:
                out /= (std + EPSILON).astype(np.float32)


def resize(array: ArrayLike, height: int, width: int, order: str = "CHW") -> Any:
    """Bilinear, without antialiasing or rounding. If a size is 0, the input is returned."""
    stack, size = _Stack(array, _order(order)), (_length("height", height), _length("width", width))
    return stack.drawn(size, size) if all(size) else array


def crop(array: ArrayLike, height: int, width: int, h_offset: int, w_offset: int, order: str = "CHW") -> Floats:
    """A copy of the rectangle that starts at row `h_offset` and column `w_offset`."""
    stack, size = _Stack(array, _order(order)), (_length("height", height, 1), _length("width", width, 1))
    start = arguments.whole_number("h_offset", h_offset, 0), arguments.whole_number("w_offset", w_offset, 0)
    _check_crop(size, start, stack.size)
    return stack.drawn(stack.size, size, *start)


def mirror(array: ArrayLike, horizontal: bool, vertical: bool, order: str = "CHW") -> Any:
    """Reverse the columns, the rows or both. If neither, the input is returned."""
    stack = _Stack(array, _order(order))
    flips = arguments.flag("vertical", vertical), arguments.flag("horizontal", horizontal)
    return stack.drawn(stack.size, stack.size, 0, 0, *flips) if any(flips) else array


class _Stack:
    """An image or a batch, in either order, as the (n, planes, height, width, depth) of `draw_crops`."""

    def __init__(self, array: ArrayLike, order: str) -> None:
        given = np.asarray(array)
        if given.dtype.kind not in "fiub":
            raise TypeError(f"An image is an array of real numbers, got {given.dtype}. pf.decode reads a file")
        if not 2 <= given.ndim <= 4 or not given.size:
            raise ValueError(f"Expected HW, {order} or N{order} with at least one pixel, got the shape {given.shape}")
        self._rank, self._is_planar = given.ndim, order == "CHW" or given.ndim == 2
        values = np.ascontiguousarray(given, np.float32) if given.flags.aligned else given.astype(np.float32, "C")
        count, *image = (1,) * (4 - given.ndim) + given.shape
        self.values: Floats = values.reshape((count, *image, 1) if self._is_planar else (count, 1, *image))
        self.size: tuple[int, int] = self.values.shape[2:4]

    def each(self, top: int = 0, left: int = 0, upside_down: bool = False, mirrored: bool = False) -> NDArray[np.int64]:
        return np.array([(top, left, upside_down, mirrored)] * len(self.values), np.int64)

    def shape_of(self, size: tuple[int, ...]) -> tuple[int, ...]:
        if math.prod(size) > MAX_PIXELS:
            raise ValueError(f"A result of {size[0]:,}×{size[1]:,} is above the limit of {MAX_PIXELS:,} pixels")
        return (*self.values.shape[:2], *size, self.values.shape[4])

    def shaped(self, out: Floats) -> Floats:
        shape = out.shape[:-1] if self._is_planar else (len(out), *out.shape[2:])
        return out.reshape(shape[-self._rank :])

    def drawn(self, scaled: tuple[int, int], size: tuple[int, int], *place: Any) -> Floats:
        out = np.empty(self.shape_of(size), np.float32)
        draw_crops(self.values, scaled, self.each(*place), 1.0, out, usable_cpus() if len(out) > 1 else 1)
        return self.shaped(out)


def _length(name: str, given: Any, least: int = 0) -> int:
    return arguments.whole_number(name, given, least, arguments.MAX_LENGTH)


def _order(given: Any) -> str:
    return arguments.choice("order", given, ORDERS)


def _check_crop(size: tuple[int, ...], start: tuple[int, int], room: tuple[int, int]) -> None:
    for axis, name in enumerate(("height", "width")):
        if start[axis] + size[axis] > room[axis]:
            raise ValueError(
                f"The crop needs a {name} of {start[axis] + size[axis]}, and the image has {room[axis]}. "
                "Crop less, resize first, or check the order of the axes"
            )
