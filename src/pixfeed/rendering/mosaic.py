"""Renders what shows of each mosaic's photos, joins them, and takes the result through the recipe's other steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe.mosaic import Mosaic, Tiles, mosaic_of
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.masks import MaskTracker
from pixfeed.rendering.preparing import after_mosaic, channel_count, holds_floats
from pixfeed.rendering.request import Request
from pixfeed.rendering.seek_points import SeekMemory
from pixfeed.rendering.sinks import IntoOwnArrays, Rows
from pixfeed.rendering.tracking import Tracked, Tracker
from pixfeed.sources import Source
from pixfeed.sources.annotations import UNDECLARED, Annotations
from pixfeed.sources.masks import Masks
from pixfeed.sources.stored import FileRanges, Pixels, Stored, combined

ATTEMPTS = 32  # at finding a partner that can be read
Render = Callable[[Request, Stored, Rows], None]  # given the samples' indices too


@dataclass(frozen=True, slots=True)
class _Cut:
    """Tiles that were rendered together."""

    numbers: Rows
    images: list[NDArray[Any]]
    masks: list[NDArray[Any]]
    tracked: Tracked | None

    @classmethod
    def of(cls, request: Request, sink: IntoOwnArrays, numbers: Rows) -> _Cut:
        rows, tracker = [row for row in range(len(numbers)) if row not in request.failures], request.tracker
        masks = [tracker.masks.results[row] for row in rows] if tracker and tracker.masks else []
        tracked = tracker.result(np.array(rows, np.int64)) if tracker else None
        return cls(numbers[rows], [sink.images[row] for row in rows], masks, tracked)


def render_plainly(request: Request, stored: Stored, _: Rows) -> None:
    request.render(stored)


class Mosaics:
    """Threads may share it."""

    def __init__(
        self,
        mosaic: Mosaic,
        recipe: BaseRecipe,
        data: Source,
        render: Render,
        seek_memory: SeekMemory | None,
    ) -> None:
        self._mosaic, self._data, self._render, self._seek_memory = mosaic, data, render, seek_memory
        self._dtype = "float32" if holds_floats(data) else "uint8"
        fill = np.full(channel_count(recipe, data), mosaic.fill, self._dtype)
        self._fill = (fill[::-1] if recipe.channels == "BGR" else fill)[:, None, None]
        self._tile_options: dict[str, Any] = recipe.options() | {"dtype": self._dtype, "layout": "CHW"}
        self._tile_options["channels"] = recipe.channels.replace("BGR", "RGB")
        self._rest = after_mosaic(recipe)

    @classmethod
    def of(
        cls, recipe: BaseRecipe, data: Source, render: Render = render_plainly, seek_memory: SeekMemory | None = None
    ) -> Mosaics | None:
        """None if the recipe has no mosaic. `render` draws the photos."""
        return cls(mosaic, recipe, data, render, seek_memory) if (mosaic := mosaic_of(recipe.steps)) else None

    def render(self, request: Request, stored: Stored, indices: Rows) -> None:
        tiles = self._mosaic.tiles(request.keys)
        cuts = self._cut_all(request, tiles, stored, indices)
        rows = np.array([row for row in range(len(indices)) if row not in request.failures], np.int64)
        if cuts is None or not len(rows):
            return
        count, size = len(indices), self._mosaic.fixed_size
        shape = (count, len(self._fill), *size)
        room = request.workspace.planes(length := math.prod(shape) * self._fill.itemsize)
        canvases = room[:length].view(self._dtype).reshape(shape)
        canvases[:] = self._fill
        _paste(canvases, tiles, cuts, [cut.images for cut in cuts])
        rest = Request(self._rest, request.keys, request.sink, request.workspace, None, request.is_cancelled)
        if (tracker := request.tracker) and cuts[0].tracked:
            masks = tracker.masks and self._joined_masks(tracker.masks, tiles, cuts, count)
            rest.tracker = Tracker(_joined_boxes(tiles, cuts, count), True, tracker.reports, masks=masks)
        rest.render(Pixels(canvases.transpose(0, 2, 3, 1), rows), rows)
        request.failures.update(rest.failures)
        if tracker and rest.tracker and cuts[0].tracked:
            tracker.adopt(rest.tracker, _seen_from_own_photo(rest.tracker.result(np.arange(count)), tiles, cuts[0]))

    def _cut_all(self, request: Request, tiles: Tiles, stored: Stored, indices: Rows) -> list[_Cut] | None:
        """None if cancelled. A partner that fails is replaced, and is reported when its own turn comes."""
        recipe, cuts = BaseRecipe(tiles, **self._tile_options), []
        numbers = np.argsort(tiles.corners > 0, kind="stable")
        for attempt in range(ATTEMPTS + 1):
            samples, corners = tiles.samples[numbers], tiles.corners[numbers]
            partners = self._mosaic.partners(request.keys[samples], corners, attempt, len(self._data))
            chosen = np.where((corners > 0) & (attempt < ATTEMPTS), partners, indices[samples])
            located = self._locate(chosen) if attempt else self._locate_beside(stored, len(indices), chosen)
            done = self._cut(request, recipe, numbers, sink := IntoOwnArrays(recipe), located, chosen)
            if request.is_cancelled():
                return None
            cuts.append(_Cut.of(done, sink, numbers))
            for row, failure in done.failures.items():
                if not corners[row] or attempt == ATTEMPTS:
                    request.failures[int(samples[row])] = failure
            numbers = numbers[[row for row in sorted(done.failures) if samples[row] not in request.failures]]
            if not len(numbers):
                break
        return cuts

    def _locate(self, indices: Rows) -> Stored:
        if self._data.lookahead:
            self._data.prefetch(indices)
        return self._data.locate(indices)

    def _locate_beside(self, stored: Stored, count: int, indices: Rows) -> Stored:
        """The first `count` are `stored` already."""
        if isinstance(stored, FileRanges | Pixels):  # That cost nothing, and in one piece they are planned together.
            return self._locate(indices)
        if count == len(indices):
            return stored
        return combined([(np.arange(count), stored), (np.arange(count, len(indices)), self._locate(indices[count:]))])

    def _cut(
        self, request: Request, recipe: BaseRecipe, numbers: Rows, sink: IntoOwnArrays, stored: Stored, indices: Rows
    ) -> Request:
        slots = self._seek_memory.slots(indices) if self._seek_memory else None
        own = Request(recipe, numbers.astype(np.uint64), sink, request.workspace, slots, request.is_cancelled)
        if request.tracker:
            taken = self._data.masks.take(indices) if request.tracker.masks and self._data.masks else None
            mask_tracker = MaskTracker(taken, recipe.decoding.exif, as_rendered=True) if taken else None
            own.tracker = Tracker.of(self._data, indices, recipe, mask_tracker)
        self._render(own, stored, indices)
        return own

    def _joined_masks(self, tracker: MaskTracker, tiles: Tiles, cuts: list[_Cut], count: int) -> MaskTracker:
        ignore, pieces = tracker.masks.ignore, [cut.masks for cut in cuts]
        is_narrow = 0 <= ignore <= 255 and all(mask.dtype == np.uint8 for masks in pieces for mask in masks)
        canvases = np.full((count, *self._mosaic.fixed_size), ignore, np.uint8 if is_narrow else np.int32)
        _paste(canvases, tiles, cuts, pieces)
        return MaskTracker(Masks.of(canvases, ignore, tracker.masks.dtype), exif=False, as_rendered=True)


def _paste(canvases: NDArray[Any], tiles: Tiles, cuts: list[_Cut], pieces: list[list[NDArray[Any]]]) -> None:
    for cut, own in zip(cuts, pieces, strict=True):
        for number, piece in zip(cut.numbers.tolist(), own, strict=True):
            if tiles.shows[number]:
                (top, left), (height, width) = tiles.places[number].tolist(), piece.shape[-2:]
                canvases[tiles.samples[number], ..., top : top + height, left : left + width] = piece


def _joined_boxes(tiles: Tiles, cuts: list[_Cut], count: int) -> Annotations:
    """Each mosaic's boxes, in its pixels."""
    numbers = np.concatenate([cut.numbers for cut in cuts])
    order = numbers.argsort()
    boxes = Annotations.join([cut.tracked.annotations for cut in cuts if cut.tracked]).take(order)
    firsts = tiles.samples[numbers[order]].searchsorted(np.arange(count + 1))
    corners = boxes.corners + np.tile(tiles.places[numbers[order], ::-1], 2)[boxes.owners].astype(np.float32)
    ids = boxes.image_ids[firsts[:-1].clip(max=len(boxes) - 1)]
    return Annotations(boxes.starts[firsts], boxes.labels, corners, np.full((count, 2), UNDECLARED), ids, boxes.extras)


def _seen_from_own_photo(tracked: Tracked, tiles: Tiles, own: _Cut) -> Tracked:
    """The way back from a mosaic leads to the sample's own photo."""
    if own.tracked is None:
        return tracked
    is_own = tiles.corners[own.numbers] == 0
    rows, placing = tiles.samples[own.numbers[is_own]], own.tracked.matrices[is_own]
    placing[:, :2, 2] += tiles.places[own.numbers[is_own], ::-1]
    sizes, matrices = tracked.source_sizes.copy(), tracked.matrices.copy()
    sizes[rows], matrices[rows] = own.tracked.source_sizes[is_own], matrices[rows] @ placing
    return replace(tracked, source_sizes=sizes, matrices=matrices)
