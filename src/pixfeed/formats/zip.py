"""Where the members of a zip file lie, so that they can be read in place."""

import stat
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from pixfeed.errors import DecodeError
from pixfeed.formats.members import FILE, FOLDER, LINK, NOT_DEFLATED, Member, gap

MAGIC, EMPTY_MAGIC = b"PK\x03\x04", b"PK\x05\x06"
MAX_BYTES = 1 << 30
BOMB_BYTES, BOMB_RATIO = 128 << 20, 100  # A blank 40-megapixel bitmap stays below the first.

_LOCAL = struct.Struct("<4s2xHH4xIIIHH")  # magic, flags, method, CRC, both sizes, lengths of the name and the extra
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 0x1, 0x8, 0x800
_IN_ZIP64 = 0xFFFFFFFF
_MAX_LINK_BYTES = 4096


def members(stream: BinaryIO, size: int) -> Iterator[Member]:
    """Every member in the order of storage, and a gap if some may be lost."""
    try:
        with zipfile.ZipFile(stream) as archive:
            entries, directory = sorted(archive.infolist(), key=lambda entry: entry.header_offset), archive.start_dir
    except zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error:
        yield from _without_directory(stream, size)
        return
    limits = [*(entry.header_offset for entry in entries[1:]), directory]
    for entry, limit in zip(entries, limits, strict=False):
        local = _read_local(stream, entry.header_offset, size)
        # Members that overlap are how a small file is made to hold terabytes.
        if local is None or _name(local[0]) != _name(entry) or local[1] + entry.compress_size > min(limit, size):
            fault = "is damaged: it is not where the zip's directory says, or overlaps another member"
            yield Member(_name(entry), FILE, 0, 0, fault=fault, is_gap=True)
        else:
            yield _member(stream, entry, local[1])
    if (listed := _listed_count(stream, size)) not in (len(entries) & 0xFFFF, 0xFFFF):
        yield gap(size, f"is damaged: the zip's directory lists {len(entries):,} members of {listed:,}")


def inflate(data: bytes, length: int, checksum: int) -> bytearray:
    """A deflated member. It never grows beyond the length that it declares."""
    import deflate

    try:
        inflated = deflate.deflate_decompress(data, length)
    except deflate.DeflateError:
        inflated = None
    if inflated is None or len(inflated) != length:
        raise DecodeError(f"is damaged: it does not inflate to the {length:,} bytes that it declares")
    verify(inflated, checksum)
    return inflated


def verify(data: bytes | bytearray, checksum: int) -> None:
    import deflate

    if deflate.crc32(data) != checksum:
        raise DecodeError("is damaged: its bytes do not match the zip's checksum")


def _listed_count(stream: BinaryIO, size: int) -> int:
    """`zipfile` does not notice when a damaged entry swallows the ones after it."""
    stream.seek(max(size - (1 << 16) - 22, 0))
    tail = stream.read()
    start = tail.rfind(EMPTY_MAGIC, 0, len(tail) - 18)
    return int.from_bytes(tail[start + 10 : start + 12], "little")


def _without_directory(stream: BinaryIO, size: int) -> Iterator[Member]:
    """The members before a cut, as far as their own headers give their sizes."""
    position = 0
    while local := _read_local(stream, position, size):
        entry, offset = local
        if (entry.flag_bits & _SIZES_FOLLOW and not entry.is_dir()) or entry.compress_size == _IN_ZIP64:
            break
        if offset + entry.compress_size > size:
            break
        yield _member(stream, entry, offset)
        position = offset + entry.compress_size
    yield gap(position, "is cut short or damaged: the zip's directory cannot be read, so samples may be lost")


def _read_local(stream: BinaryIO, position: int, size: int) -> tuple[zipfile.ZipInfo, int] | None:
    """The header before a member, and where the member's bytes start."""
    if not 0 <= position <= size - _LOCAL.size:
        return None
    stream.seek(position)
    magic, flags, method, checksum, length, full_length, name_length, extra = _LOCAL.unpack(stream.read(_LOCAL.size))
    if magic != MAGIC:
        return None
    entry = zipfile.ZipInfo(stream.read(name_length).decode("utf-8" if flags & _UTF8 else "cp437", "replace") or "?")
    entry.flag_bits, entry.compress_type, entry.CRC = flags, method, checksum
    entry.compress_size, entry.file_size = length, full_length
    return entry, position + _LOCAL.size + name_length + extra


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.orig_filename.partition("\0")[0].replace("\\", "/")
    if not entry.flag_bits & _UTF8 and not name.isascii():
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so.
            return name.encode("cp437").decode()
    return name


def _member(stream: BinaryIO, entry: zipfile.ZipInfo, offset: int) -> Member:
    name, length, is_deflated = _name(entry), entry.compress_size, entry.compress_type == zipfile.ZIP_DEFLATED
    if name.endswith("/"):
        return Member(name, FOLDER, offset, 0)
    if entry.flag_bits & _ENCRYPTED:
        fault = "is encrypted. Unpack the zip with its password"
    elif not is_deflated and entry.compress_type != zipfile.ZIP_STORED:
        fault = f"is compressed with zip's method {entry.compress_type}, not stored or deflated. Unpack the zip"
    elif entry.file_size > min(MAX_BYTES, max(BOMB_BYTES, BOMB_RATIO * length)):
        fault = f"would grow from {length:,} to {entry.file_size:,} bytes, like a zip bomb. If you trust it, unpack it"
    elif not is_deflated and length != entry.file_size:
        fault = "is damaged: the zip gives it two sizes"
    elif stat.S_ISLNK(entry.external_attr >> 16 & 0xFFFF) and not is_deflated:
        stream.seek(offset)
        target = stream.read(min(length, _MAX_LINK_BYTES)).decode("utf-8", "surrogateescape")
        return Member(name, LINK, offset, 0, target=target if target.startswith("/") else f"{name}/../{target}")
    else:
        return Member(name, FILE, offset, length, entry.file_size if is_deflated else NOT_DEFLATED, entry.CRC)
    return Member(name, FILE, offset, 0, fault=fault)
