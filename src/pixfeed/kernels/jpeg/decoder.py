"""Decodes a rectangle of a JPEG, some rows at a time, into planar RGB or grey.

Call `lay_out`, `start`, `decode_rows` from the top down, and always `finish`. False means that the file is irregular.
"""

from typing import Any

import numpy as np

from pixfeed.kernels.compiling import kernel
from pixfeed.kernels.jpeg import codes, huffman, seek
from pixfeed.kernels.jpeg.codes import AC_CODE_BYTES, DC_CODE_BYTES
from pixfeed.kernels.jpeg.colour import colour_row, gray_row, upsampled_row
from pixfeed.kernels.jpeg.huffman import BLOCK_FIELDS, read_blocks, skip_blocks
from pixfeed.kernels.jpeg.idct import GROUP, GROUP_VALUES, MAX_GROUPS, SLOTS, inverse_dct
from pixfeed.kernels.jpeg.scan import EOI, STEP, unstuff
from pixfeed.kernels.records import record
from pixfeed.kernels.simd import Pointer, address_of, bytes_at, int16s_at, int32s_at, int64s_at

SCAN_SLACK = STEP + GROUP * MAX_GROUPS * huffman.MAX_BLOCK_BYTES
MARGIN = 32  # samples on each side of a row, for upsampling to read
NEVER = 1 << 62

# It must start zeroed, and keeps its Huffman codes for the next file, which often has the same.
DECODER = record(
    "columns left count "  # MCUs: across the image, before the rectangle, and across it
    "width "  # pixels from the first of those MCUs to the rectangle's right edge
    "blocks_per_mcu next_row intervals "
    "mcu position interval_end next_restart "  # where the Huffman decoder stands; positions are in bits
    "spacing "  # of the seek points, or 0 without them
    "scan starts luma chroma luma_stride chroma_stride",  # a ring of samples; Cr's rows follow Cb's
    coefficients=(np.int16, 2 * MAX_GROUPS * GROUP_VALUES),
    quantisers=(np.int16, 3 * GROUP_VALUES),
    codes=(np.uint8, 3 * (DC_CODE_BYTES + AC_CODE_BYTES)),
    singles=(np.int32, codes.SINGLES),
    blocks=(np.int64, (GROUP * MAX_GROUPS + 1) * BLOCK_FIELDS),
    predictors=(np.int64, 3),
)


