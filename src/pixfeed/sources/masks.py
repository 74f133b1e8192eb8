"""Where the segmentation masks of many samples are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.annotations import starts_of

IGNORE = 255  # as in VOC, Cityscapes and most losses' settings
MAX_VALUE = 1 << 24  # float32, in which masks beyond 8 bits are moved, holds every whole number up to it


@dataclass(frozen=True, slots=True, eq=False)
class Masks:
    """A sequence of paths and (H, W) arrays."""

    parts: tuple[Any, ...]  # sequences of those, which are numbered one after another
    order: NDArray[np.int64]  # each sample's number
    ignore: int = IGNORE
    dtype: str = "int64"

    @classmethod
    def of(cls, items: Any, ignore: int, dtype: str) -> Masks:
        return cls((items,), np.arange(len(items)), ignore, dtype)

    @classmethod
    def join(cls, joined: Sequence[Masks | None]) -> Masks | None:
        if not (all_masks := [masks for masks in joined if masks is not None]):
            return None
        if len(all_masks) < len(joined) or len({(masks.ignore, masks.dtype) for masks in all_masks}) > 1:
            raise DataError("Cannot join these sources: open all of them with masks=, and one ignore and mask_dtype.")
        firsts = starts_of([sum(map(len, masks.parts)) for masks in all_masks])
        order = np.concatenate([masks.order + first for masks, first in zip(all_masks, firsts, strict=False)])
        return replace(all_masks[0], parts=tuple(part for masks in all_masks for part in masks.parts), order=order)

    def take(self, indices: NDArray[np.int64]) -> Masks:
        return replace(self, order=self.order[indices])

    def __getitem__(self, index: int) -> Any:
        number = int(self.order[index])
        for part in self.parts:
            if number < len(part):
                break
            number -= len(part)
        return part[number]


def array_fault(mask: NDArray[Any]) -> str | None:
    """Why an array is no mask."""
    if mask.ndim != 2 or not mask.size:
        return f"has the shape {mask.shape}, but a mask is (H, W)"
    if mask.dtype.kind not in "biu":
        return f"holds {mask.dtype}, but a mask holds class numbers. Convert it with astype"
    return None
