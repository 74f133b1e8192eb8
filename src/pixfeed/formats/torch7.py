"""Torch7's binary `.t7` files, as far as they hold data: no functions, and no classes but tensors and storages."""

import math
import re
import reprlib
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.binary import Cursor, FilePath, is_plausible, read_file, write_file

_NIL, _NUMBER, _STRING, _TABLE, _OBJECT, _BOOLEAN = range(6)
_FUNCTIONS = (6, 7, 8)

# There is no magic number: a file starts with its object's tag, in binary or, in Torch's ASCII mode, as a line.
_ASCII_STARTS = (b"3\n1\n", b"4\n1\n", b"3\r\n1\r\n", b"4\r\n1\r\n")
FIRST_BYTES = (*(struct.pack("<i", tag) for tag in range(max(_FUNCTIONS) + 1)), *_ASCII_STARTS)

MAX_DEPTH = 64
MAX_OBJECTS = 100_000
MAX_EXPANDED = 1 << 16  # Elements of a tensor that repeats its storage, and so costs the file nothing.

_ELEMENTS = {
    "Double": "<f8",
    "Float": "<f4",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
}
_CLASS = re.compile(rf"torch\.(?:Cuda|(?:Cuda)?({'|'.join(_ELEMENTS)}))(Tensor|Storage)")
_UNFINISHED = object()


def read_t7(path: FilePath) -> Any:
    """The file's object, made of `None`, `bool`, `float`, `str`, read-only arrays, lists (Lua arrays) and dicts."""
    data = read_file(path)
    if data.startswith(_ASCII_STARTS):
        raise DataError(f'{path} is in Torch7\'s ASCII mode. Save it again with torch.save(path, object, "binary").')
    try:
        return _Reader(data, path, long="q").read_all()
    except DataError:
        # A C long has 4 bytes on Windows and on 32-bit machines, and nothing in the file says so.
        with suppress(DataError):
            return _Reader(data, path, long="i").read_all()
        raise


class _Reader:
    def __init__(self, data: bytes, name: FilePath, long: str) -> None:
        self._cursor = Cursor(data, name)
        self._long = long
        self._seen: dict[int, Any] = {}
        self._storages: set[int] = set()  # By `id`, to tell them from tensors.
        self._objects = 0

    def read_all(self) -> Any:
        value = self._value(depth=0)
        self._cursor.expect_end()
        return value

    def _refused(self, content: str) -> DataError:
        return DataError(
            f"{self._cursor.name} holds {content}, near byte {self._cursor.position:,}. "
            "Only plain data is read: in Torch7, save a table of just the numbers or tensors."
        )

    def _value(self, depth: int) -> Any:
        self._objects += 1
        if self._objects > MAX_OBJECTS:
            raise self._refused(f"more than {MAX_OBJECTS:,} objects")
        if depth > MAX_DEPTH:
            raise self._refused(f"objects nested more than {MAX_DEPTH} deep")
        tag = self._cursor.integer("i", "an object")
        if tag == _NIL:
            return None
        if tag == _NUMBER:
            return struct.unpack("<d", self._cursor.take(8, "a number"))[0]
        if tag == _STRING:
            return self._cursor.text("i", "a string")
        if tag == _BOOLEAN:
            return bool(self._cursor.integer("i", "a boolean"))
        if tag in _FUNCTIONS:
            raise self._refused("a Lua function")
        if tag not in (_TABLE, _OBJECT):
            raise self._cursor.damaged(f"has the unknown tag {tag}")
        reference = self._cursor.integer("i", "a reference")
        if reference not in self._seen:
            self._seen[reference] = _UNFINISHED
            self._seen[reference] = self._table(depth + 1) if tag == _TABLE else self._object(depth + 1)
        if self._seen[reference] is _UNFINISHED:
            raise self._refused("a cycle: an object that contains itself")
        return self._seen[reference]

    def _table(self, depth: int) -> dict[str | float, Any] | list[Any]:
        count = self._cursor.integer("i", "a table")
        if count < 0:
            raise self._cursor.damaged(f"declares a table of {count} entries")
        table: dict[str | float, Any] = {}
        for _ in range(count):
            key = self._value(depth)
            if not isinstance(key, str | float):
                raise self._refused("a table key that is neither a string nor a number")
            if key in table:
                raise self._cursor.damaged(f"has the key {reprlib.repr(key)} twice in one table")
            table[key] = self._value(depth)
        positions = range(1, count + 1)
        return [table[position] for position in positions] if count and table.keys() == set(positions) else table

    def _object(self, depth: int) -> NDArray[Any]:
        name = self._cursor.text("i", "a version")
        if name.startswith("V "):  # Very old files have no version.
            name = self._cursor.text("i", "a class name")
        if not (match := _CLASS.fullmatch(name)):
            raise self._refused(f"an object of the class {reprlib.repr(name)}")
        dtype = np.dtype(_ELEMENTS[match[1] or "Float"])
        if match[2] == "Tensor":
            return self._tensor(dtype, depth)
        storage = self._cursor.array(dtype, self._cursor.shape(self._long, 1))
        self._storages.add(id(storage))
        return storage

    def _tensor(self, dtype: np.dtype[Any], depth: int) -> NDArray[Any]:
        shape = self._cursor.shape(self._long, self._cursor.integer("i", "a tensor"))
        strides = self._cursor.shape(self._long, len(shape))
        start = self._cursor.integer(self._long, "a tensor's offset") - 1
        storage = self._value(depth)
        if not is_plausible(shape):
            raise self._cursor.damaged(f"declares the impossible shape {reprlib.repr(shape)}")
        if not shape or 0 in shape:  # Torch7 has no scalar tensors: no dimensions means empty.
            return np.empty(shape or 0, dtype)
        if id(storage) not in self._storages or storage.dtype != dtype:
            raise self._cursor.damaged("has a tensor without a storage of its type")
        strides = tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
        last = start + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if min(start, *strides) < 0 or last >= storage.size or math.prod(shape) > max(storage.size, MAX_EXPANDED):
            raise self._cursor.damaged(f"has a tensor of the shape {shape} in a storage of {storage.size:,} elements")
        return np.ndarray(shape, dtype, storage, start * dtype.itemsize, [step * dtype.itemsize for step in strides])


def write_t7(path: FilePath, table: Mapping[str, NDArray[Any] | str]) -> None:
    """Write a table of 1-D DoubleTensors and texts, as a 64-bit Torch7 does."""
    parts = [struct.pack("<iii", _TABLE, 1, len(table))]
    reference = 0
    for key, values in table.items():
        parts += [struct.pack("<i", _STRING), _text(key)]
        if isinstance(values, str):
            parts += [struct.pack("<i", _STRING), _text(values)]
            continue
        if values.ndim != 1:
            raise ValueError(f"{key!r} must have one dimension, got the shape {values.shape}")
        reference += 2
        parts += [_object_header(reference, "torch.DoubleTensor"), struct.pack("<iqqq", 1, values.size, 1, 1)]
        parts += [_object_header(reference + 1, "torch.DoubleStorage"), struct.pack("<q", values.size)]
        parts.append(values.astype("<f8").tobytes())
    write_file(path, b"".join(parts))


def _object_header(reference: int, name: str) -> bytes:
    return struct.pack("<ii", _OBJECT, reference) + _text("V 1") + _text(name)


def _text(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("<i", len(encoded)) + encoded
