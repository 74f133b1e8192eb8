"""Arithmetic on vectors of int16 that are read as pairs. CPUs have single instructions for these."""

import numpy as np

from pixfeed.kernels.simd import REGISTER_BYTES, Value, from_memory

LANES = REGISTER_BYTES // 2


def dot(pairs: Value, first: int, second: int) -> Value:
    """The 32-bit dot product of each pair with two factors."""
    # Plain constants would be folded into shifts, after which LLVM no longer finds the multiply-and-add instruction.
    products = pairs.to(np.int32) * from_memory([first, second] * (LANES // 2), np.int16).to(np.int32)
    return products.pick(range(0, LANES, 2)) + products.pick(range(1, LANES, 2))


def pack(low: Value, high: Value, shift: int) -> Value:
    """Shift two 32-bit vectors right, and make a pair of each lane."""
    high = high << (16 - shift) if shift < 16 else high >> (shift - 16)
    return (low >> shift).view(np.int16).pick((i + LANES * (i & 1) for i in range(LANES)), high.view(np.int16))
