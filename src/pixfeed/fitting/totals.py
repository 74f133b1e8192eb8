"""Running sums over images, which add up to a `Stats`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.kernels import sums as kernels
from pixfeed.recipe.passes import Pairs
from pixfeed.sources import Source
from pixfeed.stats.values import Stats, pooled


@dataclass(frozen=True, slots=True)
class Wanted:
    """What is to be summed, and of which images."""

    data: Source
    channels: int
    floats: bool
    mean_image: bool
    histogram: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.floats else np.uint8)


class Totals:
    """Sums of 8-bit levels are whole numbers, so the order of adding matters only for floats."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted, self.count, self.pixels = wanted, 0, 0
        self._sums = np.zeros((wanted.channels, 2), object)
        self._moments = np.zeros(wanted.channels), np.zeros(wanted.channels)  # of floats: the mean and the variance
        self._bins = np.zeros((wanted.channels * wanted.histogram, kernels.WAYS, kernels.LEVELS), np.int64)
        self._image: NDArray[Any] | None = None
        self._first = 0  # the sample that gave the image its size

    def __getstate__(self) -> dict[str, Any]:
        """Sums from another machine are only added to others, so they leave the source behind."""
        return vars(self) | {"wanted": None}

    def add_images(self, indices: NDArray[np.int64], addresses: NDArray[np.int64], sizes: Pairs) -> NDArray[np.bool_]:
        """Add these samples' planar images, up to a few million in all. Return which were left out, as not finite."""
        wanted, pixels = self.wanted, sizes[:, 0] * sizes[:, 1]
        planes = (addresses[:, None] + np.arange(wanted.channels) * wanted.dtype.itemsize * pixels[:, None]).ravel()
        counts = pixels.repeat(wanted.channels)
        found = np.zeros((len(pixels), wanted.channels, 2), np.float64 if wanted.floats else np.int64)
        (kernels.sum_floats if wanted.floats else kernels.sum_levels)(planes, counts, found)
        sound: NDArray[np.bool_] = np.asarray(np.isfinite(found).all(axis=(1, 2)))
        if not sound.all():
            indices, addresses, sizes = indices[sound], addresses[sound], sizes[sound]
            pixels, found = pixels[sound], found[sound]
        if not len(indices):
            return ~sound
        if wanted.floats:
            self._add_moments(int(pixels.sum()), *pooled(pixels, found[..., 0], found[..., 1] / pixels[:, None]))
        else:
            self._sums += found.sum(axis=0).astype(object)
        if wanted.histogram:
            kernels.count_levels(planes, counts, self._bins)
        if wanted.mean_image:
            image = self._image_for(indices, sizes, np.float64 if wanted.floats else np.uint32)
            add = kernels.add_float_images if wanted.floats else kernels.add_byte_images
            add(addresses, np.zeros(1, wanted.dtype), image)
        self.count, self.pixels = self.count + len(indices), self.pixels + int(pixels.sum())
        return ~sound

    def add(self, other: Totals) -> None:
        if not other.count:
            return
        if other._image is not None:  # float64 holds sums of levels exactly, up to 10¹³ images.
            image = self._image_for(np.array([other._first]), np.array([other._image.shape[1:]]), np.float64)
            image += other._image
        if self.wanted.floats:
            self._add_moments(other.pixels, *other._moments)
        self._sums += other._sums
        self._bins += other._bins
        self.count, self.pixels = self.count + other.count, self.pixels + other.pixels

    def _add_moments(self, pixels: int, mean: NDArray[np.float64], variance: NDArray[np.float64]) -> None:
        if self.pixels:
            mean, variance = pooled([self.pixels, pixels], [self._moments[0], mean], [self._moments[1], variance])
        self._moments = mean, variance

    def _image_for(self, indices: NDArray[np.int64], sizes: Pairs, dtype: type) -> NDArray[Any]:
        if self._image is None:
            self._image, self._first = np.zeros((self.wanted.channels, *sizes[0]), dtype), int(indices[0])
        size, key = self._image.shape[1:], self.wanted.data.key
        for i in (sizes != size).any(axis=1).nonzero()[0]:
            raise DataError(
                f"A mean image needs images of one size, but {key(self._first)} gives {size[0]}×{size[1]} and "
                f"{key(int(indices[i]))} gives {sizes[i, 0]}×{sizes[i, 1]}. "
                "Give a recipe with a crop, Resize((h, w)) or Letterbox."
            )
        return self._image

    def stats(self, order: slice) -> Stats:
        """`order` picks the channels."""
        image = None if self._image is None else self._image[order]
        if self.wanted.floats:
            mean, variance = (values[order] for values in self._moments)
            image = None if image is None else image / self.count
            return Stats(mean, np.sqrt(variance), mean_image=image, count=self.count, pixels=self.pixels, scale=1)
        histogram = self._bins.sum(axis=1)[order] if self.wanted.histogram else None
        return Stats.from_sums(
            self._sums[order], count=self.count, pixels=self.pixels, image_sum=image, histogram=histogram
        )


def load_sum_kernels(wanted: Wanted) -> None:
    """On the caller's thread, as for the renderer's kernels."""
    image = np.zeros(wanted.channels, wanted.dtype)
    Totals(wanted).add_images(np.zeros(1, np.int64), np.array([image.ctypes.data]), np.ones((1, 2), np.int64))
