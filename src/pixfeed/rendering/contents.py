"""What stored samples hold, for jobs that want the files themselves."""

from collections.abc import Container, Iterator
from typing import Any

from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.rendering.files import read_range
from pixfeed.sources.stored import Encoded, FileRanges, Parts, Stored, parts_of

Content = bytes | NDArray[Any] | DecodeError


def contents(stored: Stored, count: int, wanted: Container[int] | None = None) -> Iterator[tuple[int, Content]]:
    """Each of the `count` rows, or those `wanted`, in any order: an image file, (H, W, C) pixels, or what is wrong."""
    for rows, part in parts_of(stored, count):
        for i, row in enumerate(rows.tolist()):
            if wanted is not None and row not in wanted:
                continue
            if isinstance(part, FileRanges):
                yield row, read_range(part, i)
            elif isinstance(part, Encoded):
                item = part.items[i]
                if isinstance(item, OSError):
                    item = DecodeError(f"cannot be read: {item}")
                if isinstance(item, Exception) and not isinstance(item, DecodeError):
                    raise item
                yield row, item if isinstance(item, DecodeError) else bytes(item)
            elif not isinstance(part, Parts):
                yield row, part.copied(slice(i, i + 1))[0]
