"""Folds steps into as few passes over the pixels as gives exactly the same result. Pairs are (rows, columns)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import MAX_PIXELS
from pixfeed.kernels.records import AXIS

Pairs = NDArray[np.int64]  # (samples, 2)
MAX_SIDE = 1 << 30  # of an image between steps, of which a crop may keep little
OVERSHOOTING = ("bicubic", "lanczos")


class Unfit(Exception):
    """Some images cannot take a step. `reasons` has a predicate for each of their positions."""

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons


@dataclass(frozen=True, slots=True)
class Affine:
    """x · gain + bias + bias_image"""

    gain: NDArray[np.float64]
    bias: NDArray[np.float64]
    bias_image: Callable[[bool], NDArray[np.float32]] | None = None  # given whether channels are interleaved


class Pass:
    """One trip over the pixels. The geometric fields are those of `records.AXIS`: pairs, or what broadcasts to them."""

    def __init__(self, size: Pairs) -> None:
        self.crop_size = self.scaled = self.kept_size = self.size = size
        self.crop_start: Any = 0
        self.kept_start: Any = 0
        self.offset: Any = 0
        self.flip_before: Any = False
        self.flip_after: Any = False
        self.resampling: tuple[str, bool] | None = None  # the filter, and whether it is Pillow's
        self.padding: tuple[str, tuple[float, ...]] | None = None  # the mode and the fill
        self.affine: Affine | None = None
        self.cropped = False

    def views(self) -> NDArray[np.void]:
        fields = AXIS.names or ()
        views = np.empty((*self.size.shape, len(fields)), np.int64)
        for i, name in enumerate(fields):
            views[..., i] = getattr(self, name)
        return views.view(AXIS)[..., 0]

    def forget_hidden(self) -> None:
        """Keep only what the output shows, so that padding and filters see nothing that was cropped away."""
        if self.cropped:
            before, after = np.maximum(-self.offset, 0), np.maximum(self.offset + self.kept_size - self.size, 0)
            self.kept_start = self.kept_start + np.where(self.flip_after, after, before)
            self.kept_size = np.maximum(self.kept_size - before - after, 0)
            self.offset, self.cropped = self.offset + before, False


class Plan:
    """What is to be done to several images. Steps call its methods in their order."""

    def __init__(self, size: Pairs, channels: str, channel_count: int) -> None:
        self.passes = [Pass(size)]
        self.channels, self.channel_count = channels, channel_count

    @property
    def size(self) -> Pairs:
        """Each image's size after the steps so far."""
        return self.passes[-1].size

    def refuse(self, unfit: Any, remedy: str) -> None:
        if unfit.any():
            sizes = self.size.tolist()
            raise Unfit(
                {i: f"is {sizes[i][0]:,} high and {sizes[i][1]:,} wide {remedy}" for i in unfit.nonzero()[0].tolist()}
            )

    def finish(self) -> None:
        self.refuse(
            self.size.prod(axis=1) > MAX_PIXELS,
            f"after resizing, above the limit of {MAX_PIXELS:,} pixels. Give Resize a max_size",
        )

    def _pass(self, fits: bool) -> Pass:
        """The last pass if the next step `fits` into it, or else a new one."""
        last = self.passes[-1]
        if not fits or (last.affine and last.affine.bias_image):
            # A new pass may be needed by other images only. Large plans are split before they run, so refuse then.
            if len(last.size) == 1:
                self.finish()
            self.passes.append(Pass(last.size))
        return self.passes[-1]

    def _pairs(self, size: Any) -> Pairs:
        pairs = np.empty_like(self.size)
        pairs[:] = size
        return pairs

    def crop(self, start: Any, size: Any) -> None:
        """Keep a rectangle that lies within each image."""
        view = self._pass(fits=True)
        view.offset, view.size, view.cropped = view.offset - start, self._pairs(size), True

    def flip(self, where: NDArray[np.bool_]) -> None:
        """`where` is (samples, 2): flip top to bottom, and left to right."""
        view = self._pass(fits=True)
        view.offset = np.where(where, view.size - view.kept_size - view.offset, view.offset)
        view.flip_after = view.flip_after ^ where

    def resize(self, size: Any, filter: str, antialias: bool) -> None:
        size = self._pairs(size)
        self.refuse((size > MAX_SIDE).any(axis=1), "and too thin to resize. Give Resize a max_size")
        if antialias and filter in OVERSHOOTING:
            # Pillow clamps between its two passes, so their order shows. The kernel goes across first, and so does
            # Pillow 13 unless an image loses more than twice as many rows as columns.
            lost = self.size - size
            down_first = (lost[:, 0] > np.maximum(2 * lost[:, 1], 0)) & (lost[:, 1] != 0)
            if down_first.any():
                # The others are resized in one of the two passes, and copied in the other while they are smaller.
                between = np.where((size.prod(axis=1) < self.size.prod(axis=1))[:, None], size, self.size)
                between[down_first] = (self.size - lost * (1, 0))[down_first]
                self._resample(between, filter, antialias)
        self._resample(size, filter, antialias)

    def _resample(self, size: Pairs, filter: str, antialias: bool) -> None:
        last = self.passes[-1]
        if (size == last.size).all():
            return
        view = self._pass(fits=not (last.resampling or last.padding or last.affine))
        view.forget_hidden()
        view.crop_start, view.crop_size, view.flip_before = view.kept_start, view.kept_size, view.flip_after
        view.scaled = view.kept_size = view.size = size
        view.kept_start, view.flip_after, view.resampling = 0, False, (filter, antialias)

    def pad(self, before: Any, after: Any, mode: str = "constant", fill: tuple[float, ...] = (0.0,)) -> None:
        """Add rows and columns. No amount may be negative."""
        added, last = before + after, self.passes[-1]
        if not added.any():
            return
        joins = last.padding is None or (mode == "constant" and last.padding == (mode, fill))
        view = self._pass(fits=joins and not last.affine)
        view.forget_hidden()
        view.offset, view.size, view.padding = view.offset + before, view.size + added, (mode, fill)

    def normalize(self, affine: Affine) -> None:
        self._pass(fits=not self.passes[-1].affine).affine = affine
