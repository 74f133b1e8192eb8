"""Decodes a rectangle of a JPEG with all its scans side by side, so that only one row of MCUs is ever held."""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.jpeg.colour import colour_row, gray_row, upsampled_row
from pixfeed.kernels.jpeg.header import TABLE_SLOTS, YCCK, read_markers
from pixfeed.kernels.jpeg.idct import GROUP, SLOTS, inverse_dct
from pixfeed.kernels.multiscan.header import MAX_SCANS, find_scans, room_for_scans
from pixfeed.kernels.multiscan.scans import COMPONENT, SCAN, read_row
from pixfeed.kernels.records import DECLINED, MARGIN, RASTER
from pixfeed.kernels.simd import Pointer, Value, address_of, as_variable, bytes_at, int16s_at, int64s_at, loop, traced

ROW_SLACK = 96  # samples after each row, which colour conversion may read


@traced
def _add_black(planes: Pointer, plane: Value, is_inverted: Value, black: Pointer, width: Value) -> None:
    """Pillow's formula, which takes every CMYK JPEG to be stored inverted, as Adobe's are."""
    for x in loop(0, width, 16):
        white = (black.load(x, 16) + 128).view(np.uint16)
        for c in range(3):
            product = (planes.load(c * plane + x, 16) ^ is_inverted * 255).to(np.uint16) * white + 128
            planes.store(c * plane + x, white - ((product + (product >> 8)) >> 8))


@kernel
def _lay_out(image: Any, box: Any, components: Any, columns: int, free: int) -> tuple[int, int]:
    """Place the coefficients and masks, and then the rings of samples. Return where the former and the latter end."""
    # Upsampled chroma depends on one more pixel on each side.
    left, right = max(box.left - (image.across - 1), 0), min(box.right + image.across - 1, image.width)
    for c in range(image.channels):
        component = components[c]
        across, down = component.across, component.down = (1, 1) if 0 < c < 3 else (image.across, image.down)
        component.columns = -(-image.width * across // (8 * image.across))
        component.rows = -(-image.height * down // (8 * image.down))
        component.left, component.right = left * across // (8 * image.across), -(-right * across // (8 * image.across))
        component.pitch = (columns * across + GROUP - 1) & -GROUP
        component.coefficients, component.masks = free, free + 128 * down * component.pitch
        free = (component.masks + 8 * down * component.pitch + 63) & -64
    end = free + 64
    for c in range(image.channels):  # Halved rows need their neighbours, so a ring holds two rows of MCUs.
        components[c].samples, components[c].stride = end, 8 * components[c].pitch + ROW_SLACK
        end += 2 * 16 * components[c].down * components[c].stride
    return free, end


@kernel
def _transform_row(image: Any, components: Any, row: int) -> bool:
    for c in range(image.channels):
        component = components[c]
        stride, end = component.stride, (image.width + 1) // 2
        for line in range(component.down):
            samples = int16s_at(component.samples) + 8 * ((row & 1) * component.down + line) * stride
            for x in range(component.left & -GROUP, component.right, GROUP):
                group = int16s_at(component.coefficients) + 64 * (line * component.pitch + x)
                if not inverse_dct(group, int16s_at(component.quantiser), samples + 8 * x, stride):
                    return False
            for y in range(8 * (component.across < image.across)):  # At the image's edges, chroma repeats.
                samples[y * stride - 1], samples[y * stride + end] = samples[y * stride], samples[y * stride + end - 1]
    return True


@kernel
def _samples(component: Any, y: int, x: int) -> Any:
    return int16s_at(component.samples) + ((y & (16 * component.down - 1)) * component.stride + x)


@kernel
def _write_row(
    image: Any, components: Any, has_luma: bool, y: int, x: int, width: int, out: Pointer, plane: int
) -> None:
    if has_luma:
        tall, chroma, luma = image.down - 1, components[1], _samples(components[0], y, x)
        far_y = min(max((y >> tall) + tall * (2 * (y & 1) - 1), 0), (image.height - 1) >> tall)
        near, far = _samples(chroma, y >> tall, x // image.across), _samples(chroma, far_y, x // image.across)
        if image.across == 1:
            colour_row(luma, near, far, 16 * chroma.stride, tall * (1 + (y & 1)), width, out, plane)
        else:
            upsampled_row(luma, near, far, 16 * chroma.stride, tall != 0, width, out, plane)
    else:
        for c in range(min(image.channels, 3)):
            gray_row(_samples(components[c], y, x), width, out + c * plane)
    if image.channels == 4:
        _add_black(out, plane, int(not has_luma), _samples(components[3], y, x), width)


@kernel
def _decode(image: Any, box: Any, components: Any, scans: Any, slots: Pointer, free: int, room: int) -> tuple[int, int]:
    """Return the bytes from `free` on that hold pixels, or those that are needed if `room` is too little."""
    data, orientation = bytes_at(image.data), image.orientation
    frame, at, transform = read_markers(image, slots, bool(as_variable(0)))
    image.orientation, origin, tall = orientation, box.left & -2, image.down - 1
    columns, stride = -(-image.width // (8 * image.across)), (box.right - origin + 63) & -64
    plane, pixels = stride * (box.bottom - box.top), (free + MARGIN + 63) & -64
    zeros = pixels + min(image.channels, 3) * plane + MARGIN
    coefficients_end, rest = _lay_out(image, box, components, columns, zeros + 128)
    needed = rest + room_for_scans(image.length) - free
    if needed > room:
        return 0, needed

    image.state, mcus, row = DECLINED, columns * -(-image.height // (8 * image.down)), as_variable(0)
    for c in range(image.channels):
        table = slots[data[frame + 8 + 3 * c]]
        if not table:
            return 0, 0
        for k in range(64 * GROUP):
            int16s_at(components[c].quantiser)[SLOTS[k // GROUP] + 8 * (k % GROUP)] = data[table + k // GROUP]
    count = find_scans(image, frame, at, slots, components, mcus, scans, rest)
    if not count:
        return 0, 0
    for y in range(box.top, box.bottom):
        while 8 * image.down * row <= min(y + tall, image.height - 1):
            for i in range(coefficients_end - zeros):
                bytes_at(zeros)[i] = 0
            for i in range(count):
                if not read_row(scans[i], components, row, columns, bytes_at(zeros)):
                    return 0, 0
            if 8 * image.down * (row + 1) > y - tall and not _transform_row(image, components, row):
                return 0, 0
            row += 1
        out, has_luma = bytes_at(pixels + (y - box.top) * stride), image.channels == 3 or transform == YCCK
        _write_row(image, components, has_luma and image.channels > 1, y, origin, box.right - origin, out, plane)
    image.state, image.data = RASTER, pixels - box.top * stride - origin
    image.row_stride, image.pixel_stride, image.channel_stride = stride, 1, plane
    return zeros - free, 0


def _decode_jpegs(images: Any, boxes: Any, memory: Any, components: Any, scans: Any, slots: Any) -> tuple[int, int]:
    used = as_variable(0)
    for i in range(len(images)):
        free, room = address_of(memory) + used, len(memory) - used
        kept, needed = _decode(images[i], boxes[i], components, scans, int64s_at(slots), free, room)
        images[i].channels = min(images[i].channels, 3)
        if needed:
            return i, needed
        used += kept
    return len(images), 0


_decode_all = Entry(_decode_jpegs)


def decode(images: Any, boxes: Any, memory: Any) -> Any:
    state = np.empty(4, COMPONENT), np.empty(MAX_SCANS, SCAN), np.empty(TABLE_SLOTS, np.int64)
    return _decode_all(images, boxes, memory, *state)
