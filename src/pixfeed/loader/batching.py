"""Makes batches of the rows of a rendered block."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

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
        valid = order.valid(start, stop)
        rows: Any = slice(start - block.start, stop - block.start)
        if block.failures and (failed := [row for row in range(rows.start, rows.stop) if row in block.failures]):
            for row in failed:
                report(self.data, int(block.indices[row]), block.failures[row], on_failure)
            kept = np.setdiff1d(np.arange(rows.start, rows.stop), failed)
            rows, valid = kept, valid[kept - rows.start]
            if not len(kept):
                return []
        indices = block.indices[rows].copy()
        layout, sizes = self.layout, np.empty((len(indices), 2), np.int64)
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        if self.shape:
            images, sizes[:] = block.images[rows], self.shape[size_axes(layout)]
        else:
            images = [block.images.pop(row) for row in numbers.tolist()]
            sizes[:] = [image.shape[size_axes(layout)] for image in images]
        if self.pad:
            images = padded(images, layout, self.pad)
        elif not self.shape:
            images = self._stacked(images, indices)
        labels = block.mixed.labels.pop(start - block.start) if block.mixed else self.data.labels[indices]
        batch = Batch(images, labels, indices, valid, sizes, layout)
        if block.tracker and block.tracker.reports:
            batch._set_boxes(block.tracker.result(numbers))
        if block.tracker and (masks := block.tracker.masks):
            batch.masks = batch_of_masks(masks.take(rows), self.pad, masks.masks.ignore)
        return [batch]

    def _stacked(self, images: list[Any], indices: Any) -> Any:
        for image, index in zip(images, indices.tolist(), strict=True):
            if image.shape != images[0].shape:
                raise DataError(
                    f"{self.data.key(int(indices[0]))} gives the shape {images[0].shape} and {self.data.key(index)} "
                    f"gives {image.shape}, so they cannot share a batch. Add a crop, Resize((h, w)) or Letterbox, "
                    "or pass pad=True"
                )
        return images[0][None] if len(images) == 1 else np.stack(images)
