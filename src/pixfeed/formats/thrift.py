"""Structures in Thrift's compact protocol, in which Parquet writes its footer and its page headers."""

from typing import Any, BinaryIO

from pixfeed.errors import DecodeError

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_DEEPEST = 16
_MOST_FIELDS = 64


def read_struct(stream: BinaryIO, depth: int = _DEEPEST) -> dict[int, Any]:
    """Fields by number: whole numbers, booleans, lists and structures. Others are skipped, and stand as None."""
    fields: dict[int, Any] = {}
    number = 0
    for _ in range(_MOST_FIELDS):
        step, kind = divmod(_byte(stream), 16)
        if not step and not kind:
            return fields
        number = number + step if step else _signed(stream)
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(stream, kind, depth)
    raise DecodeError("a header has too many fields")


def _value(stream: BinaryIO, kind: int, depth: int) -> Any:
    if kind in (_I16, _I32, _I64):
        return _signed(stream)
    if kind == _STRUCT and depth:
        return read_struct(stream, depth - 1)
    if kind in (_LIST, _SET) and depth:
        count, inner = divmod(_byte(stream), 16)
        return [_value(stream, inner, depth - 1) for _ in range(read_varint(stream) if count == 15 else count)]
    if kind == _BINARY:
        stream.seek(min(read_varint(stream), 1 << 32), 1)
    elif kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        for _ in range(8 if kind == _DOUBLE else 1):  # Read, so that a long list of them ends with the file.
            _byte(stream)
    else:
        raise DecodeError("a header has a field of an unknown type")
    return None


def _signed(stream: BinaryIO) -> int:
    value = read_varint(stream)
    return (value >> 1) ^ -(value & 1)


def read_varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        more, bits = divmod(_byte(stream), 128)
        value |= bits << shift
        if not more:
            return value
    raise DecodeError("a header has a number that is too long")


def _byte(stream: BinaryIO) -> int:
    if not (data := stream.read(1)):
        raise DecodeError("a header is cut short")
    return data[0]
