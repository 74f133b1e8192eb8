"""A loader's open cache: it renders what is held from there, and keeps what is not."""

import copy
import hashlib
import logging
import os
from contextlib import nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.atomic import NO_ROOM
from pixfeed.kernels.cache import ENTRY, ENTRY_BYTES, HEADER_BYTES
from pixfeed.loader.cache.folder import Folder
from pixfeed.loader.cache.memory import Memory, can_share_memory
from pixfeed.loader.cache.missing import Missing
from pixfeed.loader.cache.options import Cache
from pixfeed.loader.cache.pixels import GROUP_BYTES, Keep, KeepingRequest
from pixfeed.loader.cache.store import Numbers, Store, table_end
from pixfeed.loader.cache.tags import Tags, tags_for
from pixfeed.loader.cache.temporary import Temporary
from pixfeed.rendering.files import read_files
from pixfeed.rendering.memory import CACHE_LINE, address_of
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.request import Request
from pixfeed.rendering.workspace import Records
from pixfeed.sources import Source
from pixfeed.sources.files import spread
from pixfeed.sources.stored import Encoded, FileRanges, Stored, parts_of
from pixfeed.sources.windows import Windows

NAMES_IN_KEY, ENTRIES_CHECKED = 64, 64
_log = logging.getLogger(__name__)


class OpenCache:
    """A loader reads `data` in place of its source, and hands what that locates to `render`."""

    def __init__(self, options: Cache, data: Source, recipe: Recipe) -> None:
        images = data.images if isinstance(data, Windows) else data
        self._options, self._tags = options, tags_for(images)
        self._store = _open_store(options, _key(options, data, images, recipe), len(images), self._tags)
        self._missing = Missing(images, self._store, self._tags)
        self._slots = data.indices if isinstance(data, Windows) else self._missing.indices
        self.data: Source = self._missing
        if isinstance(data, Windows):  # The windows of one image share its entry.
            self.data = windows = copy.copy(data)
            windows.whole = self._missing

    def render(self, request: Request, stored: Stored, indices: Numbers) -> None:
        slots, parts = self._slots[indices], parts_of(stored, len(indices))
        is_held, tags = np.ones(len(slots), bool), np.zeros(len(slots), np.int64)
        keep = partial(self._keep, slots, tags)
        if not self._options.encoded:
            request = KeepingRequest.of(request, self._options.shrink, self._store.room, keep)
        for rows, _ in parts:
            is_held[rows] = False
        if len(rows := is_held.nonzero()[0]):
            now = self._tags.of(slots[rows])
            with nullcontext(False) if self._options.encoded else self._store.held() as in_place:
                is_stale = ~self._render_held(request, slots[rows], now, rows, in_place)
            if len(stale := rows[is_stale]):
                located = self._missing.locate_stale(slots[stale], now[is_stale])
                parts += [(stale[at], part) for at, part in parts_of(located, len(stale))]
        for rows, part in parts:
            tags[rows] = self._missing.noted_tags(slots[rows])
            request.render(self._keep_bytes(part, rows, keep, request) if self._options.encoded else part, rows)

    def _render_held(
        self, request: Request, slots: Numbers, tags: Numbers, rows: Numbers, in_place: bool
    ) -> NDArray[np.bool_]:
        """Return which of them were held."""
        entries = self._store.find(slots, tags)
        is_hit: NDArray[np.bool_] = entries["tag"] != 0
        if isinstance(request, KeepingRequest):
            shapes = np.array([entries["height"], entries["width"], entries["channels"]], np.int64)
            is_hit &= (shapes.min(axis=0) > 0) & (shapes.prod(axis=0, dtype=float) == entries["length"])
        if not len(hits := is_hit.nonzero()[0]):
            return is_hit
        if in_place and isinstance(request, KeepingRequest):
            addresses, is_hit[hits] = self._store.in_place(slots[hits], entries[hits])
            if is_hit.any():
                request.draw_held(entries[is_hit], addresses[is_hit[hits]], rows[is_hit])
        else:
            is_hit[hits] = self._render_copies(request, slots[hits], entries[hits], rows[hits])
        request.workspace.tally["cached"] += int(is_hit.sum())
        return is_hit

    def _render_copies(self, request: Request, slots: Numbers, entries: Records, rows: Numbers) -> NDArray[np.bool_]:
        """Return which of them were sound. The windows of one image share a copy."""
        _, firsts, owners = np.unique(slots, return_index=True, return_inverse=True)
        slots, entries, is_sound = slots[firsts], entries[firsts], np.ones(len(firsts), bool)
        sizes = (entries["length"] + CACHE_LINE - 1) & -CACHE_LINE
        starts = sizes.cumsum() - sizes
        groups = starts // GROUP_BYTES
        for group in np.unique(groups).tolist():
            own = (groups == group).nonzero()[0]
            room, places = request.workspace.room("cached", int(sizes[own].sum())), starts - starts[own[0]]
            is_sound[own] = self._store.copy(slots[own], entries[own], address_of(room) + places[own])
            if not len(at := ((groups == group) & is_sound)[owners].nonzero()[0]):
                continue
            held, places = entries[owners[at]], places[owners[at]]
            if isinstance(request, KeepingRequest):
                request.draw_held(held, address_of(room) + places, rows[at])
            else:
                request.workspace.tally["reads"] += len(at)  # with no waits, as in `draw_held`
                bounds = zip(places.tolist(), (places + held["length"]).tolist(), strict=True)
                request.render(Encoded([room.data[start:stop] for start, stop in bounds]), rows[at])
        request.workspace.trim_scratch()
        return is_sound[owners]

    def _keep_bytes(self, part: Stored, rows: Numbers, keep: Keep, request: Request) -> Stored:
        if not isinstance(part, FileRanges | Encoded) or self._store.room(1) <= 0:
            return part
        items = read_files(part, request.workspace) if isinstance(part, FileRanges) else list(part.items)
        views = [np.frombuffer(b"" if isinstance(item, Exception) else item, np.uint8) for item in items]
        entries = np.zeros(len(rows), ENTRY)
        entries["length"] = [view.size for view in views]
        if (fits := entries["length"] <= self._store.room(int(entries["length"].sum()))).any():
            keep(rows[fits], entries[fits], np.array([view.ctypes.data for view in views], np.int64)[fits])
        return Encoded(items)

    def _keep(self, slots: Numbers, tags: Numbers, rows: Numbers, entries: Records, addresses: Numbers) -> None:
        entries["tag"] = tags[rows]
        is_kept = (entries["tag"] != 0) & (entries["length"] > 0) & (entries["tag"] == self._tags.of(slots[rows]))
        self._store.add(slots[rows[is_kept]], entries[is_kept], addresses[is_kept])


