"""`WindowSampler`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.ranks import found_ranks
from pixfeed.recipe import arguments, draws
from pixfeed.recipe.arguments import number, whole_number
from pixfeed.sources import Source
from pixfeed.sources.labels import are_class_numbers
from pixfeed.sources.windows import BACKGROUND

MAX_EPOCH = 500_000_000  # samples, whose indices take 4 GB


class WindowSampler:
    """For `Loader(sampler=…)` with the same `batch_size`: each batch is background, and then `fg_fraction` foreground.

    Label 0 is background, labels above it are foreground, and both are drawn uniformly with replacement. An epoch has
    `batches` batches: by default, as many as hold the number of labelled samples. Each `rank` gets draws of its own.
    """

    def __init__(
        self,
        data: Source,
        batch_size: int,
        fg_fraction: float = 0.25,
        *,
        batches: int | None = None,
        seed: int = 0,
        rank: int | None = None,
    ) -> None:
        if not isinstance(data, Source) or data.has_boxes or not are_class_numbers(data.labels):
            raise TypeError(f"data must be windows, from pf.windows or a window file, got {data!r:.200}")
        if not 0 <= number("fg_fraction", fg_fraction) <= 1:
            raise ValueError(f"fg_fraction must be between 0 and 1, got {fg_fraction!r}")
        self.batch_size = whole_number("batch_size", batch_size, 1, MAX_EPOCH)
        # In single precision, as in Caffe: 0.29 of 100 is then 29, and not 28.
        self.foreground_per_batch = min(int(np.float32(batch_size) * np.float32(fg_fraction)), self.batch_size)
        self._background = np.flatnonzero(data.labels == BACKGROUND)
        self._foreground = np.flatnonzero(data.labels > BACKGROUND)
        for name, pool, share, remedy in (
            ("background", self._background, batch_size - self.foreground_per_batch, "Raise bg_threshold"),
            ("foreground", self._foreground, self.foreground_per_batch, "Lower fg_threshold"),
        ):
            if share and not len(pool):
                raise ValueError(
                    f"A batch needs {share:,} {name} windows, and {data.origin or 'the data'} has none. "
                    f"{remedy}, or change fg_fraction"
                )
        if batches is None:
            batches = -(-(len(self._background) + len(self._foreground)) // batch_size)
        self.batches = whole_number("batches", batches, 1, MAX_EPOCH // batch_size)
        self._seed, self._epoch = arguments.seed(seed), 0
        self._rank = None if rank is None else whole_number("rank", rank, 0, 1 << 30)

    @property
    def rank(self) -> int:
        """Unless it was given, the one that a loader would find."""
        return found_ranks().rank if self._rank is None else self._rank

    def set_epoch(self, epoch: int) -> None:
        """The loader calls this."""
        self._epoch = whole_number("epoch", epoch, 0)

    def __len__(self) -> int:
        return self.batches * self.batch_size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        positions = np.arange(len(self), dtype=np.int64) + self.rank * MAX_EPOCH
        keys = draws.keys_of(draws.stream(self._seed, self._epoch, draws.SHUFFLE), positions)
        indices = (keys >> 1).view(np.int64).reshape(self.batches, self.batch_size)
        split = self.batch_size - self.foreground_per_batch
        for pool, part in (self._background, indices[:, :split]), (self._foreground, indices[:, split:]):
            part[:] = pool[part % max(len(pool), 1)]
        return np.asarray(indices.ravel(), dtype)

    def __iter__(self) -> Iterator[int]:
        return map(int, np.asarray(self))
