"""Lookup tables for DEFLATE's Huffman codes. One entry yields up to three literals and then a match's length."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, int32s_at, pointer, traced

# An entry, from the low end: the bits used (8), those of them that are codes (6), IS_MATCH, the number to which the
# other bits are added (16, from bit 16), the literals (24) and their count (8). It is 0 where the table cannot tell.
CODE_BITS, IS_MATCH, BASE, LITERALS, COUNT = 8, 1 << 14, 16, 32, 56
MAX_LITERALS, MAX_LENGTH, MAX_INDEX_BITS = 3, 15, 11
END_OF_BLOCK = 256

# Before a table lie, in words, what long codes need: 16 int32 each of limits and bases, and the symbols by code.
_LIMITS, _BASES, _SYMBOLS, CODE_HEAD = -8, -16, -304, 304
BUILDING_WORDS = 2 * (2 << MAX_INDEX_BITS) + 512
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def _numbers(first: int, extra_bits: list[int]) -> list[int]:
    bases = first + np.cumsum([0] + [1 << bits for bits in extra_bits])
    return [int(base) << BASE | bits for base, bits in zip(bases, extra_bits, strict=False)]


# What each symbol of each of the three codes adds to an entry. The lengths of codes come as numbers too.
_LENGTHS = [*_numbers(3, [max(i // 4 - 1, 0) for i in range(28)]), 258 << BASE]
_LITERALS = [1 << COUNT | byte << LITERALS for byte in range(256)]
LITERAL_MEANINGS = np.array([*_LITERALS, 0, *(length | IS_MATCH for length in _LENGTHS), 0, 0], np.int64)
DISTANCE_MEANINGS = np.array([*_numbers(1, [max(i // 2 - 1, 0) for i in range(30)]), 0, 0], np.int64)
REPEATS, ZEROS = 256, 512  # plus how many
LENGTH_MEANINGS = np.array(_numbers(1, [0] * 16) + _numbers(REPEATS + 3, [2]) + _numbers(ZEROS + 3, [3, 7]), np.int64)


def _reversed(bits: Value, table: Pointer) -> Any:
    return table[bits & 255] << 8 | table[bits >> 8 & 255]


@traced
def _reversed_16(bits: Value, table: Pointer) -> Value:
    return _reversed(bits, table)  # type: ignore[no-any-return]


@traced
def _long_code(code: Pointer, bits: Value, table: Pointer) -> tuple[Value, Value]:
    window = _reversed(bits, table)
    length = ((code + _LIMITS).view(np.int32).load(0, 16) > window).first_true()
    index = (code + _BASES).view(np.int32)[length & 15] + (window >> (16 - length))
    return length & 15, code[(length < 16).where(index, 0) + _SYMBOLS]


@kernel
def long_code(code: Pointer, bits: int) -> tuple[int, int]:
    """The length and the symbol of any code. The length is 0 if there is none."""
    return _long_code(code, bits, pointer(_REVERSED))  # type: ignore[no-any-return]


@kernel
def build_code(lengths: Pointer, count: int, meanings: Pointer, index_bits: int, code: Pointer, work: Pointer) -> bool:
    """False unless the code is complete, or has at most one bit. `work` is room for BUILDING_WORDS."""
    limits, bases, symbols = int32s_at(code + _LIMITS), int32s_at(code + _BASES), code + _SYMBOLS
    ends, run_ends, patterns, runs = work, work + 32, work + 64, work + 512
    for length in range(MAX_LENGTH + 2):
        ends[length] = 0
    for symbol in range(count):
        ends[lengths[symbol] + 1] += 1
    value = ends[1] = limits[0] = 0
    for length in range(1, MAX_LENGTH + 1):
        bases[length], value = ends[length] - 2 * value, 2 * value + ends[length + 1]
        limits[length] = value << (16 - length)
        ends[length + 1] += ends[length]
    if value != 1 << MAX_LENGTH and (ends[MAX_LENGTH + 1] > 1 or ends[MAX_LENGTH + 1] != ends[2]):
        return False
    for symbol in range(count):
        length = lengths[symbol]
        if length:
            place = ends[length]
            symbols[place], ends[length] = symbol, place + 1
            patterns[place] = _reversed_16((place - bases[length]) << (16 - length), pointer(_REVERSED))
    # The table doubles with each bit, and gains what is just that long: a shorter run of literals, and one more code.
    code[0] = runs[0] = runs[1] = run_ends[0] = 0
    run_ends[1] = run_count = 1
    for total in range(1, index_bits + 1):
        half = 1 << (total - 1)
        for i in range(half):
            code[half + i] = code[i]
        for length in range(1, total + 1):
            before = total - length
            for run in range(run_ends[before], run_ends[before + 1] if ends[length] > ends[length - 1] else 0):
                entry, pattern = runs[2 * run] + length * (1 + (1 << CODE_BITS)), runs[2 * run + 1]
                held = entry >> COUNT
                for place in range(ends[length - 1], ends[length]):
                    meaning, index = meanings[symbols[place]], pattern | patterns[place] << before
                    if meaning >> COUNT:
                        if held < MAX_LITERALS:
                            code[index] = entry + (1 << COUNT) + ((meaning - (1 << COUNT)) << 8 * held)
                            runs[2 * run_count], runs[2 * run_count + 1] = code[index], index
                            run_count += 1
                    elif meaning:
                        code[index] = entry + meaning
        run_ends[total + 1] = run_count
    return True
