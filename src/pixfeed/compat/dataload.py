"""`fitImageNormalize` of the Torch7 package dataload. docs/dataload.md lists what differs."""

import os
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.fitting.arrays import measure_array
from pixfeed.fitting.fitting import draw_samples
from pixfeed.formats import torch7
from pixfeed.recipe.arguments import choice, flag, whole_number
from pixfeed.stats.values import CHANNEL_NAMES

__all__ = ["ImageNormalize", "fit_image_normalize"]

CHECKED_IMAGES = 100
_KEY = "pixfeed_key"  # The entry of a cache's table that tells what was measured. Torch7 passes over it.


@dataclass(frozen=True, slots=True, eq=False)
class ImageNormalize:
    """Normalises a float array or tensor in place, and returns it."""

    mean: NDArray[np.float64]
    std: NDArray[np.float64]
    """The divisors: 1 for a constant channel."""
    dim: int

    def __call__[T](self, batch: T) -> T:
        values: Any = batch
        if "float" not in str(getattr(values, "dtype", "")):
            found = getattr(values, "dtype", type(batch).__name__)
            raise TypeError(f"A batch is normalised in place, so it must be an array of floats, got {found}")
        if values.ndim < self.dim or values.shape[self.dim - 1] != len(self.mean):
            raise ValueError(
                f"The batch has the shape {tuple(values.shape)}, but the statistics are of {len(self.mean)} channels "
                f"at dim={self.dim}, counted from 1"
            )
        for channel, (mean, std) in enumerate(zip(self.mean.tolist(), self.std.tolist(), strict=True)):
            plane = values[(slice(None),) * (self.dim - 1) + (channel,)]
            plane -= mean
            plane /= std
        return batch


def fit_image_normalize(
    trainset: Any,
    nsample: int = 10_000,
    cachepath: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    dim: int = 2,
    iterator: str = "sampleiter",
    *,
    seed: int = 0,
) -> ImageNormalize:
    """Measure `nsample` images, and return a function that applies `(x − mean) / std` to a batch in place.

    Args:
        trainset: An array of images, whose units the result keeps; or a source or a path, measured in 0–1.
        nsample: How many images to measure. None is measured twice.
        cachepath: A Torch7 file with `mean` and `std`. One that this function wrote is renewed when the data changes.
        verbose: Print the statistics, and what they make of the first 100 images.
        dim: The channel axis of the array and of batches, counted from 1.
        iterator: "sampleiter" draws the images by `seed`, and "subiter" takes the first ones.
    """
    began, dim, verbose = time.perf_counter(), whole_number("dim", dim, 2), flag("verbose", verbose)
    nsample = whole_number("nsample", nsample, 1)
    data = _channels_last(np.asarray(trainset), dim) if hasattr(trainset, "__array__") else pf.open(trainset)
    drawn = draw_samples(len(data), nsample, seed)
    in_order = choice("iterator", iterator, ("sampleiter", "subiter")) == "subiter"
    rows = np.arange(min(nsample, len(data))) if in_order or drawn is None else drawn
    stats = _measure(data, rows) if cachepath is None else _through_cache(data, rows, cachepath)
    assert stats.std is not None
    if constant := np.flatnonzero(stats.std == 0).tolist():
        warnings.warn(f"The channels {constant} are constant, so they are divided by 1", RuntimeWarning, stacklevel=2)
    normalize = ImageNormalize(stats.mean, np.where(stats.std == 0, 1, stats.std), dim)
    if verbose:
        print(f"mean {stats.mean}, std {stats.std}, in {time.perf_counter() - began:.2f} s")
        _print_check(_measure(data, np.arange(min(CHECKED_IMAGES, len(data)))), normalize)
    return normalize


def _channels_last(array: NDArray[Any], dim: int) -> NDArray[Any]:
    if array.dtype.kind not in "fiub":
        raise TypeError(f"trainset must be an array of numbers or a source, got {array.dtype}. Pass pf.open(trainset)")
    if array.ndim < dim or not array.size:
        raise ValueError(f"trainset has the shape {array.shape}, so no channels at dim={dim}, counted from 1")
    return np.moveaxis(array, dim - 1, -1)


def _measure(data: pf.Source | NDArray[Any], rows: NDArray[np.int64]) -> pf.Stats:
    if isinstance(data, pf.Source):
        return pf.fit_stats(data[rows])
    if data.ndim != 4 or data.shape[3] not in CHANNEL_NAMES or data.dtype not in (np.uint8, np.float32):
        return measure_array(data, rows)
    stats = pf.fit_stats(pf.open(data)[rows], cache=False)
    assert stats.std is not None
    return pf.Stats(stats.mean / stats.scale, stats.std / stats.scale, count=stats.count, scale=1)


def _through_cache(data: pf.Source | NDArray[Any], rows: NDArray[np.int64], path: str | os.PathLike[str]) -> pf.Stats:
    def key_now() -> str:  # Measuring an array again costs less than hashing it.
        return data[rows].fingerprint() if isinstance(data, pf.Source) else ""

    cached, stored_key = None, None
    if os.path.exists(os.path.expanduser(path)):
        cached = pf.load_stats(path, units="raw")
        table = torch7.read_t7(path)
        if _KEY not in table:
            return _checked(cached, data, path)
        stored_key = table[_KEY]
    if (key := key_now()) and cached and stored_key == key:
        return _checked(cached, data, path)
    stats = _measure(data, rows)
    assert stats.std is not None
    if stored_key != key or cached != pf.Stats(stats.mean, stats.std, scale=1):
        try:
            torch7.write_t7(path, {"mean": stats.mean, "std": stats.std, _KEY: key if key == key_now() else ""})
        except OSError as error:
            warnings.warn(f"The statistics were not cached in {path}: {error}", RuntimeWarning, stacklevel=3)
    return stats


def _checked(cached: pf.Stats, data: pf.Source | NDArray[Any], path: str | os.PathLike[str]) -> pf.Stats:
    channels = ((data.image_shape or (3,)) if isinstance(data, pf.Source) else data.shape)[-1]
    if cached.std is None or len(cached.mean) != channels:
        fault = "no std" if cached.std is None else f"statistics of {len(cached.mean)} channels, not {channels}"
        raise pf.DataError(f"{path} holds {fault}. Give another cachepath, or check dim.")
    return cached


def _print_check(first: pf.Stats, normalize: ImageNormalize) -> None:
    assert first.std is not None
    means, stds = (first.mean - normalize.mean) / normalize.std, first.std / normalize.std
    std = np.sqrt((stds**2).mean() + means.var())
    print(f"The first {first.count} images, normalised: mean {means.mean():.4f}, std {std:.4f}")
