"""Which samples an epoch gives a rank, in which order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.blocks import Blocks
from pixfeed.loader.weighting import drawn
from pixfeed.recipe import draws


@dataclass(frozen=True, slots=True, eq=False)
class Order:
    """An epoch has one order over all ranks, which take its positions in turn."""

    samples: int  # in an epoch, over all ranks unless `is_own`
    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    rank: int
    world_size: int
    even: bool
    blocks: Blocks | None = None  # where shuffling has to respect them
    weights: NDArray[np.float64] | None = None
    given: NDArray[np.int64] | None = None  # by a sampler, for one epoch only
    is_own: bool = False  # whether the sampler gives this rank's samples alone
    offset: int = 0  # the position of the first sample, if this is only a stretch of an epoch
    reach: int = 0  # of such a stretch
    phase: int = 0  # where batches start, modulo their size. It is 0 unless the epoch began with another size.

    def __len__(self) -> int:
        """How many samples this rank gets."""
        whole, rest = divmod(self.samples, 1 if self.is_own else self.world_size)
        if self.drop_last:
            count = whole + (self.rank < rest and not self.even)
            return max(count - (count - self.phase) % self.batch_size, 0)
        return whole + (rest > 0 if self.even else self.rank < rest)

    def positions(self, start: int, stop: int) -> NDArray[np.int64]:
        """Where this rank's samples from `start` to `stop` stand in the order over all ranks."""
        return np.arange(start, stop, dtype=np.int64) * self.world_size + self.rank + self.offset

    def valid(self, start: int, stop: int) -> NDArray[np.bool_]:
        """False for the repeats that give every rank as many steps."""
        valid = np.ones(stop - start, bool)
        if not self.is_own and (stop - 1) * self.world_size + self.rank >= self.samples:  # Only the last can be one.
            valid[-1] = False
        return valid

    def share(self, epoch: int) -> tuple[NDArray[np.int64], int]:
        """This rank's samples, and with blocks the greatest distance from one of them to the next of its block."""
        stream = draws.stream(self.seed, epoch, draws.SHUFFLE)
        order = self._over_all_ranks(stream) if self.given is None else self.given
        if self.blocks and self.samples >= self.world_size:
            own, reach = self.blocks.share(order, stream, self.rank, self.world_size)
            return np.append(own, own[-1])[: len(self)], reach  # A repeat comes from a block that is at hand.
        if self.world_size == 1 or self.is_own:
            return order[: len(self)], self.reach
        return order.take(self.positions(0, len(self)), mode="wrap"), 0  # Repeats come from the start of the order.

    def _over_all_ranks(self, stream: int) -> NDArray[np.int64]:
        if self.weights is None:
            return _shuffled(self.samples, stream) if self.shuffle else np.arange(self.samples, dtype=np.int64)
        choosing, placing, offset = draws.keys_of(stream, np.arange(3)).tolist()
        chosen = drawn(self.weights, _shuffled(len(self.weights), choosing), self.samples, offset / 2**64)
        return chosen[_shuffled(self.samples, placing)]


def _shuffled(count: int, stream: int) -> NDArray[np.int64]:
    # Sorting keys that end in their index is several times as fast as argsort, and has no ties to break.
    order, index_mask = np.arange(count, dtype=np.int64), (1 << count.bit_length()) - 1
    order |= draws.keys_of(stream, order).view(np.int64) & ~index_mask
    order.sort()
    order &= index_mask
    return order
