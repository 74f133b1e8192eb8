"""Takes several samples from however they are stored to the kernels, through Pillow where the fast path declines."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import ON_SIZE
from pixfeed.errors import DataError
from pixfeed.kernels import records
from pixfeed.recipe.draws import Keys
from pixfeed.recipe.plan import Plan, Split, Unfit
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.files import (
    file_records,
    kernels_can_read,
    read_in_python,
    tally_reads,
)
from pixfeed.rendering.huge import HUGE_PIXELS, Cancelled, Turn
from pixfeed.rendering.other_formats import decoded_groups, needs_decoding, taken_by_format
from pixfeed.rendering.passes import rasters, rasters_of, run_passes, upright_sizes
from pixfeed.rendering.seek_points import SeekSlots
from pixfeed.rendering.sharing import Siblings, decode_shared
from pixfeed.rendering.sinks import Rows, Sink
from pixfeed.rendering.tracking import Tracker
from pixfeed.rendering.views import draw_views
from pixfeed.rendering.workspace import Records, Workspace
from pixfeed.sources.contents import check_length, read_range
from pixfeed.sources.stored import Encoded, FileChanged, FileRanges, Parts, Pixels, Stored

GROUP_PIXELS = 8_000_000  # Images are rendered together up to this many pixels, to bound what is held between passes.
CALL_PIXELS = 200_000_000  # of stored images, in one call that nothing can interrupt
Decoded = tuple[int, NDArray[np.uint8], int]  # row, pixels and EXIF orientation


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a sample has no result. `reason` follows its name: "is empty"."""

    reason: str
    is_unreadable: bool = True  # If not, it is sound but does not suit the recipe, and `reason` holds the remedy.
    error: BaseException | None = None  # from a user's function

    def raise_own_error(self, name: str) -> None:
        """A fault in the user's code keeps its type and traceback, and is never skipped."""
        if self.error:
            self.error.add_note(f"{name} {self.reason}.")
            raise self.error


