"""What all containers share: each sample is a range of bytes in one of some files."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.sources.containers.index_cache import Index
from pixfeed.sources.fetching import Fetched
from pixfeed.sources.paths import PathTable
from pixfeed.sources.storage import Files, Numbers, Read
from pixfeed.sources.stored import Backing, Encoded, FileRanges, Parts, Stored, combined

PLAIN, WRAPPED, DAMAGED = range(3)
"""What a range holds: an image file as it is, something that `Container.unwrap` makes one of, or nothing of use."""

UNWRAPPED_AT_ONCE = 64 << 20  # bytes. A small zip can hold members that would together fill the memory.
Item = bytes | memoryview | Exception


@dataclass(slots=True)
class Ranges:
    files: NDArray[np.int32]
    offsets: Numbers
    lengths: Numbers
    forms: NDArray[np.uint8]
    faults: dict[int, str] = field(default_factory=dict)  # why each DAMAGED sample is; it follows the sample's name

    @classmethod
    def of(cls, file: int, index: Index) -> Ranges:
        arrays, notes = index
        files = np.full(len(arrays["offsets"]), file, np.int32)
        return cls(files, arrays["offsets"], arrays["lengths"].astype(np.int64), arrays["forms"], dict(notes["faults"]))

    def taken(self, order: Numbers) -> Ranges:
        forms = self.forms[order]
        faults = {row: self.faults[int(order[row])] for row in np.flatnonzero(forms == DAMAGED).tolist()}
        return Ranges(self.files[order], self.offsets[order], self.lengths[order], forms, faults)

    @classmethod
    def join(cls, parts: Sequence[Ranges]) -> Ranges:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.files) for part in parts)]).tolist()
        return cls(
            np.concatenate([part.files for part in parts]),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.forms for part in parts]),
            {start + i: why for start, part in zip(starts, parts, strict=False) for i, why in part.faults.items()},
        )


class Names:
    """The samples' names within their files, in one buffer where each is ended by a zero byte."""

    def __init__(self, text: NDArray[np.uint8]) -> None:
        self._table = PathTable.from_text("", text.tobytes())

    def __getitem__(self, index: int) -> str:
        return self._table[index]

    def all(self) -> list[str]:
        return os.fsdecode(self._table.text).split("\0")[:-1]

    def taken(self, order: list[int]) -> Names:
        names = self._table.text.split(b"\0")
        return Names(np.frombuffer(b"".join(names[index] + b"\0" for index in order), np.uint8))


class _Later(Sequence[Item]):
    """One item, which is made when its turn comes and is not kept."""

    def __init__(self, make: Callable[[], Item]) -> None:
        self._make = make

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: Any) -> Any:
        if index:
            raise IndexError(index)
        return self._make()


class Container(Fetched):
    """Damage does not stop a container from opening. It stands among the samples, to be raised or skipped as one."""

    def __init__(self, files: Files, ranges: Ranges) -> None:
        self.files = files
        self.origin = files.names[0] + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
        self._set_ranges(ranges)

    def _set_ranges(self, ranges: Ranges) -> None:
        self.ranges = ranges
        lengths = np.where(ranges.forms == DAMAGED, 0, ranges.lengths) if ranges.faults else ranges.lengths
        if blocks := self.files.blocks(ranges.files, ranges.offsets, lengths):
            self.fetch_in(blocks)

    def unwrap(self, index: int, data: bytes) -> bytes | memoryview:
        """The image file in a WRAPPED range, or a `DecodeError`."""
        raise NotImplementedError

    def unwrapped_lengths(self, indices: Numbers) -> NDArray[Any]:
        return self.ranges.lengths[indices]

    def has_checksum(self, index: int) -> bool:
        """Whether a sample has one that loading does not wait for."""
        return False

    def verify(self, index: int, data: bytes) -> None:
        """Raise a `DecodeError` if a sample's image fails that checksum."""

    def read(self, index: int, read: Read | None = None) -> bytes:
        """The bytes of a sample's range."""
        ranges = self.ranges
        return (read or self.files.read)(
            int(ranges.files[index]), int(ranges.offsets[index]), int(ranges.lengths[index])
        )

    def locate(self, indices: Numbers) -> Stored:
        irregular = self.ranges.forms[indices] != PLAIN
        if self.fetching:
            return self._unwrapped(indices, self.fetching.locate(indices).items)
        if not irregular.any():
            return self._locate_plain(indices)
        others = self._unwrapped(indices[irregular], [None] * int(irregular.sum()))
        if irregular.all():
            return others
        plain = np.flatnonzero(~irregular)
        return combined([(plain, self._locate_plain(indices[plain])), (np.flatnonzero(irregular), others)])

    def needs_converting(self, indices: Numbers) -> NDArray[np.bool_]:
        """Which of these samples `locate` has to read, since their ranges are no image files."""
        return np.equal(self.ranges.forms[indices], WRAPPED)

    def backing(self, indices: Numbers) -> Backing:
        if self.fetching or not len(rows := np.flatnonzero(self.needs_converting(indices))):
            return []
        ranges = self._locate_plain(indices[rows])
        return [(rows, ranges)] if isinstance(ranges, FileRanges) else []

    def _unwrapped(self, indices: Numbers, fetched: Sequence[Item | None]) -> Stored:
        samples = list(zip(indices.tolist(), fetched, strict=True))
        if self.unwrapped_lengths(indices[self.ranges.forms[indices] == WRAPPED]).sum() <= UNWRAPPED_AT_ONCE:
            with self.files.reading() as read:
                return Encoded([self._fetch(read, *sample) for sample in samples])
        later = [Encoded(_Later(partial(self._fetch, self.files.read, *sample))) for sample in samples]
        return Parts([(np.array([position]), part) for position, part in enumerate(later)])

    def _locate_plain(self, indices: Numbers) -> Stored:
        ranges = self.ranges
        return self.files.locate(
            ranges.files[indices].astype(np.int64), ranges.offsets[indices], ranges.lengths[indices]
        )

    def _fetch(self, read: Read, index: int, fetched: Item | None) -> Item:
        if self.ranges.forms[index] == DAMAGED:
            return DecodeError(self.ranges.faults[index])
        if fetched is not None and (isinstance(fetched, Exception) or self.ranges.forms[index] == PLAIN):
            return fetched
        try:
            return self.unwrap(index, self.read(index, read) if fetched is None else bytes(fetched))
        except (DecodeError, OSError) as error:
            return error

    def digest(self, indices: Numbers) -> bytes:
        ranges = self.ranges
        used, files = np.unique(ranges.files[indices], return_inverse=True)
        states = [self.files.names[file] for file in used.tolist()], self.files.stamps_now(used.tolist())
        digest = hashlib.sha256(ascii(states).encode())
        for column in (files, ranges.offsets[indices], ranges.lengths[indices]):
            digest.update(column.tobytes())
        return digest.digest()
