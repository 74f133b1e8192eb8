"""Finds the images in the pages of an uncompressed column, so that each can be read where it lies.

A page is a header in Thrift's compact protocol, the definition levels, and then each value after its length.
Anything else is left to pyarrow, whose verdict stands.
"""

from typing import Any, BinaryIO

from pixfeed.errors import DecodeError
from pixfeed.formats.thrift import read_struct

# Fields of parquet.thrift's PageHeader, and of its DataPageHeader and DataPageHeaderV2.
_TYPE, _SIZE, _STORED_SIZE, _CHECKSUM, _V1, _V2 = 1, 2, 3, 4, 5, 8
_COUNT, _V1_ENCODING, _V1_LEVEL_ENCODING = 1, 2, 3
_V2_NULLS, _V2_ENCODING, _V2_LEVEL_BYTES, _V2_REPETITION_BYTES = 2, 4, 5, 6
_DATA_PAGE, _DATA_PAGE_V2, _PLAIN, _RLE = 0, 3, 0, 3


class Irregular(DecodeError):
    """The column is not in the one form that is read here."""


def find_values(stream: BinaryIO, start: int, size: int, rows: int, has_levels: bool) -> list[tuple[int, int]]:
    """The offset and length of each of a column chunk's `rows` values, none of which is null; or a `DecodeError`."""
    values: list[tuple[int, int]] = []
    position, end = start, start + size
    while 0 <= position < end:
        stream.seek(position)
        header = read_struct(stream)
        position = stream.tell()
        count, levels = _layout(header, stream, has_levels)
        position, page_end = position + levels, position + header[_SIZE]
        if not 0 <= count <= rows - len(values) or not stream.tell() <= position <= page_end <= end:
            raise Irregular
        for _ in range(count):
            stream.seek(position)
            length = _length(stream)
            values.append((position + 4, length))
            position += 4 + length
            if position > page_end:  # A null has no value, so the page ends early.
                raise Irregular
        if position != page_end:
            raise Irregular
    if len(values) != rows:
        raise Irregular
    return values


def _layout(header: dict[int, Any], stream: BinaryIO, has_levels: bool) -> tuple[int, int]:
    """How many values a page has, and after how many bytes they start."""
    if _CHECKSUM in header or not isinstance(header.get(_SIZE), int) or header[_SIZE] != header.get(_STORED_SIZE):
        raise Irregular
    if header.get(_TYPE) == _DATA_PAGE and isinstance(page := header.get(_V1), dict):
        regular = page.get(_V1_ENCODING) == _PLAIN and (not has_levels or page.get(_V1_LEVEL_ENCODING) == _RLE)
        levels = 4 + _length(stream) if has_levels else 0
    elif header.get(_TYPE) == _DATA_PAGE_V2 and isinstance(page := header.get(_V2), dict):
        regular = page.get(_V2_ENCODING) == _PLAIN and page.get(_V2_NULLS) == page.get(_V2_REPETITION_BYTES) == 0
        levels = page.get(_V2_LEVEL_BYTES, -1)
    else:
        raise Irregular
    if not (regular and isinstance(page.get(_COUNT), int) and isinstance(levels, int)):
        raise Irregular
    return page[_COUNT], levels


def _length(stream: BinaryIO) -> int:
    if len(data := stream.read(4)) < 4:
        raise Irregular
    return int.from_bytes(data, "little")
