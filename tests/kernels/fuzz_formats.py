"""Feeds the fast paths beside baseline JPEG's damaged files, with their memory against a guard page.

    PYTHONPATH=tests python -m kernels.fuzz png 0 100000

The other kinds are `multiscan`, `webp` and `uncompressed`.
"""

import io
import re
import zlib
from contextlib import suppress

import numpy as np
from kernels.driving import plain, random_crop, run
from kernels.files import PNG_KINDS, chunks_of, png_of, random_png, spliced_jpeg
from kernels.guards import GuardedSink, guarded_copy
from PIL import Image
from support import encode, texture

import pixfeed as pf
from pixfeed.decoding.options import ON_SIZE
from pixfeed.decoding.pillow import decode_with_pillow
from pixfeed.sources.stored import Encoded, Pixels

MAX_PIXELS = 1 << 20
TELLING_BYTES = [0, 1, 2, 3, 4, 6, 8, 15, 16, 17, 0x21, 0x22, 24, 32, 63, 64, 127, 128, 0xD0, 0xD9, 0xF0, 0xFE, 0xFF]


def damaged(data, rng, start=0, stop=None):
    data, stop = bytearray(data), min(stop or len(data), len(data))
    for _ in range(rng.choice([1, 1, 1, 2, 5]) if stop > start else 0):
        at = rng.integers(start, stop)
        data[at] = rng.choice([data[at] ^ 1 << rng.integers(8), rng.integers(256), rng.choice(TELLING_BYTES)])
    return bytes(data)


def reshaped(data, rng):
    """Cut short, or with a stretch that is left out, repeated or replaced."""
    start, stop = sorted(rng.integers(len(data) + 1, size=2))
    middles = [b"", data[start:stop] * 2, bytes(stop - start), rng.bytes(stop - start)]
    return data[:start] + middles[rng.integers(4)] + data[stop:] if rng.random() < 0.7 else data[:stop]


def turned(rng):
    exif = Image.Exif()
    exif[0x0112] = int(rng.integers(1, 9))
    return {"exif": exif} if rng.random() < 0.3 else {}


def in_another_format(pixels, rng):
    name = str(rng.choice(["PNG", "JPEG", "WEBP", "BMP", "TIFF"]))
    return encode(pixels, name, progressive=True, **turned(rng))


def damaged_png(rng):
    """Mostly with right checksums, or nothing would get past them."""
    data = random_png(rng, *PNG_KINDS[rng.integers(len(PNG_KINDS))], *rng.integers(1, 70, 2))
    header, *middle, end = chunks_of(data)
    stream, others = b"".join(body for name, body in middle if name == b"IDAT"), middle[: middle[0][0] == b"PLTE"]
    match rng.integers(8):
        case 0:
            return damaged(data, rng) if rng.random() < 0.5 else reshaped(data, rng)
        case 1:
            header = b"IHDR", damaged(header[1], rng, rng.choice([2, 7]))
        case 2:
            stream = damaged(stream, rng)
        case 3 | 4:
            stream = damaged(stream, rng, 0, 60)
        case 5:
            stream = reshaped(stream, rng)
        case 6:
            stream = zlib.compress(reshaped(zlib.decompress(stream), rng))
        case 7:
            exif = turned(rng).get("exif", Image.Exif()).tobytes()[6:]
            others.append((b"eXIf", damaged(exif, rng) if rng.random() < 0.5 else exif))
    return png_of([header, *others, (b"IDAT", stream), end])


def damaged_multiscan(rng):
    size, options = rng.integers(1, 72, 2), {"quality": int(rng.choice([3, 30, 75, 90, 100])), **turned(rng)}
    options["restart_marker_blocks"] = int(rng.choice([0, 0, 1, 5]))
    match rng.integers(5):
        case 0:
            luma = tuple(rng.integers(1, 3, 2))
            samplings, transform = [luma, (1, 1), (1, 1), luma][: rng.integers(3, 5)], rng.integers(3)
            data = spliced_jpeg(*size, samplings, transform, progressive=rng.random() < 0.5, **options)
        case 1:
            Image.fromarray(texture(*size)).convert("CMYK").save(file := io.BytesIO(), "JPEG", **options)
            data = file.getvalue()
        case _:
            pixels = texture(*size, rng.choice([1, 3, 3]), rng.integers(99)) // rng.choice([1, 16]).astype(np.uint8)
            data = encode(pixels, progressive=True, subsampling=int(rng.integers(3)), **options)
    at = rng.choice([match.start() for match in re.finditer(rb"\xff[\xc0-\xc4\xda\xdd\xee]", data)])
    choice = rng.integers(4)
    return damaged(data, rng, *[(0, None), (at, at + 14), (at, at + 40)][choice]) if choice < 3 else reshaped(data, rng)


