"""Feeds the kernels damaged JPEGs or random recipes, with every buffer against a guard page.

    PYTHONPATH=tests python -m kernels.fuzz jpeg 0 200000
    PYTHONPATH=tests python -m kernels.fuzz recipes 0 20000

Each case depends only on its number, so `N N+1` repeats case N. It prints its counts as JSON. A crash, a hang or a
wrong pixel ends it with a non-zero status; `--verbose` shows which case was running.
"""

import argparse
import faulthandler
import json
import re
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from kernels.driving import as_440, pillow_decode, plain, random_crop, run
from kernels.fuzz_formats import CASES, in_another_format
from kernels.guards import GuardedSink, GuardedWorkspace, guarded, guarded_copy
from PIL import Image
from recipe.random_steps import random_recipe
from support import encode, texture

import pixfeed as pf
from pixfeed.decoding.pillow import decode_with_pillow
from pixfeed.rendering.seek_points import SeekSlots
from pixfeed.sources.stored import Encoded, FileRanges, Pixels

HANG_SECONDS = 120  # The first case may have to compile.
MAX_PIXELS = 1 << 20  # Of a mutated header's claim, above which Pillow would take most of the time.
SOF, DHT, SOS, DQT, DRI = 0xC0, 0xC4, 0xDA, 0xDB, 0xDD
TELLING_BYTES = [0, 1, 2, 3, 4, 8, 15, 16, 17, 0x21, 0x22, 63, 64, 127, 128, 0xD0, 0xD9, 0xF0, 0xFE, 0xFF]
INSERTED_SEGMENTS = [
    (0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0"),
    (0xE0, b"JFXX\0\x10"),
    (0xE1, b"Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0\0\0\0\0"),
    (0xE1, b'http://ns.adobe.com/xap/1.0/\0<a tiff:Orientation="8"/>'),
    (0xE1, b"http://ns.adobe.com/xap/1.0/\0<tiff:Orientation>3</tiff:Orientation>"),
    (0xE2, b"ICC_PROFILE\0\1\1profile"),
    (0xE2, b"MPF\0II*\0\x08\0\0\0\1\0\1\xb0\4\0\1\0\0\0\1\0\0\0\0\0\0\0"),
    (0xE2, b"FPXR\0\0"),
    (0xED, b"Photoshop 3.0\x008BIM\x03\xed\0\0\0\0\0\x10" + bytes(16) + b"8BIM\4\4\2ab\0\0\0\0\2xy"),
    (0xEE, b"Adobe\0\x64\0\0\0\0\1"),
    (0xEE, b"Adobe\0\x64\0\0\0\0\0"),
    (0xFE, b"comment"),
    (DRI, b"\0\2"),
]


@cache
def original(number):
    rng = np.random.default_rng(number)
    pixels = texture(*rng.integers(1, 72, 2), channels=1 if number % 4 == 3 else 3, seed=number)
    options = {"quality": int(rng.choice([3, 30, 75, 90, 100])), "optimize": rng.random() < 0.5}
    if number % 4 < 3:
        options["subsampling"] = number % 4
    if rng.random() < 0.3:
        options["restart_marker_blocks"] = int(rng.integers(1, 9))
    if rng.random() < 0.3:
        options["exif"] = exif = Image.Exif()
        exif.update({0x010F: "a camera's maker", 0x0112: int(rng.integers(1, 9)), 0x011A: 72.0, 0x0128: 2})
    return as_440(encode(pixels, **options)) if number % 8 == 5 else encode(pixels, **options)


def segments_of(data):
    """(marker, start, end) of each segment of a sound file, up to the scan."""
    found = [(None, 0, 2)]
    while found[-1][0] != SOS:
        at = found[-1][2]
        found.append((data[at + 1], at, at + 2 + int.from_bytes(data[at + 2 : at + 4])))
    return found[1:]


def mutate(data, rng):
    def pick(options):
        return options[rng.integers(len(options))]

    def damage(start, end):
        for _ in range(pick([1, 1, 1, 2, 3, 8])):
            at = rng.integers(start, end)
            data[at] = pick([data[at] ^ 1 << rng.integers(8), rng.integers(256), pick(TELLING_BYTES)])

    segments, data = segments_of(data), bytearray(data)
    scan, (_, start, end) = segments[-1][2], pick(segments)
    at = rng.integers(scan, len(data) - 2)
    match rng.integers(13):
        case 0:
            damage(0, len(data))
        case 1:
            damage(start, end)
        case 2:
            damage(*pick([s for s in segments if s[0] in (SOF, SOS, DRI)])[1:])
        case 3:
            damage(*pick([s for s in segments if s[0] in (DHT, DQT)])[1:])
        case 4:  # The symbols that are really used come first.
            _, start, end = pick([s for s in segments if s[0] == DHT])
            damage(start + 21, min(start + 40, end))
        case 5 | 6:
            damage(scan, len(data) - 2)
        case 7:
            data[at : at + rng.integers(9)] = pick([b"", b"\xff", b"\xff\0" * 9, bytes(40), b"\xff\xd0", rng.bytes(9)])
        case 8:
            data[pick([at, rng.integers(len(data))]) :] = pick([b"", b"\xff", b"\xff\xd9"])
        case 9:
            data[scan:-2] = rng.bytes(rng.integers(3 * len(data))).replace(b"\xff", b"\xff\0")
        case 10:
            segment, place = data[start:end], pick(segments)[1]
            data[place:place] = segment
            if rng.random() < 0.5:
                damage(place, place + len(segment))
        case 11:
            del data[start:end]
        case 12:
            for marker, body in (pick(INSERTED_SEGMENTS) for _ in range(pick([1, 1, 2, 3]))):
                body = pick([body, body[: rng.integers(len(body)) + 1]])
                data[start:start] = bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body
                if rng.random() < 0.4:
                    damage(start + 4, start + 4 + len(body))
    return bytes(data)


def pillows_verdict(data, counts):
    """Its pixels, or None. Metadata that it cannot parse or write back never fails a picture in pixfeed."""
    try:
        return pillow_decode(data)
    except Exception:
        try:
            picture = decode_with_pillow(data, plain().decoding)
        except pf.DataError:
            return None
        counts["Pillow fails on metadata alone"] += 1
        exif = Image.Exif()
        exif[0x0112] = picture.orientation
        return pillow_decode(encode(np.ascontiguousarray(picture.pixels[..., :3]), "PNG", exif=exif))


def claimed_pixels(data):
    starts = (match.start() for match in re.finditer(b"\xff[\xc0-\xc3\xc9-\xcb]", data[: data.find(b"\xff\xda")]))
    return max((int.from_bytes(data[i + 5 : i + 7]) * int.from_bytes(data[i + 7 : i + 9]) for i in starts), default=0)


def jpeg_case(rng, workspace, folder, counts):
    sound = original(int(rng.integers(400)))
    data, at_start = mutate(sound, rng), workspace.at_start
    while claimed_pixels(data) > MAX_PIXELS:
        counts["redrawn as too large"] += 1
        data = mutate(sound, rng)
    expected = pillows_verdict(data, counts)
    memory = guarded(8 * int(rng.choice([4, 6, 12, 200])), at_start)
    memory[:] = 0
    slots = SeekSlots(np.array([memory.ctypes.data]), len(memory) // 8, memory)
    if rng.random() < 0.3:
        run(plain(), Encoded([sound]), slots=slots)
    if rng.random() < 0.2:
        (path := folder / "case.jpg").write_bytes(data)
        stored = FileRanges(np.frombuffer(bytes(path) + b"\0", np.uint8), np.zeros(1, np.int64))
    else:
        stored = Encoded([guarded_copy(np.frombuffer(data, np.uint8), at_start).data])
    size = (1, 1) if expected is None else expected.shape[:2]
    for crop in (random_crop(rng, *size), None, random_crop(rng, *size)):
        recipe, seek = plain(crop) if crop else plain(), slots if rng.random() < 0.8 else None
        request = run(recipe, stored, slots=seek, workspace=workspace, sink=GuardedSink(recipe, at_start))
        route = "error" if request.failures else "pillow" if request.slow_rows else "fast"
        counts[f"{'crop' if crop else 'whole'}: {route}"] += 1
        if route == "error":
            counts["errors where Pillow has pixels"] += expected is not None and not crop
        else:
            assert expected is not None, "pixels where Pillow has an error"
            assert np.array_equal(request.sink.images[0], crop.of(expected) if crop else expected), (route, crop)


def strided_array(rng, at_start):
    """An (N, H, W, C) view whose axes are permuted, reversed and thinned, and whose memory touches the guard."""
    shape = [rng.integers(1, 4), *rng.integers(1, rng.choice([6, 40, 150]), 2), rng.choice([1, 2, 3, 3, 3, 4, 7])]
    order = rng.permutation(4) if rng.random() < 0.5 else np.arange(4)
    steps = rng.choice([1, 1, 1, 1, -1, 2, -3], 4)
    whole = rng.integers(0, 256, ((np.array(shape) - 1) * abs(steps) + 1)[order], np.uint8)
    whole = guarded_copy(whole.astype(np.float32) if rng.random() < 0.3 else whole, at_start)
    return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


def recipe_case(rng, workspace, folder, counts):
    if rng.random() < 0.3:
        files = [original(int(number)) for number in rng.integers(400, size=3)]
        if rng.random() < 0.6:
            files = [in_another_format(pillow_decode(file), rng) for file in files]
        stored, images, channels = Encoded(files), list(map(pillow_decode, files)), 3
    else:
        images = strided_array(rng, workspace.at_start)
        stored, channels = Pixels(images, np.arange(len(images))), images.shape[3]
    recipe, keys = random_recipe(rng, channels, images[0].dtype == np.float32), rng.integers(1 << 62, size=len(images))
    sink = GuardedSink(recipe, workspace.at_start, stream=rng.random() < 0.5)
    request = run(recipe, stored, keys, workspace=workspace, sink=sink)
    assert not request.failures, request.failures
    for row, image in enumerate(images):
        alone = run(recipe, Pixels(np.array(image, order="C")[None], np.zeros(1, np.int64)), keys[row : row + 1])
        assert np.array_equal(sink.images[row], alone.sink.images[0]), (recipe, image.shape)
        counts["images"] += 1


def main():
    cases = {"jpeg": jpeg_case, "recipes": recipe_case, **CASES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=cases)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    case, workspace, counts = cases[arguments.kind], GuardedWorkspace(), Counter()
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(arguments.start, arguments.stop):
            if arguments.verbose:
                print(number, flush=True)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            workspace.at_start = number % 4 == 0
            try:
                case(np.random.default_rng(number), workspace, Path(folder), counts)
            except AssertionError as error:
                print(f"case {number}: {error}", flush=True)
                counts["wrong"] += 1
            counts["cases"] += 1
    print(json.dumps(counts, sort_keys=True))
    raise SystemExit(bool(counts["wrong"]))


if __name__ == "__main__":
    main()
