"""Renders samples on threads and sums them."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.fitting.summing import IntoTotals, Room, add_in_place
from pixfeed.fitting.totals import Totals, Wanted, load_sum_kernels
from pixfeed.loader.batch import Skipped
from pixfeed.loader.cpus import usable_cpus
from pixfeed.loader.line import CHUNK_SAMPLES
from pixfeed.loader.sweep import Chunk, Walk, sweep
from pixfeed.rendering.preparing import load_kernels
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source
from pixfeed.sources.stored import Pixels, are_floats, parts_of
from pixfeed.stats.values import Stats

MEAN_IMAGES_BYTES = 1 << 30  # for the sums of the chunks in flight
FLOAT_CHUNK_VALUES = 1 << 22
FLOAT_CHUNK_SAMPLES = 8  # at least, since each chunk has a mean image of its own to add


class Measurer:
    """`recipe` has only fixed steps and no `Normalize`."""

    def __init__(
        self, data: Source, recipe: Recipe, threads: int | None, walk: Walk | None, mean_image: bool, histogram: bool
    ) -> None:
        self._walk: Walk = walk or sweep
        _, first = parts_of(data.locate(np.zeros(1, np.int64)), 1)[0]
        shape, floats = first.array.shape[1:] if isinstance(first, Pixels) else None, are_floats(first)
        options: dict[str, Any] = recipe.options() | {"dtype": "float32" if floats else "uint8"}
        self._recipe = Recipe(*recipe.steps, **options)
        channels = self._recipe.channel_count(shape[2] if shape else 3, floats)
        self._wanted, self._threads = Wanted(data, channels, floats, mean_image, histogram and not floats), threads
        # Rounding depends on where floats are cut into chunks, so that must not follow the threads or the clock.
        fitting = FLOAT_CHUNK_VALUES // math.prod(shape) if shape and floats else None
        self._chunk_size = None if fitting is None else min(max(fitting, FLOAT_CHUNK_SAMPLES), CHUNK_SAMPLES)
        load_kernels(self._recipe, data)
        load_sum_kernels(self._wanted)

    def measure(
        self,
        indices: NDArray[np.int64] | None,
        on_failure: Callable[[Skipped], object] | None,
        progress: Callable[[int, int], object] | None = None,
    ) -> Stats | None:
        """None if every sample failed."""
        threads = self._threads
        if self._wanted.mean_image and self._walk is sweep:
            # Each thread has two chunks in flight, each with a sum of up to 8 bytes a value.
            first = np.zeros(1, np.int64) if indices is None else indices[:1]
            pixels = self._sum(replace(self._wanted, mean_image=False), indices=first, on_failure=bool).pixels
            threads = min(
                threads or usable_cpus(), MEAN_IMAGES_BYTES // (16 * self._wanted.channels * max(pixels, 1)) + 1
            )
        totals = self._sum(self._wanted, indices=indices, threads=threads, on_failure=on_failure, progress=progress)
        return totals.stats(slice(None, None, -1 if self._recipe.channels == "BGR" else 1)) if totals.count else None

    def _sum(self, wanted: Wanted, **options: Any) -> Totals:
        totals, work = Totals(wanted), partial(_sum_chunk, self._recipe, wanted, Room())
        with closing(self._walk(wanted.data, work, chunk_size=self._chunk_size, **options)) as parts:
            for part in parts:
                totals.add(part)
        return totals


def _sum_chunk(recipe: Recipe, wanted: Wanted, room: Room, chunk: Chunk) -> Totals:
    for rows, part in parts_of(chunk.stored, len(chunk.indices)):
        if are_floats(part) != wanted.floats:
            raise DataError(
                f"Only one of {wanted.data.key(0)} and {wanted.data.key(int(chunk.indices[rows[0]]))} holds floats, "
                "so their units differ. Fit the float arrays separately."
            )
    totals = Totals(wanted)
    if not add_in_place(totals, chunk, recipe):
        chunk.render(recipe, IntoTotals(totals, chunk, room))
    return totals
