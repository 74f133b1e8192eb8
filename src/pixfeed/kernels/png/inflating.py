"""Inflates the start of a zlib stream. Unlike a library's inflate, it runs for a whole batch without the GIL."""

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.png import codes
from pixfeed.kernels.png.codes import BASE, CODE_BITS, CODE_HEAD, COUNT, IS_MATCH, LITERALS, build_code, long_code
from pixfeed.kernels.simd import (
    Pointer,
    Value,
    as_variable,
    bytes_at,
    constant,
    int32s_at,
    int64s_at,
    loop,
    pointer,
    traced,
)

DAMAGED = -1
LITERAL_BITS, DISTANCE_BITS, LENGTH_BITS = codes.MAX_INDEX_BITS, 8, 7  # of the tables' indices
STEP = 32  # bytes that are copied at once
# Literals are followed by a match of no length at this distance ahead, which spares a branch that no CPU can predict.
AHEAD = 1024
INPUT_SLACK, OUTPUT_SLACK = 1024, AHEAD + 2 * STEP  # A block's header is read before its end is checked.

# The tables, in words. IS_MATCH is also the bytes from the table without distances to the real one.
_NO_DISTANCES, _LENGTH_CODE, _CODE_LENGTHS, _DISTANCE_CODE = 0, 1024, 1280, IS_MATCH // 8
_LITERAL_CODE = _DISTANCE_CODE + (1 << DISTANCE_BITS) + CODE_HEAD
_WORK = _LITERAL_CODE + (1 << LITERAL_BITS)
TABLE_BYTES = 8 * (_WORK + codes.BUILDING_WORDS)

