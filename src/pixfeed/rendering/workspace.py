"""One thread's working memory, and its calls into the kernels."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import MAX_FILE_BYTES, MAX_PIXELS
from pixfeed.kernels import records
from pixfeed.kernels.augmenting.operations import CANVAS, OPERATION
from pixfeed.kernels.augmenting.running import operate_on_bytes, operate_on_floats
from pixfeed.kernels.jpeg.decoder import DECODER
from pixfeed.kernels.reading import SLOTS, read_images
from pixfeed.kernels.render import BUFFERS, render_bytes, render_floats
from pixfeed.kernels.resampling.weights import TABLE
from pixfeed.rendering.memory import CACHE_LINE, aligned_bytes
from pixfeed.rendering.other_formats import decoded_groups, needs_decoding

Records = NDArray[np.void]
ARENA_BYTES = 8 << 20  # for the files that are planned together
SCRATCH_BYTES = 2 << 20
DECODING_BYTES = 4 << 20  # for the pixels of other formats than baseline JPEG, until they are resampled
KEPT_BYTES = 64 << 20  # Larger buffers, which only a huge image needs, are given back.


class Workspace:
    """Only one thread may use it at a time."""

    def __init__(self) -> None:
        self.tally: Counter[str] = Counter()  # images by route, and nanoseconds by stage
        self.arena, self._scratch = self._allocate(ARENA_BYTES), self._allocate(SCRATCH_BYTES)
        decoder = self._allocate(DECODER.itemsize)
        decoder[:] = 0
        self._decoder, self._slots = decoder.view(DECODER), np.zeros(SLOTS, np.int64)
        self._rooms: dict[object, NDArray[np.uint8]] = {}
        self._tables, self._buffers = np.zeros(2, TABLE), np.zeros(1, BUFFERS)

    _allocate = staticmethod(aligned_bytes)

    def read(self, images: Records, exif: bool) -> int:
        """Read some of the images, at least the first, and their headers. Return how many."""
        while not (count := read_images(images, self.arena, self._slots, exif, MAX_FILE_BYTES, MAX_PIXELS)) and len(
            images
        ):
            self.arena = self._allocate(int(images["length"][0]))
        return int(count)

    def draw(self, images: Records, views: Records, settings: Records, floats: bool) -> None:
        """Render the images, whose values are uint8 or, with `floats`, float32."""
        if needs_decoding(images):
            for group, rasters in decoded_groups(images, views, self):
                self.draw(rasters, views[group], settings, floats)
            return
        render, decoder = (render_floats, None) if floats else (render_bytes, self._decoder)
        while True:
            scratch = self._scratch.view(np.float32) if floats else self._scratch
            done, needed = render(images, views, settings, self._tables, self._buffers, decoder, scratch)
            if not needed:
                return
            images, views, self._scratch = images[done:], views[done:], self._allocate(self._grown(needed))

    def operate(
        self, addresses: NDArray[np.int64], sizes: NDArray[np.int64], table: Records, canvas: Records, floats: bool
    ) -> None:
        """Take each image through its row of operations."""
        run, values = (operate_on_floats, np.empty(0, np.float32)) if floats else (operate_on_bytes, self._scratch)
        while needed := run(addresses, sizes, table, canvas, values, self._scratch):
            self._scratch = self._allocate(self._grown(needed))

    def planes(self, size: int) -> NDArray[np.uint8]:
        """Room for decoded pixels that several results are drawn from. Each call gives the same memory."""
        return self.room("planes", size)

    def decoding_room(self, size: int) -> NDArray[np.uint8]:
        return self.room("decoding", max(size, DECODING_BYTES))

    def room(self, purpose: object, size: int) -> NDArray[np.uint8]:
        """The same memory for each call with this `purpose`. Fresh pages would cost more than filling them does."""
        if purpose not in self._rooms or self._rooms[purpose].size < size:
            self._rooms[purpose] = self._allocate(self._grown(size))
        return self._rooms[purpose]

    @staticmethod
    def _grown(needed: int) -> int:
        return (needed + needed // 4 + CACHE_LINE) & -CACHE_LINE

    def trim(self) -> None:
        if self.arena.size > KEPT_BYTES:
            self.arena = self._allocate(ARENA_BYTES)
        self.trim_scratch()

    def trim_scratch(self) -> None:
        self._rooms = {purpose: room for purpose, room in self._rooms.items() if room.size <= KEPT_BYTES}
        if self._scratch.size > KEPT_BYTES:
            self._scratch = self._allocate(SCRATCH_BYTES)

    def compile(self, *, files: bool, levels: bool, floats: bool, operations: bool = False) -> None:
        """Load kernels now. On the caller's thread, Ctrl-C can end the wait, and no fork can catch it half done."""
        images = np.zeros(0, records.IMAGE)
        if files:
            self.read(images, True)
        for is_float in [False] * levels + [True] * floats:
            self.draw(images, np.zeros((0, 2), records.AXIS), np.zeros(1, records.PASS), is_float)
        for is_float in [False, True][: operations + (operations and floats)]:
            sizes = np.zeros((0, 2), np.int64)
            self.operate(np.zeros(0, np.int64), sizes, np.zeros((0, 1), OPERATION), np.zeros(1, CANVAS), is_float)
