"""Reads what one scan holds of one row of MCUs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.jpeg.idct import GROUP, GROUP_VALUES, SLOTS
from pixfeed.kernels.multiscan.codes import END_OF_BAND, INDEX_BITS, long_entry
from pixfeed.kernels.records import record
from pixfeed.kernels.simd import Pointer, Value, as_variable, bytes_at, int16s_at, int32s_at, int64s_at, pointer, traced

DAMAGED = 1 << 60  # as a position, which lies beyond any end
MAX_MCU_BYTES = 10 * 64 * 4 + 64  # What an MCU may read, whatever the bits are.
_SPARE_BITS = 57 - 17 - INDEX_BITS  # of a window, beside a refining symbol and the next index

SCAN = record(
    "members first last shift refines "  # its components as bits, its band, and the low bits that it leaves out
    "stream starts interval "  # its bytes, where its next restart interval begins in them, and the MCUs in one
    "position end left "  # in bits, and the MCUs until a restart
    "run",  # blocks that have nothing more in this band
    dc_codes=(np.int64, 4),
    ac_codes=(np.int64, 4),
    predictors=(np.int64, 4),
)
COMPONENT = record(
    "across down columns rows "  # blocks: in an MCU, and in the image without those that only fill MCUs
    "left right "  # the blocks whose coefficients are wanted
    "pitch coefficients masks "  # a row of MCUs: blocks in a row, their values, and which of those are not 0
    "samples stride",
    quantiser=(np.int16, GROUP_VALUES),
)
# For each byte, the places of its set bits.
_PLACES = np.array([sum(i << 8 * (b & ((1 << i) - 1)).bit_count() for i in range(8) if b >> i & 1) for b in range(256)])


@traced
def _window(stream: Pointer, position: Value) -> Value:
    """At least 57 bits, from the top."""
    return (stream + (position >> 3)).view(np.int64).load(0, 0).byte_swapped() << (position & 7)


def _at_most_63(bits: Value, count: Value) -> Value:
    return (bits.view(np.uint64) >> 1 >> (63 - count)).view(np.int64)


_first = traced(_at_most_63)


@traced
def _bits_at(stream: Pointer, position: Value, count: Value) -> Value:
    at, skipped = position >> 3, position & 7
    bits = (stream + at).view(np.int64).load(0, 0).byte_swapped() << skipped | stream[at + 8] >> (8 - skipped)
    return _at_most_63(bits, count)


@traced
def _look_up(code: Pointer, bits: Value) -> Value:
    return code[bits.top(INDEX_BITS)]  # type: ignore[no-any-return]


@traced
def _value(entry: Value, bits: Value) -> Value:
    return (bits.top(entry) + (entry >> 16)).to(np.int16)


@traced
def _block(number: Value) -> Value:
    return (number & -GROUP) * 64 + (number & (GROUP - 1)) * 8


@traced
def _ones(bits: Value) -> Value:
    return bits.ones()


@traced
def _lowest(bits: Value) -> Value:
    return bits.trailing_zeros()


@traced
def _list_places(bits: Value, places: Pointer, out: Pointer) -> Value:
    """Write the places of the set bits, and up to 8 bytes more. Return how many they are."""
    count = bits.like(0)
    for byte in range(8):
        own = bits >> 8 * byte & 255
        (out + count).view(np.int64)[0] = places[own] + 0x0808080808080808 * byte
        count += own.ones()
    return count


def _band_reader(is_whole: bool) -> Callable[..., tuple[int, int, int]]:
    """A whole band needs no shift and no mask."""

    @kernel
    def read(stream: Pointer, position: int, code: Pointer, k: int, last: int, shift: int, block: Pointer) -> Any:
        """The coefficients after `k`. Return the next position, the run that follows, and a mask of those not 0."""
        # The next lookup takes the bits that are left over, so that it need not wait for the next load.
        entry, mask = _look_up(code, _window(stream, position)), 0
        while True:
            bits = _window(stream, position)
            if not entry:
                entry = long_entry(code, bits)
            position, k, value = position + (entry & 255), k + (entry >> 8 & 255), _value(entry, bits)
            if k > last:
                return position if k >= END_OF_BAND else DAMAGED, value, mask
            block[pointer(SLOTS)[k]] = value if is_whole else value << shift
            if not is_whole:
                mask |= (value != 0) << k
            if k == last:
                return position, 0, mask
            entry = _look_up(code, bits << (entry & 63))

    return read


_read_band, _read_block = _band_reader(is_whole=False), _band_reader(is_whole=True)


@kernel
def _read_firsts(scan: Any, component: Any, code: Pointer, start: int, stop: int) -> None:
    stream, position, end, k, last, shift = (
        bytes_at(scan.stream),
        scan.position,
        scan.end,
        scan.first - 1,
        scan.last,
        scan.shift,
    )
    coefficients, masks, number = int16s_at(component.coefficients), int64s_at(component.masks), start + scan.run
    while number < stop and position <= end:
        position, run, mask = _read_band(stream, position, code, k, last, shift, coefficients + _block(number))
        masks[number] |= mask
        number += 1 + run
    scan.position, scan.run = position, number - stop


@kernel
def _refine(scan: Any, component: Any, code: Pointer, start: int, stop: int, origin: int, zeros: Pointer) -> None:
    """Symbols count the coefficients that are still 0, and a bit follows for each of the others that is passed."""
    stream, position, run, first, last = bytes_at(scan.stream), scan.position, scan.run, scan.first, scan.last
    band, one, masks = (2 << last) - (1 << first), 1 << scan.shift, int64s_at(component.masks)
    for number in range(start, stop):
        if position > scan.end:
            break
        block, old = int16s_at(component.coefficients) + _block(number), masks[number] & band
        corrections = passed = 0
        if run:
            run -= 1
        else:
            count, i, new = _list_places(band & ~old, pointer(_PLACES), zeros), -1, masks[number]
            entry = _look_up(code, _window(stream, position))
            while True:
                bits = _window(stream, position)
                if not entry:
                    entry = long_entry(code, bits)
                position, i = position + (entry & 255), i + (entry >> 8 & 255)
                if i >= count:
                    if not entry >> 8 & END_OF_BAND:
                        scan.position = DAMAGED
                        return
                    run = _value(entry, bits)
                    break
                k, value, bits = zeros[i], _value(entry, bits), bits << (entry & 63)
                more, passed = k - (first + i + passed), k - (first + i)
                block[pointer(SLOTS)[k]], new = value * one, new | (value & 1) << k
                if more > _SPARE_BITS:
                    corrections = corrections << more | _bits_at(stream, position, more)
                    bits = _window(stream, position + more)
                else:
                    corrections, bits = corrections << more | _first(bits, more), bits << more
                position += more
                if k == last:
                    break
                entry = _look_up(code, bits)
            masks[number] = new
        total = _ones(old)
        more, position = total - passed, position + total - passed
        if component.left <= number - origin < component.right and old:
            corrections = (corrections << more | _bits_at(stream, position - more, more)) << (64 - total)
            while old:
                slot = pointer(SLOTS)[_lowest(old)]
                block[slot] += (block[slot] >> 63 | 1) * one & corrections >> 63
                old, corrections = old & (old - 1), corrections << 1
    scan.position, scan.run = position, run


@kernel
def _read_mcus(scan: Any, components: Any, start: int, stop: int, origin: int, is_alone: bool) -> None:
    """For a scan that starts with DC. If it has one component, an MCU is one block."""
    stream, position, shift = bytes_at(scan.stream), scan.position, scan.shift
    for mcu in range(start, stop):
        members = scan.members if position <= scan.end else 0
        while members:
            c, members = _lowest(members), members & (members - 1)
            component, code, predictor = components[c], int32s_at(scan.dc_codes[c]), scan.predictors[c]
            across, down = (1, 1) if is_alone else (component.across, component.down)
            for b in range(across * down):
                number = origin + (b >> (across - 1)) * component.pitch + mcu * across + (b & (across - 1))
                block, bits = int16s_at(component.coefficients) + _block(number), _window(stream, position)
                if scan.refines:
                    block[0], position = block[0] | (bits >> 63 & 1) << shift, position + 1
                    continue
                entry = _look_up(code, bits) or long_entry(code, bits)
                predictor, position = predictor + _value(entry, bits), position + (entry & 255)
                block[0] = predictor << shift
                if scan.last:
                    ac_code, k = int32s_at(scan.ac_codes[c]), as_variable(0)
                    position = _read_block(stream, position, ac_code, k, scan.last, shift, block)[0]
                if entry & 0xFF00 or position == DAMAGED:
                    scan.position = DAMAGED
                    return
            scan.predictors[c] = predictor
    scan.position = position


@kernel
def read_row(scan: Any, components: Any, row: int, columns: int, zeros: Pointer) -> bool:
    """Rows must come in order, each of `columns` MCUs. `zeros` is room for 72 bytes."""
    c, is_alone = _lowest(scan.members), _ones(scan.members) == 1
    component, code, count = components[c], int32s_at(scan.ac_codes[c]), components[c].columns if is_alone else columns
    for line in range(min(component.down, component.rows - row * component.down) if is_alone else 1):
        start, origin = as_variable(0), line * component.pitch
        while start < count:
            if not scan.left:
                starts = int64s_at(scan.starts)
                scan.position, scan.end, scan.left, scan.run = 8 * starts[0], 8 * starts[1], scan.interval, 0
                scan.starts += 8
                for i in range(4):
                    scan.predictors[i] = 0
            stop = min(start + scan.left, count)
            if not scan.first:
                _read_mcus(scan, components, start, stop, origin, is_alone)
            elif scan.refines:
                _refine(scan, component, code, origin + start, origin + stop, origin, zeros)
            else:
                _read_firsts(scan, component, code, origin + start, origin + stop)
            if scan.position > scan.end:
                return False
            start, scan.left = stop, scan.left - (stop - start)
    return True
