"""Undoes PNG's filters on 32 rows at once.

A byte depends on those to its left and above it. So each row runs one pixel behind the row above, and a vector holds
one byte of each.
"""

import numpy as np

from pixfeed.kernels.simd import Pointer, Value, constant, loop, traced

NONE, SUB, UP, AVERAGE, PAETH = range(5)
ROWS, TILE = 32, 16
HISTORY_BYTES = (3 * TILE + 1) * ROWS


def _transposed(vectors: list[Value]) -> list[Value]:
    """Each half of the 16 vectors is a square of its own."""
    for _ in range(4):
        orders = [[h + start + i // 2 + ROWS * (i & 1) for h in (0, TILE) for i in range(TILE)] for start in (0, 8)]
        vectors = [vectors[i].pick(order, vectors[i + 8]) for i in range(8) for order in orders]
    return vectors


def _gap(a: Value, b: Value) -> Value:
    return a.at_least(b) - a.at_most(b)


def _paeth(left: Value, up: Value, corner: Value) -> Value:
    """Within 8 bits: the corner can only be nearest if it lies between the other two."""
    to_left, to_up = _gap(up, corner), _gap(left, corner)
    to_corner = ((up >= corner) ^ (left >= corner)).where(_gap(to_left, to_up), 255)
    return (to_left.at_most(to_up) <= to_corner).where((to_left <= to_up).where(left, up), corner)


@traced
def unfilter_band(
    rows: Pointer, stride: Value, width: Value, pixel: Value, out: Pointer, pitch: Value, history: Pointer
) -> None:
    """The first `width` bytes of ROWS rows that each start with their filter. `out` must hold the row above them.

    Rows are read and written up to ROWS pixels before their start, and as many and TILE bytes after their end.
    """
    columns, ups, tile, kinds = (history + i * TILE * ROWS for i in range(4))
    for row in loop(0, ROWS):
        kinds[row] = rows[row * stride]
    filters, lanes = kinds.load(0, ROWS), constant(list(range(ROWS)), np.uint8)
    for at in loop(0, 2 * TILE * ROWS, ROWS):
        history.store(at, lanes.like(0))
    starts = lanes * pixel  # A pixel has at most 8 bytes.
    for x in loop(0, width + pixel * (ROWS - 1), TILE):
        halves = [rows.load(x + 1 + (stride - pixel) * row, TILE) for row in range(ROWS)]
        for n, column in enumerate(_transposed([halves[i].pick(range(ROWS), halves[i + TILE]) for i in range(TILE)])):
            tile.store(ROWS * n, column)
        for i in loop(0, TILE):
            before = ((i - pixel) & (TILE - 1)) * ROWS
            left, corner = columns.load(before, ROWS), ups.load(before, ROWS)
            up = left.like(out[x + i - pitch]).pick([*range(ROWS - 1, 2 * ROWS - 1)], left)
            guess = filters.equals(AVERAGE).where((left & up) + ((left ^ up) >> 1), 0)
            for kind, value in ((SUB, left), (UP, up), (PAETH, _paeth(left, up, corner))):
                guess = filters.equals(kind).where(value, guess)
            columns.store(i * ROWS, (starts <= (x + i).at_most(255)).where(tile.load(i * ROWS, ROWS) + guess, 0))
            ups.store(i * ROWS, up)
        for n, pair in enumerate(_transposed([columns.load(ROWS * n, ROWS) for n in range(TILE)])):
            for half in (0, TILE):
                out.store(x + (pitch - pixel) * (n + half), pair.pick(range(half, half + TILE)))
