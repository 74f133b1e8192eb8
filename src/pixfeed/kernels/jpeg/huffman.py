"""Reads the coefficients of blocks, or only passes over them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.jpeg import codes
from pixfeed.kernels.jpeg.codes import AC_BITS, DC_BITS, OVERRUN
from pixfeed.kernels.jpeg.idct import SLOTS
from pixfeed.kernels.simd import Pointer, Value, Variable, bytes_at, pointer, traced, until_left, when

DAMAGED = -1
MAX_BLOCK_BYTES = 64 * 4
STEPS_PER_REFILL = (56 - AC_BITS) // codes.MAX_USED  # A refill must last until the lookup after them.

# What the reader is told about each block of a group of MCUs.
DC_CODE, AC_CODE, COMPONENT, PLACE, BLOCK_FIELDS = range(5)


class Reader(NamedTuple):
    bits: Value  # the next ones, from the top
    left: Value  # how many of them are known to be loaded
    at: Value  # the byte that follows those

    def without(self, count: Value) -> Reader:
        return Reader(self.bits << count, self.left - count, self.at)

    def refilled(self, scan: Pointer) -> Reader:
        """With at least 56 bits."""
        more = (scan + self.at).view(np.uint64).load(0, 0).byte_swapped() >> self.left
        return Reader(self.bits | more, self.left | 56, self.at + ((self.left ^ 63) >> 3))


def _assign(variables: list[Variable], *values: Value) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.value = value


def _look_up(scan: Pointer, code: Pointer, index_bits: int, reader: Reader, refill: bool) -> tuple[Reader, list[Value]]:
    """The reader, and the next entry's bits used, step, last value, and first step and value."""
    # Looking up before the refill keeps the refill off the chain of dependencies.
    index = reader.bits.top(index_bits)
    reader = reader.refilled(scan) if refill else reader
    used, step, first_step = (
        (code + (field << index_bits))[index] for field in (codes.USED, codes.STEP, codes.FIRST_STEP)
    )
    first_value = (code + (codes.FIRST_VALUE << index_bits)).view(np.int8)[index]
    value = reader.bits.top(used) + (code + (codes.DELTA << index_bits)).view(np.int16)[index]
    results = [Variable(result) for result in (*reader, used, step, value, first_step, first_value)]
    with when(used.equals(0), likely=False):
        reader = reader.refilled(scan)
        used, step, value = codes.long_code(code, reader.bits)
        # Its bits go now, so that the next step finds as many as after a short code.
        _assign(results, *reader.without(used).refilled(scan), used.like(0), step, value, used.like(1), used.like(0))
    return Reader(*(result.value for result in results[:3])), [result.value for result in results[3:]]


@traced
def _reader_at(scan: Pointer, position: Value) -> tuple[Value, Value, Value]:
    return Reader(position.like(0), position.like(0), position >> 3).refilled(scan).without(position & 7)


@traced
def _read_dc(
    scan: Pointer, code: Pointer, bits: Value, left: Value, at: Value
) -> tuple[Value, Value, Value, Value, Value]:
    """The reader, the step, which shows a bad code, and the difference."""
    reader, (used, step, value, *_) = _look_up(scan, code, DC_BITS, Reader(bits, left, at), refill=True)
    return (*reader.without(used), step, value.to(np.int16))


def _block_reader(keep: bool) -> Callable[[Pointer, int, Pointer, int, Pointer, Pointer], int]:
    @traced
    def read_ac(
        scan: Pointer, code: Pointer, bits: Value, left: Value, at: Value, slots: Pointer, out: Pointer
    ) -> tuple[Value, Value, Value, Value]:
        """The reader, and the last position in the block."""
        state = [Variable(value) for value in (bits, left, at, bits.like(0))]
        with until_left() as leave_if:
            reader, k = Reader(*(variable.value for variable in state[:3])), state[3].value
            for turn in range(STEPS_PER_REFILL):
                before, (used, step, value, first_step, first_value) = _look_up(scan, code, AC_BITS, reader, not turn)
                first, k, reader = k + first_step, k + step, before.without(used)
                if keep:
                    out[slots[first]] = first_value
                    out[slots[k]] = value
                with leave_if(k >= 63):
                    _assign(state, *reader, k)
                    # If the first of a pair filled the block, the second was the next block's.
                    with when(first.equals(63) & (used > 0), likely=False):
                        first_used = (code + (codes.FIRST_USED << AC_BITS))[before.bits.top(AC_BITS)]
                        _assign(state, *before.without(first_used), first)
            _assign(state, *reader, k)
        return state[0].value, state[1].value, state[2].value, state[3].value

    @kernel
    def read(scan: Pointer, position: int, blocks: Pointer, count: int, predictors: Pointer, out: Pointer) -> int:
        """Read `count` blocks from bit `position` on, and return the next position or DAMAGED.

        Whatever the bits are, it reads at most MAX_BLOCK_BYTES for each block, and 16 more.
        """
        (bits, left, at), faults, code = _reader_at(scan, position), 0, bytes_at(blocks[DC_CODE])
        for b in range(count):
            block = blocks + BLOCK_FIELDS * b
            bits, left, at, step, difference = _read_dc(scan, code, bits, left, at)
            predictor, coefficients = predictors[block[COMPONENT]] + difference, out + block[PLACE]
            predictors[block[COMPONENT]] = predictor
            if keep:
                coefficients[0] = predictor
            # The end of a block is nearly always mispredicted, so what comes next is fetched before it.
            code, faults = bytes_at(block[BLOCK_FIELDS + DC_CODE]), faults | step
            bits, left, at, k = read_ac(scan, bytes_at(block[AC_CODE]), bits, left, at, pointer(SLOTS), coefficients)
            faults |= k
        return DAMAGED if faults & OVERRUN else int(8 * at - left)

    return read


read_blocks, skip_blocks = _block_reader(keep=True), _block_reader(keep=False)
