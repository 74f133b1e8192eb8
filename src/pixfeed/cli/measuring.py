"""Times a loader on a user's data, for about a given time whatever the size of the data."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.loader import SEEK_MEMORY

PHASES = 3  # the first epoch, an untimed one where that was cut short, and later ones
LOOK_EVERY = 0.05  # seconds between looks at the memory, which are slow beside a batch of small images


@dataclass(frozen=True, slots=True)
class Rate:
    images_per_second: float
    images: int
    seconds: float
    thread_seconds: dict[str, float]
    """By stage, summed over the threads."""


@dataclass(frozen=True, slots=True)
class Measurement:
    threads: int
    batch_shape: tuple[int, ...]
    first_batch_seconds: float
    compiled: bool
    first_epoch: Rate
    later_epochs: Rate
    images_measured: int
    fast_path_share: float | None
    peak_memory_mb: float
    skipped: list[str]


class Meter:
    """`options` are the loader's. `advance` is told the seconds that pass."""

    def __init__(self, seconds: float, advance: Callable[[float], None], **options: Any) -> None:
        import psutil

        self._phase_seconds, self._advance, self._options = seconds / PHASES, advance, options
        self._process, self._peak, self._looked = psutil.Process(), 0, perf_counter()

    def measure(self, data: pf.Source, seed: int) -> Measurement:
        # Another order than the first epoch's, which would otherwise find these files in the page cache.
        shape, first_batch_seconds, compiled = self._start(data, seed ^ 1)
        seen = np.zeros(len(data), bool)
        with self._loader(data, seed) as loader:
            first = self._rate(loader, loader, seen)
            profile, skipped = loader.profile, loader.skipped
            if is_whole := first.images + len(skipped) == len(data):
                later, profile = self._rate(loader, _endless(loader)), loader.profile
        if not is_whole:
            # Only an image that comes again has seek points. Each gets the room that it would have in the whole set.
            with self._loader(data[seen], seed, seek_memory=SEEK_MEMORY * first.images // len(data)) as loader:
                for _ in loader:
                    self._look()
                later = self._rate(loader, _endless(loader))
        files = profile.fast_files + profile.slow_files
        return Measurement(
            threads=loader.threads,
            batch_shape=shape,
            first_batch_seconds=first_batch_seconds,
            compiled=compiled,
            first_epoch=first,
            later_epochs=later,
            images_measured=first.images + len(skipped),
            fast_path_share=profile.fast_files / files if files else None,
            peak_memory_mb=self._peak / 1e6,
            skipped=[str(sample) for sample in skipped],
        )

    def _loader(self, data: pf.Source, seed: int, **more: Any) -> pf.Loader:
        return pf.Loader(data, shuffle=True, seed=seed, rank=0, world_size=1, **self._options, **more)

    def _start(self, data: pf.Source, seed: int) -> tuple[tuple[int, ...], float, bool]:
        """The first batch's shape, the wait for it with the loading of Numba, and whether kernels were compiled."""
        began = perf_counter()
        from numba.core import event

        with event.install_recorder("numba:compile") as compiling, self._loader(data, seed) as loader:
            shape = next(iter(loader))._views()[0].shape
            self._looked = perf_counter()
            return shape, self._looked - began, bool(compiling.buffer)

    def _rate(self, loader: pf.Loader, batches: Iterable[pf.Batch], seen: NDArray[np.bool_] | None = None) -> Rate:
        before, images, began = loader.profile.seconds, 0, perf_counter()
        for batch in batches:
            images, seconds = images + len(batch.indices), perf_counter() - began
            if seen is not None:
                seen[batch.indices] = True
            if seconds >= self._phase_seconds:
                break
            if perf_counter() - self._looked > LOOK_EVERY:
                self._look()
        self._look()
        spent = {stage: total - before[stage] for stage, total in loader.profile.seconds.items()}
        return Rate(images / seconds, images, seconds, spent)

    def _look(self) -> None:
        self._peak = max(self._peak, self._process.memory_info().rss)
        self._looked, last = perf_counter(), self._looked
        self._advance(self._looked - last)


def _endless(loader: pf.Loader) -> Iterable[pf.Batch]:
    return itertools.chain.from_iterable(itertools.repeat(loader))
