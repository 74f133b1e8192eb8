"""Which epoch comes next, in which order and for which rank, and how far the last one got."""

import logging
from collections.abc import Iterable, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Order
from pixfeed.loader.ranks import Ranks, found_ranks
from pixfeed.loader.sampling import epoch_of, gives_own_share, read_epoch
from pixfeed.loader.stretches import Stretch
from pixfeed.recipe import draws

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class Place:
    """Where a run stands. Ranks go in step, so that of any rank serves for all."""

    epoch: int
    position: int = 0  # samples of that epoch that each rank has had
    follows_end: bool = False  # The batch before was the last of its epoch.
    rank: int = 0
    world_size: int = 1
    given: NDArray[np.int64] | None = None  # what the sampler gave for that epoch


class Schedule:
    """`order` is that of a single rank. `ranks` and `even` are None where the caller left them open."""

    def __init__(
        self, order: Order, sampler: Iterable[int] | None, source_size: int, ranks: Ranks | None, even: bool | None
    ) -> None:
        self.base, self.sampler, self._source_size, self._ranks, self._even = order, sampler, source_size, ranks, even
        self.epoch, self._has_warned = 0, False
        self._samplers_epoch: int | None = 0
        self._loaded: Place | None = None
        self._reached: tuple[Order, int, int] | None = None
        if sampler is None:
            self._refuse_empty(self.order(), "Every epoch")

    @property
    def ranks(self) -> Ranks:
        return self._ranks or found_ranks()

    def order(self, samples: int | None = None) -> Order:
        """For the ranks as they are now. A sampler's indices are still missing."""
        ranks = self.ranks
        order = replace(self.base, rank=ranks.rank, world_size=ranks.world_size)
        if self.sampler is None:
            return order
        if samples is None:
            if not isinstance(self.sampler, Sized):
                raise TypeError("The loader has no length, since its sampler has none")
            samples = len(self.sampler)
        if isinstance(self.sampler, Stretch):
            order = replace(order, offset=self.sampler.start, reach=self.sampler.reach)
        is_own = ranks.world_size == 1 or gives_own_share(self.sampler, self._even, self._ranks is not None)
        return replace(order, samples=samples, is_own=is_own, even=self._even is not False)

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self._reached, self._samplers_epoch = epoch, None, epoch_of(self.sampler)

    def load(self, place: Place) -> None:
        self.set_epoch(place.epoch)
        self._loaded = place

    def begin(self) -> tuple[Order, int, int]:
        """Start the next pass, and return its order, its epoch and its first position."""
        told, noted = epoch_of(self.sampler), self._samplers_epoch
        if told is not None and (told != noted or type(told) is not type(noted)):
            self.set_epoch(int(told))  # The loop has called the sampler's own set_epoch, as with a DataLoader.
        self._warn_of_a_peek()
        epoch, place = self.epoch, self._resumed() or Place(self.epoch)
        if place.epoch > epoch:
            order, start = self.order(0), self.base.samples
        else:
            order = self._order_of(place)
            start = _position_for(order, place)
            order = replace(order, phase=start % order.batch_size)
        self.epoch, self._loaded, self._samplers_epoch = epoch + 1, None, epoch_of(self.sampler)
        self.reach(order, epoch, start)
        return order, epoch, start

    def _warn_of_a_peek(self) -> None:
        """Only a collective call could tell whether the others peeked too, and it would hang if they had not."""
        if not self._reached or self._has_warned:
            return
        order, _, position = self._reached
        if order.world_size > 1 and order.shuffle and position <= order.batch_size < len(order):
            self._has_warned = True
            _log.warning(
                "Rank %d left a pass after one batch, and now starts epoch %d. Unless every rank did so, their shares "
                "overlap. Call loader.set_epoch before each epoch.",
                *(order.rank, self.epoch),
            )

    def reach(self, order: Order, epoch: int, position: int) -> None:
        """Note that the caller has had the samples before `position`."""
        self._reached = order, epoch, position

    def place(self) -> Place:
        if self._reached is None:
            return self._resumed() or Place(self.epoch)
        order, epoch, position = self._reached
        if position >= len(order):
            return Place(epoch + 1, follows_end=True)
        return Place(epoch, position, False, order.rank, order.world_size, order.given)

    def _resumed(self) -> Place | None:
        """The loaded place, if the next pass is its epoch or the one that it had just finished."""
        place = self._loaded
        return place if place and self.epoch in (place.epoch, place.epoch - place.follows_end) else None

    def _order_of(self, place: Place) -> Order:
        if self.sampler is None:
            return self._refuse_empty(self.order(), "Every epoch")
        given, is_own = place.given, self.order(0).is_own
        if given is None or (is_own and place.rank != self.ranks.rank):
            seed = None if is_own else draws.stream(self.base.seed, place.epoch, draws.SHUFFLE)
            given = read_epoch(self.sampler, place.epoch, self._source_size, seed)
        order = replace(self.order(len(given)), given=given)
        return self._refuse_empty(order, f"Epoch {place.epoch}") if len(given) else order

    @staticmethod
    def _refuse_empty(order: Order, subject: str) -> Order:
        sharing = 1 if order.is_own else order.world_size
        if order.drop_last and order.samples < order.batch_size * sharing:
            ranks = f" on each of {sharing} ranks" * (sharing > 1)
            raise ValueError(
                f"{subject} would be empty: {order.samples:,} samples fill no batch of {order.batch_size}{ranks}. "
                "Use a smaller batch_size, or drop_last=False"
            )
        return order


def _position_for(order: Order, place: Place) -> int:
    if not place.position or place.world_size == order.world_size:
        return place.position
    position, rest = divmod(place.position * place.world_size, order.world_size)
    if rest or order.blocks or order.given is not None:
        raise ValueError(
            f"The state was saved within epoch {place.epoch} with a world size of {place.world_size}, and the rest of "
            f"that epoch cannot be shared exactly among {order.world_size}. Use the same number of ranks, or call "
            f"set_epoch({place.epoch + 1})"
        )
    return position


class SamplerView:
    """What training frameworks find as `loader.sampler`. It has the attributes of the caller's sampler, if any."""

    def __init__(self, schedule: Schedule, set_epoch: Any) -> None:
        self._schedule, self.set_epoch = schedule, set_epoch

    def __len__(self) -> int:
        """This rank's samples in an epoch, those that `drop_last` leaves out included."""
        return len(replace(self._schedule.order(), drop_last=False))

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._schedule.sampler is None:
            raise AttributeError(f"The loader's sampler has no attribute {name!r}")
        return getattr(self._schedule.sampler, name)
