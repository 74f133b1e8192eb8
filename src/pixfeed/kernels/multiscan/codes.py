"""Lookup tables for the Huffman code of one scan. They serve few symbols each, so they must be quick to build."""

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, as_variable

INDEX_BITS = 10  # They hold a code and the sign bit after it.
# An entry, from the low end: the bits used (8), the step (8), and what turns those bits into their value (16).
END_OF_BAND, INVALID = 128, 64 << 8 | 1  # a step, and an entry that overruns any band
_LIMITS, _BASES, _ENTRIES = (1 << INDEX_BITS), (1 << INDEX_BITS) + 32, (1 << INDEX_BITS) + 64
CODE_VALUES = _ENTRIES + 2 * 256  # int32
DC, SEQUENTIAL, FIRST, REFINING = range(4)  # what a code is for
_MAX_SIZE = 11  # bits of a coefficient


@kernel
def _entries(symbol: int, value: int, length: int, purpose: int, shift: int) -> tuple[int, int]:
    """For the code `value`, followed by a 0 and by a 1. The value at a band's end counts the next blocks that end."""
    run, size = symbol >> 4, symbol & 15
    if purpose == DC or size or run == 15:
        step, to_negative, to_positive = (run + 1) * (purpose != DC), 1 - (1 << size), 0
        is_valid = size <= (1 if purpose == REFINING else _MAX_SIZE - shift * (purpose != DC))
    else:
        step, size, to_negative, to_positive = END_OF_BAND, run, (1 << run) - 1, (1 << run) - 1
        is_valid = purpose != SEQUENTIAL or not run
    entry = (length + size) + (step << 8) - (value << size << 16)
    return (entry + (to_negative << 16), entry + (to_positive << 16)) if is_valid else (INVALID, INVALID)


@kernel
def build_code(definition: Pointer, purpose: int, shift: int, code: Pointer) -> bool:
    """From a DHT table that is known to be whole. False if it is invalid."""
    value, count, filled = as_variable(0), 0, 0
    for length in range(1, 17):
        code[_BASES + length] = count - value
        for _ in range(definition[length - 1]):
            symbol = definition[16 + count]
            negative, positive = _entries(symbol, value, length, purpose, shift)
            code[_ENTRIES + 2 * count], code[_ENTRIES + 2 * count + 1] = negative, positive
            value, count = value + 1, count + 1
            if value >= 1 << length or (purpose == DC and symbol > 15):
                return False
            if length < INDEX_BITS:
                half = 1 << (INDEX_BITS - 1 - length)
                for i in range(2 * half):
                    code[filled + i] = negative if i < half else positive
                filled += 2 * half
        code[_LIMITS + length] = value
        value <<= 1
    for i in range(filled, 1 << INDEX_BITS):
        code[i] = 0
    return True


@kernel
def long_entry(code: Pointer, bits: int) -> int:
    """For where the table has 0. `bits` start at the top."""
    for length in range(INDEX_BITS, 17):
        signed = bits >> (63 - length) & ((2 << length) - 1)
        if signed < 2 * code[_LIMITS + length]:
            return int(code[_ENTRIES + 2 * code[_BASES + length] + signed])
    return INVALID
