"""Decodes images whole, so that they can be kept, and draws from what was kept."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import records
from pixfeed.kernels.cache import ENTRY
from pixfeed.loader.cache.store import Numbers
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan
from pixfeed.rendering.huge import HUGE_PIXELS, Turn
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.passes import rasters, run_passes, upright_sizes
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.request import Request
from pixfeed.rendering.sinks import Rows
from pixfeed.rendering.workspace import Records

Keep = Callable[[Rows, Records, Numbers], None]  # given rows, their entries, and the addresses of their contents
GROUP_BYTES = 16 << 20  # Images are decoded together up to about this. Each group costs two plans and a write.
_PLANES, _GRAY = Recipe(dtype="uint8"), Recipe(dtype="uint8", channels="gray")


@dataclass(slots=True, kw_only=True)
class KeepingRequest(Request):
    """Entries describe upright, planar 8-bit pixels. A grey file has one plane."""

    shrink: int | None
    room: Callable[[int], int]  # given the bytes that are wanted, those that the cache can take
    keep: Keep

    @classmethod
    def of(cls, request: Request, shrink: int | None, room: Callable[[int], int], keep: Keep) -> KeepingRequest:
        """It shares the request's sink and failures."""
        shared = {field.name: getattr(request, field.name) for field in fields(Request)}
        return cls(**shared, shrink=shrink, room=room, keep=keep)

    def draw_held(self, entries: Records, addresses: Numbers, rows: Rows) -> None:
        if self.tracker:
            self.tracker.note_orientations(rows, entries["orientation"])
        self.workspace.tally["reads"] += len(rows)  # with no waits, or a slow source would be read ahead for good
        self._lap("reading")
        self._draw_entries(entries, addresses, rows)

    def _draw_entries(self, entries: Records, addresses: Numbers, rows: Rows) -> None:
        heights, widths = entries["height"].astype(np.int64), entries["width"]
        images = rasters(addresses, (heights, widths, entries["channels"]), (widths, 1, heights * widths), len(rows))
        if self.tracker and self.shrink:
            every, firsts = self._siblings.all(rows) if self._siblings else (rows, slice(None))
            self.tracker.note_shrunk(every, np.stack([entries["source_height"], entries["source_width"]], 1)[firsts])
        Request._draw_all(self, images, rows)

    def _draw_all(self, images: Records, rows: Rows, only: NDArray[np.bool_] | None = None) -> None:
        is_left = np.ones(len(rows), bool) if only is None else only.copy()
        if len(chosen := is_left.nonzero()[0]):
            entries = self._entries(images[chosen], rows[chosen])
            lengths = entries["length"]
            is_kept = (entries["height"].astype(np.int64) * entries["width"] <= HUGE_PIXELS) & (entries["width"] > 0)
            is_kept &= lengths <= self.room(int(lengths[is_kept].sum()))
            # A result must not depend on whether its image was kept, so all that can be are shrunk.
            is_whole = is_kept | (entries["height"] != entries["source_height"])
            is_whole |= entries["width"] != entries["source_width"]
            work = np.maximum(lengths, images["height"][chosen] * images["width"][chosen] // 8) * is_whole
            groups = 8 * ((work.cumsum() - work) // GROUP_BYTES) + entries["channels"]
            for group in np.unique(groups[is_whole]).tolist():
                at = (is_whole & (groups == group)).nonzero()[0]
                is_sound = self._draw_whole(images[chosen[at]], entries[at], rows[chosen[at]], is_kept[at])
                is_left[chosen[at[is_sound]]] = False
                if self.shrink:
                    images["state"][chosen[at[~is_sound]]], is_left[chosen[at]] = records.DECLINED, False
                if self.is_cancelled():
                    return
        if is_left.any():  # A JPEG that is irregular outside its crop is drawn as it would be without a cache.
            Request._draw_all(self, images, rows, is_left)

    def _entries(self, images: Records, rows: Rows) -> Records:
        entries, sizes = np.zeros(len(rows), ENTRY), upright_sizes(images)
        kept = _shrunk(sizes, self.shrink) if self.shrink else sizes
        (entries["source_height"], entries["source_width"]), (entries["height"], entries["width"]) = sizes.T, kept.T
        entries["channels"] = np.minimum(images["channels"], self.recipe.channel_count())
        entries["length"] = kept.prod(axis=1) * entries["channels"]
        entries["orientation"] = self.tracker.orientations(rows) if self.tracker else images["orientation"]
        return entries

    def _draw_whole(
        self, images: Records, entries: Records, rows: Rows, is_kept: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """For images with as many channels. Return which of them the fast path has not declined."""
        lengths, channels = entries["length"], int(entries["channels"][0])
        addresses = address_of(self.workspace.planes(int(lengths.sum()))) + lengths.cumsum() - lengths
        plan = Plan(sizes := upright_sizes(images), "RGB", channels)
        plan.resize(np.stack([entries["height"], entries["width"]], 1), "bilinear", True)
        images["seek_words"] = 0  # Nothing will jump into these files.
        is_held_whole = (images["state"] == records.JPEG) & (images["orientation"] > 4)
        with Turn(self.is_cancelled) as turn:
            turn.admit(int((sizes.prod(axis=1) * is_held_whole).max()))
            run_passes(plan, _GRAY if channels == 1 else _PLANES, images, False, addresses, False, self.workspace)
            self.workspace.trim_scratch()
            self._lap("rendering")
            is_sound: NDArray[np.bool_] = images["state"] != records.DECLINED
            if (is_kept := is_kept & is_sound).any():
                self.keep(rows[is_kept], entries[is_kept], addresses[is_kept])
            self._lap("reading")
            if is_sound.any():
                self._draw_entries(entries[is_sound], addresses[is_sound], rows[is_sound])
            return is_sound
        return np.ones(len(rows), bool)  # It was cancelled.


def _shrunk(sizes: Pairs, side: int) -> Pairs:
    """As `Resize(side)` would make them, unless they are smaller."""
    shorter = sizes.min(axis=1, keepdims=True)
    return np.where(shorter > side, sizes * side // shorter, sizes)
