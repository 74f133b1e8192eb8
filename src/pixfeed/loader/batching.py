"""Makes batches of the rows of a rendered block."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.loader.batch import Batch
from pixfeed.loader.failures import OnFailure, report
from pixfeed.loader.order import Order
from pixfeed.loader.padding import batch_of_masks, padded, size_axes
from pixfeed.sources import Source

if TYPE_CHECKING:
    from pixfeed.loader.chunks import Block


@dataclass(frozen=True, slots=True)
class Batcher:
    data: Source
    layout: str
    shape: tuple[int, ...] | None  # of every result, if that is known
    pad: int  # what the sides are multiples of, or 0

    def batches(self, block: Block, order: Order, start: int, stop: int, on_failure: OnFailure) -> list[Batch]:
        """One batch, or none if all of it is skipped."""
        rows: Any = slice(start - block.start, stop - block.start)
        if block.failures and (failed := [row for row in range(rows.start, rows.stop) if row in block.failures]):
            for row in failed:
                report(self.data, int(block.indices[row]), block.failures[row], on_failure)
            if not len(rows := np.setdiff1d(np.arange(rows.start, rows.stop), failed)):
                return []
        numbers, indices, labels, valid, sizes = block.columns = block.columns or self._columns(block, order)
        indices, sizes, layout = indices[rows], sizes[rows], self.layout
        if self.shape:
            images = block.images[rows]
        else:
            images, room, axes = list(map(block.images.pop, numbers[rows].tolist())), block.room, size_axes(layout)
            if room is not None and all(image.base is room.base for image in images):
                images, sizes[:] = room[rows], room.shape[1:][axes]
            else:
                sizes[:] = [image.shape[axes] for image in images]
                images = images if self.pad else self._stacked(images, indices)
        if self.pad:
            images = padded(images, layout, self.pad)
        labels = block.mixed.labels.pop(start - block.start) if block.mixed else labels[rows]
        batch = Batch(images, labels, indices, valid[rows], sizes, layout)
        if block.tracker and block.tracker.reports:
            batch._set_boxes(block.tracker.result(numbers[rows]))
        if block.tracker and (masks := block.tracker.masks):
            batch.masks = batch_of_masks(masks.take(rows), self.pad, masks.masks.ignore)
        return [batch]

    def _columns(self, block: Block, order: Order) -> tuple[NDArray[Any], ...]:
        """Made once for all of a block's batches, which may be tiny. Each batch gets its own rows of them."""
        count = len(block.indices)
        sizes = np.full((count, 2), self.shape[size_axes(self.layout)] if self.shape else 0, np.int64)
        valid = order.valid(block.start, block.start + count)
        return np.arange(count), block.indices.copy(), self.data.labels[block.indices], valid, sizes

    def _stacked(self, images: list[Any], indices: Any) -> Any:
        for image, index in zip(images, indices.tolist(), strict=True):
            if image.shape != images[0].shape:
                raise DataError(
                    f"{self.data.key(int(indices[0]))} gives the shape {images[0].shape} and {self.data.key(index)} "
                    f"gives {image.shape}, so they cannot share a batch. Add a crop, Resize((h, w)) or Letterbox, "
                    "or pass pad=True"
                )
        return images[0][None] if len(images) == 1 else np.stack(images)
