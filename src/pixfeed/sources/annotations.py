"""The boxes of many images in flat arrays, and where they lie once each image's size is known."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError

FRACTIONS, UNDECLARED = 0, -1
"""In place of a declared size: the corners are fractions of the upright picture, or pixels of it."""

# By EXIF orientation, what makes the stored picture upright: first the swap of x and y, then the mirroring of each.
_SWAPS = np.arange(9) > 4
_MIRRORS = np.stack([np.isin(np.arange(9), (2, 3, 6, 7)), np.isin(np.arange(9), (3, 4, 7, 8))], axis=1)


@dataclass(frozen=True, slots=True, eq=False)
class Annotations:
    """The `m` boxes of `n` images. Image `i` has those from `starts[i]` up to `starts[i + 1]`."""

    starts: NDArray[np.int64]  # (n + 1,)
    labels: NDArray[np.int64]  # (m,) class numbers
    corners: NDArray[np.float32]  # (m, 4) x1, y1, x2, y2 as the file means them; `place` makes pixels of them
    declared: NDArray[np.int64]  # (n, 2) the file's height and width, or twice FRACTIONS or UNDECLARED
    image_ids: NDArray[Any]  # (n,) the format's own: int64, or strings
    extras: dict[str, NDArray[Any]] = field(default_factory=dict)  # (m, ...) "category_ids" and what the format adds
    declarers: tuple[str, ...] = ("its annotation",)  # who declared the sizes, for messages
    declared_by: NDArray[np.int32] | None = None  # (n,) places in `declarers`, where there are several

    def __len__(self) -> int:
        return len(self.declared)

    @property
    def counts(self) -> NDArray[np.int64]:
        """How many boxes each image has."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each box's image."""
        return np.arange(len(self), dtype=np.int64).repeat(self.counts)

    def take(self, rows: NDArray[np.int64]) -> Annotations:
        """These images, which count from 0, with copies of their boxes."""
        firsts = self.starts[rows]
        counts = self.starts[rows + 1] - firsts
        boxes = runs(firsts, counts)
        return Annotations(
            starts_of(counts),
            self.labels[boxes],
            self.corners.take(boxes, axis=0),
            self.declared.take(rows, axis=0),
            self.image_ids[rows],
            {name: values[boxes] for name, values in self.extras.items()},
            self.declarers,
            None if self.declared_by is None else self.declared_by[rows],
        )

    def keep(self, mask: NDArray[np.bool_]) -> Annotations:
        """All the images, with only these boxes."""
        extras = {name: values[mask] for name, values in self.extras.items()}
        starts = starts_of(mask)[self.starts]
        return replace(self, starts=starts, labels=self.labels[mask], corners=self.corners[mask], extras=extras)

    def place(
        self, sizes: NDArray[np.int64], orientations: NDArray[Any], upright: bool = True
    ) -> tuple[NDArray[np.float64], dict[int, str]]:
        """The (m, 4) corners in continuous pixels, and by image why its boxes cannot be placed.

        `sizes` are the upright heights and widths, and `orientations` the EXIF's, from 1 to 8. The pixels are those of
        the upright picture, or else of the picture as it is stored. Nothing is clipped.
        """
        corners, faults = self.corners.astype(np.float64), {}
        if not self.declared.any():
            corners *= sizes[:, (1, 0, 1, 0)].repeat(self.counts, axis=0)
        elif (self.declared != sizes).any():
            faults = self._make_upright(corners, sizes, orientations)
        if not upright and (orientations > 1).any():
            owners = self.owners
            corners = _swapped(_mirrored(corners, sizes[owners], orientations[owners]), orientations[owners])
        return corners, faults

    def place_one(self, frame: tuple[int, int, int], name: str) -> NDArray[np.float64]:
        """`place` for a single image of this height, width and orientation. A fault is raised under `name`."""
        corners, faults = self.place(np.array([frame[:2]]), np.array(frame[2:]))
        if faults:
            raise DataError(f"{name} {faults[0]}.")
        return corners

    def _make_upright(
        self, corners: NDArray[np.float64], sizes: NDArray[np.int64], orientations: NDArray[Any]
    ) -> dict[int, str]:
        owners, heights = self.owners, self.declared[:, 0]
        corners *= np.where(heights[:, None] == FRACTIONS, sizes[:, (1, 0, 1, 0)], 1)[owners]
        differs = (heights > 0) & (self.declared != sizes).any(axis=1)
        if not differs.any():
            return {}
        is_unturned = differs & _SWAPS[orientations] & (self.declared == sizes[:, ::-1]).all(axis=1)
        turns = np.where(is_unturned, orientations, 1)[owners]
        corners[:] = _mirrored(_swapped(corners, turns), sizes[owners], turns)
        return {row: self._misfit(row, *sizes[row]) for row in np.flatnonzero(differs & ~is_unturned).tolist()}

    def _misfit(self, row: int, height: int, width: int) -> str:
        declarer = self.declarers[0 if self.declared_by is None else self.declared_by[row]]
        return (
            f"is {height} high and {width} wide, but {declarer} says {self.declared[row, 0]} high and "
            f"{self.declared[row, 1]} wide. Use the photo that was labelled, or correct the size and the boxes"
        )

    def digest(self) -> bytes:
        """A hash of all that a batch can show."""
        digest = hashlib.sha256(ascii((len(self), self.image_ids.tolist(), sorted(self.extras))).encode())
        for values in (
            self.starts,
            self.labels,
            self.corners,
            self.declared,
            *map(self.extras.get, sorted(self.extras)),
        ):
            digest.update(np.ascontiguousarray(values).tobytes())
        return digest.digest()

    @classmethod
    def background(cls, count: int) -> Annotations:
        """Images without boxes."""
        corners, declared = np.zeros((0, 4), np.float32), np.full((count, 2), FRACTIONS, np.int64)
        return cls(np.zeros(count + 1, np.int64), np.zeros(0, np.int64), corners, declared, np.full(count, -1))

    @classmethod
    def join(cls, parts: Sequence[Annotations]) -> Annotations:
        """One after another. An extra that a part lacks is False there, or NaN, or -1."""
        ids = [part.image_ids for part in parts]
        if any(own.dtype.kind != "i" for own in ids):
            ids = [own.astype("T") for own in ids]
        firsts = starts_of([len(part.declarers) for part in parts])
        declared_by = [
            first + (np.zeros(len(part), np.int32) if part.declared_by is None else part.declared_by)
            for first, part in zip(firsts.tolist(), parts, strict=False)
        ]
        return cls(
            starts_of(np.concatenate([part.counts for part in parts])),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.corners for part in parts]),
            np.concatenate([part.declared for part in parts]),
            np.concatenate(ids),
            {name: _joined_extra(parts, name) for name in dict.fromkeys(n for part in parts for n in part.extras)},
            tuple(name for part in parts for name in part.declarers),
            np.concatenate(declared_by),
        )


