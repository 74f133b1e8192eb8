"""Several sources as one."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.spelling import composed
from pixfeed.sources.annotations import Annotations
from pixfeed.sources.base import Source
from pixfeed.sources.labels import NO_LABEL, Labelling, name_numbers, number_classes
from pixfeed.sources.masks import Masks
from pixfeed.sources.stored import Backing, Stored, combined
from pixfeed.sources.wording import some


class Joined(Source):
    """One source after another, with classes matched by name."""

    def __init__(self, parts: Sequence[Source], classes: list[str] | None = None) -> None:
        self.parts = list(parts)
        self.starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)
        self.classes, self.labels = _join_labels(parts, classes)
        self.masks = Masks.join([part.masks for part in parts])
        if any(part.has_boxes for part in parts):
            boxes = Annotations.join([_boxes(part, self.classes) for part in parts])
            self.set_boxes(boxes, self.classes, [fault for part in parts for fault in part.label_faults])
        self.origin = parts[0].origin if len(parts) == 1 else f"{len(parts):,} sources"
        for part in parts:
            self.ignored = self.ignored.plus(part.ignored.count, part.ignored.paths)
        self.block_bytes = max(part.block_bytes for part in parts)
        self.lookahead = max(part.lookahead for part in parts)
        shapes = {part.image_shape for part in parts}
        self._image_shape = shapes.pop() if len(shapes) == 1 else None

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        return self._image_shape

    def key(self, index: int) -> str:
        part, _, own = next(self.by_part(np.array([range(len(self))[index]])))
        return part.key(int(own[0]))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        pieces: list[tuple[NDArray[np.int64], Stored]] = []
        for part, positions, own in self.by_part(indices):
            stored = part.locate(own)
            if len(positions) == len(indices):
                return stored
            pieces.append((positions, stored))
        return combined(pieces)

    def backing(self, indices: NDArray[np.int64]) -> Backing:
        return [(rows[at], ranges) for part, rows, own in self.by_part(indices) for at, ranges in part.backing(own)]

    def blocks(self) -> NDArray[np.int64] | None:
        own_blocks = [part.blocks() for part in self.parts]
        if all(blocks is None for blocks in own_blocks):
            return None
        joined, first = [], 0
        for part, blocks in zip(self.parts, own_blocks, strict=True):
            # Where random access is cheap, each sample is a block.
            joined.append(first + (np.arange(len(part), dtype=np.int64) if blocks is None else blocks))
            first = int(joined[-1].max(initial=first - 1)) + 1
        return np.concatenate(joined)

    def prefetch(self, indices: NDArray[np.int64]) -> None:
        for part, _, own in self.by_part(indices):
            if part.lookahead:
                part.prefetch(own)

    def release(self, indices: NDArray[np.int64]) -> None:
        for part, _, own in self.by_part(indices):
            if part.lookahead:
                part.release(own)

    def digest(self, indices: NDArray[np.int64]) -> bytes:
        digest = hashlib.sha256()
        for part, positions, own in self.by_part(indices):
            digest.update(positions.tobytes() + part.digest(own))
        return digest.digest()

    def by_part(self, indices: NDArray[np.int64]) -> Iterator[tuple[Source, NDArray[np.int64], NDArray[np.int64]]]:
        """Each part that is asked for, with its samples' positions in the request and their indices in the part."""
        owners = np.searchsorted(self.starts, indices, side="right") - 1
        for owner in np.unique(owners).tolist():
            positions = np.flatnonzero(owners == owner)
            yield self.parts[owner], positions, indices[positions] - self.starts[owner]


def _join_labels(parts: Sequence[Source], classes: list[str] | None) -> Labelling:
    for part in parts:
        if part.labels.shape[1:] != parts[0].labels.shape[1:]:
            raise DataError(f"Cannot join {parts[0]} and {part}: their labels differ in shape.")
    if any(part.labels.dtype.kind == "f" for part in parts):
        return _join_values(parts, classes)
    named = [part for part in parts if part.classes]
    if classes is None:
        if named and (numbered := [part for part in parts if not part.classes and not _is_unlabelled(part)]):
            raise DataError(
                f"Cannot join by class name: {named[0]} has names and {numbered[0]} has only numbers. "
                "Open the second with classes=, to name its numbers."
            )
        names = {composed(name) for part in named for name in part.classes}
        classes = next((part.classes for part in named if len(part.classes) == len(names)), sorted(names))
    labels = [
        number_classes(part.classes, part.labels, classes, part.key)[1]
        if part.classes
        else name_numbers(part.labels, classes, part.key)[1]
        for part in parts
    ]
    return list(classes), np.concatenate(labels)


def _join_values(parts: Sequence[Source], classes: list[str] | None) -> Labelling:
    """Labels that are measurements or vectors. Named columns are matched by name."""
    first = parts[0]
    for part in parts:
        if set(part.classes) != set(first.classes) or (part.classes and part.labels.dtype.kind != "f"):
            raise DataError(
                f"Cannot join {first} and {part}: their labels are of different kinds or have different names."
            )
    if not first.classes:
        # Among measurements, -1 would pass for one.
        values = [np.full(p.labels.shape, np.nan) if _is_unlabelled(p) else p.labels for p in parts]
        dtype = np.result_type(*(part.labels for part in parts if part.labels.dtype.kind == "f"))
        return name_numbers(np.concatenate(values, dtype=dtype), classes, lambda index: f"Sample {index}")
    if classes is not None and set(classes) != set(first.classes):
        raise ValueError(f"classes must name the label columns {some(first.classes)}, got {some(classes)}")
    names = classes or first.classes
    return list(names), np.concatenate([p.labels[:, [p.classes.index(name) for name in names]] for p in parts])


def _boxes(part: Source, classes: list[str]) -> Annotations:
    """A part's boxes, numbered as in `classes`. Beside a detection set, images without labels are background."""
    own = part.annotations(np.arange(len(part), dtype=np.int64))
    if own is None:
        if not _is_unlabelled(part):
            raise DataError(
                f"Cannot join {part} to a detection set. To add it as background, open it with labels=False."
            )
        return Annotations.background(len(part))

    def where(box: int) -> str:
        return part.key(int(own.owners[box]))

    if part.classes:
        return replace(own, labels=number_classes(part.classes, own.labels, classes, where)[1])
    return replace(own, labels=name_numbers(own.labels, classes, where)[1])


def _is_unlabelled(part: Source) -> bool:
    return not part.has_boxes and part.labels.dtype.kind == "i" and bool((part.labels == NO_LABEL).all())