STORED, FIXED, DYNAMIC = range(3)
_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15], np.uint8)
_FIXED_LENGTHS = np.array([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8 + [5] * 32, np.uint8)


@traced
def _window(stream: Pointer, position: Value) -> Value:
    """At least 57 bits, from the low end."""
    return (stream + (position >> 3)).view(np.int64).load(0, 0) >> (position & 7)


@traced
def _number(entry: Value, bits: Value) -> Value:
    extra = (bits & ((bits.like(1) << (entry & 255)) - 1)) >> (entry >> CODE_BITS & 63)
    return (entry.to(np.int32) >> BASE).to(np.int64) + extra


@traced
def _copy(source: Pointer, target: Pointer) -> None:
    target.store(0, source.load(0, STEP))


@traced
def _repeat(out: Pointer, count: Value) -> None:
    """The byte before `out`."""
    byte = constant(out.load(-1, 0), np.uint8, STEP)
    for at in loop(0, count, STEP):
        out.store(at, byte)


@kernel
def _read_codes(stream: Pointer, position: int, is_fixed: bool, tables: Pointer) -> tuple[int, bool]:
    """Build a block's tables. Return where its symbols start, or DAMAGED, and whether matches are rare."""
    lengths, work, literals, distances = bytes_at(tables + _CODE_LENGTHS), tables + _WORK, 288, 32
    if is_fixed:
        for i in range(len(_FIXED_LENGTHS)):
            lengths[i] = _FIXED_LENGTHS[i]
    else:
        bits = _window(stream, position)
        literals, distances, count = 257 + (bits & 31), 1 + (bits >> 5 & 31), 4 + (bits >> 10 & 15)
        bits, position = _window(stream, position + 14), position + 14 + 3 * count
        for i in range(len(_ORDER)):
            lengths[_ORDER[i]] = bits >> 3 * i & 7 if i < count else 0
        code, filled = tables + _LENGTH_CODE, 0
        if not build_code(lengths, len(_ORDER), pointer(codes.LENGTH_MEANINGS), as_variable(LENGTH_BITS), code, work):
            return DAMAGED, False
        while filled < literals + distances:
            bits = _window(stream, position)
            entry = code[bits & ((1 << LENGTH_BITS) - 1)]
            number, position = _number(entry, bits), position + (entry & 255)
            if not entry or (number & codes.REPEATS and not filled):
                return DAMAGED, False
            if number < codes.REPEATS:
                lengths[filled], filled = number - 1, filled + 1
            else:
                length = lengths[filled - 1] if number < codes.ZEROS else 0
                for _ in range(number & 255):
                    lengths[filled], filled = length, filled + 1
        if filled > literals + distances or literals > 286 or distances > 30:
            return DAMAGED, False
    share = 0  # of matches among the symbols, in 15 bits
    for symbol in range(codes.END_OF_BLOCK + 1, literals):
        share += 1 << 15 >> lengths[symbol] & 0x7FFF
    meanings, bits = pointer(codes.LITERAL_MEANINGS), as_variable(LITERAL_BITS)
    is_sound = build_code(lengths, literals, meanings, bits, tables + _LITERAL_CODE, work)
    meanings, bits = pointer(codes.DISTANCE_MEANINGS), as_variable(DISTANCE_BITS)
    is_sound &= build_code(lengths + literals, distances, meanings, bits, tables + _DISTANCE_CODE, work)
    return position if is_sound else DAMAGED, share < (1 << 15) // 12


@kernel
def _read_block(
    stream: Pointer, position: int, end: int, tables: Pointer, has_few_matches: bool, out: Pointer, done: int, size: int
) -> tuple[int, int]:
    """Until the block ends or `size` bytes are done. Return the next position or DAMAGED, and the bytes done."""
    literals, mask = tables + _LITERAL_CODE, (1 << LITERAL_BITS) - 1
    entry, shortcut = literals[_window(stream, position) & mask], IS_MATCH * (not has_few_matches)
    while done < size and position <= end:
        bits = _window(stream, position)
        if not entry:
            used, symbol = long_code(literals, bits)
            if used and symbol == codes.END_OF_BLOCK:
                return position + used, done
            if not used or not codes.LITERAL_MEANINGS[symbol]:
                return DAMAGED, done
            position, entry = position + used, codes.LITERAL_MEANINGS[symbol]
            bits = _window(stream, position)
        int32s_at(out + done)[0] = entry >> LITERALS
        rest, done, position = bits >> (entry & 63), done + (entry >> COUNT), position + (entry & 255)
        if not (entry | shortcut) & IS_MATCH:
            entry = literals[rest & mask]
            continue
        far = int64s_at(bytes_at(tables) + (entry & IS_MATCH))[rest & ((1 << DISTANCE_BITS) - 1)]
        if not far:
            used, symbol = long_code(tables + _DISTANCE_CODE, rest)
            if not used or not codes.DISTANCE_MEANINGS[symbol]:
                return DAMAGED, done
            far = codes.DISTANCE_MEANINGS[symbol] + used * (1 + (1 << CODE_BITS))
        length, distance = _number(entry, bits), _number(far, rest)
        entry, position = literals[rest >> (far & 63) & mask], position + (far & 255)
        if distance > done:
            return DAMAGED, done
        _copy(out + (done - distance), out + done)
        if (distance & 0xFFFF) - length | STEP - length < 0:
            copied = min(distance, STEP)
            if distance == 1:
                _repeat(out + done, length)
                copied = length
            while copied < length:
                distance *= 1 + (distance < STEP)  # The pattern stands twice by now.
                _copy(out + (done + copied - distance), out + (done + copied))
                copied += min(distance, STEP)
        done += length
    return position, done


@kernel
def inflate(stream: Pointer, length: int, out: Pointer, size: int, tables: Pointer) -> bool:
    """Write the first `size` bytes, or return False. Both buffers need their slack, and `tables` TABLE_BYTES."""
    if length < 2 or stream[0] & 0x8F != 8 or stream[1] & 0x20 or (stream[0] << 8 | stream[1]) % 31:
        return False
    for i in range(1 << DISTANCE_BITS):
        tables[_NO_DISTANCES + i] = (-AHEAD & 0xFFFF) << BASE
    position, end, done, header = as_variable(16), 8 * length, as_variable(0), 0
    blocks = 0
    while done < size and not header & 1:
        blocks += 1
        if blocks > (done >> 6) + 64:  # Building tables for so many would take far longer than zlib does.
            return False
        header, position = _window(stream, position) & 7, position + 3
        if header >> 1 == STORED:
            at = (position + 7) // 8 + 4
            count = int32s_at(stream + (at - 4))[0]
            if (count ^ count >> 16) & 0xFFFF != 0xFFFF or at + (count & 0xFFFF) > length:
                return False
            count &= 0xFFFF
            for i in range(0, min(count, size - done), STEP):
                _copy(stream + (at + i), out + (done + i))
            position, done = 8 * (at + count), done + count
        elif header >> 1 <= DYNAMIC:
            position, has_few_matches = _read_codes(stream, position, header >> 1 == FIXED, tables)
            if 0 <= position <= end:
                position, done = _read_block(stream, position, end, tables, has_few_matches, out, done, size)
        if header >> 1 > DYNAMIC or not 0 <= position <= end:
            return False
    return bool(done >= size)
