"""What a batch of a detection set tells beyond its boxes and labels."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.box_formats import corners_of, on_source, written
from pixfeed.rendering.tracking import Tracked


def by_image(values: NDArray[Any], tracked: Tracked) -> list[NDArray[Any]]:
    return [values[start:stop] for start, stop in pairwise(tracked.annotations.starts.tolist())]


class DetectionMethods:
    """Part of `Batch`. A `format` is "xyxy", "xywh" or "cxcywh". `normalized` boxes are fractions of `sizes`."""

    __slots__ = ()
    sizes: NDArray[np.int64]
    _tracked: Tracked | None

    @property
    def _found(self) -> Tracked:
        if self._tracked is None:
            raise AttributeError("Only the batches of a detection set have boxes. Open YOLO, COCO or VOC data")
        return self._tracked

    @property
    def image_ids(self) -> NDArray[Any]:
        """Each image's id in its annotation: numbers, or names."""
        return self._found.annotations.image_ids

    @property
    def source_sizes(self) -> NDArray[np.int64]:
        """(images, 2): each one's height and width before the recipe."""
        return self._found.source_sizes

    @property
    def matrices(self) -> NDArray[np.float64]:
        """(images, 3, 3): each takes a point (x, y, 1) of the source image to the result, as for keypoints."""
        return self._found.matrices

    @property
    def content(self) -> NDArray[np.float32]:
        """(images, 4): the corners of what is picture, and not the recipe's padding."""
        return self._found.content

    @property
    def extras(self) -> dict[str, list[NDArray[Any]]]:
        """Whatever else the format says of each box, by name and then by image."""
        return {name: by_image(values, self._found) for name, values in self._found.annotations.extras.items()}

    @property
    def category_ids(self) -> list[NDArray[Any]]:
        """Each box's class as the annotation numbers it. COCO's have gaps, and `labels` has none."""
        annotations = self._found.annotations
        return by_image(annotations.extras.get("category_ids", annotations.labels), self._found)

    @property
    def crowd(self) -> list[NDArray[np.bool_]]:
        return self._flags("crowd")

    @property
    def difficult(self) -> list[NDArray[np.bool_]]:
        return self._flags("difficult")

    def _flags(self, name: str) -> list[NDArray[np.bool_]]:
        annotations = self._found.annotations
        return by_image(annotations.extras.get(name, np.zeros(len(annotations.labels), bool)), self._found)

    def _written(self, format: str, normalized: bool) -> NDArray[np.float32]:
        annotations = self._found.annotations
        sizes = self.sizes[annotations.owners] if arguments.flag("normalized", normalized) else None
        return written(annotations.corners, format, sizes)

    def boxes_as(self, format: str, *, normalized: bool = False) -> list[NDArray[np.float32]]:
        """`boxes` in another format. DETR wants "cxcywh", normalized."""
        return by_image(self._written(format, normalized), self._found)

    def flat_boxes(self, format: str = "xyxy", *, normalized: bool = False) -> NDArray[np.float32]:
        """(boxes, 6): the image's place in the batch, the label and the box. YOLO wants "cxcywh", normalized."""
        annotations = self._found.annotations
        columns = (annotations.owners[:, None], annotations.labels[:, None], self._written(format, normalized))
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def padded_boxes(
        self, format: str = "xyxy", *, normalized: bool = False, count: int | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """(images, count, 4) boxes, padded with 0, and their labels, padded with -1. By default they just fit."""
        annotations = self._found.annotations
        most = int(annotations.counts.max())
        count = most if count is None else arguments.whole_number("count", count, 0)
        if count < most:
            raise ValueError(f"An image of this batch has {most} boxes, and count is {count}. Give a larger count")
        is_box = np.arange(count) < annotations.counts[:, None]
        boxes, labels = np.zeros((*is_box.shape, 4), np.float32), np.full(is_box.shape, -1, np.int64)
        boxes[is_box], labels[is_box] = self._written(format, normalized), annotations.labels
        return boxes, labels

    def to_source(
        self, boxes: Any, format: str = "xyxy", *, normalized: bool = False, to: str = "xyxy"
    ) -> list[NDArray[np.float32]]:
        """Map each image's (n, 4) predictions onto its source image: in pixels, clipped, and in the format `to`."""
        found, normalized = self._found, arguments.flag("normalized", normalized)
        if len(boxes) != len(found.matrices):
            raise ValueError(f"Give boxes for each of the batch's {len(found.matrices)} images, got {len(boxes)}")
        return [
            written(on_source(corners_of(own, format, size if normalized else None), matrix, source_size), to)
            for own, size, matrix, source_size in zip(
                boxes, self.sizes, found.matrices, found.source_sizes, strict=True
            )
        ]
