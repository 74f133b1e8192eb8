"""Takes several samples from however they are stored to the kernels, through Pillow where the fast path declines."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.kernels import reading, records
from pixfeed.recipe.draws import Keys
from pixfeed.recipe.plan import Plan, Unfit
from pixfeed.recipe.recipe import Recipe
from pixfeed.rendering.files import check_length, read_range
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.passes import rasters, run_passes, upright_sizes
from pixfeed.rendering.seek_points import SeekSlots
from pixfeed.rendering.sinks import Rows, Sink
from pixfeed.rendering.workspace import Records, Workspace
from pixfeed.sources.storage import FileChanged
from pixfeed.sources.stored import Encoded, FileRanges, Parts, Pixels, Stored

GROUP_PIXELS = 8_000_000  # Images are rendered together up to this many pixels, to bound what is held between passes.
READ_TOGETHER = 8  # files, where Python has to read them
Decoded = tuple[int, NDArray[np.uint8], int]  # row, pixels and EXIF orientation


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a sample has no result. `reason` follows its name: "is empty"."""

    reason: str
    is_unreadable: bool = True  # If not, it is sound but does not suit the recipe, and `reason` holds the remedy.


@dataclass(slots=True)
class Request:
    """The samples that one thread renders together. Afterwards each row is in the sink or in `failures`."""

    recipe: Recipe
    keys: Keys
    sink: Sink
    workspace: Workspace
    seek_slots: SeekSlots | None = None
    is_cancelled: Callable[[], bool] = bool
    failures: dict[int, Failure] = field(default_factory=dict)
    slow_rows: list[int] = field(default_factory=list)  # those that Pillow decoded
    _clock: int = field(default_factory=perf_counter_ns)

    def render(self, stored: Stored, rows: Rows | None = None) -> None:
        rows = np.arange(len(self.keys)) if rows is None else rows
        if isinstance(stored, Parts):
            for positions, part in stored.parts:
                self.render(part, rows[positions])
        elif isinstance(stored, Pixels):
            self._render_pixels(stored, rows)
        elif isinstance(stored, Encoded):
            self._render_encoded(stored, rows)
        elif reading.HAS_STATX or (reading.HAS_LIBC and not np.any(stored.stamps)):
            self._render_files(stored, rows)
        else:
            for start in range(0, len(rows), READ_TOGETHER):
                group = range(len(rows))[start : start + READ_TOGETHER]
                self._render_encoded(Encoded([read_range(stored, i) for i in group]), rows[start : group.stop])
        self.workspace.trim()

    def _lap(self, stage: str) -> None:
        before, self._clock = self._clock, perf_counter_ns()
        self.workspace.tally[stage] += self._clock - before

    def _render_files(self, ranges: FileRanges, rows: Rows) -> None:
        images = np.zeros(len(rows), records.IMAGE)
        images["path"], images["offset"], images["length"] = (
            address_of(ranges.paths) + ranges.path_starts,
            ranges.offsets,
            ranges.lengths,
        )
        images["stamp"] = ranges.stamps
        self._render_read(images, rows, lambda i: read_range(ranges, i))

    def _render_encoded(self, encoded: Encoded, rows: Rows) -> None:
        images = np.zeros(len(rows), records.IMAGE)
        views = [np.frombuffer(b"" if isinstance(item, Exception) else item, np.uint8) for item in encoded.items]
        images["data"], images["length"] = [view.ctypes.data for view in views], [view.size for view in views]
        images["state"] = [records.UNREAD if view.size else records.UNREADABLE for view in views]
        self._render_read(images, rows, encoded.items.__getitem__)

    def _render_read(self, images: Records, rows: Rows, fetch: Callable[[int], Any]) -> None:
        """`fetch` gives the bytes of an image that the kernels could not read, or the exception."""
        if self.seek_slots:
            images["seek_slot"], images["seek_words"] = self.seek_slots.addresses[rows], self.seek_slots.words
        options, start = self.recipe.decoding, 0
        while start < len(images) and not self.is_cancelled():
            stop = start + self.workspace.read(images[start:], options.exif)
            self._lap("reading")
            part, states = images[start:stop], images["state"][start:stop]
            if options.value_range:  # The fast path has no windowing.
                states[states == records.JPEG] = records.DECLINED
            self._draw(part, rows[start:stop], only=states == records.JPEG)
            slow = start + (states != records.JPEG).nonzero()[0]
            self.workspace.tally["fast"] += len(part) - len(slow)
            if len(slow):
                self.draw_decoded(self._decode(images, rows, slow, fetch))
            start = stop

    def _decode(self, images: Records, rows: Rows, chosen: Rows, fetch: Callable[[int], Any]) -> Iterator[Decoded]:
        from pixfeed.decoding.pillow import decode_with_pillow

        for i in chosen.tolist():
            image, row = images[i], int(rows[i])
            try:
                if image["state"] == records.UNREADABLE:
                    data = fetch(i)
                else:
                    check_length(image["length"])
                    data = ctypes.string_at(int(image["data"]), int(image["length"]))
                if isinstance(data, Exception):
                    raise data
                picture = decode_with_pillow(data, self.recipe.decoding, alpha=self.recipe.channels == "RGBA")
            except FileChanged:
                raise
            except (DataError, OSError) as error:
                self.failures[row] = Failure(str(error) if isinstance(error, DataError) else f"cannot be read: {error}")
                continue
            self.workspace.tally["slow"] += 1
            self.slow_rows.append(row)
            yield row, picture.pixels, picture.orientation

    def draw_decoded(self, decoded: Iterable[Decoded]) -> None:
        group: list[Decoded] = []
        pixels = 0
        for item in decoded:
            self._lap("pillow")
            group.append(item)
            pixels += item[1].size // item[1].shape[2]
            del item  # A huge image must go before the next is decoded.
            if self.is_cancelled():
                return
            if pixels > GROUP_PIXELS // 8:  # Small groups are still in the cache when they are resampled.
                self._draw_group(group)
                group, pixels = [], 0
        if group:
            self._draw_group(group)

    def _draw_group(self, group: list[Decoded]) -> None:
        rows, arrays, orientations = zip(*group, strict=True)
        shapes, strides = np.array([array.shape for array in arrays]).T, np.array([array.strides for array in arrays]).T
        images = rasters([array.ctypes.data for array in arrays], shapes, strides, len(group))
        images["orientation"] = orientations
        self._draw(images, np.array(rows))

    def _render_pixels(self, stored: Pixels, rows: Rows) -> None:
        array, options = stored.array, self.recipe.decoding
        floats = array.dtype == np.float32
        count = self.recipe.channel_count(array.shape[3], floats)
        if options.value_range or (options.background and array.shape[3] == 4):
            from pixfeed.decoding.pillow import picture_of_array

            pictures = (picture_of_array(array[i], options, alpha=count == 4) for i in stored.rows.tolist())
            self.draw_decoded((row, picture.pixels, 1) for row, picture in zip(rows.tolist(), pictures, strict=True))
            return
        if not array.flags.aligned:
            stored = Pixels(array[stored.rows], np.arange(len(rows)))
            array = stored.array
        strides = [stride // array.itemsize for stride in array.strides[1:]]
        images = rasters(array.ctypes.data + stored.rows * array.strides[0], array.shape[1:], strides, len(rows))
        self._lap("reading")
        self._draw(images, rows, count=count, floats=floats)

    def _draw(
        self, images: Records, rows: Rows, only: NDArray[np.bool_] | None = None, count: int = 0, floats: bool = False
    ) -> None:
        """Plan and render. The kernels' verdict on each image is left in its state."""
        if only is not None and not only.all():
            if only.any():
                chosen = images[only]
                self._draw(chosen, rows[only], None, count, floats)
                images["state"][only] = chosen["state"]
            return
        if self.is_cancelled():
            return
        sizes = upright_sizes(images)
        try:
            plan = self.recipe.plan(sizes, count or self.recipe.channel_count(), self.keys[rows])
        except Unfit as unfit:
            fit = np.ones(len(rows), bool)
            fit[list(unfit.reasons)] = False
            self.failures.update({int(rows[i]): Failure(reason, False) for i, reason in unfit.reasons.items()})
            self._draw(images, rows, fit, count, floats)
            return
        if len(images) > 1 and self._is_too_much(plan):
            for half in (slice(len(images) // 2), slice(len(images) // 2, None)):
                self._draw(images[half], rows[half], None, count, floats)
            return
        out = self.sink.reserve(rows, plan.size, plan.channel_count)
        self._lap("planning")
        run_passes(plan, self.recipe, images, floats, out, self.sink.stream, self.workspace)
        self.sink.filled(rows[images["state"] != records.DECLINED])
        self._lap("rendering")

    def _is_too_much(self, plan: Plan) -> bool:
        held = plan.passes if self.sink.is_transient else plan.passes[:-1]
        return any(view.size.prod(axis=1).sum() > GROUP_PIXELS for view in held)
