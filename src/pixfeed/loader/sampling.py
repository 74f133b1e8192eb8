"""Reads a caller's own sequence of indices, one epoch at a time."""

from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_UNSIZED = 50_000_000  # indices in an epoch of a sampler without a length, which may be endless


def checked_sampler(sampler: Any, shuffle: bool, even: bool | None) -> Iterable[int]:
    if not (isinstance(sampler, Iterable) or hasattr(sampler, "__array__")) or isinstance(sampler, str):
        raise TypeError(f"sampler must be an iterable of indices, got {type(sampler).__name__}")
    if shuffle or even:
        raise ValueError(
            f"A sampler decides the order and this rank's share, so leave out {'shuffle' if shuffle else 'even'}"
        )
    return sampler  # type: ignore[no-any-return]


def read_epoch(sampler: Any, epoch: int, samples: int) -> NDArray[np.int64]:
    """A copy of the epoch's indices, each below `samples`."""
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    indices = np.asarray(sampler) if hasattr(sampler, "__array__") else _read(sampler)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise TypeError(f"sampler must give single whole numbers, got an array of {indices.dtype} {indices.shape}")
    if not len(indices) and isinstance(sampler, Iterator):
        raise ValueError(f"The sampler has nothing left for epoch {epoch}. An iterator runs only once, so pass a list")
    if len(outside := indices[(indices < 0) | (indices >= samples)]):
        raise IndexError(f"The sampler gave the index {outside[0]}, and the source's are 0 to {samples - 1:,}")
    return indices.astype(np.int64)


def _read(sampler: Iterable[Any]) -> NDArray[np.int64]:
    limit = None if isinstance(sampler, Sized) else MAX_UNSIZED + 1
    indices = np.fromiter(map(_whole, islice(sampler, limit)), np.int64)
    if len(indices) == limit:
        raise ValueError(
            f"The sampler gave over {MAX_UNSIZED:,} indices. Let it end with each epoch, or give it a __len__"
        )
    return indices


def _whole(value: Any) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"sampler must give single whole numbers, got {value!r:.60}")
    return index(value)
