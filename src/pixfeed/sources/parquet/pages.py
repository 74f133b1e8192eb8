"""Finds the images in the pages of a column, without the two copies that pyarrow would make of each.

A page is a header in Thrift's compact protocol, the definition levels, and then each value after its length, or the
values' positions in the dictionary page. Anything else is left to pyarrow, whose verdict stands.
"""

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from pixfeed.errors import DecodeError
from pixfeed.formats.thrift import read_struct, read_varint
from pixfeed.sources.parquet.footer import Group

# Fields of parquet.thrift's PageHeader, and of the headers of each kind of page.
_TYPE, _SIZE, _STORED_SIZE, _CHECKSUM, _V1, _DICTIONARY, _V2 = 1, 2, 3, 4, 5, 7, 8
_COUNT, _ENCODING, _LEVEL_ENCODING = 1, 2, 3
_V2_NULLS, _V2_ENCODING, _V2_LEVEL_BYTES, _V2_REPETITION_BYTES, _V2_COMPRESSED = 2, 4, 5, 6, 7
# Its page types, encodings and codecs.
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
_UNCOMPRESSED, _SNAPPY = 0, 1


class Irregular(DecodeError):
    """The column is not in a form that is read here."""


def find_values(stream: BinaryIO, group: Group) -> list[tuple[int, int]]:
    """The offset and length in its file of each value of a plain column without nulls; or a `DecodeError`."""

    def length_at(position: int) -> int:
        stream.seek(position)
        return int.from_bytes(stream.read(4), "little")

    values: list[tuple[int, int]] = []
    for header, start, end in _pages(stream, group.start, group.start + group.stored_bytes):
        count, encoding, levels = _layout(header, group, length_at(start))
        if encoding != _PLAIN or header[_SIZE] != end - start or count > group.rows - len(values):
            raise Irregular
        values += _plain(length_at, start + levels, end, count)
    if len(values) != group.rows:
        raise Irregular
    return values


def can_unpack(group: Group) -> bool:
    return group.codec in (_UNCOMPRESSED, _SNAPPY) and group.is_full


def unpack_values(chunk: bytes, group: Group) -> list[memoryview]:
    """The values of a column chunk that `can_unpack`; or a `DecodeError`."""
    values: list[memoryview] = []
    dictionary: list[memoryview] = []
    room = group.size
    for header, start, end in _pages(io.BytesIO(chunk), 0, len(chunk)):
        page, room = memoryview(chunk)[start:end], room - header[_SIZE]
        if room < 0:
            raise Irregular
        size, is_compressed = header[_SIZE], group.codec == _SNAPPY
        if is_v2 := header.get(_TYPE) == _DATA_PAGE_V2:  # Its levels are never compressed, and its values need not be.
            levels = _layout(header, group, 0)[2]
            page, size, is_compressed = (
                page[levels:],
                size - levels,
                is_compressed and header[_V2].get(_V2_COMPRESSED, True),
            )
        if is_compressed:
            if read_varint(io.BytesIO(page[:10])) != size:  # Or part of the result would be left unwritten.
                raise Irregular
            page = memoryview(pa.decompress(page, size, "snappy")).cast("B")
        if header.get(_TYPE) == _DICTIONARY_PAGE:
            own = header.get(_DICTIONARY)
            if not isinstance(own, dict) or own.get(_ENCODING) not in (_PLAIN, _PLAIN_DICTIONARY):
                raise Irregular
            dictionary = _slices(page, 0, _count(own))
            continue
        count, encoding, levels = _layout(header, group, int.from_bytes(page[:4], "little"))
        levels = 0 if is_v2 else levels
        if count > group.rows - len(values):
            raise Irregular
        if encoding == _PLAIN:
            values += _slices(page, levels, count)
        elif encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
            positions = _positions(io.BytesIO(page[levels:]), count)
            if max(positions, default=0) >= len(dictionary):
                raise Irregular
            values += [dictionary[position] for position in positions]
        else:
            raise Irregular
    if len(values) != group.rows:
        raise Irregular
    return values


def _pages(stream: BinaryIO, position: int, end: int) -> Iterator[tuple[dict[int, Any], int, int]]:
    """Each page's header, and where its body starts and ends."""
    while position < end:
        stream.seek(position)
        header = read_struct(stream)
        start, size, stored = stream.tell(), header.get(_SIZE), header.get(_STORED_SIZE)
        if _CHECKSUM in header or not (isinstance(size, int) and isinstance(stored, int)):
            raise Irregular
        if size < 0 or not start <= start + stored <= end:
            raise Irregular
        position = start + stored
        yield header, start, position


def _layout(header: dict[int, Any], group: Group, first_word: int) -> tuple[int, Any, int]:
    """A data page's number of values, their encoding, and after how many bytes they start."""
    if header.get(_TYPE) == _DATA_PAGE and isinstance(page := header.get(_V1), dict):
        if not group.has_levels or page.get(_LEVEL_ENCODING) == _RLE:
            return _count(page), page.get(_ENCODING), (4 + first_word) * group.has_levels
    elif header.get(_TYPE) == _DATA_PAGE_V2 and isinstance(page := header.get(_V2), dict):
        levels = page.get(_V2_LEVEL_BYTES)
        if isinstance(levels, int) and levels >= 0 and page.get(_V2_NULLS) == page.get(_V2_REPETITION_BYTES) == 0:
            return _count(page), page.get(_V2_ENCODING), levels
    raise Irregular


def _count(page: dict[int, Any]) -> int:
    if not isinstance(count := page.get(_COUNT), int) or count < 0:
        raise Irregular
    return count


def _plain(length_at: Callable[[int], int], position: int, end: int, count: int) -> list[tuple[int, int]]:
    values = []
    for _ in range(count):
        if position + 4 > end:  # A null has no value, so the page ends early.
            raise Irregular
        length = length_at(position)
        values.append((position + 4, length))
        position += 4 + length
    if position != end:
        raise Irregular
    return values


def _slices(page: memoryview, start: int, count: int) -> list[memoryview]:
    places = _plain(lambda at: int.from_bytes(page[at : at + 4], "little"), start, len(page), count)
    return [page[at : at + length] for at, length in places]


def _positions(stream: BinaryIO, count: int) -> list[int]:
    """Numbers in Parquet's hybrid encoding: their width in bits, then runs of one number or of packed groups of 8."""
    width, positions = read_varint(stream), list[int]()
    while len(positions) < count:
        length, is_packed = divmod(read_varint(stream), 2)
        size = length * width if is_packed else (width + 7) // 8
        if not 0 < length <= count or width > 32 or len(data := stream.read(size)) < size:
            raise Irregular
        if is_packed:
            bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").reshape(8 * length, width)
            positions += (bits @ (1 << np.arange(width))).tolist()
        else:
            positions += [int.from_bytes(data, "little")] * length
    return positions[:count]
