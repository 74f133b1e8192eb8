"""What all containers share: each sample is a range of bytes in one of some files."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.sources.containers.index_cache import Index
from pixfeed.sources.fetching import Fetched
from pixfeed.sources.paths import PathTable
from pixfeed.sources.storage import Files, Numbers
from pixfeed.sources.stored import Encoded, Parts, Stored

PLAIN, WRAPPED, DAMAGED = range(3)
"""What a range holds: an image file as it is, something that `Container.unwrap` makes one of, or nothing of use."""


@dataclass(slots=True)
class Ranges:
    files: NDArray[np.int32]
    offsets: Numbers
    lengths: Numbers
    forms: NDArray[np.uint8]
    faults: dict[int, str] = field(default_factory=dict)  # why each DAMAGED sample is; it follows the sample's name

    @classmethod
    def of(cls, file: int, index: Index) -> "Ranges":
        arrays, notes = index
        files = np.full(len(arrays["offsets"]), file, np.int32)
        return cls(files, arrays["offsets"], arrays["lengths"].astype(np.int64), arrays["forms"], dict(notes["faults"]))

    def taken(self, order: Numbers) -> "Ranges":
        forms = self.forms[order]
        faults = {row: self.faults[int(order[row])] for row in np.flatnonzero(forms == DAMAGED).tolist()}
        return Ranges(self.files[order], self.offsets[order], self.lengths[order], forms, faults)

    @classmethod
    def join(cls, parts: Sequence["Ranges"]) -> "Ranges":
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

    def taken(self, order: list[int]) -> "Names":
        names = self._table.text.split(b"\0")
        return Names(np.frombuffer(b"".join(names[index] + b"\0" for index in order), np.uint8))


class Container(Fetched):
    """Damage does not stop a container from opening. It stands among the samples, to be raised or skipped as one."""

    def __init__(self, files: Files, ranges: Ranges) -> None:
        self.files, self.ranges = files, ranges
        self.origin = files.names[0] + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
        if blocks := files.blocks(ranges.files, ranges.offsets, np.where(ranges.forms == DAMAGED, 0, ranges.lengths)):
            self.fetch_in(blocks)

    def unwrap(self, index: int, data: bytes) -> bytes:
        """The image file in a WRAPPED range, or a `DecodeError`."""
        raise NotImplementedError

    def unwrapped_lengths(self, indices: Numbers) -> NDArray[Any]:
        return self.ranges.lengths[indices]

    def verify(self, index: int, data: bytes) -> None:
        """Raise a `DecodeError` if a sample's image fails a checksum that loading does not wait for."""

    def read(self, index: int) -> bytes:
        """The bytes of a sample's range."""
        ranges = self.ranges
        return self.files.read(int(ranges.files[index]), int(ranges.offsets[index]), int(ranges.lengths[index]))

    def locate(self, indices: Numbers) -> Stored:
        irregular = self.ranges.forms[indices] != PLAIN
        if self.fetching:
            items = list(self.fetching.locate(indices).items)
            for position in np.flatnonzero(irregular).tolist():
                items[position] = self._fetch(int(indices[position]), items[position])
            return Encoded(items)
        if not irregular.any():
            return self._locate_plain(indices)
        fetched = Encoded([self._fetch(index) for index in indices[irregular].tolist()])
        if irregular.all():
            return fetched
        plain = np.flatnonzero(~irregular)
        return Parts([(plain, self._locate_plain(indices[plain])), (np.flatnonzero(irregular), fetched)])

    def _locate_plain(self, indices: Numbers) -> Stored:
        ranges = self.ranges
        return self.files.locate(
            ranges.files[indices].astype(np.int64), ranges.offsets[indices], ranges.lengths[indices]
        )

    def _fetch(self, index: int, fetched: bytes | memoryview | Exception | None = None) -> bytes | Exception:
        if self.ranges.forms[index] == DAMAGED:
            return DecodeError(self.ranges.faults[index])
        if isinstance(fetched, Exception):
            return fetched
        try:
            return self.unwrap(index, self.read(index) if fetched is None else bytes(fetched))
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
