"""The loader behind every calibration stream."""

import copy

from pixfeed.loader import Loader
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source


def single_pass(data: Source, recipe: Recipe, batch_size: int, threads: int | None, on_error: str = "raise") -> Loader:
    """All of `data` in order, whatever the rank. It spends no time or memory on an epoch that will not come."""
    if data.masks:  # A model sees only the images.
        data = copy.copy(data)
        data.masks = None
    return Loader(
        data,
        recipe,
        batch_size,
        sampler=range(len(data)),  # With one, the loader does not begin the next epoch ahead.
        seek_memory=0,
        threads=threads,
        rank=0,
        world_size=1,
        on_error=on_error,
    )
