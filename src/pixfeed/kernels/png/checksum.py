"""CRC-32 on vectors, without the carry-less multiplication that only some CPUs have.

x³⁰⁰ + x¹⁵⁵ + x¹¹⁷ + x⁸⁹ + 1 is a multiple of the CRC's polynomial, and so is its eighth power. So a byte can be dropped
once it is XORed into four later ones, and only the last 300 or so need the usual table.
"""

import zlib

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, loop, traced

_REACH, _LANES, _ONES = 300, 32, 0xFFFFFFFF
_LAGS = (_REACH - 155, _REACH - 117, _REACH - 89, _REACH)
CHECKSUM_SLACK = _REACH
_TABLE = np.array([zlib.crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.int64)


@traced
def _fold(data: Pointer, count: Value, dropped: Pointer) -> None:
    for at in loop(0, count, _LANES):
        value = data.load(at, _LANES)
        for lag in _LAGS:
            value ^= dropped.load(at - lag, _LANES)
        dropped.store(at, value)


@kernel
def crc32(data: Pointer, length: int, scratch: Pointer) -> int:
    """Of 4 bytes or more. `scratch` needs CHECKSUM_SLACK bytes more than those."""
    dropped, count, crc = scratch + _REACH, max(length - _REACH, 0) & -_LANES, 0
    for i in range(_REACH):
        scratch[i] = 0xFF if i < 4 else 0  # A CRC starts by inverting four bytes.
    _fold(data, count, dropped)
    for i in range(count, length):
        dropped[i] = 0
    for i in range(count, length):
        byte = data[i]
        for lag in _LAGS:
            byte ^= dropped[i - lag]
        crc = _TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ _ONES
