"""Boxes, and how they follow a plan. Coordinates are continuous pixels: an image spans 0 to its width."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe.passes import Pairs

Floats = NDArray[np.float64]
SLIVER = 0.01  # pixels. Less is what rounding in a label file leaves of a box that only touches a crop.


def warped(corners: Floats, warps: Floats) -> Floats:
    """The boxes around (n, 4) boxes that went through (n or 1, 2, 3) matrices."""
    xy = corners[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ warps[:, :, :2].transpose(0, 2, 1) + warps[:, None, :, 2]
    return np.concatenate((xy.min(axis=1), xy.max(axis=1)), axis=1)


@dataclass(frozen=True, slots=True)
class Move:
    """What a geometric step did to each image: (y, x) became (y, x) · scale + shift, or went through `warp`."""

    size: Pairs  # afterwards
    scale: Any = 1.0
    shift: Any = 0.0
    warp: Floats | None = None  # (samples, 2, 3), on (x, y, 1)
    cuts: bool = False  # whether something may now lie outside

    def matrices(self) -> Floats:
        """(samples, 3, 3), on (x, y, 1)."""
        matrices = np.tile(np.eye(3), (len(self.size), 1, 1))
        if self.warp is None:
            matrices[:, (1, 0), (1, 0)], matrices[:, 1::-1, 2] = self.scale, self.shift
        else:
            matrices[:, :2] = self.warp
        return matrices


@dataclass(frozen=True, slots=True)
class Boxes:
    """The boxes of several images, in the order of the images."""

    corners: Floats  # (boxes, 4): x1, y1, x2, y2
    owners: NDArray[np.int64]  # each box's image
    origins: NDArray[np.int64]  # a number that stays with each box, to find its label by

    @classmethod
    def around(cls, size: Pairs) -> Boxes:
        """One box for each image, around all of it."""
        corners, each = np.zeros((len(size), 4)), np.arange(len(size))
        corners[:, 2:] = size[:, ::-1]
        return cls(corners, each, each)

    def only(self, kept: Any) -> Boxes:
        return self if kept.all() else Boxes(self.corners[kept], self.owners[kept], self.origins[kept])

    def clipped(self, size: Pairs) -> Boxes:
        """Without what lies outside the images, and without the boxes of which nothing is left."""
        corners = np.minimum(np.maximum(self.corners.reshape(-1, 2, 2), 0), size[self.owners, None, ::-1])
        is_left = (corners[:, 1] - corners[:, 0] > SLIVER).all(axis=1)
        return Boxes(corners.reshape(-1, 4), self.owners, self.origins).only(is_left)

    def moved(self, move: Move) -> Boxes:
        if move.warp is None:
            points = self.corners.reshape(-1, 2, 2) * self._each(move.scale) + self._each(move.shift)
            points.sort(axis=1)
        else:
            points = warped(self.corners, move.warp[self.owners])
        boxes = Boxes(points.reshape(-1, 4), self.owners, self.origins)
        return boxes.clipped(move.size) if move.cuts else boxes

    def _each(self, pairs: Any) -> Any:
        dimensions = np.ndim(pairs)
        return pairs if dimensions == 0 else pairs[::-1] if dimensions == 1 else pairs[self.owners, None, ::-1]
