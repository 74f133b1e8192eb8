"""What a loader hands out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True, eq=False)
class Batch:
    """Unpacks to `(images, labels)`. Its arrays are the caller's: pixfeed never touches them again."""

    images: NDArray[Any]
    labels: NDArray[Any]
    indices: NDArray[np.int64]
    """Each sample's index in the source."""
    valid: NDArray[np.bool_]
    """False for the repeats that give every rank as many steps."""

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.images, self.labels))

    def __getitem__(self, index: int) -> NDArray[Any]:
        return (self.images, self.labels)[index]


@dataclass(frozen=True, slots=True)
class Skipped:
    """A sample that `on_error="skip"` left out."""

    index: int
    key: str
    reason: str

    def __str__(self) -> str:
        return f"{self.key} {self.reason}"
