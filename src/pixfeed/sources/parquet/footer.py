"""What the footer of a Parquet file says of its row groups.

pyarrow's own accessors for a column chunk abort the process on a damaged value, so those fields are read here.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pixfeed.errors import DecodeError
from pixfeed.formats.thrift import read_struct
from pixfeed.sources.parquet.columns import Columns
from pixfeed.sources.storage import Files
from pixfeed.text import printable

LARGEST_FOOTER = 64 << 20
_USUAL_FOOTER = 64 << 10
_MOST_ROWS_PER_BYTE = 16  # Even repeats of one image take room. A false count must not use up the memory.

# Fields of parquet.thrift's FileMetaData, RowGroup, ColumnChunk, ColumnMetaData and Statistics.
_ROW_GROUPS = 4
_COLUMNS, _ROWS = 1, 3
_METADATA = 3
_CODEC, _VALUES, _SIZE, _STORED_SIZE, _START, _DICTIONARY_START, _STATISTICS = 4, 5, 6, 7, 9, 11, 12
_NULLS = 3


@contextmanager
def damage_reported() -> Iterator[None]:
    """pyarrow's complaints as `DecodeError`. A store that fails is no damage."""
    try:
        yield
    except ConnectionError, PermissionError, FileNotFoundError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DecodeError(printable(" ".join(str(error).split()).rstrip("."))[:200]) from None


@dataclass(frozen=True, slots=True)
class Group:
    file: int
    number: int
    first_row: int  # in its file
    rows: int
    start: int = 0  # of the images' bytes in the file
    stored_bytes: int = 0
    size: int = 0  # of the images' bytes in memory
    codec: int = -1
    is_full: bool = False  # no row is null
    is_plain: bool = False  # they are not compressed and there is no dictionary
    has_levels: bool = False  # the column may hold nulls
    is_empty: bool = False  # no row has any bytes
    fault: str = ""  # of a file without a readable footer, which stands as one sample


class Footer:
    """Raises `DecodeError`."""

    def __init__(self, files: Files, file: int) -> None:
        self._file, self._size = file, files.sizes[file]
        tail = files.read(file, max(self._size - _USUAL_FOOTER, 0), _USUAL_FOOTER)
        length = int.from_bytes(tail[-8:-4], "little") + 8
        if not tail.endswith(b"PAR1") or length > self._size:
            raise DecodeError("it is encrypted" if tail.endswith(b"PARE") else "it does not end in a footer")
        if length > LARGEST_FOOTER:
            raise DecodeError(f"its footer is above the limit of {LARGEST_FOOTER >> 20} MiB")
        self._bytes = tail[-length:] if length <= len(tail) else files.read(file, self._size - length, length)
        with damage_reported():
            reader = pq.ParquetFile(pa.BufferReader(b"PAR1" + self._bytes))
            self.metadata, self.schema = reader.metadata, reader.schema_arrow
            self.schema.to_string().encode()  # Names that are not UTF-8 fail only when they are used.
            self._leaves = [(leaf.path, leaf.max_definition_level) for leaf in reader.schema]

    def groups(self, columns: Columns) -> list[Group]:
        try:
            return list(self._groups(columns))
        except LookupError, TypeError, ValueError, AttributeError:
            raise DecodeError("its footer is incomplete") from None

    def _groups(self, columns: Columns) -> Iterator[Group]:
        leaf, first = [path for path, _ in self._leaves].index(columns.bytes_leaf or columns.path_leaf), 0
        for number, group in enumerate(read_struct(io.BytesIO(self._bytes))[_ROW_GROUPS]):
            rows, chunk = group[_ROWS], group[_COLUMNS][leaf][_METADATA]
            if rows != chunk[_VALUES] or not 0 <= rows <= _MOST_ROWS_PER_BYTE * self._size - first:
                raise DecodeError(f"row group {number} claims {rows:,} rows")
            start, stored = chunk.get(_DICTIONARY_START) or chunk[_START], chunk[_STORED_SIZE]
            codec = chunk[_CODEC] if 0 <= start <= start + stored <= self._size else -1
            has_levels = self._leaves[leaf][1] > 0
            if rows:
                yield Group(
                    *(self._file, number, first, rows, start, stored),
                    size=min(max(chunk[_SIZE], 0), 1 << 50),
                    codec=codec,
                    is_full=not has_levels or _nulls(chunk) == 0,
                    is_plain=codec == 0 and not chunk.get(_DICTIONARY_START),
                    has_levels=has_levels,
                    is_empty=not columns.bytes_leaf or _nulls(chunk) == rows,
                )
            first += rows


def _nulls(chunk: dict[int, Any]) -> Any:
    return (chunk.get(_STATISTICS) or {}).get(_NULLS)
