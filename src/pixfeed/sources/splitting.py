"""The seeded, stratified choice of validation samples."""

from numbers import Integral

import numpy as np
from numpy.typing import NDArray


def choose_validation(groups: NDArray[np.int64], validation: float, seed: int) -> NDArray[np.bool_]:
    """A mask of the samples to set aside: the same share of every group, and never a group's last."""
    total = len(groups)
    if isinstance(validation, Integral) and validation >= 1:
        wanted = int(validation)
    elif 0 < validation < 1:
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