def starts_of(counts: Sequence[int] | NDArray[Any]) -> NDArray[np.int64]:
    """Where each run starts, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(np.asarray(counts, np.int64), out=starts[1:])
    return starts


def runs(firsts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """`counts[i]` numbers from each `firsts[i]` on."""
    starts = starts_of(counts)
    numbers: NDArray[np.int64] = (firsts - starts[:-1]).repeat(counts) + np.arange(starts[-1])
    return numbers


def _joined_extra(parts: Sequence[Annotations], name: str) -> NDArray[Any]:
    present = [part.extras[name] for part in parts if name in part.extras]
    shape, dtype = max(values.shape[1:] for values in present), np.result_type(*present)
    starts = starts_of([len(part.labels) for part in parts])
    joined = np.full((starts[-1], *shape), {"b": False, "f": np.nan}.get(dtype.kind, -1), dtype)
    for start, part in zip(starts, parts, strict=False):
        if (values := part.extras.get(name)) is not None:
            joined[start:][tuple(map(slice, values.shape))] = values
    return joined


def _swapped(corners: NDArray[np.float64], orientations: NDArray[Any]) -> NDArray[np.float64]:
    return np.where(_SWAPS[orientations, None], corners[:, (1, 0, 3, 2)], corners)


def _mirrored(
    corners: NDArray[np.float64], sizes: NDArray[np.int64], orientations: NDArray[Any]
) -> NDArray[np.float64]:
    mirrors = _MIRRORS[orientations][:, (0, 1, 0, 1)]
    return np.where(mirrors, sizes[:, (1, 0, 1, 0)] - corners[:, (2, 3, 0, 1)], corners)
