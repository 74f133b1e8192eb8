"""NumPy's `.npy` files, for arrays of real numbers.

`np.load` would allocate whatever the header declares, so only the header is left to NumPy.
"""

import io
from typing import Any

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.binary import Cursor, FilePath, damaged, read_file, write_file

MAGIC = b"\x93NUMPY"

# Version 3 differs from 2 only in how it encodes the names of a record's fields.
_HEADER_READERS = {(1, 0): read_array_header_1_0, (2, 0): read_array_header_2_0, (3, 0): read_array_header_2_0}
_MAX_HEADER_BYTES = 10_000


def parse_npy(data: bytes, name: FilePath) -> NDArray[Any]:
    """A read-only view of the array in `data`. `name` tells the user where the bytes came from."""
    header = io.BytesIO(data[:_MAX_HEADER_BYTES])
    try:
        shape, fortran_order, dtype = _HEADER_READERS[read_magic(header)](header)
    except Exception:  # The header is a Python literal, which has many ways to fail.
        raise damaged(name, "has no valid .npy header") from None
    if dtype.kind not in "fiu":
        content = "pickled objects, which could run code" if dtype.hasobject else f"{dtype.name} values"
        raise DataError(f"{name} holds {content}. Save a plain array of real numbers instead.")
    cursor = Cursor(data, name, header.tell())
    sizes = tuple(map(int, shape))
    array = cursor.array(dtype, sizes[::-1]).T if fortran_order else cursor.array(dtype, sizes)
    cursor.expect_end()
    return array


def serialise_npy(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
    return buffer.getvalue()


def read_npy(path: FilePath) -> NDArray[Any]:
    return parse_npy(read_file(path), path)


def write_npy(path: FilePath, array: NDArray[Any]) -> None:
    write_file(path, serialise_npy(array))
