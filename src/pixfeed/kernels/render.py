"""Renders views of images: decodes what each needs, a band of rows at a time, and resamples it into its output."""

from typing import Any

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.jpeg import decoder as jpeg
from pixfeed.kernels.raster import copy_rows, to_gray
from pixfeed.kernels.records import BICUBIC, DECLINED, JPEG, MIRRORS_COLUMNS, MIRRORS_ROWS, record
from pixfeed.kernels.resampling import weights
from pixfeed.kernels.resampling.filters import (
    DOWN_STEP,
    STRIP,
    copy_across,
    filter_across,
    filter_down,
    take_columns,
    turn_strip,
)
from pixfeed.kernels.resampling.output import COPY_STEP, convert_row, copy_row, room_for_row, write_row
from pixfeed.kernels.simd import address_of, bytes_at, fence, floats_at, int32s_at, pointer, pointer_like, traced

BAND_BYTES = 1 << 17  # Enough that Huffman tables seldom leave the first cache, and a small part of the second.

BUFFERS = record(
    "top bottom left right origin "  # the stored rectangle that is needed, and the stored column at which a band starts
    "decoded planes "  # how many planes a band gets, and how many are filtered
    "band band_rows stride plane "
    "columns ring ring_mask row work"
)


@traced
def _publish() -> None:
    fence()


