"""Batches of a source, epoch after epoch."""

import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pixfeed.errors import DataError, DecodeError
from pixfeed.loader.batch import Batch, Skipped
from pixfeed.loader.blocks import Blocks
from pixfeed.loader.cpus import usable_cpus
from pixfeed.loader.order import Order
from pixfeed.loader.padding import pad_multiple, padded, size_axes
from pixfeed.loader.profile import Profile
from pixfeed.loader.sampling import checked_sampler, read_epoch
from pixfeed.recipe.arguments import choice, flag, whole_number
from pixfeed.recipe.recipe import Recipe
from pixfeed.rendering.preparing import result_shape
from pixfeed.sources import Source

if TYPE_CHECKING:
    from pixfeed.loader.feed import Block, Feed, Line

SEEK_MEMORY = 1 << 30
SHUFFLE_MEMORY = 1 << 30
READERS = 32
MAX_THREADS = 1024


class Loader:
    """Each pass over it is the next epoch. An epoch starts at its first `next()`, and counts even if it is abandoned.

    The batches depend on the seed, the epoch and the rank, and never on `threads`. `even` (by default, `shuffle`) gives
    every rank as many steps, by repeats that `batch.valid` marks. With `on_error="skip"`, a sample that cannot be
    decoded is listed in `skipped` and its batch is shorter. `seek_memory` bounds, in bytes, the notes that let later
    epochs jump to a crop within a JPEG. `shuffle_memory` is the size of the window in which a source that is read in
    blocks (Parquet, object stores) is shuffled. `readers` is how many local files are read at once if they are slow.
    `pad=True` pads images with 0 to the largest of their batch, and a number such as 32 on to a multiple of it.
    A `sampler` is any iterable of indices. It is read anew as each epoch starts, and is this rank's share of it.
    """

    def __init__(
        self,
        data: Source,
        recipe: Recipe,
        batch_size: int,
        *,
        shuffle: bool = False,
        sampler: Iterable[int] | None = None,
        seed: int = 0,
        drop_last: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        on_error: str = "raise",
        pad: bool | int = False,
        seek_memory: int = SEEK_MEMORY,
        shuffle_memory: int = SHUFFLE_MEMORY,
        readers: int = READERS,
    ) -> None:
        if not isinstance(data, Source):
            raise TypeError(f"data must be a source, got {type(data).__name__}. Pass pf.open(...) of it")
        if not isinstance(recipe, Recipe):
            raise TypeError(f"recipe must be a Recipe, got {type(recipe).__name__}. Pass pf.Recipe(*steps)")
        if (rank is None) != (world_size is None):
            raise ValueError("Give both rank and world_size, or neither")
        world_size = 1 if world_size is None else whole_number("world_size", world_size, 1)
        self._data, self._recipe = data, recipe
        self._sampler = None if sampler is None else checked_sampler(sampler, shuffle, even)
        window = max(whole_number("shuffle_memory", shuffle_memory, 1) // max(data.block_bytes, 1), 1)
        blocks = data.blocks() if flag("shuffle", shuffle) else None
        self._order = Order(
            samples=len(data),
            batch_size=whole_number("batch_size", batch_size, 1),
            shuffle=bool(shuffle),
            seed=whole_number("seed", seed, 0, 2**64 - 1),
            drop_last=flag("drop_last", drop_last),
            rank=0 if rank is None else whole_number("rank", rank, 0, world_size - 1),
            world_size=world_size,
            even=flag("even", shuffle if even is None else even),
            blocks=None if blocks is None else Blocks.of(blocks, min(window, len(data))),
        )
        if not len(data):
            raise ValueError("The source has no samples, so every epoch would be empty")
        if drop_last and sampler is None and len(data) < batch_size * world_size:
            ranks = f" on each of {world_size} ranks" * (world_size > 1)
            raise ValueError(
                f"Every epoch would be empty: {len(data):,} samples fill no batch of {batch_size}{ranks}. "
                "Use a smaller batch_size, or drop_last=False"
            )
        self._threads = usable_cpus() if threads is None else whole_number("threads", threads, 1, MAX_THREADS)
        self._readers = whole_number("readers", readers, 0, MAX_THREADS)
        self.on_error = choice("on_error", on_error, ("raise", "skip"))
        self._seek_memory = whole_number("seek_memory", seek_memory, 0)
        self._shape, self._pad = result_shape(recipe, data), pad_multiple(pad)
        recipe.check_boxes(data.annotations(np.zeros(1, np.int64)) is not None)
        self.epoch = 0
        """The epoch that the next pass will be."""
        self._skipped: dict[int, Skipped] = {}
        self._tally: Counter[str] = Counter()
        self._forget_threads()

    def _forget_threads(self) -> None:
        self._line: Line | None = None
        self._guess: Feed | None = None
        self._feeds: weakref.WeakSet[Feed] = weakref.WeakSet()

    @property
    def data(self) -> Source:
        return self._data

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def batch_size(self) -> int:
        return self._order.batch_size

    @property
    def skipped(self) -> list[Skipped]:
        """Every sample that has been left out so far, once each."""
        return list(self._skipped.values())

    @property
    def profile(self) -> Profile:
        """Where the threads' time has gone so far, work done ahead included."""
        return Profile.of(sum((feed.crew.tally for feed in self._feeds), self._tally))

    def __len__(self) -> int:
        if self._sampler is None:
            return -(-len(self._order) // self.batch_size)
        if not isinstance(self._sampler, Sized):
            raise TypeError("The loader has no length, since its sampler has none")
        whole, rest = divmod(len(self._sampler), self.batch_size)
        return whole + (rest > 0 and not self._order.drop_last)

    def _order_of(self, epoch: int) -> Order:
        if self._sampler is None:
            return self._order
        order = replace(self._order, given=(given := read_epoch(self._sampler, epoch, len(self.data))))
        if len(given) and not len(order):
            raise ValueError(
                f"Epoch {epoch} would be empty: the sampler's {len(given):,} samples fill no batch of "
                f"{self.batch_size}. Use a smaller batch_size, or drop_last=False"
            )
        return order

    def set_epoch(self, epoch: int) -> None:
        self.epoch = whole_number("epoch", epoch, 0)

    def __iter__(self) -> Iterator[Batch]:
        epoch, order = self.epoch, self._order_of(self.epoch)
        count, delivered = len(order), False
        self.epoch += 1
        if not count:
            return
        guess, self._guess = self._guess, None
        feed = guess if guess and guess.continues_with(order, epoch) else self._new_feed(guess, order, epoch, 0)
        handed_on = False
        try:
            for start in range(0, count, self.batch_size):
                if feed.crew.is_inherited:
                    feed = self._new_feed(feed, order, epoch, start)
                stop = min(start + self.batch_size, count)
                batches = self._batches(feed.take(start, stop), order, start, stop) or self._stand_in(feed, start)
                if stop == count:  # Now, because a loop that counts its steps never asks for more.
                    self._retire(self._guess)
                    self._guess, handed_on = feed, True
                if batches:
                    delivered = True
                    yield batches.pop()  # A name for it would keep its memory from the pool.
        finally:
            if not handed_on:
                self._retire(feed)
        if not delivered and self._order.world_size == 1:
            raise self._nothing_left()

    def _nothing_left(self) -> DataError:
        return DataError(f"Every sample was skipped. The first: {self.skipped[0]}.")

    def _stand_in(self, feed: "Feed", position: int) -> list[Batch]:
        """For a batch that was skipped whole. A rank that took one step fewer would leave the others waiting."""
        if not self._order.even or self._order.world_size == 1:
            return []
        if not (block := feed.stand_in(position)):
            raise self._nothing_left()
        batches = self._batches(block, self._order, position, position + 1)
        batches[0].valid[:] = False
        return batches

    def _new_feed(self, old: "Feed | None", order: Order, epoch: int, start: int) -> "Feed":
        from pixfeed.loader.feed import Feed, Line, Settings

        self._retire(old)
        settings = Settings(self.data, self.recipe, self._shape, order, self.threads, self._readers)
        self._line = self._line or Line(settings, self._seek_memory)
        self._feeds.add(feed := Feed(self._line, order, epoch, start))
        return feed

    def _retire(self, feed: "Feed | None") -> None:
        if feed and feed in self._feeds:
            self._feeds.discard(feed)
            feed.stop()
            self._tally += feed.crew.tally

    def _batches(self, block: "Block", order: Order, start: int, stop: int) -> list[Batch]:
        """One batch, or none if all of it is skipped."""
        valid = order.valid(start, stop)
        rows: Any = slice(start - block.start, stop - block.start)
        if block.failures and (failed := [row for row in range(rows.start, rows.stop) if row in block.failures]):
            for row in failed:
                self._fail(int(block.indices[row]), block.failures[row].reason, block.failures[row].is_unreadable)
            kept = np.setdiff1d(np.arange(rows.start, rows.stop), failed)
            rows, valid = kept, valid[kept - rows.start]
            if not len(kept):
                return []
        indices = block.indices[rows].copy()
        layout, sizes = self.recipe.layout, np.empty((len(indices), 2), np.int64)
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        if self._shape:
            images, sizes[:] = block.images[rows], self._shape[size_axes(layout)]
        else:
            images = [block.images.pop(row) for row in numbers.tolist()]
            sizes[:] = [image.shape[size_axes(layout)] for image in images]
        if self._pad:
            images = padded(images, layout, self._pad)
        elif not self._shape:
            images = self._stacked(images, indices)
        tracked = block.tracker.result(numbers) if block.tracker and block.tracker.reports else None
        return [Batch(images, self.data.labels[indices], indices, valid, sizes, layout, tracked)]

    def _fail(self, index: int, reason: str, is_unreadable: bool) -> None:
        key = self.data.key(index)
        if self.on_error == "skip":
            self._skipped[index] = Skipped(index, key, reason)
        elif is_unreadable:
            raise DecodeError(f'Sample {index} ({key}) {reason}. Replace the file, or pass on_error="skip".')
        else:
            raise DataError(f"Sample {index} ({key}) {reason}.")

    def _stacked(self, images: list[Any], indices: Any) -> Any:
        for image, index in zip(images, indices.tolist(), strict=True):
            if image.shape != images[0].shape:
                raise DataError(
                    f"{self.data.key(int(indices[0]))} gives the shape {images[0].shape} and {self.data.key(index)} "
                    f"gives {image.shape}, so they cannot share a batch. Add a crop, Resize((h, w)) or Letterbox, "
                    "or pass pad=True"
                )
        return images[0][None] if len(images) == 1 else np.stack(images)

    def close(self) -> None:
        """Stop the threads and free the buffers and seek points. A later pass starts afresh."""
        for feed in list(self._feeds):
            self._retire(feed)
        self._forget_threads()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_line", "_guess", "_feeds")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _skipped=dict(state["_skipped"]), _tally=state["_tally"].copy())
        self._forget_threads()

    def __repr__(self) -> str:
        count = f"{len(self):,} " if self._sampler is None else "a sampler's "
        return f"<Loader: {count}batches of {self.batch_size} from {self.data!r}, {self.recipe!r}>"
