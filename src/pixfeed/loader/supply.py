"""Makes the batches of whichever epoch a loader asks for, and deals with the samples that fail."""

import copy
import math
from collections.abc import Generator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pixfeed.loader.batch import Batch, Skipped, Step
from pixfeed.loader.batching import Batcher
from pixfeed.loader.cache.options import Cache
from pixfeed.loader.cpus import share_of_cpus
from pixfeed.loader.failures import OnFailure, nothing_left
from pixfeed.loader.keeper import FeedKeeper
from pixfeed.loader.mixing import Mixer
from pixfeed.loader.order import Order
from pixfeed.loader.ranks import ranks_on_this_machine
from pixfeed.loader.spares import spares_for
from pixfeed.loader.targets import check_targets
from pixfeed.loader.views import view_shapes
from pixfeed.rendering.preparing import result_shape
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source

if TYPE_CHECKING:
    from pixfeed.loader.devices import Delivery
    from pixfeed.loader.feed import Feed
    from pixfeed.loader.line import Line


class Supply:
    """With `is_stretch`, each pass is only a part of an epoch, so it may well have no sound sample."""

    def __init__(
        self,
        data: Source,
        recipe: Recipe,
        *,
        threads: int | None,
        readers: int,
        on_error: str,
        seek_memory: int,
        pad: int,
        delivery: Delivery | None,
        cache: Cache | None,
        is_stretch: bool,
    ) -> None:
        self._data, self._recipe, self._cache, self._is_stretch = data, recipe, cache, is_stretch
        self._threads, self._readers, self._seek_memory = threads, readers, seek_memory
        self.on_error, self.delivery = on_error, delivery
        self._views = view_shapes(recipe, data)
        if self._views and pad:
            raise ValueError("Each view has one size already, so leave out pad")
        shape = self._views[0] if self._views else result_shape(recipe, data)
        self._batcher = Batcher(data, recipe.layout, shape, pad)
        self._mixer = Mixer(recipe, data, shape) if recipe.mixes else None
        check_targets(recipe, data)
        self.skipped: dict[int, Skipped] = {}
        self.keeper = FeedKeeper()

    def threads(self, world_size: int) -> int:
        return self._threads or share_of_cpus(ranks_on_this_machine() if world_size > 1 else 1)

    @property
    def mixes(self) -> bool:
        return self._mixer is not None and self._mixer.enabled

    def switch_mixing(self, enabled: bool) -> None:
        if enabled == self.mixes:
            return
        if self._mixer is None:
            raise ValueError("The recipe has nothing to switch on. Add pf.MixUp or pf.CutMix to it")
        self._mixer = copy.copy(self._mixer)  # A pass that is under way keeps its own.
        self._mixer.enabled = enabled
        self.keeper.forget_settings()

    def steps(self, order: Order, epoch: int, first: int) -> Generator[Step]:
        """The batches of one epoch, from the position `first` on."""
        count, delivered = len(order), False
        if first >= count:
            return
        keeper, handed_on = self.keeper, False
        feed = keeper.begin(self._new_line, order, epoch, first)
        try:
            for start in range(first, count, order.batch_size):
                if feed.crew.is_inherited:
                    feed = keeper.replace(feed, self._new_line, order, epoch, start)
                stop = min(start + order.batch_size, count)
                batches = self._batcher.batches(feed.take(start, stop), order, start, stop, self._on_failure)
                batches = batches or self._stand_in(feed, order, start)
                if stop == count:  # Now, because a loop that counts its steps never asks for more.
                    keeper.hand_on(feed)
                    handed_on = True
                if batches:
                    delivered = True
                    yield batches, stop
        finally:
            if not handed_on:
                keeper.retire(feed)
        if not (delivered or first or self._is_stretch) and order.world_size == 1:
            raise nothing_left(next(iter(self.skipped.values())))

    @property
    def _on_failure(self) -> OnFailure:
        return self._skip if self.on_error == "skip" else None

    def _skip(self, skipped: Skipped) -> None:
        self.skipped[skipped.index] = skipped

    def _stand_in(self, feed: Feed, order: Order, position: int) -> list[Batch]:
        """For a batch that was skipped whole. A rank that took one step fewer would leave the others waiting."""
        if not order.even or order.world_size == 1:
            return []
        if not (block := feed.stand_in(position)):
            raise nothing_left(next(iter(self.skipped.values())))
        batches = self._batcher.batches(block, order, position, position + 1, self._on_failure)
        batches[0].valid[:] = False
        return batches

    def _new_line(self, order: Order) -> Line:
        from pixfeed.loader.line import Line, Settings

        shape, pad = self._batcher.shape, self._batcher.pad
        allocate = self.delivery.allocate if self.delivery and shape and not pad else None
        usual, threads = replace(order, phase=0), self.threads(order.world_size)
        spares = 0 if self._threads or self._data.image_shape else spares_for(threads)
        shape = (sum(map(math.prod, self._views)),) if self._views else shape
        settings = Settings(self._data, self._recipe, shape, usual, threads, self._readers, allocate, spares)
        settings = replace(settings, views=self._views, mixer=self._mixer, pads=bool(pad))
        if self._cache:
            from pixfeed.loader.cache.serving import OpenCache

            cache = OpenCache(self._cache, self._data, self._recipe)
            settings = replace(settings, data=cache.data, cache=cache)
        return Line(settings, self._seek_memory)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, keeper=copy.copy(state["keeper"]), skipped=dict(state["skipped"]))