@dataclass(slots=True)
class Request:
    """The samples that one thread renders together. Afterwards each row is in the sink or in `failures`."""

    recipe: BaseRecipe
    keys: Keys
    sink: Sink
    workspace: Workspace
    seek_slots: SeekSlots | None = None
    is_cancelled: Callable[[], bool] = bool
    failures: dict[int, Failure] = field(default_factory=dict)
    tracker: Tracker | None = None  # if the samples have boxes or masks
    other_rows: list[int] = field(default_factory=list)  # those that are no regular baseline JPEG
    slow_rows: list[int] = field(default_factory=list)  # those of them that Pillow decoded
    _siblings: Siblings | None = None  # if the samples are windows
    _clock: int = field(default_factory=perf_counter_ns)

    def render(self, stored: Stored, rows: Rows | None = None) -> None:
        rows = np.arange(len(self.keys)) if rows is None else rows
        if (
            self.tracker
            and (pictures := self.tracker.pictures) is not None
            and isinstance(stored, FileRanges | Encoded)
        ):
            self._siblings = Siblings(pictures)
            self.seek_slots = self.seek_slots and self.seek_slots.of_pictures(pictures, self.tracker.picture_count)
            stored, rows = self._siblings.firsts(stored, rows)
        if isinstance(stored, Parts):
            for positions, part in stored.parts:
                self.render(part, rows[positions])
        elif isinstance(stored, Pixels):
            with stored.held() as pixels:
                self._render_pixels(pixels, rows)
        elif isinstance(stored, Encoded):
            self._render_encoded(stored, rows)
        elif kernels_can_read(stored):
            self._render_files(stored, rows)
        else:
            for group in read_in_python(stored, self.workspace):
                self._render_encoded(Encoded(group), rows[: len(group)])
                rows = rows[len(group) :]
                if self.is_cancelled():
                    break
        self.workspace.trim()

    def _lap(self, stage: str) -> None:
        before, self._clock = self._clock, perf_counter_ns()
        self.workspace.tally[stage] += self._clock - before

    def _render_files(self, ranges: FileRanges, rows: Rows) -> None:
        images = file_records(ranges)
        self._render_read(images, rows, lambda i: read_range(ranges, i))
        tally_reads(images, self.workspace)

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
            stop = start + self.workspace.read(images[start:], options.exif or bool(self.tracker))
            self._lap("reading")
            part, states = images[start:stop], images["state"][start:stop]
            if self.seek_slots:
                part["seek_words"] *= part["height"] * part["width"] >= self.seek_slots.min_pixels
            if self.tracker:  # Boxes need the orientation even if the pixels ignore it.
                self._note_orientations(self.tracker, rows[start:stop], part["orientation"])
                if not options.exif:
                    part["orientation"] = 1
            if options.value_range:  # The fast path has no windowing.
                states[states == records.JPEG] = records.DECLINED
            self._draw_all(part, rows[start:stop], only=states == records.JPEG)
            slow = start + (states != records.JPEG).nonzero()[0]
            if len(slow):
                self.other_rows += rows[slow].tolist()
                if not options.value_range:
                    slow = slow[~self._draw_other_formats(images[slow], rows[slow])]
            self.workspace.tally["fast"] += len(part) - len(slow)
            if len(slow):
                self.draw_decoded(self._decode(images, rows, slow, fetch))
            start = stop

    def _draw_other_formats(self, images: Records, rows: Rows) -> NDArray[np.bool_]:
        """Return which of the images a fast path has drawn."""
        options, is_drawn = self.recipe.decoding, np.zeros(len(images), bool)
        drops_alpha = options.background is None and self.recipe.channels != "RGBA"
        for at, own in taken_by_format(images, options.exif or bool(self.tracker), drops_alpha):
            if self.tracker:
                self._note_orientations(self.tracker, rows[at], own["orientation"])
                if not options.exif:
                    own["orientation"] = 1
            self._lap("reading")
            if needs_decoding(own) and (self._siblings or self.recipe.view_recipes):  # Or each would decode it again.
                for group, whole in decoded_groups(own, None, self.workspace):
                    self._lap("rendering")
                    self._draw_all(whole, rows[at[group]], only=whole["state"] == records.RASTER)
                    if self.is_cancelled():
                        break
            else:
                self._draw_all(own, rows[at])
            is_drawn[at] = own["state"] != records.DECLINED
        return is_drawn

    def _decode(self, images: Records, rows: Rows, chosen: Rows, fetch: Callable[[int], Any]) -> Iterator[Decoded]:
        for i in chosen.tolist():
            with Turn(self.is_cancelled) as turn:  # It lasts until the picture has been drawn.
                yield from self._decode_one(images[i], int(rows[i]), partial(fetch, i), turn)

    def _decode_one(self, image: np.void, row: int, fetch: Callable[[], Any], turn: Turn) -> list[Decoded]:
        from pixfeed.decoding.pillow import decode_with_pillow

        listening = ON_SIZE.set(turn.admit)
        try:
            if image["state"] != records.UNREADABLE:
                check_length(image["length"])
                data = ctypes.string_at(int(image["data"]), int(image["length"]))
            elif isinstance(data := fetch(), FileChanged):
                raise data
            elif isinstance(data, Exception):
                self._fail(row, data)
                return []
            picture = decode_with_pillow(data, self.recipe.decoding, alpha=self.recipe.channels == "RGBA")
        except Cancelled, FileChanged:
            raise
        except (DataError, OSError) as error:
            self._fail(row, error)
            return []
        finally:
            ON_SIZE.reset(listening)
        self.workspace.tally["slow"] += 1
        self.slow_rows.append(row)
        if self.tracker:
            self._note_orientations(self.tracker, np.array([row]), np.array([picture.stated_orientation]))
        return [(row, picture.pixels, picture.orientation)]

    def _note_orientations(self, tracker: Tracker, rows: Rows, orientations: NDArray[np.int64]) -> None:
        if self._siblings:
            rows, firsts = self._siblings.all(rows)
            orientations = orientations[firsts]
        tracker.note_orientations(rows, orientations)

    def _fail(self, row: int, error: Exception) -> None:
        failure = Failure(str(error) if isinstance(error, DataError) else f"cannot be read: {error}")
        self.failures.update(dict.fromkeys(self._siblings.of(row) if self._siblings else [row], failure))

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
        images = rasters_of(arrays)
        images["orientation"] = orientations
        self._draw_all(images, np.array(rows))

    def _draw_all(self, images: Records, rows: Rows, only: NDArray[np.bool_] | None = None) -> None:
        """Draw these rows and their siblings. An image is declined if it is for any of them."""
        if not self._siblings:
            self._draw(images, rows, only)
            return
        rows, firsts = self._siblings.all(rows)
        self._draw(each := images[firsts], rows, None if only is None else only[firsts])
        images["state"][firsts[each["state"] == records.DECLINED]] = records.DECLINED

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
        if self.recipe.view_recipes:
            draw_views(self, images, rows, count, floats)
            return
        sizes = upright_sizes(images)
        try:
            boxes = self.tracker.boxes(rows, sizes) if self.tracker else None
            plan = self.recipe.plan(sizes, count or self.recipe.channel_count(), self.keys[rows], boxes)
        except Split as split:
            for group in split.groups:
                self._draw(images, rows, group, count, floats)
            return
        except Unfit as unfit:
            fit = np.ones(len(rows), bool)
            fit[list(unfit.reasons)] = False
            self.failures.update({int(rows[i]): Failure(reason, False) for i, reason in unfit.reasons.items()})
            self._draw(images, rows, fit, count, floats)
            return
        pixels = sizes[:, 0] * sizes[:, 1]
        # The fast path holds a whole JPEG only if it has to turn it. A transient sink holds its result for as long.
        is_large, held = pixels.max() > HUGE_PIXELS, 0
        if is_large:
            whole = np.maximum(pixels * (images["orientation"] > 4), plan.size.prod(axis=1) * self.sink.is_transient)
            held = int((whole * (images["state"] == records.JPEG)).max())
        if len(images) > 1 and (held > HUGE_PIXELS or pixels.sum() > CALL_PIXELS or self._is_too_much(plan)):
            for half in (slice(len(images) // 2), slice(len(images) // 2, None)):
                self._draw(images[half], rows[half], None, count, floats)
            return
        out = self.sink.reserve(rows, plan.size, plan.channel_count)
        if self.tracker:
            self.tracker.note_plan(rows, plan)
        self._lap("planning")
        with Turn(self.is_cancelled) as turn:
            turn.admit(held)
            drawn = decode_shared(images, plan, self.workspace) if self._siblings else images
            raised = run_passes(plan, self.recipe, drawn, floats, out, self.sink.stream, self.workspace)
            self.failures.update({int(rows[i]): Failure(str(why), False, why.__cause__) for i, why in raised.items()})
            if drawn is not images:
                images["state"][drawn["state"] == records.DECLINED] = records.DECLINED
            if is_large:
                self.workspace.trim_scratch()
            if self.tracker and self.tracker.masks:
                declined = {*(images["state"] == records.DECLINED).nonzero()[0].tolist()}
                faults = self.tracker.follow_masks(rows, declined, plan, self.workspace)
                self.failures.update({int(rows[i]): Failure(reason) for i, reason in faults.items()})
            self.sink.filled(rows[images["state"] != records.DECLINED])
        self._lap("rendering")

    def _is_too_much(self, plan: Plan) -> bool:
        held = plan.passes if self.sink.is_transient else plan.passes[:-1]
        sizes = [view.size for view in held] + [edit.size for view in held for edit in view.edits]
        return any(size.prod(axis=1).sum() > GROUP_PIXELS for size in sizes)
