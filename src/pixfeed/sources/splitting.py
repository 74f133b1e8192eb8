"""Splits: which one a name means, and the seeded, stratified choice of validation samples."""

import re
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.names import split_kinds
from pixfeed.sources.wording import some


def checked_split(split: object) -> None:
    if split is not None and not (isinstance(split, str) and split):
        raise TypeError(f'split must be a name such as "val", got {split!r:.80}')


def choose_split(names: Collection[str], split: str | None, origin: object) -> str:
    """The one that is meant: "val" also stands for `valid` and `val2017`. Without a wish, the training split."""
    if split in names or (split is None and len(names) == 1):
        return split or next(iter(names))
    wanted = (split or "train").lower()
    for matches in (
        [name for name in names if wanted in re.split(r"[\W_]", name.lower())],
        [
            name
            for name in names
            if wanted.isalpha() and split_kinds(wanted) and split_kinds(name) == split_kinds(wanted)
        ],
    ):
        if len(matches) == 1:
            return matches[0]
    if split is None:
        raise DataError(f"{origin} holds several sets ({some(sorted(names), 8)}). Choose one with split=.")
    known = f"Its splits are {some(sorted(names), 8)}" if names else "It has none: leave split= out"
    raise ValueError(f"split={split!r} does not name one split of {origin}. {known}.")


def choose_validation(groups: NDArray[np.int64], validation: float, seed: int) -> NDArray[np.bool_]:
    """A mask of the samples to set aside: the same share of every group, and never a group's last."""
    total = len(groups)
    if isinstance(validation, Integral) and validation >= 1:
        wanted = int(validation)
    elif isinstance(validation, Real | np.floating) and 0 < validation < 1:
        wanted = max(round(validation * total), 1)
    else:
        raise ValueError(f"validation must be a share between 0 and 1 or a number of samples, got {validation!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number from 0, got {seed!r}")

    # NumPy keeps a bit generator's raw stream the same in every release, but not `permutation`.
    draws = np.random.PCG64(seed).random_raw(total)
    order = np.lexsort((draws, groups))
    _, firsts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    if wanted > total - len(sizes):
        raise ValueError(
            f"Cannot set aside {wanted:,} of {total:,} samples: every class keeps one for training, "
            f"which leaves {total - len(sizes):,}. Ask for fewer, or choose the samples by index."
        )
    # Sainte-Laguë's rule: a group's k-th sample is due at (k + ½) / size, and the earliest are taken.
    rank = np.arange(total) - np.repeat(firsts, sizes)
    size = np.repeat(sizes, sizes)
    due = np.where(rank == size - 1, np.inf, (rank + 0.5) / size)
    lots = np.repeat(draws[order[firsts]] & np.uint64(0xFFFFFFFF), sizes)  # low bits: the high ones chose `firsts`
    chosen = np.zeros(total, bool)
    chosen[order[np.lexsort((lots, due))[:wanted]]] = True
    return chosen
