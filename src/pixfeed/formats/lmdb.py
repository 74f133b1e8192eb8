"""Where the values of an LMDB's unnamed database lie in its `data.mdb`, as 64-bit little-endian machines write it.

The `lmdb` library trusts the file that it maps, so a cut or damaged one kills the process. Nor does it give offsets.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from pixfeed.errors import DataError
from pixfeed.formats.binary import damaged

_MAGIC, _VERSION = 0xBEEFC0DE, 1
_PAGE = struct.Struct("<Q2xHH2x")  # its own number, its kind, where its table of nodes ends
_NODE = struct.Struct("<IHH")  # a value's length and flags, or a page's number; the key's length
# magic, version, page size; the database's flags, number of entries and root page; the transaction
_META = struct.Struct("<16xII16xI44x4xH2x24xQQ8xQ")
_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4
_IN_OVERFLOW = 1  # a node's flag
_DUPLICATES = 0x04  # a database's flag
_NO_PAGE = (1 << 64) - 1


class Entry(NamedTuple):
    key: bytes
    offset: int = 0
    length: int = 0
    fault: str = ""


def is_lmdb(head: bytes) -> bool:
    return _MAGIC.to_bytes(4, "little") in (head[12:16], head[16:20], head[24:28])  # 32-bit, 64-bit, LMDB 1.0


def entries(stream: BinaryIO, size: int, name: str) -> Iterator[Entry]:
    """All entries in the order of their keys. A page that is lost gives one entry, with a fault."""
    page_size, expected, root = _read_meta(stream, name)
    pending, seen, count, is_whole = [root] if root != _NO_PAGE else [], set(), 0, True
    while pending:
        number = pending.pop()
        start = number * page_size
        try:
            if number in seen or start + page_size > size:
                raise ValueError
            seen.add(number)
            stream.seek(start)
            children, found = _read_page(stream.read(page_size), number)
        except ValueError, struct.error:
            problem = f"is cut short: the file ends after {size:,} bytes" if start >= size - page_size else "is damaged"
            if number == root:
                raise damaged(name, f"has lost its root page {root:,}, which {problem}") from None
            yield Entry(b"page %d" % number, fault=f"{problem}, and the records in this page are lost")
            is_whole = False
            continue
        pending += reversed(children)
        count += len(found)
        for key, offset, length, overflow in found:
            if offset + length > size:
                yield Entry(key, fault=f"is cut short: the file ends after {size:,} bytes")
                continue
            if overflow:
                stream.seek(offset - _PAGE.size)
                if _PAGE.unpack(stream.read(_PAGE.size))[:2] != (overflow, _OVERFLOW):
                    yield Entry(key, fault=f"is damaged: its value is not in page {overflow:,}")
                    continue
            yield Entry(key, offset, length)
    if is_whole and count != expected:
        yield Entry(b"end", fault=f"is damaged: the database has {count:,} records of {expected:,}")


def _read_meta(stream: BinaryIO, name: str) -> tuple[int, int, int]:
    """The page size, the number of entries and the root page, after the last transaction."""
    metas, start = [], 0
    for _ in range(2):
        stream.seek(start)
        head = stream.read(_META.size).ljust(_META.size, b"\0")
        magic, version, page_size, flags, count, root, transaction = _META.unpack(head)
        if is_lmdb(head) and (magic, version) != (_MAGIC, _VERSION):
            raise DataError(f"{name} is not in LMDB 0.9's 64-bit format. Convert it with mdb_dump and mdb_load.")
        if magic != _MAGIC or page_size.bit_count() != 1 or not 512 <= page_size <= 1 << 16:
            raise damaged(name, f"has no LMDB header at byte {start:,}")
        if flags & _DUPLICATES:
            raise DataError(f"{name} is an LMDB with several values for a key, which Caffe does not write.")
        metas.append((transaction, page_size, count, root))
        start = page_size
    return max(metas)[1:]


def _read_page(page: bytes, number: int) -> tuple[list[int], list[tuple[bytes, int, int, int]]]:
    """A branch's children, or a leaf's keys with their values' offsets, lengths and overflow pages."""
    own_number, kind, table_end = _PAGE.unpack_from(page)
    if own_number != number or kind not in (_BRANCH, _LEAF) or table_end <= _PAGE.size:
        raise ValueError
    children, found = [], []
    starts = struct.unpack_from(f"<{(table_end - _PAGE.size) // 2}H", page, _PAGE.size)
    if len(set(starts)) < len(starts) or min(starts, default=0) < table_end:
        raise ValueError
    for start in starts:
        length, flags, key_length = _NODE.unpack_from(page, start)
        value = start + _NODE.size + key_length
        key = page[start + _NODE.size : value]
        if kind == _BRANCH:
            children.append(length | flags << 32)
        elif flags == _IN_OVERFLOW:
            (overflow,) = struct.unpack_from("<Q", page, value)
            if not overflow:
                raise ValueError
            found.append((key, overflow * len(page) + _PAGE.size, length, overflow))
        elif value + length <= len(page):
            found.append((key, number * len(page) + value, length, 0))
        else:
            raise ValueError
    return children, found