def _key(options: Cache, data: Source, images: Source, recipe: Recipe) -> str:
    """Whatever decides the contents, besides the tags. Names only keep data sets from replacing each other's."""
    form: tuple[object, ...] = ("encoded",)
    if not options.encoded:
        # Only for boxes and masks is the file's own orientation found out, whatever the pixels need.
        is_tracked = bool(data.masks) or data.annotations(np.zeros(1, np.int64)) is not None
        channels, decoding = recipe.channels.replace("BGR", "RGB"), recipe.decoding
        form = (options.shrink, channels, decoding, is_tracked, version("pillow"))
    names = [images.key(index) for index in spread(len(images), NAMES_IN_KEY)]
    return hashlib.sha256(ascii((os.geteuid(), form, len(images), names)).encode()).hexdigest()[:32]


def _open_store(options: Cache, key: str, count: int, tags: Tags) -> Store:
    place: Memory | Folder
    in_memory = Memory if can_share_memory() else Temporary
    if options.budget and options.budget <= table_end(count):
        raise ValueError(f"budget is in bytes, and the cache's index alone takes {table_end(count):,}. Raise it")
    if not isinstance(options.place, Path):
        place = in_memory(key, count, options.budget)
    else:
        try:
            place = Folder(options.place, key, count, options.budget, partial(_is_spent, count, tags))
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            _log.warning("There is no room for a cache in %s. All is read as usual.", options.place)
            place = in_memory(os.urandom(16).hex(), 0, 1)
    return Store(place, count)


def _is_spent(count: int, tags: Tags, file: int) -> bool:
    """Whether most of a file is of samples that have changed since, and would keep the new ones out of the budget."""
    with open(file, "rb", closefd=False) as stream:
        entries = np.fromfile(stream, ENTRY, count, offset=HEADER_BYTES)
    slots = entries["tag"].nonzero()[0]
    checked = slots[spread(len(slots), ENTRIES_CHECKED)]
    now = tags.of(checked)
    fresh = ((now == entries["tag"][checked]) | (now == 0)).sum() / max(len(checked), 1)
    live = fresh * (entries["length"][slots] + ENTRY_BYTES).sum()
    return bool(2 * live < os.fstat(file).st_size - table_end(count))
