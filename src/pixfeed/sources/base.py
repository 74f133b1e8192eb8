"""What every data set offers."""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, ClassVar, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.sources.annotations import Annotations
from pixfeed.sources.fingerprints import digest_samples
from pixfeed.sources.frames import frame_of
from pixfeed.sources.labels import NO_LABEL, are_class_numbers
from pixfeed.sources.masks import Masks
from pixfeed.sources.splitting import choose_validation
from pixfeed.sources.stored import Backing, Stored
from pixfeed.sources.wording import counted, some

__all__ = ["NO_LABEL", "Ignored", "Sample", "Source", "Subset"]


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """What is known of a sample without reading it."""

    key: str
    label: Any  # a Python number, or an array where a sample has several; in a detection set, one for each box
    _place: Callable[[], NDArray[np.float64]] | None = field(default=None, repr=False)

    @property
    def boxes(self) -> NDArray[np.float32] | None:
        """In a detection set, the (k, 4) x1, y1, x2, y2 in pixels of the upright picture. This reads its header."""
        return None if self._place is None else self._place().astype(np.float32)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and self.key == other.key and np.array_equal(self.label, other.label)

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass(frozen=True, slots=True)
class Ignored:
    """The files that were seen and not taken as samples. A folder that was not entered counts as one."""

    KEPT: ClassVar[int] = 1000

    count: int = 0
    paths: tuple[str, ...] = ()  # the first `KEPT` of them

    def plus(self, count: int, paths: Iterable[str]) -> Ignored:
        return Ignored(self.count + count, tuple(islice(chain(self.paths, paths), self.KEPT))) if count else self


