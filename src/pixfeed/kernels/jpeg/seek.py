"""Seek points: the state of the Huffman decoder at every few MCUs of a file, so that later passes jump to their crop.

A sample's slot holds a lock, the fingerprint of the bytes that the points came from, and the points. A point is one
int64: the bit position above three 11-bit DC values, or 0 while it is unknown.
"""

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, Variable, constant, loop, traced

LOCK, FINGERPRINT, POINTS = range(3)
MIN_SPACING = 4  # MCUs
DC_BITS = 11
MAX_POSITION = 1 << (63 - 3 * DC_BITS)
ODD = 0x9E3779B97F4A7C15


@traced
def _fingerprint(data: Pointer, length: Value) -> Value:
    """A 64-bit hash of at least 64 bytes, never 0. Each word is keyed by its place, so moved bytes show too."""
    stride = constant([ODD * (2 * lane + 1) % 2**64 for lane in range(8)], np.uint64)
    key, total = Variable(stride), Variable(stride.like(length))

    def absorb(at: Value) -> None:
        words = (data + at).view(np.uint64).load(0, 8)
        keyed = words ^ key.value
        total.value += (keyed & 0xFFFFFFFF) * (keyed >> 32) + words.pick(lane ^ 1 for lane in range(8))
        key.value += stride

    for at in loop(0, length - 64, 64):
        absorb(at)
    absorb(length - 64)
    result = constant(0, np.uint64)
    for lane in range(8):
        result = (result ^ (result >> 29) ^ total.value.lane(lane)) * ODD
    return result | 1


@traced
def set_lock(slot: Pointer, locked: Value) -> Value:
    return (slot + LOCK).exchange(locked)


@kernel
def claim(slot: Pointer, words: int, data: Pointer, length: int, mcus: int) -> int:
    """Lock the slot for this file and return the spacing of its points, or 0 if there are none to be had."""
    if words <= POINTS + 1 or set_lock(slot, 1):
        return 0
    spacing = max(MIN_SPACING, -(-mcus // (words - POINTS)))
    fingerprint = _fingerprint(data, length)
    if slot[FINGERPRINT] and slot[FINGERPRINT] != fingerprint:
        for i in range((mcus - 1) // spacing + 1):
            slot[POINTS + i] = 0
    slot[FINGERPRINT] = fingerprint
    return spacing


@traced
def make_point(position: Value, predictors: Pointer) -> Value:
    point, fits = position, position < MAX_POSITION
    for c in range(3):
        biased = predictors[c] + (1 << (DC_BITS - 1))
        point, fits = point << DC_BITS | biased, fits & (biased >> DC_BITS).equals(0)
    return fits.where(point, 0)


@traced
def resume_at(point: Value, predictors: Pointer) -> Value:
    """Set the predictors and return the position."""
    for c in range(3):
        predictors[c] = ((point >> DC_BITS * (2 - c)) & ((1 << DC_BITS) - 1)) - (1 << (DC_BITS - 1))
    return (point >> 3 * DC_BITS) & (MAX_POSITION - 1)
