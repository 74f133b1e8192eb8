"""Takes images through their operations, one image at a time, so that it stays in the cache."""

from typing import Any

from pixfeed.kernels.augmenting import colour, erasing, filters, hues, warps
from pixfeed.kernels.augmenting import operations as codes
from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.simd import Pointer, bytes_at, doubles_at, floats_at, int32s_at, pointer, pointer_like

NO_THRESHOLD = 256


@kernel
def _recolour(planes: Pointer, canvas: Any, operation: Any, work: Pointer) -> None:
    """Alpha stays as it is."""
    code, amount, count = operation.code, operation.values[0], operation.height * operation.width
    half, colours = operation.values[1], min(canvas.channels, 3)
    red, green, blue = planes, planes + colours // 2 * count, planes + (colours - 1) * count
    if canvas.reverse_channels:
        red, blue = blue, red
    if code == codes.BRIGHTNESS or code == codes.CONTRAST:
        mean = colour.sum_of_greys(red, green, blue, count, half) / count if code == codes.CONTRAST else 0.0
        colour.scale(planes, colours * count, amount, (1 - amount) * mean + half)
    elif code == codes.SATURATION and colours == 3:
        done = 0 if amount else count & -codes.LANES
        colour.make_grey(red, green, blue, done, half)
        colour.saturate(red + done, green + done, blue + done, count - done, amount, half)
    elif code == codes.HUE and colours == 3:
        colour.turn_hue(red, green, blue, count, 6 * (amount + (amount < 0)))
    elif code == codes.SHIFT_HLS:
        hues.shift_hls(red, green, blue, count, doubles_at(operation.values))
    elif code == codes.SCALE_HSV:
        hues.scale_hsv(red, green, blue, count, doubles_at(operation.values))
    elif code == codes.POSTERIZE:
        colour.mask_and_solarize(planes, colours * count, 0xFF00 >> int(amount), NO_THRESHOLD)
    elif code == codes.SOLARIZE:
        colour.mask_and_solarize(planes, colours * count, 0xFF, int(amount) + (int(amount) < amount))
    for c in range(colours):
        if code == codes.ADD:
            colour.scale(planes + c * count, count, 1.0, operation.values[2 - c if canvas.reverse_channels else c])
        elif code == codes.AUTOCONTRAST:
            colour.autocontrast(planes + c * count, count)
        elif code == codes.EQUALIZE:
            colour.equalize(planes + c * count, count, int32s_at(work))
        elif code == codes.SHARPNESS:
            filters.sharpen(planes + c * count, operation.height, operation.width, amount, work)


@kernel
def _room(channels: int, itemsize: int, height: int, width: int, operation: Any) -> int:
    """The bytes of working memory that an operation needs."""
    code, values = operation.code, operation.values
    if code >= codes.ERASE:
        words = erasing.room_for_erasing(channels, width)
    elif code == codes.BLUR:
        words = filters.room_for_blur(height, width, int(max(values[1], values[2])))
    elif code >= codes.WARP_NEAREST:
        words = (channels * itemsize + 3) // 4 * height * width
    else:
        words = colour.HISTOGRAMS * 256 + (height * width // 4 if code == codes.SHARPNESS else 0)
    return 4 * (words + codes.LANES)


def _operate(addresses: Any, sizes: Any, operations: Any, shared: Any, values: Any, scratch: Any) -> int:
    """`operations` has a row for each image, and the array `values` their type.

    If `scratch` is too small, do nothing and return the bytes needed.
    """
    canvas, needed, work = shared[0], 0, bytes_at(scratch)
    for i in range(len(addresses)):
        height, width = sizes[i, 0], sizes[i, 1]
        for j in range(operations.shape[1]):
            needed = max(needed, _room(canvas.channels, values.itemsize, height, width, operations[i, j]))
            height, width = operations[i, j].height, operations[i, j].width
    if needed > scratch.nbytes:
        return needed
    for i in range(len(addresses)):
        height, width, planes = sizes[i, 0], sizes[i, 1], pointer_like(pointer(values), addresses[i])
        for j in range(operations.shape[1]):
            operation = operations[i, j]
            code, numbers = operation.code, operation.values
            if code >= codes.ERASE:
                erasing.erase(addresses[i], canvas, operation, work)
            elif code >= codes.WARP_NEAREST:
                matrix, fill = doubles_at(numbers), floats_at(operation.constants)
                new_height, new_width, words = operation.height, operation.width, int32s_at(work)
                warps.warp(planes, canvas.channels, height, width, code, matrix, fill, new_height, new_width, words)
            elif code == codes.BLUR:
                for c in range(canvas.channels):
                    filters.blur(planes + c * height * width, height, width, numbers[0], numbers[1], numbers[2], work)
            elif code != codes.NOTHING:
                _recolour(bytes_at(planes), canvas, operation, work)
            height, width = operation.height, operation.width
    return 0


operate_on_bytes, operate_on_floats = Entry(_operate, "bytes"), Entry(_operate, "floats")
