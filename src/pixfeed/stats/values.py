"""The statistics of a data set, as an immutable value."""

import math
import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEVELS = 256
BYTE_SCALE = 1 / 255
CHANNEL_NAMES = {1: "gray", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Stats:
    """Per-channel statistics, with colour in RGB order and `None` for what is not known.

    The numbers describe `pixel value · scale`, so `(x · scale − mean) / std` normalises the data that they came from.
    `scale` is 1/255 for 8-bit images, which puts the numbers in 0–1, and 1 for float arrays, which keep their units.
    The arrays are read-only copies.
    """

    mean: NDArray[np.float64]
    """`(C,)`. If it is not given, the mean image's."""
    std: NDArray[np.float64] | None
    """`(C,)`, pooled over all pixels, with divisor n. It is 0 for a constant channel."""
    mean_image: NDArray[np.float64] | None
    """`(C, H, W)`."""
    count: int | None
    """How many images were measured."""
    pixels: int | None
    """How many values of each channel were measured."""
    histogram: NDArray[np.int64] | None
    """`(C, 256)`: how often each 8-bit level occurs."""
    sums: tuple[tuple[int, int], ...] | None
    """For each channel of 8-bit data, the sum of the levels and that of their squares. They keep merges exact."""
    scale: float

    def __init__(
        self,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        *,
        mean_image: ArrayLike | None = None,
        count: int | None = None,
        pixels: int | None = None,
        histogram: ArrayLike | None = None,
        sums: Iterable[Iterable[int]] | None = None,
        scale: float = BYTE_SCALE,
    ) -> None:
        keep = partial(object.__setattr__, self)
        keep("mean_image", None if mean_image is None else _finite("mean_image", mean_image, "C", "H", "W"))
        if mean is None:
            if self.mean_image is None:
                raise ValueError("Stats needs a mean or a mean_image")
            # Dividing first keeps the sum finite.
            mean = (self.mean_image / self.mean_image[0].size).sum(axis=(1, 2))
        keep("mean", _finite("mean", mean, "C"))
        keep("std", None if std is None else _finite("std", std, "C"))
        keep("count", None if count is None else _positive("count", count))
        keep("pixels", None if pixels is None else _positive("pixels", pixels))
        keep("histogram", None if histogram is None else _counts(histogram))
        if sums is None and self.histogram is not None:
            sums = _sums_of(self.histogram)
        keep("sums", None if sums is None else _whole_pairs(sums))
        keep("scale", float(scale))
        self._check_agreement()

    def _check_agreement(self) -> None:
        for name in ("std", "mean_image", "histogram", "sums"):
            if (array := getattr(self, name)) is not None and len(array) != len(self.mean):
                raise ValueError(f"mean has {len(self.mean)} channels, but {name} has {len(array)}")
        if self.std is not None and (self.std < 0).any():
            raise ValueError(f"std cannot be negative, got {_brief(self.std)}")
        if not 0 < self.scale < math.inf:
            raise ValueError(f"scale must be positive and finite, got {self.scale!r}")
        if self.sums is not None and self.scale != BYTE_SCALE:
            raise ValueError(f"sums and a histogram are of 8-bit data, whose scale is 1/255, got {self.scale!r}")
        if self.histogram is not None and any(sum(row) != self.pixels for row in self.histogram.tolist()):
            raise ValueError(f"every channel of the histogram must add up to pixels, which is {self.pixels}")

    @classmethod
    def from_histogram(cls, histogram: ArrayLike, *, count: int, image_sum: ArrayLike | None = None) -> Stats:
        """The statistics of `count` 8-bit images, from their `(C, 256)` histogram.

        `image_sum` is the `(C, H, W)` sum of the images, in levels, and gives the mean image.
        """
        counts = _counts(histogram)
        pixels = sum(counts[0].tolist())
        if pixels == 0:
            raise ValueError("the histogram is empty, so there is no mean")
        return cls.from_sums(_sums_of(counts), count=count, pixels=pixels, image_sum=image_sum, histogram=counts)

    @classmethod
    def from_sums(
        cls,
        sums: Iterable[Iterable[int]],
        *,
        count: int,
        pixels: int,
        image_sum: ArrayLike | None = None,
        histogram: ArrayLike | None = None,
    ) -> Stats:
        """The statistics of `count` 8-bit images, from each channel's sum of levels and sum of their squares."""
        # Python's integers cannot overflow, so only the last division rounds.
        pairs, pixels = _whole_pairs(sums), _positive("pixels", pixels)
        return cls(
            [total / (255 * pixels) for total, _ in pairs],
            [math.sqrt(max(pixels * squares - total * total, 0) / (255 * pixels) ** 2) for total, squares in pairs],
            mean_image=None if image_sum is None else np.asarray(image_sum) / (255.0 * _positive("count", count)),
            count=count,
            pixels=pixels,
            histogram=histogram,
            sums=pairs,
        )

    @property
    def channels(self) -> str | None:
        """`"gray"`, `"RGB"` or `"RGBA"`; `None` for any other number of channels."""
        return CHANNEL_NAMES.get(len(self.mean))

    @property
    def channel_names(self) -> list[str]:
        if len(self.mean) in (3, 4):
            return ["red", "green", "blue", "alpha"][: len(self.mean)]
        return ["gray"] if len(self.mean) == 1 else list(map(str, range(len(self.mean))))

    def without_mean_image(self) -> Stats:
        return Stats(**{name: value for name, value in self._as_dict().items() if name != "mean_image"})

    def merge(self, *others: Stats) -> Stats:
        """The statistics of all the parts' images together. For 8-bit data it is exact, whatever the split."""
        parts = (self, *others)
        _check_mergeable(parts)
        count, pixels = sum(_each(parts, "count")), sum(_each(parts, "pixels"))
        images = zip(_each(parts, "mean_image"), _each(parts, "count"), strict=True)
        has_image = self.mean_image is not None
        if all(part.sums is not None for part in parts):
            # Sums of levels are whole numbers, so rounding recovers them.
            image_sum = sum(np.rint(image * (255.0 * n)) for image, n in images) if has_image else None
            histogram = sum(_each(parts, "histogram")) if all(part.histogram is not None for part in parts) else None
            sums = np.array(_each(parts, "sums"), object).sum(axis=0)
            return Stats.from_sums(sums, count=count, pixels=pixels, image_sum=image_sum, histogram=histogram)
        mean, variance = pooled(_each(parts, "pixels"), _each(parts, "mean"), np.square(_each(parts, "std")))
        return Stats(
            mean,
            np.sqrt(variance),
            mean_image=sum(image * (n / count) for image, n in images) if has_image else None,
            count=count,
            pixels=pixels,
            scale=self.scale,
        )

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        order: str | None = None,
        layout: str | None = None,
        units: str | None = None,
    ) -> None:
        """Write a mean file, in the format that its extension or `format` names.

        The numbers are converted to that format's channel order and units. `order` ("RGB", "BGR"), `layout`
        ("CHW", "HWC") and `units` ("0-1", "0-255", "raw") choose others, and are needed where the format has none.
        """
        from pixfeed.stats.files import save_stats  # Here, so that recipes can use Stats without the formats.

        save_stats(self, path, format=format, order=order, layout=layout, units=units)

    def _as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stats):
            return NotImplemented
        return all(np.array_equal(value, getattr(other, name)) for name, value in self._as_dict().items())

    def __hash__(self) -> int:
        return hash((*self.mean.tolist(), self.count, self.pixels, self.scale))

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, since unpickled arrays would be writeable.
        return partial(Stats, **self._as_dict()), ()

    def __repr__(self) -> str:
        shown = {
            "mean": _brief(self.mean),
            "std": None if self.std is None else _brief(self.std),
            "mean_image": None if self.mean_image is None else f"<{'×'.join(map(str, self.mean_image.shape))}>",
            "count": self.count,
            "channels": self.channels and repr(self.channels),
            "scale": None if self.scale == BYTE_SCALE else f"{self.scale:g}",
        }
        return f"Stats({', '.join(f'{name}={text}' for name, text in shown.items() if text is not None)})"


