"""An epoch cut into parts, which loaders in other processes run with the same result as one loader."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Order


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    """A sampler whose samples keep their positions in the whole epoch, and so their random numbers."""

    start: int
    indices: NDArray[np.int64]
    reach: int  # as from `Order.share`

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return map(int, self.indices)

    def __array__(self, *_: Any, **__: Any) -> NDArray[np.int64]:
        return self.indices


def stretches(order: Order, epoch: int, size: int) -> list[Stretch]:
    """Whole batches, about `size` samples at a time. `order` is that of a single rank."""
    indices, reach = order.share(epoch)
    if order.blocks:  # Each part reads all the blocks of its window, so a shorter one would use little of them.
        size = max(size, int(order.blocks.window * order.blocks.sizes.mean()))
    size = -(-size // order.batch_size) * order.batch_size
    return [Stretch(start, indices[start : start + size], reach) for start in range(0, len(indices), size)]
