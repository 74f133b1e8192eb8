"""Takes segmentation masks through the geometry of their images' plans."""

import copy
import os
from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.kernels.augmenting.operations import WARP_NEAREST
from pixfeed.recipe.augmenting.warps import backward
from pixfeed.recipe.passes import Operation, Pairs, Pass
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.huge import HUGE_PIXELS
from pixfeed.rendering.passes import rasters_of, run_passes
from pixfeed.rendering.sinks import Rows
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources.contents import read_range
from pixfeed.sources.masks import MAX_VALUE, Masks
from pixfeed.sources.stored import FileRanges

# By whether in floats.
_RECIPES = {False: BaseRecipe(dtype="uint8", channels="gray"), True: BaseRecipe(channels="gray")}


class MaskTracker:
    """Threads may share it, on different rows.

    `results` is `out`, with a row for each mask, or else a dict. `as_rendered` leaves them uint8 or float32.
    """

    def __init__(self, masks: Masks, exif: bool, out: NDArray[Any] | None = None, as_rendered: bool = False) -> None:
        self.masks, self._exif, self._as_rendered = masks, exif, as_rendered
        self.results: Any = {} if out is None else out

    def keep(self, row: int, mask: NDArray[Any]) -> None:
        is_own = isinstance(self.results, dict) and not self._as_rendered
        self.results[row] = mask.astype(self.masks.dtype, copy=False) if is_own else mask

    def take(self, rows: Any) -> Any:
        """The results of a slice or an array of rows, once: as one array if their size was known, or else a list."""
        if not isinstance(self.results, dict):
            return self.results[rows]
        return [self.results.pop(row) for row in np.arange(len(self.masks.order))[rows].tolist()]

    def follow(
        self, rows: Rows, left_out: Container[int], plan: Plan, sizes: Pairs, turns: Rows, workspace: Workspace
    ) -> dict[int, str]:
        """The photos have these `sizes`, unshrunk, and EXIF orientations. Return what is wrong, by position."""
        faults, arrays, orientations = {}, [], np.ones(len(rows), np.int64)
        for i, (row, size, planned) in enumerate(zip(rows.tolist(), sizes, plan.source_size, strict=True)):
            mask = np.broadcast_to(np.uint8(0), planned)
            if i not in left_out:
                try:
                    mask, orientations[i] = self._fitted(row, size, int(turns[i]))
                    mask = _shrunk(mask, planned[::-1] if orientations[i] > 4 else planned)
                except DecodeError as error:
                    name = f"the mask {item}, which" if isinstance(item := self.masks[row], str) else "a mask that"
                    faults[i] = f"has {name} {error}"
            arrays.append(mask[..., None])
        ignore = self.masks.ignore
        floats = not 0 <= ignore <= 255 or any(array.dtype != np.uint8 for array in arrays)
        arrays = [array.astype(np.float32, copy=False) for array in arrays] if floats else arrays
        images = rasters_of(arrays)
        images["orientation"] = orientations
        results = [np.empty(size, arrays[0].dtype) for size in plan.size.tolist()]
        out = [result.ctypes.data for result in results]
        run_passes(_geometry(plan, ignore), _RECIPES[floats], images, floats, out, False, workspace)
        for i, (row, result) in enumerate(zip(rows.tolist(), results, strict=True)):
            if i not in left_out and i not in faults:
                self.keep(row, result)
        return faults

    def _fitted(self, row: int, size: Pairs, turn: int) -> tuple[NDArray[Any], int]:
        """A mask, and the orientation that lays it on its photo."""
        mask, orientation = _read(item) if isinstance(item := self.masks[row], str) else (item, 1)
        orientation = orientation if self._exif else 1
        wanted, found = tuple(size.tolist()), mask.shape[::-1] if orientation > 4 else mask.shape
        if self._exif and orientation == 1 and turn > 4 and wanted != found == wanted[::-1]:
            orientation = turn  # It was drawn on the photo as that is stored.
        elif found != wanted:
            sizes = "is {} high and {} wide, while the image is {} high and {} wide".format(*found, *wanted)
            raise DecodeError(f"{sizes}. Give both one size")
        if mask.dtype not in (np.uint8, np.bool_):
            low, high, room = int(mask.min()), int(mask.max()), np.iinfo(self.masks.dtype)
            if low < max(room.min, -MAX_VALUE) or high > min(room.max, MAX_VALUE):
                limit = f"±{MAX_VALUE:,}" if room.max > MAX_VALUE else f"mask_dtype={self.masks.dtype!r}"
                raise DecodeError(f"has values from {low:,} to {high:,}, beyond {limit}. Renumber its classes")
            return mask.astype(np.uint8 if low >= 0 and high <= 255 else np.float32), orientation
        return mask.astype(np.uint8, copy=False), orientation


def _read(path: str) -> tuple[NDArray[Any], int]:
    from pixfeed.decoding.masks import decode_mask
    from pixfeed.decoding.png_masks import decode_png_mask

    data = read_range(FileRanges(np.frombuffer(os.fsencode(path) + b"\0", np.uint8), np.zeros(1, np.int64)), 0)
    if isinstance(data, DecodeError):
        raise data
    return decode_png_mask(data, HUGE_PIXELS) or decode_mask(data)


def _shrunk(mask: NDArray[Any], size: Pairs) -> NDArray[Any]:
    """For the smaller copy of a photo that a cache holds."""
    for axis, (before, after) in enumerate(zip(mask.shape, size.tolist(), strict=True)):
        if before != after:
            mask = mask.take((2 * np.arange(after) + 1) * before // (2 * after), axis)
    return mask


def _geometry(plan: Plan, ignore: int) -> Plan:
    """What the plan does to the places of pixels, with nearest sampling and `ignore` as every fill."""
    moves, size, fill = Plan(plan.source_size, "gray", 1), plan.source_size, np.array([ignore], np.float32)
    moves.passes = []
    for original in plan.passes:
        view = copy.copy(original)
        view.affine, view.pads_last, view.edits = None, False, []
        view.resampling = view.resampling and ("nearest", True)  # Pillow's, which shifts nothing
        view.padding = view.padding and (view.padding[0], (ignore,))
        is_idle, size = bool((view.views() == Pass(size).views()).all()), view.size
        for edit in original.edits:
            if edit.warp is not None:
                is_moved = (edit.warp != np.eye(2, 3)).any(axis=(1, 2)) | (edit.size != size).any(axis=1)
                with np.errstate(all="ignore"):  # A warp that folds an image flat leaves only the fill.
                    values = np.nan_to_num(backward(edit.warp), nan=-1, posinf=-1, neginf=-1)
                view.edits.append(Operation(WARP_NEAREST * is_moved, values, fill, size := edit.size))
        if view.edits or not is_idle:
            moves.passes.append(view)
    if not moves.passes or moves.passes[-1].edits:
        moves.passes.append(Pass(size))
    return moves
