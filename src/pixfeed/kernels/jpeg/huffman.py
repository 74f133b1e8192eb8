"""Huffman decoding, in which one lookup yields up to two coefficients."""

from collections.abc import Callable

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.jpeg.idct import SLOTS
from pixfeed.kernels.simd import Pointer, Value, bytes_at, int16s_at, int32s_at, int64s_at, pointer, traced

DC_BITS, AC_BITS = 8, 11
END_OF_BLOCK = 128  # as a step: it ends the loop, and leaves clear the bit that an overrun sets
OVERRUN = 64
DAMAGED = -1
MAX_BLOCK_BYTES = 64 * 4

# A code's memory: its entries, and before them what long codes need and the definition that it was built from.
LIMITS, BASES, DEFINITION, CODE_HEAD = -64, -128, -448, 448
DC_CODE_BYTES, AC_CODE_BYTES = CODE_HEAD + (8 << DC_BITS), CODE_HEAD + (8 << AC_BITS)

# The bytes of an entry. USED is 0 where the first code is too long for the table. FIRST_* describe the first
# of a pair. The last coefficient is the used bits plus the int16 at DELTA, so only its sign bit need be in the index.
USED, STEP, FIRST_USED, FIRST_STEP, FIRST_VALUE, DELTA = 0, 1, 2, 3, 4, 6

# What the reader is told about each block of a group of MCUs.
DC_CODE, AC_CODE, COMPONENT, PLACE, BLOCK_FIELDS = range(5)


@traced
def _top(bits: Value, count: Value) -> Value:
    return bits.view(np.uint64) >> ((0 - count) & 63)


@traced
def _refill(data: Pointer, bits: Value, left: Value, at: Value) -> tuple[Value, Value, Value]:
    more = (data + at).view(np.uint64).load(0, 0).byte_swapped() >> left
    return bits | more, left | 56, at + ((left ^ 63) >> 3)


def _meaning(symbol: Value, raw: Value) -> tuple[Value, Value]:
    """How far an AC symbol advances, and the coefficient whose magnitude bits end `raw`."""
    mask = (symbol.like(1) << (symbol & 15)) - 1
    step = (mask.equals(0) & (symbol < 0xF0)).where(symbol.like(END_OF_BLOCK), (symbol >> 4) + 1)
    return step, (raw & mask) - ((raw & mask) * 2 <= mask).where(mask, 0)


@traced
def _long_code(code: Pointer, bits: Value) -> tuple[Value, Value, Value]:
    """The bits used, the step and the value of any code. One that does not exist overruns the block."""
    window = bits.view(np.uint64)
    shorter = ((code + LIMITS).view(np.int32).load(0, 16) > window >> 48).first_true()
    index = (code + BASES).view(np.int32)[shorter & 15] + (window >> (63 - shorter))
    symbol = (code + DEFINITION + 16)[index & 255]
    used = (shorter & 15) + 1 + (symbol & 15)
    step, value = _meaning(symbol, (window >> (64 - used)).view(np.int64))
    return used, (shorter < 16).where(step, OVERRUN), value


@traced
def _single(index: Value, index_bits: Value, length: Value, symbol: Value) -> Value:
    """The entry for one coefficient. Until `_pair` runs, FIRST_VALUE holds the index bits that it needs."""
    used = length + (symbol & 15)
    step, value = _meaning(symbol, (index << used) >> index_bits)
    needs = length + (symbol & 15).at_most(1)
    return used | step << 8 * STEP | needs << 8 * FIRST_VALUE | value << 8 * DELTA


@traced
def _pair(singles: Pointer, index: Value, index_bits: Value, alone: Value) -> Value:
    one: Value = singles[index]
    used, step = one & 255, (one >> 8 * STEP) & 255
    two: Value = singles[(index << used) & ((index.like(1) << index_bits) - 1)]
    paired = (
        (alone ^ True)
        & (two & 255 > 0)
        & (step < END_OF_BLOCK)
        & (used + ((two >> 8 * FIRST_VALUE) & 255) <= index_bits)
    )
    total = (one & 0xFFFF) + paired.where(two & 0xFFFF, 0)
    first_step = (step < END_OF_BLOCK).where(step, 1)
    first = used << 8 * FIRST_USED | first_step << 8 * FIRST_STEP | ((one >> 8 * DELTA) & 0xFFFF) << 8 * FIRST_VALUE
    delta = (paired.where(two, one) >> 8 * DELTA) - ((index << (total & 255)) >> index_bits)
    return total | first | delta << 8 * DELTA


