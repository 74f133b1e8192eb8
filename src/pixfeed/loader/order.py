"""Which samples an epoch gives a rank, in which order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.blocks import Blocks
from pixfeed.recipe import draws


@dataclass(frozen=True, slots=True)
class Order:
    """An epoch has one order over all ranks, which take its positions in turn."""

    samples: int
    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    rank: int
    world_size: int
    even: bool
    blocks: Blocks | None = None  # where shuffling has to respect them
    given: NDArray[np.int64] | None = None  # by a sampler: this rank's samples, for one epoch only

    def __len__(self) -> int:
        """How many samples this rank gets."""
        if self.given is not None:
            return len(self.given) - len(self.given) % self.batch_size * self.drop_last
        whole, rest = divmod(self.samples, self.world_size)
        if self.drop_last:
            count = whole + (self.rank < rest and not self.even)
            return count - count % self.batch_size
        return whole + (rest > 0 if self.even else self.rank < rest)

    def positions(self, start: int, stop: int) -> NDArray[np.int64]:
        """Where this rank's samples from `start` to `stop` stand in the order over all ranks."""
        return np.arange(start, stop, dtype=np.int64) * self.world_size + self.rank

    def valid(self, start: int, stop: int) -> NDArray[np.bool_]:
        """False for the repeats that give every rank as many steps."""
        return (self.positions(start, stop) < self.samples) | (self.given is not None)

    def share(self, epoch: int) -> tuple[NDArray[np.int64], int]:
        """This rank's samples, and with blocks the greatest distance from one of them to the next of its block."""
        if self.given is not None:
            return self.given[: len(self)], 0
        order, stream = np.arange(self.samples, dtype=np.int64), draws.stream(self.seed, epoch, draws.SHUFFLE)
        if self.shuffle:
            # Sorting keys that end in their index is several times as fast as argsort, and has no ties to break.
            index_mask = (1 << self.samples.bit_length()) - 1
            order |= draws.keys_of(stream, order).view(np.int64) & ~index_mask
            order.sort()
            order &= index_mask
        if self.blocks and self.samples >= self.world_size:
            own, reach = self.blocks.share(order, stream, self.rank, self.world_size)
            return np.append(own, own[-1])[: len(self)], reach  # A repeat comes from a block that is at hand.
        if self.world_size == 1:
            return order[: len(self)], 0
        return order.take(self.positions(0, len(self)), mode="wrap"), 0  # Repeats come from the start of the order.
