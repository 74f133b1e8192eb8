"""Transposes of vectors of 32-bit values, by shuffles that are single instructions."""

from pixfeed.kernels.simd import Value


def transpose_fours(rows: list[Value]) -> list[Value]:
    """Each 4×4 square of four rows. That stays within 128-bit lanes, which is cheap everywhere."""
    n = rows[0].lanes

    def unpack(a: Value, b: Value, order: tuple[int, ...]) -> Value:
        return a.pick((lane + i for lane in range(0, n, 4) for i in order), b)

    a, b, c, d = rows
    halves = [(unpack(a, b, order), unpack(c, d, order)) for order in ((0, n, 1, n + 1), (2, n + 2, 3, n + 3))]
    return [unpack(*half, order) for half in halves for order in ((0, 1, n, n + 1), (2, 3, n + 2, n + 3))]


def transpose(rows: list[Value]) -> list[Value]:
    """A square of 8 or 16 rows."""
    n = len(rows)
    rows = [row for top in range(0, n, 4) for row in transpose_fours(rows[top : top + 4])]
    for step in range(4, n, 4)[:2]:  # Swap the two squares of this size that lie off the diagonal of a larger one.
        low, high = ([n + i - step + k if i & step else i + k for i in range(n)] for k in (0, step))
        for i in (i for i in range(n) if not i & step):
            rows[i], rows[i + step] = rows[i].pick(low, rows[i + step]), rows[i].pick(high, rows[i + step])
    return rows