def damaged_webp(rng):
    pixels = texture(*rng.integers(1, 60, 2), rng.choice([3, 3, 4]))
    data = encode(pixels, "WEBP", lossless=rng.random() < 0.3, method=0, quality=int(rng.integers(100)))
    return damaged(data, rng, 0, rng.choice([50, len(data)])) if rng.random() < 0.8 else reshaped(data, rng)


def damaged_uncompressed(rng):
    pixels = texture(*rng.integers(1, 40, 2), rng.choice([1, 3, 3, 4]))
    strips = {"tiffinfo": {278: int(rng.integers(1, 50)), 274: int(rng.choice([1, rng.integers(1, 9)]))}}
    data, header = (encode(pixels, "BMP"), 54) if rng.random() < 0.4 else (encode(pixels, "TIFF", **strips), 170)
    return damaged(data, rng, 0, header) if rng.random() < 0.9 else reshaped(data, rng)


class Undecided(BaseException):
    """There is no answer to compare with."""


def refuse_large(pixels):
    if pixels > MAX_PIXELS:
        raise Undecided


def by_pillow(data):
    """What the file would give without any fast path, or None."""
    with suppress(pf.DataError):
        picture = decode_with_pillow(data, plain().decoding)
        request = run(plain(), Pixels(np.zeros((1, 1, 1, 3), np.uint8), np.zeros(1, np.int64)))
        request.draw_decoded([(0, picture.pixels, picture.orientation)])
        return request.sink.images[0]


def mended_png(data):
    """With the rows that zlib gets from it before it fails, and zeros for the rest."""
    chunks, rows, unpacker = chunks_of(data), b"", zlib.decompressobj(-15)
    stream = b"".join(body for name, body in chunks if name == b"IDAT")[2:]
    with suppress(zlib.error):
        while part := unpacker.decompress(stream, 1):
            rows, stream = rows + part, unpacker.unconsumed_tail
    header = chunks[0][1]
    stride = 1 + -(-int.from_bytes(header[:4]) * header[8] * [1, 0, 3, 1, 2, 0, 4][header[9]] // 8)
    if (len(rows) + 1) % stride == 0:  # zlib keeps back the last byte before a flaw.
        raise Undecided
    size = stride * int.from_bytes(header[4:8])
    rows = np.frombuffer(rows[:size].ljust(size, b"\0"), np.uint8).copy()
    rows[::stride] %= 5
    others = [chunk for chunk in chunks[:-1] if chunk[0] != b"IDAT"]
    return png_of([*others, (b"IDAT", zlib.compress(rows, 1)), chunks[-1]])


def case_of(make):
    def case(rng, workspace, _, counts):
        data, listening = make(rng), ON_SIZE.set(refuse_large)
        try:
            compare(data, rng, workspace, counts)
        except Undecided:
            counts["undecided"] += 1
        finally:
            ON_SIZE.reset(listening)

    def compare(data, rng, workspace, counts):
        expected = by_pillow(data)
        stored = Encoded([guarded_copy(np.frombuffer(data or b"\0", np.uint8), workspace.at_start).data])
        size = (1, 1) if expected is None else expected.shape[:2]
        for crop in (None, random_crop(rng, *size)):
            recipe = plain(crop) if crop else plain()
            request = run(recipe, stored, workspace=workspace, sink=GuardedSink(recipe, workspace.at_start))
            route = "error" if request.failures else "pillow" if request.slow_rows else "fast"
            counts[f"{'crop' if crop else 'whole'}: {route}"] += 1
            if route == "error":
                assert expected is None, "an error where Pillow has pixels"
                continue
            if expected is None and make is damaged_png:  # The flaw lies after the last row that was needed.
                expected = by_pillow(mended_png(data))
            assert expected is not None, "pixels where Pillow has an error"
            assert np.array_equal(request.sink.images[0], crop.of(expected) if crop else expected), (route, crop)

    return case


CASES = {
    "png": case_of(damaged_png),
    "multiscan": case_of(damaged_multiscan),
    "webp": case_of(damaged_webp),
    "uncompressed": case_of(damaged_uncompressed),
}
