"""What a loader hands out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.detection import DetectionMethods, by_image
from pixfeed.loader.padding import size_axes
from pixfeed.rendering.tracking import Tracked


@dataclass(slots=True, eq=False)
class Batch(DetectionMethods):
    """Unpacks to `(images, labels)`. Its arrays are the caller's: pixfeed never touches them again."""

    images: Any
    """One array or, for a recipe with views, a list with one for each."""
    labels: Any
    """One row for each sample or, for a detection set, a list with each image's (n,) classes."""
    indices: NDArray[np.int64]
    """Each sample's index in the source."""
    valid: NDArray[np.bool_]
    """False for the repeats that give every rank as many steps."""
    sizes: NDArray[np.int64]
    """(images, 2): each one's height and width, without the loader's `pad`. With views, the first one's."""
    layout: str
    boxes: Any = None
    """For a detection set, a list with each image's float32 (n, 4) corners in output pixels: x1, y1, x2, y2."""
    masks: Any = None
    """For a segmentation set, (images, height, width) class numbers."""
    _tracked: Tracked | None = field(default=None, init=False, repr=False)  # Lightning leaves such a field alone.

    def _set_boxes(self, tracked: Tracked) -> None:
        """Make this a batch of a detection set, while it is being put together."""
        self._tracked, annotations = tracked, tracked.annotations
        self.boxes, self.labels = by_image(annotations.corners, tracked), by_image(annotations.labels, tracked)

    def _views(self) -> list[NDArray[Any]]:
        return self.images if isinstance(self.images, list) else [self.images]

    def to(self, device: Any, non_blocking: bool = False) -> Batch:
        """This batch as PyTorch tensors on `device`. Lightning and Accelerate move batches through it."""
        from pixfeed.loader.tensors import moved

        return moved(self, device, non_blocking)

    @property
    def pixel_mask(self) -> NDArray[np.bool_]:
        """(images, height, width): False where the loader's `pad` added a pixel."""
        mask = np.zeros((len(self.sizes), *self._views()[0].shape[1:][size_axes(self.layout)]), bool)
        for own, (height, width) in zip(mask, self.sizes.tolist(), strict=True):
            own[:height, :width] = True
        return mask

    def __iter__(self) -> Iterator[Any]:
        return iter((self.images, self.labels))

    def __getitem__(self, index: int) -> Any:
        return (self.images, self.labels)[index]


Step = tuple[list[Batch], int]
"""A batch and the position after it. It is popped from its list, since a name would keep its memory from the pool."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A sample that `on_error="skip"` left out."""

    index: int
    key: str
    reason: str

    def __str__(self) -> str:
        return f"{self.key} {self.reason}"
