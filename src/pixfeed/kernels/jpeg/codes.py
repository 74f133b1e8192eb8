"""Lookup tables for a Huffman code, in which one entry yields up to two coefficients."""

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, constant, int32s_at, loop, traced

DC_BITS, AC_BITS = 8, 11  # of the index. With 12, the tables leave the first cache.
MAX_USED = 22  # bits that one entry may stand for
END_OF_BLOCK = 128  # as a step: it ends the block, and leaves clear the bit that an overrun sets
OVERRUN = 64

# Each field is an array of its own, which keeps those that the next lookup waits for dense in the cache. USED is 0
# where the code is too long for the table. FIRST_* describe the first coefficient of a pair. The last coefficient is
# the used bits plus DELTA, which has 16 bits, so only its sign bit need be in the index.
USED, STEP, FIRST_USED, FIRST_STEP, FIRST_VALUE, DELTA, ENTRY_BYTES = 0, 1, 2, 3, 4, 5, 7
# Before the fields lie what long codes need, and the definition that the code was built from.
LIMITS, BASES, DEFINITION, CODE_HEAD = -64, -128, -448, 448
DC_CODE_BYTES, AC_CODE_BYTES = CODE_HEAD + (ENTRY_BYTES << DC_BITS), CODE_HEAD + (ENTRY_BYTES << AC_BITS)
_LANES = 16
SINGLES = (1 << AC_BITS) + _LANES


def _meaning(symbol: Value, raw: Value) -> tuple[Value, Value]:
    """How far an AC symbol advances, and the coefficient whose magnitude bits end `raw`."""
    mask = (symbol.like(1) << (symbol & 15)) - 1
    step = (mask.equals(0) & (symbol < 0xF0)).where(symbol.like(END_OF_BLOCK), (symbol >> 4) + 1)
    return step, (raw & mask) - ((raw & mask) * 2 <= mask).where(mask, 0)


def long_code(code: Pointer, bits: Value) -> tuple[Value, Value, Value]:
    """The bits used, the step and the value of any code. One that does not exist overruns the block."""
    window = bits.view(np.uint64)
    shorter = ((code + LIMITS).view(np.int32).load(0, 16) > window >> 48).first_true()
    index = (code + BASES).view(np.int32)[shorter & 15] + (window >> (63 - shorter))
    symbol = (code + DEFINITION + 16)[index & 255]
    used = (shorter & 15) + 1 + (symbol & 15)
    step, value = _meaning(symbol, (window >> (64 - used)).view(np.int64))
    return used, (shorter < 16).where(step, OVERRUN), value


def _indices(start: Value) -> Value:
    return constant(list(range(_LANES)), np.int32) + start


def _leading(index: Value, index_bits: Value, count: Value) -> Value:
    """The first `count` bits of a stream that starts with `index` and goes on with zeros."""
    return (index << (26 - index_bits)) >> (26 - count)


@traced
def _fill_singles(singles: Pointer, start: Value, stop: Value, index_bits: Value, length: Value, symbol: Value) -> None:
    """One coefficient for each index, from the low end: bits used (5), index bits needed (4), step (8) and value."""
    used, needs = length + (symbol & 15), length + (symbol & 15).at_most(1)
    usable = (needs <= index_bits) & (used <= MAX_USED) & (symbol & 15 < 15)
    for at in loop(start, stop, _LANES):
        index = _indices(at)
        step, value = _meaning(index.like(symbol), _leading(index, index_bits, used))
        singles.store(at, usable.where(value << 17 | step << 9 | needs << 5 | used, 0))


@traced
def _fill_pairs(singles: Pointer, index_bits: Value, may_pair: Value, code: Pointer) -> None:
    size = index_bits.like(1) << index_bits
    for at in loop(0, size, _LANES):
        index, one = _indices(at), singles.load(at, _LANES)
        used, step, value = one & 31, (one >> 9) & 255, one >> 17
        two = singles.gather((index << used) & (size - 1))
        fits = (used + ((two >> 5) & 15) <= may_pair.where(index_bits, 0)) & (used + (two & 31) <= MAX_USED)
        paired = fits & (used > 0) & (two & 31 > 0) & (step < END_OF_BLOCK) & value.clamp(-128, 127).equals(value)
        total = used + paired.where(two & 31, 0)
        fields = {
            USED: total,
            STEP: step + paired.where((two >> 9) & 255, 0),
            FIRST_USED: used,
            FIRST_STEP: (step < END_OF_BLOCK).where(step, 1),
            FIRST_VALUE: value,
        }
        for field, values in fields.items():
            code.store(size * field + at, values)
        (code + size * DELTA).view(np.int16).store(
            at, paired.where(two >> 17, value) - _leading(index, index_bits, total)
        )


@kernel
def build_code(definition: Pointer, room: int, code: Pointer, is_dc: bool, singles: Pointer) -> bool:
    """Build `code` from a DHT table of at most `room` bytes, unless it was built from the same. False if it is invalid.

    `singles` is room for SINGLES int32.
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
    limits, bases = int32s_at(code + LIMITS), int32s_at(code + BASES)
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
                _fill_singles(singles, filled, value << (index_bits - length), index_bits, length, symbol)
                filled = value << (index_bits - length)
        limits[length - 1] = value << (16 - length)
        value <<= 1
    for i in range(filled, 1 << index_bits):
        singles[i] = 0
    _fill_pairs(singles, index_bits, not is_dc, code)
    return True
