"""Which samples an epoch gives a rank, in which order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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

    def __len__(self) -> int:
        """How many samples this rank gets."""
        whole, rest = divmod(self.samples, self.world_size)
        if self.drop_last:
            count = whole + (self.rank < rest and not self.even)
            return count - count % self.batch_size
        return whole + (rest > 0 if self.even else self.rank < rest)

    def positions(self, start: int, stop: int) -> NDArray[np.int64]:
        """Where this rank's samples from `start` to `stop` stand in the order over all ranks."""
        return np.arange(start, stop, dtype=np.int64) * self.world_size + self.rank

    def indices(self, epoch: int) -> NDArray[np.int64]:
        """This rank's samples. Repeats come from the start of the order."""
        order = np.arange(self.samples, dtype=np.int64)
        if self.shuffle:
            # Sorting keys that end in their index is several times as fast as argsort, and has no ties to break.
            index_mask = (1 << self.samples.bit_length()) - 1
            keys = draws.keys_of(draws.stream(self.seed, epoch, draws.SHUFFLE), order).view(np.int64)
            order |= keys & ~index_mask
            order.sort()
            order &= index_mask
        if self.world_size == 1:
            return order[: len(self)]
        return order.take(self.positions(0, len(self)), mode="wrap")
