"""Which records a shard has, and in which order its epochs give them."""

import math

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.compat.mxnet.parameters import Common
from pixfeed.formats.recordio import padded
from pixfeed.loader.blocks import Blocks
from pixfeed.loader.order import Order
from pixfeed.recipe import draws
from pixfeed.sources.annotations import starts_of
from pixfeed.sources.containers.records import Records

Numbers = NDArray[np.int64]


def shard_of(given: Common, records: Records, has_index: bool) -> tuple[Numbers, Numbers]:
    """The shard's records, and the byte at which each starts."""
    ranges, bases = records.ranges, starts_of(records.files.sizes)
    # A range is only a record's image, but the record starts where the one before it ends.
    starts = np.append(0, padded(bases[ranges.files] + ranges.offsets + ranges.lengths)[:-1])
    if has_index:
        parts = np.arange(len(records)) // -(-len(records) // given.num_parts)
    else:
        parts = starts // padded(-(-int(bases[-1]) // given.num_parts))
    if not len(rows := np.flatnonzero(parts == given.part_index)):
        raise pf.DataError(
            f"Shard {given.part_index} of {given.num_parts} (part_index, num_parts) has none of the {len(records):,} "
            f"records of {records.origin}. Use fewer parts."
        )
    return rows, starts[rows]


class Epochs:
    """The loader's sampler. Passes over the shard follow each other, and an epoch may borrow from those after it."""

    def __init__(self, given: Common, shard: pf.Source, starts: Numbers | None) -> None:
        """`starts` are the records' bytes, if the shard is to be cut into pieces."""
        self._given, self._shard, self._lookahead = given, shard, shard.lookahead
        self._pass, self._start = 0, 0
        self._seed = draws.stream(given.seed, given.shuffle_chunk_seed, draws.SHUFFLE) + given.part_index
        self._blocks = Blocks.of_source(shard) if given.shuffle else None
        self._pieces: list[Numbers] = [np.arange(len(shard))]
        if starts is not None and given.shuffle_chunk_size:
            piece = (starts - starts[0]) // (given.shuffle_chunk_size << 20)
            self._pieces = np.split(self._pieces[0], np.flatnonzero(np.diff(piece)) + 1)

    @property
    def batches(self) -> int:
        return math.ceil((len(self._shard) - self._start) / self._given.batch_size)

    @property
    def pad(self) -> int:
        """How many samples the epoch's last batch lacks."""
        return (self._start - len(self._shard)) % self._given.batch_size

    def advance(self, was_finished: bool) -> None:
        passes, self._start = divmod(self.pad if was_finished and self._given.round_batch else 0, len(self._shard))
        self._pass += 1 + passes

    def __array__(self, *_: object, **__: object) -> Numbers:
        count = len(self._shard)
        stop = count + self.pad * self._given.round_batch
        return np.concatenate([self._order(self._pass + i) for i in range(math.ceil(stop / count))])[self._start : stop]

    def _order(self, number: int) -> Numbers:
        count = len(self._shard if self._given.shuffle else self._pieces)
        order, reach = Order(count, 1, True, self._seed, False, 0, 1, False, self._blocks).share(number)
        # The loader cannot know how long a sampler will need a block that it has fetched.
        self._shard.lookahead = max(self._shard.lookahead, self._lookahead + reach)
        return order if self._given.shuffle else np.concatenate([self._pieces[i] for i in order.tolist()])
