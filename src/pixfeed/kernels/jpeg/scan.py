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
def unstuff(data: Pointer, length: int, out: Pointer, starts: Pointer, intervals: int) -> bool:
    """Copy the scan without its escapes and markers, so that reading bits needs no tests.

    `starts` gets where each restart interval begins in `out`, and then where the last one ends. `out` needs STEP bytes
    to spare. False means that the markers are not exactly the restarts in their order and then the image's end.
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
                return interval == intervals and marker == EOI
    return False
