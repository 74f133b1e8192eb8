"""Shuffling for sources in which only whole blocks are cheap to read.

The blocks are put in a random order, ranks get stretches of it, and each rank then draws from a sliding window of
blocks. A block is read once by each rank that needs it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import draws
from pixfeed.sources import Source
from pixfeed.sources.labels import are_class_numbers

Indices = NDArray[np.int64]
MIN_BLOCKS = 64  # Ranks that would each get fewer share theirs, or a rank might see only a few classes.
SHUFFLE_MEMORY, MOST_SHUFFLE_MEMORY = 1 << 30, 4 << 30  # by default, and for data that is sorted by class
OPEN_CLASSES = 256  # enough for a usual batch. The order must not depend on its real size.


@dataclass(frozen=True, slots=True, eq=False)
class Blocks:
    numbers: NDArray[np.integer]  # of each sample's block, without gaps
    sizes: Indices  # in samples
    window: int  # how many are open at a time

    @classmethod
    def of(cls, numbers: Indices, window: int) -> Blocks:
        _, dense, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        return cls(dense.astype(np.min_scalar_type(len(sizes))), sizes, window)

    @classmethod
    def of_source(cls, data: Source, memory: int | None = None) -> Blocks | None:
        """With a window of `memory` bytes. By default it grows where each block holds only a few of many classes."""
        if (numbers := data.blocks()) is None:
            return None
        block_bytes = max(data.block_bytes, 1)
        window = (memory or SHUFFLE_MEMORY) // block_bytes
        if memory is None and window < OPEN_CLASSES and are_class_numbers(data.labels):
            classes, codes = np.unique(data.labels, return_inverse=True)
            in_a_block = len(np.unique(numbers * len(classes) + codes)) / len(np.unique(numbers))
            wanted = math.ceil(min(len(classes), OPEN_CLASSES) / round(in_a_block))
            window = max(window, min(wanted, MOST_SHUFFLE_MEMORY // block_bytes))
        return cls.of(numbers, min(max(window, 1), len(data)))

    def share(self, shuffled: Indices, stream: int, rank: int, world_size: int) -> tuple[Indices, int]:
        """A rank's part of the samples, and how far apart consecutive samples of a block stand in it at most."""
        count, places = len(shuffled), self._places(stream)
        keys = places[self.numbers[shuffled]] * count + np.arange(count)
        keys.sort()

        teams = min(max(int(np.count_nonzero(self.sizes > 1)) // min(self.window, MIN_BLOCKS), 1), world_size)
        team_of = np.arange(world_size) * teams // world_size
        members = np.flatnonzero(team_of == team_of[rank])
        whole, rest = divmod(count, world_size)
        first, last = (whole * r + min(r, rest) for r in (members[0], members[-1] + 1))
        own = keys[first + rank - members[0] : last : len(members)]
        if not len(own):
            return own, 0
        order, reach = self._mix(own // count, stream + rank + 1)
        return shuffled[own[order] % count], reach

    def _places(self, stream: int) -> Indices:
        """Each block's place in the epoch. Every half window takes a block from each stretch of the storage.

        On data that is sorted by class, a window then holds the classes more evenly than chance would have it.
        """
        sizes, count = self.sizes, len(self.sizes)
        starts = sizes.cumsum() - sizes
        stretches = starts * min(max(self.window // 2, 1), count) // sizes.sum()
        chance = _uniform(stream, 0, count + stretches[-1] + 1)
        order = np.argsort(stretches + chance[:count], kind="stable")  # It leaves `stretches` as they are.
        lengths, sizes = np.bincount(stretches, sizes), sizes[order]
        before = sizes.cumsum() - sizes - (lengths.cumsum() - lengths)[stretches]
        times = (before + chance[count:][stretches] * sizes) / lengths[stretches]
        places = np.empty(count, np.int64)
        places[order[np.argsort(times, kind="stable")]] = np.arange(count)
        return places

    def _mix(self, places: Indices, stream: int) -> tuple[Indices, int]:
        """Spread each block's samples evenly over the window around it. `places` are their blocks', in order."""
        count = len(places)
        is_first = np.r_[True, places[1:] != places[:-1]]
        starts = np.flatnonzero(is_first)
        sizes = np.diff(starts, append=count)
        shared = sizes[sizes > 1]  # A block of one sample never stays open.
        if not len(shared):
            return np.arange(count), 0
        width = 2 * count if len(shared) <= self.window else self.window * count / len(shared)
        # Small blocks are open for less time, so that they are not left idle for long.
        middles, halves = starts + sizes / 2, width / 2 * np.minimum(sizes / shared.mean(), 1)
        opens, closes = np.maximum(middles - halves, 0), np.minimum(middles + halves, count)
        turns = np.arange(count) - starts.repeat(sizes) + _uniform(stream, 1, count)
        order = np.argsort(opens.repeat(sizes) + turns * ((closes - opens) / sizes).repeat(sizes), kind="stable")
        positions = np.empty(count, np.int64)
        positions[order] = np.arange(count)
        return order, int(np.diff(positions)[~is_first[1:]].max())


def _uniform(stream: int, purpose: int, count: int) -> NDArray[np.float64]:
    own_stream = draws.stream(stream % 2**64, purpose, draws.SHUFFLE)
    return (draws.keys_of(own_stream, np.arange(count)) >> 32) * 2.0**-32