class Source(ABC):
    """A sequence of samples. It pickles, and several threads may use it at once."""

    classes: list[str]
    """Class names by label. Empty when the labels have no names."""

    labels: NDArray[Any]
    """One row for each sample: int64 class numbers (-1 without a label), or the numbers that the caller gave."""

    ignored: Ignored = Ignored()

    origin: str = ""
    """Where the samples come from, for messages."""

    block_bytes: int = 0
    """The typical size of one of `blocks`."""

    lookahead: int = 0
    """About how many samples ahead of `locate` the loader calls `prefetch`. With 0 it never does."""

    has_boxes: bool = False
    """Whether this is a detection set. Its `labels` are then all -1: each box has its own, in `annotations`."""

    label_faults: Sequence[tuple[str, str]] = ()
    """The place and kind of each label that opening left out, such as one without a photo."""

    masks: Masks | None = None
    """In a segmentation set, the path of each sample's mask, or its array."""

    _annotations: Annotations | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """The (height, width, channels) of every sample, where that is known without reading them."""
        return None

    @abstractmethod
    def key(self, index: int) -> str:
        """The name by which a user finds the sample: for a file, its path."""

    @abstractmethod
    def locate(self, indices: NDArray[np.int64]) -> Stored:
        """Where the samples are stored. The loader's threads call this under the GIL, so keep it vectorised.

        It blocks until the bytes are there, whether or not they were announced through `prefetch`.
        """

    def backing(self, indices: NDArray[np.int64]) -> Backing:
        """What `locate` reads or maps by itself for these samples, so that a slow disk can be asked for it earlier."""
        return []

    def annotations(self, indices: NDArray[np.int64]) -> Annotations | None:
        """The samples' boxes, in a detection set. No image is read."""
        return None if self._annotations is None else self._annotations.take(indices)

    def set_boxes(self, annotations: Annotations, classes: list[str], faults: Sequence[tuple[str, str]]) -> None:
        """Make this a detection set, while it is being opened."""
        self.has_boxes, self._annotations, self.label_faults = True, annotations, faults
        self.classes, self.labels = classes, np.full(len(annotations), NO_LABEL, np.int64)

    def blocks(self) -> NDArray[np.int64] | None:
        """For each sample, the number of the block that is cheap to read as a whole; None if random access is cheap.

        The numbers are 0 or more, and rise in the order of storage. When the loader shuffles, it looks far enough
        ahead that a block, once announced, has an announced sample left until the rank is done with it.
        """
        return None

    def prefetch(self, indices: NDArray[np.int64]) -> None:  # noqa: B027
        """Announce samples in the order in which they will be wanted. This never blocks or raises.

        Each announcement is later ended by one `locate` or one `release`. A sample may have several at a time.
        """

    def release(self, indices: NDArray[np.int64]) -> None:  # noqa: B027
        """Give up one announcement of each of these samples. This never blocks or raises."""

    def sample(self, index: int) -> Sample:
        """The sample at an index that is known to be in range."""
        if (annotations := self.annotations(np.array([index], np.int64))) is not None:
            return Sample(self.key(index), annotations.labels, partial(self._upright_boxes, index, annotations))
        label = self.labels[index]
        return Sample(self.key(index), label.copy() if label.ndim else label.item())

    def frame(self, index: int) -> tuple[int, int, int]:
        """A sample's upright height and width, and its EXIF orientation. This reads its file."""
        return frame_of(self.locate(np.array([index], np.int64)))

    def _upright_boxes(self, index: int, annotations: Annotations) -> NDArray[np.float64]:
        if not len(annotations.labels):
            return np.zeros((0, 4))
        try:
            frame = self.frame(index)
        except DecodeError as error:
            raise DecodeError(f"{self.key(index)} {error}.") from None
        return annotations.place_one(frame, self.key(index))

    def digest(self, indices: NDArray[np.int64]) -> bytes:
        """A hash that changes when one of these images does. Override it where `locate` is dear."""
        return digest_samples(self.locate, indices, self.image_shape)

    def fingerprint(self) -> str:
        """A hash of the samples as they are now, with their order and labels. Files are not read, arrays are."""
        digest = hashlib.sha256(self.digest(np.arange(len(self), dtype=np.int64)))
        digest.update(repr((self.classes, self.labels.dtype.str, self.labels.shape)).encode())
        digest.update(self.labels.tobytes())
        if (annotations := self.annotations(np.arange(len(self), dtype=np.int64))) is not None:
            digest.update(annotations.digest())
        return digest.hexdigest()

    def split(self, validation: float = 0.2, *, seed: int = 0) -> tuple[Source, Source]:
        """The training and validation parts. Every class gives the same share, and keeps a sample for training.

        `validation` is a share below 1, or a number of samples.
        """
        groups = self.labels if are_class_numbers(self.labels) else np.zeros(len(self), np.int64)
        chosen = choose_validation(groups, validation, seed)
        return self[~chosen], self[chosen]

    def __iter__(self) -> Iterator[Sample]:
        return map(self.sample, range(len(self)))

    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Source: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: SupportsIndex) -> Sample: ...
    def __getitem__(self, index: Any) -> Sample | Source:
        """One sample for a number; a subset for a slice, a list of indices or a mask."""
        if isinstance(index, slice):
            return self._taken(np.arange(*index.indices(len(self)), dtype=np.int64))
        indices = np.asarray(index)
        if indices.dtype == bool and indices.ndim == 1:
            if len(indices) != len(self):
                raise IndexError(f"The mask has {len(indices):,} entries for {counted(len(self), 'sample')}.")
            return self._taken(np.flatnonzero(indices))
        if indices.ndim > 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise TypeError(f"Index a source with a whole number, a list of them, a slice or a mask, not {index!r:.80}")
        outside = indices[(indices < -len(self)) | (indices >= len(self))]
        if outside.size:
            raise IndexError(f"There is no sample {outside[0]} among {len(self):,}.")
        if indices.ndim == 0:
            return self.sample(operator.index(index) % len(self))
        return self._taken(indices.astype(np.int64) % max(len(self), 1))

    def _taken(self, indices: NDArray[np.int64]) -> Source:
        subset = self._subset(indices)
        subset.masks = self.masks and self.masks.take(indices)
        return subset

    def _subset(self, indices: NDArray[np.int64]) -> Source:
        return Subset(self, indices)

    def __repr__(self) -> str:
        if self.has_boxes:
            named = f" of {counted(len(self.classes), 'class', 'classes')} ({some(self.classes)})"
            labels = f"with boxes{named if self.classes else ''}"
        elif self.labels.ndim > 1:
            labels = f"labels of shape {self.labels.shape[1:]}"
        elif (self.labels == NO_LABEL).all():
            labels = "no labels"
        elif self.classes:
            labels = f"{counted(len(self.classes), 'class', 'classes')} ({some(self.classes)})"
        else:
            labels = f"labels from {self.labels.min()} to {self.labels.max()}"
        shape = " of {}×{}×{}".format(*self.image_shape) if self.image_shape else ""
        origin = f" from {self.origin}" if self.origin else ""
        return f"<Source: {counted(len(self), 'image')}{shape}{origin}, {labels}{', with masks' if self.masks else ''}>"


class Subset(Source):
    """Some samples of another source, in any order, with its class numbering."""

    def __init__(self, whole: Source, indices: NDArray[np.int64]) -> None:
        self.whole, self.indices = whole, indices
        self.classes, self.labels = list(whole.classes), whole.labels[indices]
        self.ignored, self.origin, self.has_boxes = whole.ignored, whole.origin, whole.has_boxes
        self.label_faults, self.masks = whole.label_faults, whole.masks and whole.masks.take(indices)
        self.block_bytes, self.lookahead = whole.block_bytes, whole.lookahead

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        return self.whole.image_shape

    def key(self, index: int) -> str:
        return self.whole.key(int(self.indices[index]))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self.whole.locate(self.indices[indices])

    def backing(self, indices: NDArray[np.int64]) -> Backing:
        return self.whole.backing(self.indices[indices])

    def annotations(self, indices: NDArray[np.int64]) -> Annotations | None:
        return self.whole.annotations(self.indices[indices])

    def blocks(self) -> NDArray[np.int64] | None:
        blocks = self.whole.blocks()
        return None if blocks is None else blocks[self.indices]

    def prefetch(self, indices: NDArray[np.int64]) -> None:
        self.whole.prefetch(self.indices[indices])

    def release(self, indices: NDArray[np.int64]) -> None:
        self.whole.release(self.indices[indices])

    def digest(self, indices: NDArray[np.int64]) -> bytes:
        return self.whole.digest(self.indices[indices])

    def _subset(self, indices: NDArray[np.int64]) -> Source:
        return Subset(self.whole, self.indices[indices])
