"""Batches of a source, epoch after epoch."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from pixfeed.errors import checked_on_error
from pixfeed.loader.batch import Batch, Skipped
from pixfeed.loader.blocks import Blocks
from pixfeed.loader.cache.options import Cache, checked_cache
from pixfeed.loader.cpus import MAX_THREADS, READERS, checked_threads
from pixfeed.loader.order import Order
from pixfeed.loader.padding import pad_multiple
from pixfeed.loader.profile import Profile
from pixfeed.loader.ranks import given_ranks
from pixfeed.loader.sampling import checked_sampler
from pixfeed.loader.schedule import SamplerView, Schedule
from pixfeed.loader.stretches import Stretch
from pixfeed.loader.supply import Supply
from pixfeed.loader.torch_arguments import explaining_torch_arguments
from pixfeed.loader.weighting import checked_weights
from pixfeed.recipe import arguments
from pixfeed.recipe.arguments import choice, flag, whole_number
from pixfeed.rendering.recipe import Recipe, checked_recipe
from pixfeed.sources import Source
from pixfeed.sources.datasets import is_dataset, read_dataset

if TYPE_CHECKING:
    from pixfeed.loader.devices import Delivery
    from pixfeed.loader.state import Identity

SEEK_MEMORY = 1 << 30
MAX_EPOCH_SIZE = 1 << 30


class Loader:
    """Each pass over it is the next epoch. An epoch starts at its first `next()`, and counts even if it is abandoned.

    The batches depend on the seed, the epoch and the rank, and never on `threads`.

    Args:
        sampler: Any iterable of indices. It is read anew as each epoch starts.
        weights: One for each sample, or "balanced". Each epoch's `epoch_size` samples are then drawn by weight.
        rank: Unless given, it and `world_size` are those of `torch.distributed` or the launcher when a pass starts.
        even: Give every rank as many steps, by repeats that `batch.valid` marks. By default, `shuffle`.
        on_error: With "skip", a sample that cannot be decoded is listed in `skipped`, and its batch is shorter.
        cache: Keep decoded pixels in "memory" or in a folder. A `pf.Cache` says more.
        to: "torch" gives tensors in place of NumPy arrays, and a `device` gives tensors there.
        pad: True pads images with 0 to the largest of their batch, and a number such as 32 on to a multiple of it.
        seek_memory: The most bytes for the notes that let later epochs jump to a crop within a JPEG.
        shuffle_memory: The bytes within which a source that is read in blocks (Parquet, object stores) is shuffled.
        readers: How many local files are read at once, if they are slow.
    """

    batch_sampler = None  # Training scripts read it without asking whether it exists.

    @explaining_torch_arguments
    def __init__(
        self,
        data: Source,
        recipe: Recipe,
        batch_size: int,
        *,
        shuffle: bool = False,
        sampler: Iterable[int] | None = None,
        weights: ArrayLike | None = None,
        epoch_size: int | None = None,
        seed: int = 0,
        drop_last: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        on_error: str = "raise",
        cache: str | os.PathLike[str] | Cache | None = None,
        to: str | None = None,
        device: Any = None,
        pad: bool | int = False,
        seek_memory: int = SEEK_MEMORY,
        shuffle_memory: int | None = None,
        readers: int = READERS,
    ) -> None:
        data = read_dataset(data) if is_dataset(data) else data
        if not isinstance(data, Source):
            raise TypeError(f"data must be a source, got {type(data).__name__}. Pass pf.open(...) of it")
        recipe = checked_recipe(recipe)
        if not len(data):
            raise ValueError("The source has no samples, so every epoch would be empty")
        if epoch_size is not None and weights is None:
            raise ValueError("epoch_size is the number of weighted draws. Pass weights too, or leave it out")
        self._data, self._recipe = data, recipe
        shuffle, even = flag("shuffle", shuffle), None if even is None else flag("even", even)
        sampler = None if sampler is None else checked_sampler(sampler, shuffle, weights, even)
        shuffle = shuffle or weights is not None
        shuffle_memory = None if shuffle_memory is None else whole_number("shuffle_memory", shuffle_memory, 1)
        order = Order(
            samples=len(data) if epoch_size is None else whole_number("epoch_size", epoch_size, 1, MAX_EPOCH_SIZE),
            batch_size=whole_number("batch_size", batch_size, 1),
            shuffle=shuffle,
            seed=arguments.seed(seed),
            drop_last=flag("drop_last", drop_last),
            rank=0,
            world_size=1,
            even=shuffle if even is None else even,
            blocks=Blocks.of_source(data, shuffle_memory) if shuffle else None,
            weights=None if weights is None else checked_weights(weights, data),
        )
        self._schedule = Schedule(order, sampler, len(data), given_ranks(rank, world_size), even)
        self._supply = Supply(
            data,
            recipe,
            threads=checked_threads(threads),
            readers=whole_number("readers", readers, 0, MAX_THREADS),
            on_error=checked_on_error(on_error),
            seek_memory=whole_number("seek_memory", seek_memory, 0),
            pad=pad_multiple(pad),
            delivery=_delivery(to, device),
            cache=checked_cache(cache, data),
            is_stretch=isinstance(sampler, Stretch),
        )
        self._identity: Identity | None = None

    @property
    def data(self) -> Source:
        return self._data

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @property
    def threads(self) -> int:
        """By default, this rank's part of the machine's CPUs."""
        return self._supply.threads(self.world_size)

    @property
    def on_error(self) -> str:
        return self._supply.on_error

    @property
    def batch_size(self) -> int:
        return self._schedule.base.batch_size

    @property
    def drop_last(self) -> bool:
        return self._schedule.base.drop_last

    @property
    def rank(self) -> int:
        return self._schedule.ranks.rank

    @property
    def world_size(self) -> int:
        return self._schedule.ranks.world_size

    @property
    def epoch(self) -> int:
        """The epoch that the next pass will be."""
        return self._schedule.epoch

    @property
    def order(self) -> Order:
        """For integrations that run an epoch in `stretches`."""
        return self._schedule.order()

    @property
    def dataset(self) -> Source:
        """`data`, under a `DataLoader`'s name for it."""
        return self._data

    @property
    def sampler(self) -> SamplerView:
        """Its `set_epoch` is the loader's."""
        return SamplerView(self._schedule, self.set_epoch)

    @property
    def mixup_enabled(self) -> bool:
        """Whether `MixUp` and `CutMix` are at work. Switch them off between epochs, and labels become one-hot rows."""
        return self._supply.mixes

    @mixup_enabled.setter
    def mixup_enabled(self, enabled: bool) -> None:
        self._supply.switch_mixing(flag("mixup_enabled", enabled))

    @property
    def skipped(self) -> list[Skipped]:
        """Every sample that has been left out so far, once each."""
        return list(self._supply.skipped.values())

    @property
    def profile(self) -> Profile:
        """How long the loop has waited so far, and where the threads' time has gone, work done ahead included."""
        return Profile.of(self._supply.keeper.total())

    def __len__(self) -> int:
        """The batches of a whole epoch, also when the next pass resumes one."""
        return -(-len(self._schedule.order()) // self.batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass. After `load_state_dict`, naming the epoch of the state keeps the position in it."""
        self._schedule.set_epoch(whole_number("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out, in values that JSON can hold."""
        from pixfeed.loader.state import saved

        return saved(self._schedule, self._identified())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Let the next pass go on from that place. Any rank's state serves all ranks."""
        from pixfeed.loader.state import restored

        self._schedule.load(restored(state_dict, self._schedule, self._identified()))

    def _identified(self) -> Identity:
        from pixfeed.loader.state import Identity

        self._identity = self._identity or Identity.of(self.data)
        return self._identity

    def __iter__(self) -> Iterator[Batch]:
        asked, schedule, supply = perf_counter_ns(), self._schedule, self._supply
        order, epoch, first = schedule.begin()
        steps = supply.steps(order, epoch, first)
        with closing(supply.delivery(steps) if supply.delivery else steps) as steps:
            for batches, position in steps:
                schedule.reach(order, epoch, position)
                supply.keeper.tally["waited"] += (handed := perf_counter_ns()) - asked
                yield batches.pop()
                supply.keeper.tally["worked"] += (asked := perf_counter_ns()) - handed
        schedule.reach(order, epoch, len(order))

    def close(self) -> None:
        """Stop the threads and free the buffers and seek points. A later pass starts afresh."""
        self._supply.keeper.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy shares no threads and nothing that changes."""
        vars(self).update(state, **{name: copy.copy(state[name]) for name in ("_schedule", "_supply")})

    def __repr__(self) -> str:
        count = f"{len(self):,} " if self._schedule.sampler is None else "a sampler's "
        return f"<Loader: {count}batches of {self.batch_size} from {self.data!r}, {self.recipe!r}>"


def _delivery(to: str | None, device: Any) -> Delivery | None:
    to = ("numpy" if device is None else "torch") if to is None else choice("to", to, ("numpy", "torch"))
    if to == "numpy":
        if device is not None:
            raise ValueError('A device needs tensors, so leave out to="numpy"')
        return None
    from pixfeed.loader.devices import Delivery

    return Delivery(device)
