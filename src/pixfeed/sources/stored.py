"""The forms in which a source hands samples to the renderer. Each describes several samples at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

TO_THE_END = -1


@dataclass(frozen=True, slots=True)
class FileRanges:
    """Encoded images in local files, which compiled code opens and reads without the GIL."""

    paths: NDArray[np.uint8]  # absolute paths in the file system's encoding, each ended by a zero byte
    path_starts: NDArray[np.int64]  # where each sample's path starts in `paths`
    offsets: NDArray[np.int64] | int = 0
    lengths: NDArray[np.int64] | int = TO_THE_END


@dataclass(frozen=True, slots=True)
class Encoded:
    """Encoded images in memory. An exception in a sample's place says why it could not be fetched."""

    items: Sequence[bytes | memoryview | Exception]


@dataclass(frozen=True, slots=True)
class Pixels:
    """Rows of one uint8 or float32 (N, H, W, C) array with any strides. Colour is in RGB or RGBA order."""

    array: NDArray[Any]
    rows: NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Parts:
    """Samples from several sources: for each, their positions within the request and their form, never `Parts`."""

    parts: Sequence[tuple[NDArray[np.int64], "Stored"]]


Stored: TypeAlias = FileRanges | Encoded | Pixels | Parts
