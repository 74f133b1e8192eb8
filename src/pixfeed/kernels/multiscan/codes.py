"""Lookup tables for the Huffman code of one scan. They serve few symbols each, so they must be quick to build."""

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer

INDEX_BITS = 10
# An entry, from the low end: the bits used (8), the step (8), and a mask for those of the bits that follow the code.
END_OF_BAND, INVALID = 128, 64 << 8  # a step, and an entry that overruns any band
_LIMITS, _BASES, _ENTRIES = (1 << INDEX_BITS), (1 << INDEX_BITS) + 32, (1 << INDEX_BITS) + 64
CODE_VALUES = _ENTRIES + 256  # int32
DC, SEQUENTIAL, FIRST, REFINING = range(4)  # what a code is for
_MAX_SIZE = 11  # bits of a coefficient


@kernel
def _entry(symbol: int, length: int, purpose: int, shift: int) -> int:
    run, size = symbol >> 4, symbol & 15
    if purpose == DC:
        step = 0
    elif size or run == 15:
        step = run + 1
    else:
        step, size = END_OF_BAND, run
    if step == END_OF_BAND:
        is_valid = purpose != SEQUENTIAL or not run
    else:
        is_valid = size <= (1 if purpose == REFINING else _MAX_SIZE - shift * (purpose != DC))
    return (length + size) | step << 8 | ((1 << size) - 1) << 16 if is_valid else INVALID | 1


@kernel
def build_code(definition: Pointer, purpose: int, shift: int, code: Pointer) -> bool:
    """From a DHT table that is known to be whole. False if it is invalid."""
    value = count = filled = 0
    for length in range(1, 17):
        code[_BASES + length] = count - value
        for _ in range(definition[length - 1]):
            symbol = definition[16 + count]
            entry = code[_ENTRIES + count] = _entry(symbol, length, purpose, shift)
            value, count = value + 1, count + 1
            if value >= 1 << length or (purpose == DC and symbol > 15):
                return False
            if length <= INDEX_BITS:
                for i in range(filled, value << (INDEX_BITS - length)):
                    code[i] = entry
                filled = value << (INDEX_BITS - length)
        code[_LIMITS + length] = value
        value <<= 1
    for i in range(filled, 1 << INDEX_BITS):
        code[i] = 0
    return True


@kernel
def long_entry(code: Pointer, bits: int) -> int:
    """For where the table has 0. `bits` start at the top."""
    for length in range(INDEX_BITS + 1, 17):
        value = bits >> (64 - length) & ((1 << length) - 1)
        if value < code[_LIMITS + length]:
            return int(code[_ENTRIES + code[_BASES + length] + value])
    return INVALID | 1
