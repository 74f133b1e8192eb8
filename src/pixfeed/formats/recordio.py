"""MXNet's RecordIO: the framing of a `.rec` file, the header of an image record, and the `.idx` beside it."""

import io
import re
import struct
import warnings
from array import array
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.formats.text_files import text_of

MAGIC = b"\x0a\x23\xd7\xce"
LENGTH_BITS = 29
MAX_PAYLOAD = (1 << LENGTH_BITS) - 1
WHOLE, FIRST, MIDDLE, LAST = range(4)  # what a part is of its record
FRAME = struct.Struct("<4sI")  # the magic, then the kind of part and its length in one word
HEADER = np.dtype([("label_count", "<u4"), ("label", "<f4"), ("id", "<u8"), ("id2", "<u8")])
HEAD = np.dtype([("magic", "S4"), ("word", "<u4"), *HEADER.descr])  # of a record in one part

_MAGIC = re.compile(re.escape(MAGIC))  # It cannot overlap itself.
_SEARCH_BYTES = 1 << 16
_INDEX_LINE = re.compile(r"\s*([+-]?[0-9]{1,18}\s+[+-]?[0-9]{1,18}\s*)?")


def padded(length: Any) -> Any:
    return (length + 3) & -4


def frame(payload: bytes) -> bytes:
    """A record as it is written: cut wherever the magic is aligned, so that readers can find a record by it."""
    if len(payload) > MAX_PAYLOAD:
        raise DecodeError(f"has {len(payload):,} bytes, and a record holds less than 512 MiB")
    cuts = [match.start() for match in _MAGIC.finditer(payload) if match.start() % 4 == 0]
    kinds = [FIRST, *[MIDDLE] * (len(cuts) - 1), LAST] if cuts else [WHOLE]
    pieces = []
    for kind, start, stop in zip(kinds, [0, *(cut + 4 for cut in cuts)], [*cuts, len(payload)], strict=True):
        pieces += [FRAME.pack(MAGIC, kind << LENGTH_BITS | stop - start), payload[start:stop]]
    return b"".join([*pieces, bytes(-len(payload) % 4)])


def read_record(stream: BinaryIO) -> bytes:
    """The payload of the record at the stream's position, which is left at its end."""
    parts: list[bytes] = []
    kind = FIRST
    while kind in (FIRST, MIDDLE):
        magic, word = FRAME.unpack(stream.read(FRAME.size).ljust(FRAME.size, b"\0"))
        kind, length = word >> LENGTH_BITS, word & MAX_PAYLOAD
        if magic != MAGIC or kind not in ((MIDDLE, LAST) if parts else (WHOLE, FIRST)):
            raise DecodeError(f"is damaged or cut short: its part {len(parts) + 1} is missing")
        parts.append(stream.read(padded(length))[:length])
        if len(parts[-1]) < length:
            raise DecodeError("is cut short: the file ends inside it")
    return MAGIC.join(parts)


def pack_image(image: bytes, label: Any, identity: int) -> bytes:
    """The payload of an image record. `label` is a number or a vector."""
    values = np.asarray(label, "<f4")
    header = (values.size, 0, identity, 0) if values.ndim else (0, values, identity, 0)
    return np.array(header, HEADER).tobytes() + (values.tobytes() if values.ndim else b"") + image


def unpack_image(payload: bytes) -> tuple[np.void, NDArray[np.float32], bytes]:
    """The header, the labels and the image file."""
    start = HEADER.itemsize + 4 * int.from_bytes(payload[:4], "little")
    if start > len(payload):
        raise DecodeError("is damaged or no image record: it is shorter than its header and labels")
    header = np.frombuffer(payload, HEADER, 1)[0]
    vector = np.frombuffer(payload[HEADER.itemsize : start], "<f4")
    return header, vector if vector.size else np.array([header["label"]]), payload[start:]


def scan(stream: BinaryIO, size: int) -> NDArray[np.int64]:
    """Where every record starts, and every stretch of damage between records. An empty file is one."""
    return np.frombuffer(array("q", _starts(stream, size) if size else [0]), np.int64)


def _starts(stream: BinaryIO, size: int) -> Iterator[int]:
    position, previous, kind = 0, 0, WHOLE
    while position != size:
        stream.seek(min(position, size))
        magic, word = FRAME.unpack(stream.read(FRAME.size).ljust(FRAME.size, b"\xff"))
        continues, kind = kind in (FIRST, MIDDLE), word >> LENGTH_BITS
        if magic == MAGIC and kind <= LAST:
            if not (continues and kind in (MIDDLE, LAST)):
                yield position
            previous, position = position, position + FRAME.size + padded(word & MAX_PAYLOAD)
            continue
        # Either this frame is damaged, or the length in the one before, and then a record may start sooner.
        found = _next_record(stream, previous + 4, size)
        if position < found:
            yield position
        position, previous, kind = found, found, WHOLE


def _next_record(stream: BinaryIO, position: int, size: int) -> int:
    for start in range(position, size, _SEARCH_BYTES):
        stream.seek(start)
        data = stream.read(_SEARCH_BYTES + 4)
        for match in _MAGIC.finditer(data, 0, len(data) - 4):
            if match.start() % 4 == 0 and data[match.start() + 7] >> LENGTH_BITS - 24 <= FIRST:
                return start + match.start()
    return size


def read_index(stream: BinaryIO, name: str) -> NDArray[np.int64]:
    """The rows of an `.idx` file: a key and an offset. This closes the stream."""
    with io.TextIOWrapper(stream, "utf-8-sig") as text, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "loadtxt: input contained no data")
        try:
            rows = np.loadtxt(text, np.int64, comments=None, ndmin=2)
            if rows.shape[1] == 2 or not len(rows):
                return rows.reshape(-1, 2)
        except ValueError:
            pass
        stream.seek(0)
        lines = text_of(stream.read(), name).split("\n")
        number, line = next(((n, line) for n, line in enumerate(lines, 1) if not _INDEX_LINE.fullmatch(line)), (1, ""))
    raise DataError(
        f"{name}, line {number:,}: expected a key and an offset, two whole numbers with a tab between them, got "
        f"{line.strip()!r:.60}. Correct or delete the index: the records can be read without it."
    )
