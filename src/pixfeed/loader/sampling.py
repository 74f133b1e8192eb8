"""Reads a caller's own sequence of indices, one epoch at a time."""

import copy
import sys
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_UNSIZED = 50_000_000  # indices in an epoch of a sampler without a length, which may be endless


class _LoadersEpoch(int):
    """Tells the loader's call of a sampler's `set_epoch` from a later one by the loop with the same number."""


def checked_sampler(sampler: Any, shuffle: bool, weights: Any, even: bool | None) -> Iterable[int]:
    if not (isinstance(sampler, Iterable) or hasattr(sampler, "__array__")) or isinstance(sampler, str):
        raise TypeError(f"sampler must be an iterable of indices, got {type(sampler).__name__}")
    if shuffle or weights is not None:
        raise ValueError(f"A sampler decides the order, so leave out {'shuffle' if shuffle else 'weights'}")
    if even is not None and _knows_its_rank(sampler):
        raise ValueError(f"A {type(sampler).__name__} decides this rank's share, so leave out even")
    return sampler  # type: ignore[no-any-return]


def gives_own_share(sampler: Any, even: bool | None, has_given_ranks: bool) -> bool:
    """Whether the indices are one rank's, and not an order that the ranks share out.

    A wrong guess would train on the same samples everywhere, or on a fraction of them, so none is made.
    """
    if even is not None:
        return False
    if has_given_ranks or _knows_its_rank(sampler):
        return True
    if type(sampler).__module__ == "torch.utils.data.sampler":
        return False
    raise ValueError(
        "This job has several ranks, and the sampler does not say whose indices it gives. Pass even=True to share "
        "them out among the ranks, or rank and world_size if they are this rank's own"
    )


def _alike_on_all_ranks(sampler: Any, seed: int) -> Any:
    """PyTorch's random samplers draw from each process's own generator by default, so the shares would overlap."""
    data = sys.modules.get("torch.utils.data")
    kinds = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler) if data else ()
    if isinstance(sampler, kinds) and getattr(sampler, "generator", True) is None:
        sampler = copy.copy(sampler)
        sampler.generator = sys.modules["torch"].Generator().manual_seed(seed)
    return sampler


def _knows_its_rank(sampler: Any) -> bool:
    return hasattr(sampler, "num_replicas") or (hasattr(sampler, "rank") and not callable(sampler.rank))


def epoch_of(sampler: Any) -> int | None:
    """What its `set_epoch` was last told, where it keeps that as PyTorch's `DistributedSampler` does."""
    epoch = getattr(sampler, "epoch", None) if hasattr(sampler, "set_epoch") else None
    return epoch if isinstance(epoch, int) and epoch >= 0 else None


def read_epoch(sampler: Any, epoch: int, samples: int, shared_seed: int | None) -> NDArray[np.int64]:
    """A copy of the epoch's indices, each below `samples`. `shared_seed` is given where ranks share them out."""
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(_LoadersEpoch(epoch))
    if shared_seed is not None:
        sampler = _alike_on_all_ranks(sampler, shared_seed)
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
