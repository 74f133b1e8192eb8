"""What every data set offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.stored import Stored

NO_LABEL = -1


class Source(ABC):
    """A sequence of samples. It pickles, and several threads may use it at once."""

    classes: list[str]
    """Class names by label. Empty when the labels have no names."""

    labels: NDArray[Any]
    """One row for each sample: int64 class numbers (-1 without a label), or the numbers that the caller gave."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """The (height, width, channels) of every sample, where that is known without reading them."""
        return None

    @abstractmethod
    def key(self, index: int) -> str:
        """The name by which a user finds the sample: for a file, its path."""

    @abstractmethod
    def locate(self, indices: NDArray[np.int64]) -> Stored:
        """Where the samples are stored. The loader's threads call this under the GIL, so keep it vectorised."""
