"""Decodes a PNG down to the last row of a rectangle, and as far as its right edge.

A file with a palette gives its indices if its record asks for one channel.
"""

from typing import Any

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.png import header
from pixfeed.kernels.png.checksum import CHECKSUM_SLACK, crc32
from pixfeed.kernels.png.filters import HISTORY_BYTES, NONE, PAETH, ROWS, SUB, TILE, unfilter_band
from pixfeed.kernels.png.header import FRAME, HAS_ALPHA, HAS_COLOUR, HAS_PALETTE, word_at
from pixfeed.kernels.png.inflating import INPUT_SLACK, OUTPUT_SLACK, TABLE_BYTES, inflate
from pixfeed.kernels.records import DECLINED, MARGIN, RASTER
from pixfeed.kernels.simd import Pointer, address_of, as_variable, bytes_at, int32s_at, int64s_at

PALETTE_BYTES = 4 * 256


@kernel
def _join_data(data: Pointer, stream: Pointer, palette: Pointer, has_palette: bool) -> int:
    """Copy the data chunks together, and the palette. Return the former's length, or 0 if a checksum is wrong.

    The stream's own checksum needs every row. These show a damaged file under any crop.
    """
    at, name, length = header.FIRST_CHUNK, 0, 0
    while name != header.IEND:
        size, name, body = word_at(data, at), word_at(data, at + 4), data + (at + 8)
        if crc32(data + (at + 4), size + 4, stream + length) != word_at(body, size):
            return 0
        if name == header.IDAT:
            for i in range(size):
                stream[length + i] = body[i]
            length += size
        elif name == header.PLTE and has_palette:
            for i in range(size // 3):
                palette[i] = int32s_at(body + 3 * i)[0]
        at += FRAME + size
    return length


@kernel
def _decode(image: Any, box: Any, free: int, room: int) -> tuple[int, int]:
    """Return the bytes from `free` on that hold pixels, or those that are needed if `room` is too little."""
    data = bytes_at(image.data)
    depth, kind = data[header.DEPTH], data[header.COLOUR_TYPE]
    has_palette = kind & HAS_PALETTE != 0 and image.channels == 3
    is_indexed = has_palette or depth < 8
    bits = depth if kind & HAS_PALETTE else depth * (1 + (kind & HAS_COLOUR) + (kind & HAS_ALPHA != 0))
    pixel, stride, width = (bits + 7) // 8, 1 + (bits * image.width + 7) // 8, (bits * box.right + 7) // 8
    pitch, columns = width + ROWS * pixel + TILE, box.right - box.left
    rows = free + MARGIN + (4 * columns * (box.bottom - box.top) if is_indexed else 0)
    filtered = rows + (box.bottom + ROWS) * pitch + MARGIN
    stream = filtered + (box.bottom + ROWS) * stride + OUTPUT_SLACK
    tables = (stream + image.length + CHECKSUM_SLACK + INPUT_SLACK + 63) & -64
    palette, history = int32s_at(tables + TABLE_BYTES), bytes_at(tables + TABLE_BYTES + PALETTE_BYTES)
    needed = address_of(history) + HISTORY_BYTES - free
    if needed > room:
        return 0, needed

    for i in range(256):
        palette[i] = 0 if has_palette else i if kind & HAS_PALETTE else i * 255 // ((1 << depth) - 1)
    length, lines = _join_data(data, bytes_at(stream), palette, has_palette), bytes_at(filtered)
    image.state, first, is_filtered = DECLINED, 0, False
    if not inflate(bytes_at(stream), length, lines, box.bottom * stride, int64s_at(tables)):
        return 0, 0
    for y in range(box.bottom):
        if lines[y * stride] > PAETH:
            return 0, 0
        if y <= box.top and lines[y * stride] <= SUB:  # It needs nothing from above.
            first, is_filtered = y, False
        is_filtered |= lines[y * stride] != NONE
    if is_filtered:
        origin = rows + (1 - first) * pitch
        for x in range(pitch):
            bytes_at(rows)[x] = 0
        for y in range(first, box.bottom, ROWS):
            unfilter_band(lines + y * stride, stride, width, pixel, bytes_at(origin + y * pitch), pitch, history)
    else:
        origin, pitch = filtered + 1, stride

    image.state = RASTER
    if not is_indexed:  # Of 16 bits, the high byte comes first.
        image.data, image.row_stride, image.pixel_stride, image.channel_stride = origin, pitch, pixel, depth // 8
        return origin + box.bottom * pitch - free, 0
    image.row_stride, image.pixel_stride, image.channel_stride = 4 * columns, 4, 1
    image.data = free + MARGIN - 4 * (box.top * columns + box.left)
    for y in range(box.top, box.bottom):
        indices, colours = bytes_at(origin + y * pitch), int32s_at(image.data + y * image.row_stride)
        if depth == 8:
            for x in range(box.left, box.right):
                colours[x] = palette[indices[x]]
        else:
            for x in range(box.left, box.right):
                colours[x] = palette[indices[x * depth >> 3] >> (-(x + 1) * depth & 7) & ((1 << depth) - 1)]
    return rows - free, 0


def _decode_pngs(images: Any, boxes: Any, memory: Any) -> tuple[int, int]:
    used = as_variable(0)
    for i in range(len(images)):
        kept, needed = _decode(images[i], boxes[i], address_of(memory) + used, len(memory) - used)
        if needed:
            return i, needed
        used += kept
    return len(images), 0


decode = Entry(_decode_pngs)
