"""MXNet's NDArray list files (`mx.nd.save`), in which it keeps mean images."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.binary import Cursor, FilePath, read_file, write_file

MAGIC = struct.pack("<Q", 0x112)
MAX_ARRAYS = 1 << 16

_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE, _SPARSE = 0, (1, 2)
_CPU = 1
_DTYPES = [np.dtype(code) for code in ("<f4", "<f8", "<f2", "u1", "<i4", "i1", "<i8", "?")]  # By MXNet's number.


def read_ndarrays(path: FilePath) -> list[tuple[str | None, NDArray[Any] | None]]:
    """The file's `(name, array)` pairs. The name is `None` in a plain list, and so is an array marked as absent."""
    cursor = Cursor(read_file(path), path)
    if cursor.take(16, "the header")[:8] != MAGIC:
        raise cursor.damaged("does not start like an MXNet NDArray file")
    count = cursor.integer("Q", "the number of arrays")
    if count > MAX_ARRAYS:
        raise cursor.damaged(f"declares {count:,} arrays, over the limit of {MAX_ARRAYS:,}")
    arrays = [_read_array(cursor) for _ in range(count)]
    named = cursor.integer("Q", "the number of names")
    if named not in (0, count):
        raise cursor.damaged(f"has {named:,} names for {count:,} arrays")
    names = [cursor.text("Q", "a name") if named else None for _ in range(count)]
    cursor.expect_end()
    return list(zip(names, arrays, strict=True))


def read_mean(path: FilePath) -> NDArray[Any]:
    arrays = [array for _, array in read_ndarrays(path) if array is not None]
    if len(arrays) != 1:
        raise DataError(f"{path} holds {len(arrays):,} arrays, and a mean file holds one. Save the mean on its own.")
    return arrays[0]


def _read_array(cursor: Cursor) -> NDArray[Any] | None:
    version = cursor.integer("I", "an array")
    if version in (_V2, _V3):
        storage = cursor.integer("i", "an array")
        if storage in _SPARSE:
            raise DataError(f'{cursor.name} holds a sparse array. Save it again in MXNet after tostype("default").')
        if storage not in (_DENSE, -1):  # An absent array has -1.
            raise cursor.damaged(f"has the unknown storage type {storage}")
    # The legacy layout has no version, and starts with the number of dimensions.
    dimensions, code = (cursor.integer("i", "a shape"), "q") if version in (_V1, _V2, _V3) else (version, "I")
    if dimensions == (-1 if version == _V3 else 0):
        return None
    shape = cursor.shape(code, dimensions)
    _device_type, _device_id, dtype = cursor.integers("i", 3, "an array's type")
    if not 0 <= dtype < len(_DTYPES):
        raise cursor.damaged(f"has the unknown element type {dtype}")
    return cursor.array(_DTYPES[dtype], shape)


def write_ndarrays(path: FilePath, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write named arrays in the V2 layout, which MXNet reads from 0.12 on."""
    parts = [MAGIC, struct.pack("<QQ", 0, len(arrays))]
    for name, array in arrays.items():
        dtype = array.dtype.newbyteorder("<")
        if dtype not in _DTYPES or array.ndim == 0:
            raise ValueError(f"An NDArray file cannot hold {name!r}, which is {array.dtype} of the shape {array.shape}")
        parts.append(struct.pack(f"<Iii{array.ndim}q", _V2, _DENSE, array.ndim, *array.shape))
        parts += [struct.pack("<iii", _CPU, 0, _DTYPES.index(dtype)), array.astype(dtype, copy=False).tobytes()]
    parts.append(struct.pack("<Q", len(arrays)))
    for encoded in map(str.encode, arrays):
        parts += [struct.pack("<Q", len(encoded)), encoded]
    write_file(path, b"".join(parts))
