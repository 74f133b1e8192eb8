"""libjpeg's accurate integer inverse DCT, on a group of four blocks that lie side by side.

Each 128-bit lane belongs to one block, and neighbouring 16-bit values are the two inputs of one multiply-and-add.
Huffman decoding drops coefficients straight into that order, and the output is whole rows of 32 samples.
"""

import numpy as np

from pixfeed.kernels.jpeg.pairs import LANES, dot, pack
from pixfeed.kernels.simd import Pointer, Value, Variable, constant, loop, traced
from pixfeed.kernels.transposing import transpose_fours

GROUP = 4
ROW, GROUP_VALUES = 8 * GROUP, 64 * GROUP
MAX_GROUPS = 6  # as many as an MCU has blocks
PAIRS = ((0, 4), (2, 6), (1, 3), (5, 7))
# libjpeg's 13-bit butterflies, multiplied out: what each input adds to outputs 0–3. Outputs 7–4 negate the odd inputs.
WEIGHTS = (
    (8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260),
    (8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436),
    (8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633),
    (8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363),
)
# Real pictures stay within half of this after the first pass. Beyond it, libjpeg-turbo's own sums may overflow.
RANGE = 8192


def _slot(row: int, column: int) -> int:
    (pair, which), (lane, half) = (divmod(sum(PAIRS, ()).index(i), 2) for i in (row, column))
    return ROW * (2 * pair + half) + 2 * lane + which


_ZIGZAG = sorted(np.ndindex(8, 8), key=lambda p: (sum(p), p[0] if sum(p) % 2 else p[1]))
# Where each coefficient of the first block goes. Positions past the end land beyond all the groups.
SLOTS = np.array([_slot(*place) for place in _ZIGZAG] + [MAX_GROUPS * GROUP_VALUES] * 192, np.int16)


def _transform(pairs: list[Value], rounding: int) -> list[Value]:
    """Eight 32-bit outputs from four vectors of pairs."""

    def term(output: int, p: int) -> Value:
        return dot(pairs[p], *(WEIGHTS[output][i] for i in PAIRS[p]))

    outer, inner = [term(i, 0) + rounding for i in (0, 1)], [term(i, 1) for i in (0, 1)]
    even = [outer[0] + inner[0], outer[1] + inner[1], outer[1] - inner[1], outer[0] - inner[0]]
    odd = [term(i, 2) + term(i, 3) for i in range(4)]
    return [even[i] + odd[i] for i in range(4)] + [even[i] - odd[i] for i in reversed(range(4))]


def _transpose(vectors: list[Value]) -> list[Value]:
    """Transpose the 4×4 pairs of each block."""
    return [vector.view(np.int16) for vector in transpose_fours([vector.view(np.int32) for vector in vectors])]


@traced
def inverse_dct(coefficients: Pointer, quantiser: Pointer, out: Pointer, stride: Value) -> Value:
    """Write 8 rows of 32 samples from −128 to 127, and zero the coefficients. Return whether they were in range."""
    seen = Variable(constant(0, np.int32, LANES // 2))
    for x in loop(0, ROW, LANES):
        halves = []
        for half in (0, 1):
            inputs = []
            for at in range(ROW * half, GROUP_VALUES, 2 * ROW):
                inputs.append(coefficients.load(x + at, LANES) * quantiser.load(x + at, LANES))
                coefficients.store(x + at, inputs[0].like(0))
            # Adding RANGE makes one OR of all outputs show whether any lies outside it.
            halves.append(_transform(inputs, (1 << 10) + (RANGE << 11)))
            for value in halves[half]:
                seen.value |= value
        rows = [pack(a, b, 11) - RANGE for a, b in zip(*halves, strict=True)]
        for top in (0, 4):
            columns = _transform(_transpose(rows[top : top + 4]), 1 << 17)
            for y, row in enumerate(_transpose([pack(columns[i], columns[i + 1], 18) for i in range(0, 8, 2)])):
                out.store(stride * (top + y) + x, row.clamp(-128, 127))
    return (seen.value.view(np.uint32) >= 2 * RANGE << 11).first_true().equals(LANES // 2)
