"""The entropy-coded bytes of a JPEG."""

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.simd import Pointer, Value, traced

RST0, EOI = 0xD0, 0xD9
STEP = 128


@traced
def _copy_to_escape(data: Pointer, out: Pointer) -> Value:
    chunk = data.load(0, STEP)
    out.store(0, chunk)
    return chunk.equals(0xFF).first_true()


@kernel
def unstuff(data: Pointer, length: int, out: Pointer, starts: Pointer, intervals: int) -> int:
    """Copy the scan without its escapes and markers, so that reading bits needs no tests.

    `starts` gets where each restart interval begins in `out`, and then where the last one ends. `out` needs STEP bytes
    to spare. Return where the marker after the scan has its code, or 0 unless exactly the restarts lie before it.
    """
    at = written = interval = starts[0] = 0
    while at + 1 < length:
        if at + STEP + 1 < length:
            plain = _copy_to_escape(data + at, out + written)
            escape = int(plain < STEP)
        else:
            out[written] = data[at]
            escape = int(data[at] == 0xFF)
            plain = 1 - escape
        marker = data[at + plain + escape] & -escape
        at, written = at + plain + 2 * escape, written + plain + escape
        if marker:
            written, interval = written - 1, interval + 1
            starts[interval] = written
            if interval == intervals or marker != RST0 + ((interval - 1) & 7):
                return at - 1 if interval == intervals else 0
    return 0
