"""Makes a colour JPEG decode to its luma plane, by an edit of its header alone."""

_FRAMES = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)  # those with quantisers
_SCAN, _ADOBE, _FILL = 0xDA, 0xEE, 0xFF


def without_chroma(data: bytes) -> bytes:
    """A YCbCr JPEG whose chroma is multiplied by 0, so that R = G = B = Y. Anything else is returned as it is."""
    at, components = 2, 0
    while data.startswith(b"\xff\xd8") and at + 4 <= len(data) and data[at] == _FILL:
        marker, start, stop = data[at + 1], at + 4, at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if marker == _SCAN and components:
            head, table = bytearray(data[:at]), (data[components + 2] + 1) % 4
            head[components + 5] = head[components + 8] = table
            return b"".join((head, b"\xff\xdb\x00\x43", bytes([table]), bytes(64), memoryview(data)[at:]))
        if marker in _FRAMES:
            components = start + 6
            if stop != components + 9 or data[components:stop:3] == b"RGB":
                break
        elif marker == _SCAN or (marker == _ADOBE and data[start + 11 : stop] == b"\0"):  # Adobe's mark for RGB
            break
        at = at + 1 if marker == _FILL else stop
    return data
