"""Caffe's Datum. Its image is found without being read, which protobuf cannot do."""

from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.formats.caffe_messages import parse_message

ENCODED, BYTES, FLOATS = range(3)
_CHANNELS, _HEIGHT, _WIDTH, _DATA, _LABEL, _FLOAT_DATA, _ENCODED = range(1, 8)
_VARINT, _SIZED = 0, 2  # wire types
_FIXED_BYTES = {1: 8, 5: 4}
_NO_DATUM = "is damaged, or is no Caffe Datum"


class Datum(NamedTuple):
    kind: int
    label: int
    shape: tuple[int, int, int]  # channels, height, width
    offset: int  # of the image file or the planes in the stream; for floats, of the whole message
    length: int


def find_datum(stream: BinaryIO, start: int, length: int) -> Datum:
    """Read the Datum in this range, except for its bytes of image."""
    numbers, data, stop = [0] * 8, (start, 0), start + length
    stream.seek(position := start)
    while position < stop:
        head = stream.read(min(20, stop - position))
        tag, used = _varint(head, 0)
        field, wire = tag >> 3, tag & 7
        if field == _FLOAT_DATA and not data[1]:
            stream.seek(start)
            return _parsed(stream.read(length), start)
        if wire in (_VARINT, _SIZED):
            value, used = _varint(head, used)
            if wire == _SIZED:
                data = (position + used, value) if field == _DATA else data
                used += value
            elif field < len(numbers):
                numbers[field] = (value + (1 << 31)) % (1 << 32) - (1 << 31)
        else:
            used += _FIXED_BYTES.get(wire, length)
        position += used
        if (
            position > stop
            or not field
            or (field <= _ENCODED and field != _FLOAT_DATA and wire != 2 * (field == _DATA))
        ):
            raise DecodeError(_NO_DATUM)
        stream.seek(position)
    if not data[1]:
        raise DecodeError(f"holds no image: it {_NO_DATUM}")
    shape = numbers[_CHANNELS], numbers[_HEIGHT], numbers[_WIDTH]
    return (
        Datum(ENCODED, numbers[_LABEL], shape, *data)
        if numbers[_ENCODED]
        else _raw(BYTES, numbers[_LABEL], shape, data[1], data)
    )


def float_planes(message: bytes) -> NDArray[np.float32]:
    """The (C, H, W) values of a Datum of floats."""
    datum = parse_message("Datum", message, "The Datum")
    return np.array(datum.float_data, np.float32).reshape(datum.channels, datum.height, datum.width)


def _parsed(message: bytes, start: int) -> Datum:
    try:
        datum = parse_message("Datum", message, "The Datum")
    except DataError:
        raise DecodeError(_NO_DATUM) from None
    shape, count = (datum.channels, datum.height, datum.width), len(datum.float_data)
    if not datum.data:
        return _raw(FLOATS, datum.label, shape, count, (start, len(message)))
    data = start + message.index(datum.data), len(datum.data)
    return (
        Datum(ENCODED, datum.label, shape, *data) if datum.encoded else _raw(BYTES, datum.label, shape, data[1], data)
    )


def _raw(kind: int, label: int, shape: tuple[int, int, int], count: int, place: tuple[int, int]) -> Datum:
    if min(shape) < 1 or shape[0] * shape[1] * shape[2] != count:
        raise DecodeError(f"has {count:,} values for the shape {shape}: it {_NO_DATUM}")
    return Datum(kind, label, shape, *place)


def _varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise DecodeError(_NO_DATUM)
