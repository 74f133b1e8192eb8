"""Sources whose samples are boxes of images, each labelled by how well it covers an object."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.caffe_windows import WindowFile, is_window_file, read_windows
from pixfeed.formats.spelling import why_missing
from pixfeed.sources.annotations import UNDECLARED, Annotations, starts_of
from pixfeed.sources.base import Sample, Source, Subset
from pixfeed.sources.files import Files, checked_root, some_exist
from pixfeed.sources.joined import Joined
from pixfeed.sources.labels import NO_LABEL, name_numbers, unlabelled
from pixfeed.sources.paths import PathTable
from pixfeed.sources.reader import Reader, Target
from pixfeed.sources.wording import counted

BACKGROUND = 0


@dataclass(frozen=True, slots=True)
class Thresholds:
    """From an overlap of `foreground` on, a window has its class. Of the rest, those below `background` have 0."""

    foreground: float = 0.5
    background: float = 0.5

    def __post_init__(self) -> None:
        for name, value in ("fg_threshold", self.foreground), ("bg_threshold", self.background):
            if not isinstance(value, Real) or isinstance(value, bool):
                raise TypeError(f"{name} must be a number, got {value!r:.80}")
            if not -1 <= value <= 2:  # A little beyond the overlaps, to take all or none.
                raise ValueError(f"{name} is compared with overlaps from 0 to 1, got {value!r}")

    def labels(self, classes: NDArray[np.integer], overlaps: NDArray[np.float32]) -> NDArray[np.int64]:
        labels = np.where(overlaps < np.float32(self.background), np.int64(BACKGROUND), np.int64(NO_LABEL))
        np.copyto(labels, classes, where=overlaps >= np.float32(self.foreground))
        return labels


class Windows(Subset):
    """Sample `i` is the box `corners[i]` of the image `images[indices[i]]`."""

    def __init__(
        self,
        images: Source,
        indices: NDArray[np.int64],
        corners: NDArray[np.float32],
        overlaps: NDArray[np.float32],
        labels: NDArray[np.int64],
        classes: list[str],
    ) -> None:
        super().__init__(images, indices[:0])
        self.indices, self.corners, self.overlaps = indices, corners, overlaps
        self.labels, self.classes, self.has_boxes = labels, classes, False
        self.masks = images.masks and images.masks.take(indices)

    @classmethod
    def of_file(cls, images: Source, file: WindowFile, thresholds: Thresholds) -> Windows:
        owners = np.arange(len(images), dtype=np.int64).repeat(file.counts)
        return cls(images, owners, file.corners, file.overlaps, thresholds.labels(file.classes, file.overlaps), [])

    @classmethod
    def join(cls, parts: Sequence[Source], classes: list[str] | None) -> Windows:
        own = [part for part in parts if isinstance(part, Windows)]
        if len(own) < len(parts):
            raise DataError(f"Cannot join {own[0]} to whole images. Make windows of those too, with pf.windows.")
        labelled, images = Joined(own, classes), Joined([_Bare(part.images) for part in own])
        if own[0].classes and labelled.classes[0] != own[0].classes[0]:
            raise DataError(f"Joined windows must keep {own[0].classes[0]!r} as class 0. Pass classes= with it first.")
        firsts = starts_of([len(part.images) for part in own])
        return cls(
            images,
            np.concatenate([part.indices + first for part, first in zip(own, firsts, strict=False)]),
            np.concatenate([part.corners for part in own]),
            np.concatenate([part.overlaps for part in own]),
            labelled.labels,
            labelled.classes,
        )

    @property
    def images(self) -> Source:
        return self.whole

    def key(self, index: int) -> str:
        corners = ", ".join(f"{value:g}" for value in self.corners[index].tolist())
        return f"{super().key(index)}, window [{corners}]"

    def sample(self, index: int) -> Sample:
        return Sample(self.key(index), int(self.labels[index]), partial(self.corners[index, None].astype, np.float64))

    def annotations(self, indices: NDArray[np.int64]) -> Annotations:
        starts, declared = np.arange(len(indices) + 1, dtype=np.int64), np.full((len(indices), 2), UNDECLARED, np.int64)
        return Annotations(starts, self.labels[indices], self.corners[indices], declared, self.indices[indices])

    def digest(self, indices: NDArray[np.int64]) -> bytes:
        used, places = np.unique(self.indices[indices], return_inverse=True)
        return hashlib.sha256(self.images.digest(used) + places.tobytes() + self.corners[indices].tobytes()).digest()

    def _subset(self, indices: NDArray[np.int64]) -> Windows:
        owners, corners, overlaps = self.indices[indices], self.corners[indices], self.overlaps[indices]
        return Windows(self.images, owners, corners, overlaps, self.labels[indices], list(self.classes))

    def __repr__(self) -> str:
        origin = f" from {self.origin}" if self.origin else ""
        kinds = f"{np.count_nonzero(self.labels > 0):,} foreground, {np.count_nonzero(self.labels == 0):,} background"
        return f"<Source: {counted(len(self), 'window')} of {counted(len(self.images), 'image')}{origin}, {kinds}>"


class _Bare(Subset):
    """The images of a source, without its labels and boxes."""

    def __init__(self, whole: Source) -> None:
        super().__init__(whole, np.arange(len(whole), dtype=np.int64))
        (self.classes, self.labels), self.has_boxes = unlabelled(len(whole)), False

    def annotations(self, indices: NDArray[np.int64]) -> None:
        return None


def _read(
    target: Target,
    *,
    root: str | os.PathLike[str] | None = None,
    classes: list[str] | None = None,
    fg_threshold: float = 0.5,
    bg_threshold: float = 0.5,
) -> Windows:
    thresholds, path = Thresholds(fg_threshold, bg_threshold), target.path
    file = read_windows(path, fg_threshold)
    for folder in (path.parent, ".") if root is None else (root,):
        paths = PathTable.from_names(checked_root(folder), file.paths)
        if some_exist(paths):
            windows = Windows.of_file(Files(paths, unlabelled(len(paths)), str(path)), file, thresholds)
            windows.classes, windows.labels = name_numbers(windows.labels, classes, windows.key)
            return windows
    why = why_missing(os.path.join(root or path.parent, file.paths[0]))
    raise DataError(
        f"{path}: found neither {file.paths[0]!r:.200} nor the next images "
        f"{f'in {root}' if root else 'beside it or in the working folder'}. "
        f"Pass the folder in which the paths start as root=.{why}"
    )


READER = Reader(
    "a Caffe window file",
    lambda target: target.local is not None and is_window_file(target.head),
    _read,
    ("root", "classes", "fg_threshold", "bg_threshold"),
)
