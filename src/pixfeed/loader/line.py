"""What all of a loader's passes share: its settings, and the sizes that work is cut into.

Whole batches share a block of memory, and threads take chunks of a block. Results do not depend on how either is cut.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.loader.mixing import Mixer
from pixfeed.loader.order import Order
from pixfeed.loader.pool import Allocate, Pool
from pixfeed.loader.read_ahead import Disk
from pixfeed.loader.views import Shapes, ViewPools
from pixfeed.recipe import draws
from pixfeed.rendering.mosaic import Mosaics, render_plainly
from pixfeed.rendering.preparing import load_kernels
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.seek_points import SeekMemory
from pixfeed.sources import Source

if TYPE_CHECKING:
    from pixfeed.loader.cache.serving import OpenCache

BLOCK_BYTES = 16 << 20  # Small batches share a block up to this size, so that they share the cost of planning too.
BLOCK_SAMPLES, BLOCK_BATCHES = 256, 4  # Or up to the smaller of these, if one chunk can hold that.
CHUNK_SECONDS = 0.08  # Long enough to hide the work under the GIL, short enough to share out evenly.
CHUNK_BYTES = 40 << 20  # of results, at most
CHUNK_SAMPLES = 4096  # at most, since the plan of a tiny image is larger than its result
FIRST_CHUNK = 8  # samples, until their cost is known
SEEK_PIXELS = 128 * 128  # In a smaller image there is too little to jump over to be worth the memory.
OWN_ARRAYS_CHUNK = 32  # about the most, when the size of the results is not known


@dataclass(frozen=True, slots=True)
class Settings:
    data: Source
    recipe: Recipe
    shape: tuple[int, ...] | None  # of every result, if that is known. With `views`, it has their number of values.
    order: Order
    threads: int
    readers: int
    allocate: Allocate | None = None  # memory for batches, if not the usual
    spares: int = 0  # further threads, while the loop is busy
    cache: OpenCache | None = None  # If there is one, `data` is its.
    views: Shapes = ()
    mixer: Mixer | None = None
    pads: bool = False

    def pool(self, samples: int, allocate: Allocate | None) -> Pool | ViewPools | None:
        if self.views:
            return ViewPools(samples, self.views, self.recipe.dtype, allocate)
        return Pool((samples, *self.shape), self.recipe.dtype, allocate) if self.shape else None

    def cuts(self, shape: tuple[int, ...] | None) -> tuple[int, int]:
        """The samples of a block, and the most of a chunk, for results of this shape."""
        batch = self.order.batch_size
        if not shape:
            return batch * -(-OWN_ARRAYS_CHUNK // batch), OWN_ARRAYS_CHUNK
        image_bytes = math.prod(shape) * np.dtype(self.recipe.dtype).itemsize
        room = max(BLOCK_BYTES, min(min(BLOCK_SAMPLES, BLOCK_BATCHES * batch) * image_bytes, CHUNK_BYTES))
        block = batch * max(room // (batch * image_bytes), 1)
        if self.order.given is None:
            block = min(block, len(self.order))
        return block, min(CHUNK_BYTES // image_bytes, CHUNK_SAMPLES)

    def keys(self, stream: int, offset: int, start: int, stop: int) -> draws.Keys:
        return draws.keys_of(stream, self.order.positions(offset + start, offset + stop))


class Line:
    """What all of a loader's passes share."""

    def __init__(self, settings: Settings, seek_memory: int) -> None:
        self.settings, data = settings, settings.data
        for recipe in settings.recipe.view_recipes or [settings.recipe]:
            load_kernels(recipe, data)
        if settings.mixer:
            settings.mixer.load_kernel()
        self.block_size, self.largest_chunk = settings.cuts(settings.shape)
        self.chunk_bytes = CHUNK_BYTES
        self.likely_shape: tuple[int, ...] | None = None  # that of the latest results, where the steps leave it open
        wants_points = seek_memory and not data.image_shape
        self.seek_memory = SeekMemory(len(data), seek_memory, SEEK_PIXELS) if wants_points else None
        self.render = settings.cache.render if settings.cache else render_plainly
        mosaics = Mosaics.of(settings.recipe, data, self.render, self.seek_memory)
        self.render = mosaics.render if mosaics else self.render
        self.chunk_size: float = FIRST_CHUNK
        self.disk = Disk()
        self.first_sound = 0  # No earlier sample can stand in for a skipped batch.
