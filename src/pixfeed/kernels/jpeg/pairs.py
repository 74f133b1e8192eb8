"""Arithmetic on vectors of 32 int16 that are read as 16 pairs. CPUs have single instructions for these."""

import numpy as np

from pixfeed.kernels.simd import Value, constant

LANES = 32


def factors(first: int, second: int) -> Value:
    # Plain constants would be folded into shifts, after which LLVM no longer finds the multiply-and-add instruction.
    return constant([first, second] * (LANES // 2), np.int16).opaque()


def dot(pairs: Value, factors: Value) -> Value:
    """The 32-bit dot product of each pair."""
    products = pairs.to(np.int32) * factors.to(np.int32)
    return products.pick(range(0, LANES, 2)) + products.pick(range(1, LANES, 2))


def pack(low: Value, high: Value, shift: int) -> Value:
    """Shift two 32-bit vectors right, and make a pair of each lane."""
    high = high << (16 - shift) if shift < 16 else high >> (shift - 16)
    return (low >> shift).view(np.int16).pick((i + LANES * (i & 1) for i in range(LANES)), high.view(np.int16))
