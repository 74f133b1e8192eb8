"""One trip over the pixels of several images, as numbers. Pairs are (rows, columns)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels.augmenting.operations import IS_LOCAL
from pixfeed.kernels.records import AXIS, FILTERS, NEAREST

Pairs = NDArray[np.int64]  # (samples, 2)
Filter = str | NDArray[np.int64]  # a name, or each image's place in `FILTERS`


@dataclass(frozen=True, slots=True)
class Affine:
    """x · gain + bias + image · image_gain. The numbers are one for each channel, or (samples, channels)."""

    gain: Any
    bias: Any
    image: NDArray[np.float32] | None = None  # (C, H, W)
    image_gain: Any = 1.0

    def then(self, other: Affine) -> Affine:
        """`other` must have no image."""
        return Affine(
            self.gain * other.gain, self.bias * other.gain + other.bias, self.image, self.image_gain * other.gain
        )


@dataclass(frozen=True, slots=True)
class Edit:
    """Work that no view can do. `function` gets an image's position and its (h, w, c) pixels, which it may overwrite,
    and returns pixels of the same type. It runs on the loader's threads, so it should release the GIL."""

    function: Callable[[int, NDArray[Any]], NDArray[Any]]
    where: NDArray[np.bool_] | None
    size: Pairs  # afterwards
    warp: NDArray[np.float64] | None = None  # (samples, 2, 3), if it moves pixels


class Raised(Exception):
    """From an edit whose `__cause__` is the user's to see. The message follows the sample's name."""


@dataclass(frozen=True, slots=True)
class Operation:
    """Work for the kernels, which take all of a pass's operations in one call. `kernels/augmenting` has the codes."""

    codes: Any  # one, or one for each image
    values: Any  # (n,) or (samples, n)
    constants: NDArray[np.float32] | None
    size: Pairs  # afterwards
    warp: NDArray[np.float64] | None = None  # (samples, 2, 3), if it moves pixels

    @property
    def is_local(self) -> bool:
        return bool(IS_LOCAL[self.codes].all())


class Pass:
    """A view, an affine map of the values, and then either edits or operations.

    The view's fields are those of `records.AXIS`: pairs, or what broadcasts to them.
    """

    def __init__(self, size: Pairs) -> None:
        self.crop_size = self.scaled = self.kept_size = self.size = size
        self.crop_start: Any = 0
        self.kept_start: Any = 0
        self.offset: Any = 0
        self.flip_before: Any = False
        self.flip_after: Any = False
        self.resampling: tuple[Filter, bool] | None = None  # the filter, and whether it is Pillow's
        self.padding: tuple[str, tuple[float, ...]] | None = None  # the mode and the fill
        self.affine: Affine | None = None
        self.pads_last = False  # whether the padding comes after the affine map
        self.image_offset: Any = 0  # where the affine map's image lies in the output
        self.image_flip: Any = False
        self.edits: list[Any] = []  # of one kind
        self._cropped = False

    @property
    def has_image(self) -> bool:
        return self.affine is not None and self.affine.image is not None

    @property
    def filter(self) -> Any:
        if not self.resampling:
            return NEAREST
        filter = self.resampling[0]
        return FILTERS.index(filter) if isinstance(filter, str) else filter[:, None]

    def holds(self, kind: type[Edit] | type[Operation]) -> bool:
        return bool(self.edits) and isinstance(self.edits[0], kind)

    def views(self) -> NDArray[np.void]:
        fields = AXIS.names or ()
        views = np.empty((*self.size.shape, len(fields)), np.int64)
        for i, name in enumerate(fields):
            views[..., i] = getattr(self, name)
        return views.view(AXIS)[..., 0]

    def shows_padding(self) -> bool:
        return bool(self.padding and ((self.offset > 0) | (self.offset + self.kept_size < self.size)).any())

    def crop(self, start: Any, size: Pairs) -> None:
        self._shift(-start)
        self.size, self._cropped = size, True

    def flip(self, where: NDArray[np.bool_]) -> None:
        self.offset = np.where(where, self.size - self.kept_size - self.offset, self.offset)
        self.flip_after = self.flip_after ^ where
        if self.affine and self.affine.image is not None:
            beyond = self.size - self.affine.image.shape[1:] - self.image_offset
            self.image_offset, self.image_flip = np.where(where, beyond, self.image_offset), self.image_flip ^ where

    def resize(self, size: Pairs, filter: Filter, antialias: bool) -> None:
        self._forget_hidden()
        self.crop_start, self.crop_size, self.flip_before = self.kept_start, self.kept_size, self.flip_after
        self.scaled = self.kept_size = self.size = size
        self.kept_start, self.flip_after, self.resampling = 0, False, (filter, antialias)

    def pad(self, before: Any, added: Any, mode: str, fill: tuple[float, ...]) -> None:
        self._forget_hidden()
        self._shift(before)
        self.size, self.padding, self.pads_last = self.size + added, (mode, fill), self.affine is not None

    def narrow_to(self, following: Pass) -> None:
        """If all the operations are local, make only the part that the next pass reads."""
        if not (self.holds(Operation) and all(edit.is_local for edit in self.edits)):
            return
        if following.resampling:
            start, size, following.crop_start = following.crop_start, following.crop_size, 0
        elif following._cropped and (not following.padding or following.padding[0] == "constant"):
            following._forget_hidden()
            start, size = np.clip(following.kept_start, 0, self.size - 1), np.maximum(following.kept_size, 1)
            following.kept_start, following.crop_size, following.scaled = 0, size, size
        else:
            return
        self.crop(start, size)
        self.edits = [replace(edit, size=size) for edit in self.edits]

    def _shift(self, amount: Any) -> None:
        self.offset = self.offset + amount
        if self.has_image:
            self.image_offset = self.image_offset + amount

    def _forget_hidden(self) -> None:
        """Keep only what the output shows, so that padding and filters see nothing that was cropped away."""
        if self._cropped:
            before, after = np.maximum(-self.offset, 0), np.maximum(self.offset + self.kept_size - self.size, 0)
            self.kept_start = self.kept_start + np.where(self.flip_after, after, before)
            self.kept_size = np.maximum(self.kept_size - before - after, 0)
            self.offset, self._cropped = self.offset + before, False