@kernel
def build_code(definition: Pointer, room: int, code: Pointer, is_dc: bool, singles: Pointer) -> bool:
    """Build `code` from a DHT table of at most `room` bytes, unless it was built from the same. False if it is invalid.

    `singles` is room for the entries of an AC code.
    """
    known, size, differs = code + DEFINITION, 16, 0
    for i in range(16):
        size += definition[i]
    if size > min(room, 16 + 256):
        return False
    for i in range(size):
        differs |= known[i] ^ definition[i]
        known[i] = definition[i]
    if not differs and size > 16:
        return True
    index_bits = DC_BITS if is_dc else AC_BITS
    limits, bases, entries = int32s_at(code + LIMITS), int32s_at(code + BASES), int64s_at(code)
    value = count = filled = 0
    for length in range(1, 17):
        bases[length - 1] = count - value
        for _ in range(known[length - 1]):
            symbol = known[16 + (count & 255)]
            value, count = value + 1, count + 1
            if value >= 1 << length or (is_dc and symbol > 15):
                known[0] = 255  # No valid definition starts so.
                return False
            if length <= index_bits:
                fits = length < index_bits or symbol & 15 == 0
                for i in range(filled, value << (index_bits - length)):
                    singles[i] = _single(i, index_bits, length, symbol) if fits else 0
                filled = value << (index_bits - length)
        limits[length - 1] = value << (16 - length)
        value <<= 1
    for i in range(filled, 1 << index_bits):
        singles[i] = 0
    for i in range(1 << index_bits):
        entry = _pair(singles, i, index_bits, is_dc)
        entries[i] = entry if singles[i] else 0
    return True


def _reader(keep: bool) -> Callable[[Pointer, int, Pointer, int, Pointer, Pointer], int]:
    @kernel
    def read(scan: Pointer, position: int, blocks: Pointer, count: int, predictors: Pointer, out: Pointer) -> int:
        """Read `count` blocks from bit `position` on, and return the next position or DAMAGED.

        Whatever the bits are, it reads at most MAX_BLOCK_BYTES for each block, and 16 more.
        """
        bits, left, at = _refill(scan, 0, 0, position >> 3)
        bits, left, slots, faults = bits << (position & 7), left - (position & 7), pointer(SLOTS), 0
        for b in range(count):
            block = blocks + BLOCK_FIELDS * b
            code, coefficients = bytes_at(block[DC_CODE]), out + block[PLACE]
            entry = code + 8 * _top(bits, DC_BITS)
            bits, left, at = _refill(scan, bits, left, at)
            used = entry[USED]
            value = ((_top(bits, used) + int16s_at(entry + DELTA)[0]) << 48) >> 48
            if not used:
                used, step, value = _long_code(code, bits)
                faults |= step
            predictors[block[COMPONENT]] += value
            bits, left, code, k = bits << used, left - used, bytes_at(block[AC_CODE]), 0
            first, before = 0, bits
            while k < 63:
                # Looking up before the refill keeps the refill off the loop's chain of dependencies.
                entry = code + 8 * _top(bits, AC_BITS)
                before, left, at = _refill(scan, bits, left, at)
                used = entry[USED]
                if used:
                    first, k = k + entry[FIRST_STEP], k + entry[STEP]
                    if keep:
                        coefficients[slots[first]] = int16s_at(entry + FIRST_VALUE)[0]
                        coefficients[slots[k]] = _top(before, used) + int16s_at(entry + DELTA)[0]
                else:
                    used, step, value = _long_code(code, before)
                    k += step
                    if keep:
                        coefficients[slots[k]] = value
                bits, left = before << used, left - used
            if first == 63:  # The block was full, so a second symbol was the next block's.
                bits, left, k = before << entry[FIRST_USED], left + used - entry[FIRST_USED], 63
            faults |= k
            if keep:
                coefficients[0] = predictors[block[COMPONENT]]
        return DAMAGED if faults & OVERRUN else int(8 * at - left)

    return read


read_blocks, skip_blocks = _reader(keep=True), _reader(keep=False)
