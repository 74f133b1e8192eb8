"""Looks through subsets and joins."""

import numpy as np

from pixfeed.sources.base import Source, Subset
from pixfeed.sources.joined import Joined


def owner_of(data: Source, index: int) -> tuple[Source, int]:
    """The source that stores a sample, and the sample's index there."""
    if isinstance(data, Subset):
        return owner_of(data.whole, int(data.indices[index]))
    if isinstance(data, Joined):
        part = int(np.searchsorted(data.starts, index, side="right")) - 1
        return owner_of(data.parts[part], index - int(data.starts[part]))
    return data, index
