"""OpenCV's grey of a JPEG is its luma plane, which differs from the grey of its pixels where those saturate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.formats.jpeg_luma import without_chroma
from pixfeed.sources.base import Source, Subset
from pixfeed.sources.contents import contents
from pixfeed.sources.stored import Encoded, Parts, Pixels, Stored, parts_of


class Luma(Subset):
    """A source whose colour JPEGs decode to their luma."""

    def locate(self, indices: NDArray[np.int64]) -> Parts:
        parts = parts_of(super().locate(indices), len(indices))
        return Parts([(rows, part if isinstance(part, Pixels) else _edited(part, len(rows))) for rows, part in parts])

    def digest(self, indices: NDArray[np.int64]) -> bytes:
        return b"luma" + super().digest(indices)

    def _subset(self, indices: NDArray[np.int64]) -> Source:
        return Subset(self, indices)


def _edited(stored: Stored, count: int) -> Encoded:
    files: list[Any] = [file for _, file in contents(stored, count)]
    return Encoded([without_chroma(file) if isinstance(file, bytes) else file for file in files])
