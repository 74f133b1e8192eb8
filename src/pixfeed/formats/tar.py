"""The headers of a tar file: ustar, GNU and PAX.

`tarfile` takes ten times as long over them, and ends the list without a word at a damaged one.
"""

import zlib
from collections.abc import Iterator
from typing import BinaryIO

from pixfeed.formats.members import FILE, FOLDER, LINK, OTHER, Member, gap

BLOCK = 512
_MAX_EXTENSION_BYTES = 1 << 20  # of a long name or PAX header


def is_header(block: bytes) -> bool:
    """Whether the block's checksum holds."""
    try:
        # The low half of Adler-32 is one more than the sum of up to 256 bytes, and is far quicker than `sum`.
        total = (zlib.adler32(block[:148]) & 0xFFFF) + (zlib.adler32(block[156:334]) & 0xFFFF)
        return len(block) == BLOCK and _number(block[148:156]) == total + (zlib.adler32(block[334:]) & 0xFFFF) + 253
    except ValueError:
        return False


def members(stream: BinaryIO, size: int) -> Iterator[Member]:
    """Every member, and a gap wherever some may be lost. Archives that were joined end to end are read as one."""
    position, has_ended, is_lost, last = 0, False, False, "the start"
    extension: dict[bytes, bytes] = {}
    while position < size:
        stream.seek(position)
        block, position = stream.read(BLOCK), position + BLOCK
        if not block.strip(b"\0"):
            has_ended = True
            continue
        try:
            if not is_header(block):
                raise ValueError
            kind = block[156:157]
            if kind in b"xXgLK":
                length = _number(block[124:136])
                if length > _MAX_EXTENSION_BYTES:
                    raise ValueError
                extension |= _extension(kind, stream.read(length))
                position += length + -length % BLOCK
                has_ended = False
                continue
            member = _member(block, position, extension)
        except ValueError:
            if not is_lost:
                problem = "is cut short" if len(block) < BLOCK else "is damaged"
                yield gap(position - BLOCK, f"{problem}: there is no tar header after {last}, so samples may be lost")
            is_lost, extension = True, {}
            continue
        position += member.length + -member.length % BLOCK
        if member.offset + member.length > size:
            ends = f"the archive ends after {size - member.offset:,} of its {member.length:,} bytes"
            yield member._replace(length=0, fault=f"is cut short: {ends}", is_gap=True)
            return
        yield member
        has_ended, is_lost, last, extension = False, False, repr(member.name), {}
    if not has_ended and not is_lost:
        yield gap(size, f"is cut short: the archive has no end mark after {last}, so samples may be lost")


def _member(block: bytes, offset: int, extension: dict[bytes, bytes]) -> Member:
    kind, path = block[156:157], extension.get(b"path") or _text(block[:100])
    if block[257:263] == b"ustar\0" and block[345] and b"path" not in extension:
        path = _text(block[345:500]) + b"/" + path
    length = int(extension[b"size"]) if b"size" in extension else _number(block[124:136])
    if length < 0 or b"\0" in path:
        raise ValueError
    name = _decoded(extension.get(b"GNU.sparse.name") or path).replace("\0", "")
    if kind == b"5" or name.endswith("/"):
        return Member(name, FOLDER, offset, length if kind == b"D" else 0)
    if kind in b"12":
        target = _decoded(extension.get(b"linkpath") or _text(block[157:257]))
        is_relative = kind == b"2" and not target.startswith("/")
        return Member(name, LINK, offset, 0, target=f"{name}/../{target}" if is_relative else target)
    if kind == b"S" or (extension and any(key.startswith(b"GNU.sparse.") for key in extension)):
        return Member(name, FILE, offset, length, fault="is stored as a sparse file. Make the archive without --sparse")
    return Member(name, FILE if kind in b"07\0" else OTHER, offset, 0 if kind in b"346" else length)


def _extension(kind: bytes, data: bytes) -> dict[bytes, bytes]:
    """What a header of this kind says about the next member."""
    if kind in b"LK":
        return {b"path" if kind == b"L" else b"linkpath": _text(data)}
    fields, start = {}, 0
    while kind != b"g" and start < len(data) and data[start]:
        space = data.index(b" ", start)
        stop = start + int(data[start:space])
        if stop <= space or data[stop - 1 : stop] != b"\n":
            raise ValueError
        key, _, value = data[space + 1 : stop - 1].partition(b"=")
        fields[key], start = value, stop
    return fields


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _decoded(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def _number(field: bytes) -> int:
    number = int.from_bytes(field[1:]) if field[:1] == b"\x80" else int(_text(field).strip() or b"0", 8)
    if number < 0:
        raise ValueError
    return number
