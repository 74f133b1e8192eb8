"""The row groups of some Parquet files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pixfeed.errors import DecodeError
from pixfeed.sources.fetching import Items
from pixfeed.sources.parquet import pages
from pixfeed.sources.parquet.columns import Columns
from pixfeed.sources.parquet.footer import Group, damage_reported
from pixfeed.sources.storage import Files, LocalFiles

_LOCAL_BUFFER = 1 << 16  # With it, pyarrow reads page by page into memory that is still in the CPU's cache.
_NO_BYTES = "holds no image bytes. Write the data set again with its images embedded"


class _Stream:
    """A file for pyarrow, which asks for a whole column of a row group at once."""

    closed = False

    def __init__(self, files: Files, file: int) -> None:
        self._files, self._file, self._position = files, file, 0

    def seek(self, offset: int, whence: int = 0) -> None:
        self._position = offset + (0, self._position, self._files.sizes[self._file])[whence]

    def tell(self) -> int:
        return self._position

    def read(self, length: int) -> bytes:
        data = self._files.read(self._file, self._position, length)
        self._position += len(data)
        return data

    def close(self) -> None:
        pass


class RowGroups:
    """Rows are numbered through all the files."""

    def __init__(self, files: Files, footers: dict[int, Any], groups: Sequence[Group], columns: Columns) -> None:
        self.files, self.footers, self.groups, self.columns = files, footers, groups, columns
        self.firsts = np.cumsum([0, *(group.rows for group in groups)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def key(self, index: int) -> str:
        index = range(len(self))[index]
        position = int(self.firsts.searchsorted(index, side="right")) - 1
        group = self.groups[position]
        name = self.files.names[group.file]
        return name if group.fault else f"{name}, row {group.first_row + index - self.firsts[position]}"

    @contextmanager
    def _reader(self, group: Group) -> Iterator[Any]:
        options = {"metadata": self.footers[group.file], "pre_buffer": False, "page_checksum_verification": True}
        if not isinstance(self.files, LocalFiles):
            with damage_reported():
                yield pq.ParquetFile(_Stream(self.files, group.file), **options)
            return
        try:
            with damage_reported(), pa.OSFile(os.fsencode(self.files.names[group.file])) as native:
                yield pq.ParquetFile(native, buffer_size=_LOCAL_BUFFER, **options)
        finally:
            self.files.read(group.file, 0, 0)  # Raises if the file has changed.

    def read(self, group: Group, leaves: Sequence[str]) -> Any:
        """Some columns as a table, or a `DecodeError`."""
        with self._reader(group) as reader:
            table = reader.read_row_group(group.number, list(leaves), use_threads=False)
            table.validate(full=True)
        if len(table) != group.rows:
            raise DecodeError(f"{len(table):,} of its {group.rows:,} rows are there")
        return table

    def images(self, position: int) -> Items:
        group, leaf = self.groups[position], self.columns.bytes_leaf or ""
        if group.fault:
            raise DecodeError(group.fault)
        if pages.can_unpack(group):
            with suppress(DecodeError), damage_reported():
                return pages.unpack_values(self.files.read(group.file, group.start, group.stored_bytes), group)
        try:
            return [item for chunk in self.read(group, [leaf]).column(0).chunks for item in _cells(chunk)]
        except DecodeError as error:
            fault = DecodeError(f"is in a damaged row group ({error})")
        sound = self._rows_before_damage(group, leaf)[: group.rows - 1]
        return sound + [fault] * (group.rows - len(sound))

    def _rows_before_damage(self, group: Group, leaf: str) -> list[bytes | Exception]:
        items: list[bytes | Exception] = []
        try:
            with self._reader(group) as reader:
                for batch in reader.iter_batches(1, [group.number], [leaf], use_threads=False):
                    batch.validate(full=True)
                    items += [item if isinstance(item, Exception) else bytes(item) for item in _cells(batch.column(0))]
        except DecodeError:
            return items
        return []  # Rows went missing at an unknown place, so any image may have another's label.


def _cells(array: Any) -> list[memoryview | Exception]:
    """Views of the images in an array, without a copy."""
    if pa.types.is_struct(array.type):
        array = array.flatten()[array.type.get_field_index("bytes")]
    if array.type == pa.binary_view():
        array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32 if array.type == pa.binary() else np.int64)
    view = memoryview(data or b"").cast("B")
    cells: list[memoryview | Exception] = [
        view[start:stop] for start, stop in pairwise(bounds[array.offset : array.offset + len(array) + 1].tolist())
    ]
    if array.null_count:
        for row in np.flatnonzero(array.is_null()).tolist():
            cells[row] = DecodeError(_NO_BYTES)
    return cells