@kernel
def lay_out(decoder: Any, image: Any, top: int, left: int, right: int, free: int) -> tuple[int, int]:
    """Place the buffers from address `free` on. Return their end, and the column at which decoded rows will start."""
    across, down = image.across, image.down
    # Upsampled chroma depends on one more pixel on each side.
    decoder.columns = -(-image.width // (8 * across))
    decoder.left = max(left - (across - 1), 0) // (8 * across)
    decoder.count = min(-(-(right + across - 1) // (8 * across)), decoder.columns) - decoder.left
    decoder.next_row = max(top - (down - 1), 0) // (8 * down)
    decoder.width = right - 8 * across * decoder.left
    mcus = decoder.columns * -(-image.height // (8 * down))
    decoder.intervals = -(-mcus // image.restart_interval) if image.restart_interval else 1
    samples = 8 * ((decoder.count + GROUP - 1) & -GROUP)
    decoder.luma_stride, decoder.chroma_stride = across * samples + MARGIN, samples + MARGIN
    # Halved rows need their neighbours, so the ring then holds two rows of MCUs.
    decoder.luma = free
    decoder.chroma = decoder.luma + 2 * (8 * down * down * decoder.luma_stride)
    decoder.starts = decoder.chroma + 2 * (2 * 8 * down * decoder.chroma_stride)
    decoder.scan = decoder.starts + 8 * (min(decoder.intervals, image.length // 2) + 1)
    return decoder.scan + image.length + SCAN_SLACK, 8 * across * decoder.left


@kernel
def start(decoder: Any, image: Any) -> bool:
    data, tables, across, luma_blocks = (
        bytes_at(image.data),
        int64s_at(image.tables),
        image.across,
        image.across * image.down,
    )
    blocks, per_mcu = int64s_at(decoder.blocks), luma_blocks + image.channels - 1
    decoder.blocks_per_mcu, decoder.spacing = per_mcu, 0
    for c in range(image.channels):
        quantiser = int16s_at(decoder.quantisers) + c * GROUP_VALUES
        for k in range(64):
            for lane in range(GROUP):
                quantiser[SLOTS[k] + 8 * lane] = data[tables[3 * c] + k]
        for field in range(huffman.DC_CODE, huffman.AC_CODE + 1):
            at, owner = tables[3 * c + 1 + field], 0
            while tables[3 * owner + 1 + field] != at:
                owner += 1
            code = (
                bytes_at(decoder.codes)
                + owner * (DC_CODE_BYTES + AC_CODE_BYTES)
                + field * DC_CODE_BYTES
                + codes.CODE_HEAD
            )
            if owner == c and not codes.build_code(
                data + at, image.length - at, code, field == huffman.DC_CODE, int32s_at(decoder.singles)
            ):
                return False
            for mcu in range(GROUP):
                for b in range(luma_blocks + c - 1 if c else 0, luma_blocks + c):
                    # Luma fills whole groups for each row of blocks, and each chroma component has one group.
                    lane = GROUP * b + mcu if c else GROUP * (b & -across) + across * mcu + (b & (across - 1))
                    block = blocks + BLOCK_FIELDS * (mcu * per_mcu + b)
                    block[field], block[huffman.COMPONENT] = address_of(code), c
                    block[huffman.PLACE] = GROUP_VALUES * (lane // GROUP) + 8 * (lane % GROUP)
    coefficients = int16s_at(decoder.coefficients)
    for i in range(MAX_GROUPS * GROUP_VALUES):
        coefficients[i] = 0
    starts = int64s_at(decoder.starts)
    end = unstuff(data + image.scan, image.length - image.scan, bytes_at(decoder.scan), starts, decoder.intervals)
    if not end or data[image.scan + end] != EOI:
        return False
    mcus = decoder.columns * -(-image.height // (8 * image.down))
    decoder.spacing = seek.claim(int64s_at(image.seek_slot), image.seek_words, data, image.length, mcus)
    decoder.next_restart = 0
    return True


@kernel
def finish(decoder: Any, image: Any) -> None:
    if decoder.spacing:
        seek.set_lock(int64s_at(image.seek_slot), 0)


@kernel
def _restart(decoder: Any, image: Any, mcu: int) -> None:
    """Go to the start of the restart interval that holds `mcu`."""
    every = image.restart_interval or NEVER
    starts, predictors = int64s_at(decoder.starts) + mcu // every, int64s_at(decoder.predictors)
    decoder.mcu, decoder.position, decoder.interval_end = mcu - mcu % every, 8 * starts[0], 8 * starts[1]
    decoder.next_restart = decoder.mcu + every
    predictors[0] = predictors[1] = predictors[2] = 0


@kernel
def _jump(decoder: Any, image: Any, first: int) -> int:
    """Get as near to MCU `first` as is possible without decoding. Return the next MCU that should get a seek point."""
    if first >= decoder.next_restart:
        _restart(decoder, image, first)
    spacing, points = decoder.spacing, int64s_at(image.seek_slot) + seek.POINTS
    if not spacing:
        return NEVER
    point = first // spacing
    while point * spacing > decoder.mcu and not points[point]:
        point -= 1
    if point * spacing > decoder.mcu:
        decoder.mcu, decoder.position = point * spacing, seek.resume_at(points[point], int64s_at(decoder.predictors))
    return NEVER if points[(first + decoder.count - 1) // spacing] else int(-(-decoder.mcu // spacing) * spacing)


@kernel
def decode_rows(decoder: Any, image: Any, top: int, bottom: int, out: Pointer, stride: int, plane: int) -> bool:
    """Write rows `top` to `bottom`. Each is `decoder.width` wide, rounded up to a multiple of 64."""
    across, down, per_mcu = image.across, image.down, decoder.blocks_per_mcu
    scan, blocks, predictors = bytes_at(decoder.scan), int64s_at(decoder.blocks), int64s_at(decoder.predictors)
    coefficients, luma, chroma = int16s_at(decoder.coefficients), int16s_at(decoder.luma), int16s_at(decoder.chroma)
    luma_stride, chroma_stride, tall = decoder.luma_stride, decoder.chroma_stride, down - 1
    luma_mask, chroma_mask, to_cr = 8 * down * down - 1, 8 * down - 1, 8 * down * chroma_stride
    for y in range(top, bottom):
        while 8 * down * decoder.next_row <= min(y + tall, image.height - 1):
            first = decoder.next_row * decoder.columns + decoder.left
            stop, next_point = first + decoder.count, _jump(decoder, image, first)
            luma_rows = luma + ((8 * down * decoder.next_row) & luma_mask) * luma_stride
            chroma_rows = chroma + ((8 * decoder.next_row) & chroma_mask) * chroma_stride
            while decoder.mcu < stop:
                mcu = decoder.mcu
                if mcu == decoder.next_restart:
                    _restart(decoder, image, mcu)
                if decoder.position > decoder.interval_end:
                    return False
                if mcu == next_point:
                    int64s_at(image.seek_slot)[seek.POINTS + mcu // decoder.spacing] = seek.make_point(
                        decoder.position, predictors
                    )
                    next_point += decoder.spacing
                lane = max(mcu - first, 0) % GROUP
                decoder.mcu = min(mcu + GROUP - lane, decoder.next_restart, next_point, first if mcu < first else stop)
                run, count = blocks + BLOCK_FIELDS * per_mcu * lane, per_mcu * (decoder.mcu - mcu)
                if mcu < first:
                    decoder.position = skip_blocks(scan, decoder.position, run, count, predictors, coefficients)
                else:
                    decoder.position = read_blocks(scan, decoder.position, run, count, predictors, coefficients)
                if not 0 <= decoder.position <= decoder.interval_end:
                    return False
                if mcu >= first and (decoder.mcu == stop or decoder.mcu == mcu + GROUP - lane):
                    x = 8 * (mcu - first - lane)
                    for group in range(per_mcu):
                        c = max(group - across * down + 1, 0)
                        place = (
                            luma_rows
                            + 8 * luma_stride * (group >> (across - 1))
                            + across * x
                            + 8 * GROUP * (group & (across - 1))
                        )
                        place, step = (chroma_rows + (c - 1) * to_cr + x, chroma_stride) if c else (place, luma_stride)
                        quantiser = int16s_at(decoder.quantisers) + c * GROUP_VALUES
                        if not inverse_dct(coefficients + group * GROUP_VALUES, quantiser, place, step):
                            return False
            decoder.next_row += 1
            if across == 2:  # At the image's edges, chroma repeats.
                end = min((image.width + 1) // 2 - 8 * decoder.left, 8 * decoder.count)
                for i in range(16):
                    edged = chroma_rows + (i >> 3) * to_cr + (i & 7) * chroma_stride
                    edged[-1], edged[end] = edged[0], edged[end - 1]
        row, target = luma + (y & luma_mask) * luma_stride, out + (y - top) * stride
        near = chroma + ((y >> tall) & chroma_mask) * chroma_stride
        far_y = min(max((y >> tall) + tall * (2 * (y & 1) - 1), 0), (image.height - 1) >> tall)
        far = chroma + (far_y & chroma_mask) * chroma_stride
        if image.channels == 1:
            gray_row(row, decoder.width, target)
        elif across == 1:
            colour_row(row, near, far, to_cr, tall * (1 + (y & 1)), decoder.width, target, plane)
        else:
            upsampled_row(row, near, far, to_cr, tall != 0, decoder.width, target, plane)
    return True