@kernel
def _prepare(image: Any, axes: Any, settings: Any, tables: Any, buffers: Any, decoder: Any, scratch: Any) -> int:
    """Fill the tables and place the buffers. Return the bytes needed: if `scratch` has fewer, nothing may be used."""
    down, across, base, turned = tables[0], tables[1], address_of(scratch), image.orientation > 4
    buffers.decoded = image.channels if image.state == JPEG else min(image.channels, max(settings.channels, 3))
    buffers.planes = 1 if settings.to_gray else min(image.channels, settings.channels)
    free = base
    for i in range(2):
        free = weights.lay_out(tables[i], axes[i], settings, -(-DOWN_STEP // buffers.planes), free)
    buffers.work = free
    free += 4 * room_for_row(settings.channels, axes[1].size)
    if not across.count:
        down.count = 0
    if free - base > scratch.nbytes or not down.count:
        return int(free - base)
    both_shrink = axes[0].scaled <= axes[0].crop_size and axes[1].scaled <= axes[1].crop_size
    for i in range(2):
        mirrored = (MIRRORS_COLUMNS if i else MIRRORS_ROWS) >> image.orientation & 1 == 1
        weights.weigh(tables[i], axes[i], settings, image.width if i != turned else image.height, mirrored, both_shrink)
    rows, columns = (across, down) if turned else (down, across)
    buffers.top, buffers.bottom, buffers.left, buffers.right = rows.low, rows.high, columns.low, columns.high
    ring_rows, row_size = STRIP, buffers.planes * across.pitch
    while ring_rows < down.taps + down.reach + STRIP - 1:
        ring_rows *= 2
    buffers.ring, buffers.ring_mask = free, ring_rows - 1
    buffers.row = buffers.ring + 4 * ring_rows * row_size
    buffers.columns = buffers.row + 4 * row_size
    free, buffers.origin = buffers.columns + 4 * STRIP * (across.high - across.low + 64), buffers.left
    if decoder is not None and image.state == JPEG:
        free, buffers.origin = jpeg.lay_out(decoder[0], image, buffers.top, buffers.left, buffers.right, free)
    # An odd number of cache lines keeps a strip's rows out of each other's way.
    buffers.stride = (buffers.right - buffers.origin + 63) & -64 | 64
    fitting = max(BAND_BYTES // (buffers.stride * buffers.decoded * scratch.itemsize) & -STRIP, STRIP)
    needed = (buffers.bottom - buffers.top + STRIP - 1) & -STRIP
    buffers.band_rows = needed if turned else min(fitting, needed)
    buffers.plane = buffers.band_rows * buffers.stride + 64
    buffers.band = (free + 63) & -64
    return int(buffers.band + (buffers.decoded * buffers.plane + 128) * scratch.itemsize - base)


def _render_images(
    images: Any, views: Any, shared: Any, tables: Any, state: Any, decoder: Any, scratch: Any
) -> tuple[int, int]:
    """Render until an image needs more scratch memory. Return how many are done, and the bytes that the next needs.

    `scratch` has the images' type, and `decoder` is None for float32. An irregular JPEG becomes DECLINED.
    """
    settings, buffers, down, across, levels = shared[0], state[0], tables[0], tables[1], decoder is not None
    for index in range(len(images)):
        image, axes = images[index], views[index]
        clamp = levels and settings.antialias != 0 and axes[0].filter >= BICUBIC
        needed = _prepare(image, axes, settings, tables, buffers, decoder, scratch)
        if needed > scratch.nbytes:
            _publish()
            return index, needed
        band, stride, plane = pointer_like(pointer(scratch), buffers.band), buffers.stride, buffers.plane
        ring, columns, work = floats_at(buffers.ring), floats_at(buffers.columns), floats_at(buffers.work)
        row_size, width, turned = buffers.planes * across.pitch, across.high - across.low, image.orientation > 4
        sound, decoding, filtered, band_top, band_bottom = True, False, 0, buffers.top, buffers.top
        if decoder is not None and image.state == JPEG and down.count:
            sound, decoding = jpeg.start(decoder[0], image), True
        # Rows that are only cropped or flipped go straight to the output, if possible from where they lie.
        direct = down.step != 0 and across.step != 0 and across.count == axes[1].size >= COPY_STEP and not turned
        direct = direct and settings.channels | 2 == 3
        if direct and not decoding and image.pixel_stride == 1 and not (settings.to_gray and buffers.decoded >= 3):
            stride, plane, filtered = image.row_stride, image.channel_stride, image.height
            band = pointer_like(band, image.data) + (band_top * stride + buffers.origin)
        for n in range(axes[0].size):
            y = axes[0].size - 1 - n if down.descending else n
            i, row, planes = y - down.begin, floats_at(buffers.row), 0
            if 0 <= i < down.count:
                first, planes = int32s_at(down.firsts)[i], buffers.planes
                while sound and filtered < first + down.taps:
                    if band_bottom == buffers.top + filtered and not (turned and filtered):
                        band_top, band_bottom = band_bottom, min(band_bottom + buffers.band_rows, buffers.bottom)
                        if decoder is not None and decoding:
                            sound = jpeg.decode_rows(decoder[0], image, band_top, band_bottom, band, stride, plane)
                        else:
                            copy_rows(
                                image,
                                buffers.decoded,
                                band_top,
                                band_bottom,
                                buffers.left,
                                buffers.right,
                                band,
                                stride,
                                plane,
                            )
                        if settings.to_gray and buffers.decoded >= 3:
                            to_gray(band, plane, (band_bottom - band_top) * stride)
                    for c in range(0 if direct else planes):
                        source = band + (c * plane + buffers.left - buffers.origin)
                        target = ring + ((filtered & buffers.ring_mask) * row_size + c * across.pitch)
                        if turned:
                            take_columns(source + filtered, stride, width, columns)
                        else:
                            source = source + (buffers.top + filtered - band_top) * stride
                            if across.step:
                                copy_across(source, stride, width, across.step, across.pitch, target, row_size)
                                continue
                            turn_strip(source, stride, width, columns)
                        firsts, factors = int32s_at(across.firsts), floats_at(across.weights)
                        filter_across(
                            columns,
                            firsts,
                            factors,
                            across.taps,
                            across.direction,
                            across.pitch,
                            clamp,
                            target,
                            row_size,
                        )
                    filtered += STRIP
                if not sound:
                    image.state = DECLINED
                    break
                if direct:
                    source = band + ((buffers.top + first - band_top) * stride + buffers.left - buffers.origin)
                    step = plane if planes > 1 else 0
                    source, step = (source + 2 * step, -step) if settings.reverse_channels else (source, step)
                    if decoder is not None and settings.unchanged and across.step == 1:
                        triples = settings.interleaved != 0 and settings.channels == 3
                        out = bytes_at(image.out + y * width * (3 if triples else 1))
                        copy_row(source, step, settings.channels, triples, width, out, axes[0].size * width)
                    else:
                        convert_row(image, settings, axes, source, across.step, stride, step, y, work)
                    continue
                if down.taps == 1:
                    row = ring + (first & buffers.ring_mask) * row_size
                else:
                    factors = floats_at(down.weights) + i
                    filter_down(
                        ring, buffers.ring_mask, row_size, first, factors, down.taps, down.direction, down.pitch, row
                    )
            resized = not (down.step and across.step)
            write_row(image, settings, axes, across, row, planes, levels and resized, y, work)
        if decoder is not None and decoding:
            jpeg.finish(decoder[0], image)
    _publish()
    return len(images), 0


render_bytes, render_floats = Entry(_render_images, "bytes"), Entry(_render_images, "floats")