def pooled(
    pixels: ArrayLike, means: ArrayLike, variances: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each channel's mean and variance over several parts, which are the rows."""
    counts, means = np.asarray(pixels, np.float64)[:, None], np.asarray(means)
    weights = counts / counts.sum()
    # Measured from the first mean, so that a constant channel keeps a variance of exactly 0.
    offsets = means - means[0]
    shift = (weights * offsets).sum(axis=0)
    return means[0] + shift, (weights * (variances + (offsets - shift) ** 2)).sum(axis=0)


def _sums_of(histogram: NDArray[np.int64]) -> list[list[int]]:
    return [[sum(level**power * n for level, n in enumerate(row)) for power in (1, 2)] for row in histogram.tolist()]


def _whole_pairs(sums: Iterable[Iterable[int]]) -> tuple[tuple[int, int], ...]:
    return tuple((operator.index(total), operator.index(squares)) for total, squares in sums)


def _each(parts: tuple[Stats, ...], name: str) -> list[Any]:
    return [getattr(part, name) for part in parts]


def _check_mergeable(parts: tuple[Stats, ...]) -> None:
    for part in parts:
        if not isinstance(part, Stats):
            raise TypeError(f"merge takes Stats, got {type(part).__name__}. For a list, write first.merge(*others).")
        if part.std is None or part.count is None or part.pixels is None:
            raise ValueError(f"Cannot merge {part}: it lacks a std or its counts, as other programs' files do")
    for what, values in {
        "numbers of channels": [len(part.mean) for part in parts],
        "scales": _each(parts, "scale"),
        "mean image shapes": [None if part.mean_image is None else part.mean_image.shape for part in parts],
    }.items():
        if len(distinct := list(dict.fromkeys(values))) > 1:
            raise ValueError(f"Cannot merge statistics with different {what}: {distinct[0]} and {distinct[1]}")


def _finite(name: str, values: ArrayLike, *axes: str) -> NDArray[np.float64]:
    array = np.array(values, dtype=np.float64, order="C", ndmin=1)
    if array.ndim != len(axes) or array.size == 0:
        raise ValueError(f"{name} must have the shape ({', '.join(axes)}) and some values, got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    array.flags.writeable = False
    return array


def _counts(histogram: ArrayLike) -> NDArray[np.int64]:
    given = np.asarray(histogram)
    if given.dtype.kind not in "iu" or given.shape[1:] != (LEVELS,) or given.size == 0:
        raise ValueError(f"histogram must be integers of the shape (C, {LEVELS}), got {given.dtype} {given.shape}")
    array = given.astype(np.int64, order="C")
    if (array < 0).any():
        raise ValueError("histogram holds a negative count")
    array.flags.writeable = False
    return array


def _positive(name: str, value: int) -> int:
    if (number := operator.index(value)) < 1:
        raise ValueError(f"{name} must be at least 1, got {number}")
    return number


def _brief(values: NDArray[np.float64], limit: int = 8) -> str:
    return f"[{', '.join(f'{value:.6g}' for value in values[:limit])}{', …' * (len(values) > limit)}]"
