import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from kernels.driving import Crop, fast, pillow_decode, plain, random_crop, run
from kernels.files import PNG_KINDS, chunks_of, png_of, random_png, spliced_jpeg
from PIL import Image
from support import SAMPLES, encode, needs_shared, texture

import pixfeed as pf
from pixfeed.decoding.png_masks import decode_png_mask
from pixfeed.rendering import other_formats
from pixfeed.sources.stored import Encoded

PIXELS = texture(75, 141)
FORMATS = {
    "png": {"format": "PNG"},
    "progressive": {"format": "JPEG", "progressive": True},
    "lossy": {"format": "WEBP"},
    "lossless": {"format": "WEBP", "lossless": True, "method": 0},
    "bmp": {"format": "BMP"},
    "tiff": {"format": "TIFF"},
}
every_format = pytest.mark.parametrize("name", FORMATS)


def assert_fast_and_exact(data, crops=6, whole=None):
    rng, whole = np.random.default_rng(len(data)), pillow_decode(data) if whole is None else whole
    np.testing.assert_array_equal(fast(data), whole)
    for crop in (random_crop(rng, *whole.shape[:2]) for _ in range(crops)):
        np.testing.assert_array_equal(fast(data, crop), crop.of(whole), str(crop))


def assert_slow_and_exact(data):
    request = run(plain(), Encoded([data]))
    assert request.slow_rows == [0]
    np.testing.assert_array_equal(request.sink.images[0], pillow_decode(data))


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def with_chunk(data, name, body, place=1):
    chunks = chunks_of(data)
    chunks.insert(place, (name, body))
    return png_of(chunks)


@every_format
def test_a_crop_is_that_crop_of_pillows_picture(name):
    assert_fast_and_exact(encode(PIXELS, **FORMATS[name]), crops=60)
    for height, width in [(1, 5), (2, 6), (17, 7), (33, 65)]:
        assert_fast_and_exact(encode(texture(height, width), **FORMATS[name]))


@every_format
@pytest.mark.parametrize("channels", [1, 4])
def test_grey_and_alpha(name, channels):
    if (name, channels) not in [("progressive", 4), ("bmp", 1), ("bmp", 4), ("tiff", 4)]:
        assert_fast_and_exact(encode(texture(40, 50, channels), **FORMATS[name]))


@pytest.mark.parametrize("name", ["png", "progressive", "tiff"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation(name, orientation):
    data = encode(PIXELS, **FORMATS[name], exif=exif(orientation))
    assert_fast_and_exact(data)
    np.testing.assert_array_equal(fast(data, exif=False), pillow_decode(encode(PIXELS, **FORMATS[name])))


@pytest.mark.parametrize(("kind", "depth"), PNG_KINDS)
def test_every_kind_of_png_filter_and_deflate_block(kind, depth):
    rng = np.random.default_rng([kind, depth])
    for size in [(1, 1), (70, 3), (3, 70), (120, 200), *rng.integers(1, 80, (8, 2))]:
        data = random_png(rng, kind, depth, *size)
        with Image.open(io.BytesIO(data)) as image:  # Pillow would clip deep grey.
            whole = np.dstack([np.asarray(image) >> 8] * 3) if (kind, depth) == (0, 16) else None
        assert_fast_and_exact(data, 3, whole)


@pytest.mark.parametrize(("kind", "depth"), [(0, 8), (3, 1), (3, 2), (3, 4), (3, 8)])
def test_a_mask_gives_its_stored_numbers(kind, depth):
    rng = np.random.default_rng(depth)
    for size in [(1, 1), (2, 9000), (70, 45)]:
        data = with_chunk(random_png(rng, kind, depth, *size), b"eXIf", exif(6).tobytes()[6:])
        mask, orientation = decode_png_mask(data, 20_000)
        with Image.open(io.BytesIO(data)) as image:
            np.testing.assert_array_equal(mask, image)
        assert orientation == 6
    assert decode_png_mask(data, 3000) is decode_png_mask(data[:-20] + bytes(8) + data[-12:], 20_000) is None


def test_a_png_that_is_damaged_below_the_crop_is_an_error():
    data = bytearray(encode(PIXELS, "PNG"))
    data[-200] ^= 0x10
    recipe = plain(pf.CenterCrop(2))
    for flawed in (data, encode(PIXELS, "PNG")[:-200]):
        with pytest.raises(pf.DataError, match=r"damaged|cut short"):
            recipe(flawed)


@pytest.mark.parametrize("name", ["lossy", "lossless"])
def test_a_webp_that_is_damaged_below_the_crop_is_an_error(name):
    data = encode(PIXELS, **FORMATS[name])
    end = len(data) * 9 // 10 & -2
    cut = b"RIFF" + struct.pack("<I", end - 8) + data[8:16] + struct.pack("<I", end - 20) + data[20:end]
    with pytest.raises(pf.DataError, match="damaged"):
        plain(Crop(0, 0, 8, 8), pf.Resize(4))(cut)


def test_a_png_of_countless_short_rows_is_left_to_pillow():
    """Padded, they would take 30 times their memory."""
    assert_slow_and_exact(encode(np.zeros((70_000, 1, 3), np.uint8), "PNG"))


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_only_the_crop_is_decoded(monkeypatch, orientation):
    boxes, boxes_of = [], other_formats._boxes
    monkeypatch.setattr(other_formats, "_boxes", lambda *given: boxes.append(boxes_of(*given)) or boxes[-1])
    data, crop = encode(PIXELS, "PNG", exif=exif(orientation)), Crop(3, 5, 20, 30)
    flip, whole = pf.RandomHorizontalFlip(1), pillow_decode(data)
    for steps in [
        (crop,),
        (flip, crop),
        (crop, flip),
        (pf.Pad(2), crop),
        (crop, pf.Resize((10, 7))),
        (flip, crop, pf.Resize((10, 30)), flip),
    ]:
        np.testing.assert_array_equal(fast(data, *steps), plain(*steps)(whole), str(steps))
        top, left, bottom, right = boxes.pop()[0]
        assert sorted((bottom - top, right - left)) == [20, 30]


def test_a_png_of_countless_empty_blocks_is_left_to_zlib():
    header, (_, stream), end = chunks_of(encode(texture(8, 8), "PNG"))
    four_empty_blocks = b"\x02\x08\x20\x80\x00"
    assert_fast_and_exact(png_of([header, (b"IDAT", stream[:2] + four_empty_blocks + stream[2:]), end]))
    assert_slow_and_exact(png_of([header, (b"IDAT", stream[:2] + four_empty_blocks * 100 + stream[2:]), end]))


def test_png_metadata_goes_to_pillow_only_if_it_may_turn_the_picture():
    data, xmp = encode(PIXELS, "PNG"), b'XML:com.adobe.xmp\0\0\0\0\0<a tiff:Orientation="%d"/>'
    for name, body in [(b"iTXt", xmp % 1), (b"tEXt", b"exif:Make\0x"), (b"gAMA", bytes(4)), (b"prVt", b"")]:
        assert_fast_and_exact(with_chunk(data, name, body), 0)
    assert_fast_and_exact(with_chunk(data, b"eXIf", exif(6).tobytes()[6:], place=-1))
    profile = b"\n\n\n" + exif(6).tobytes().hex().encode()
    assert_slow_and_exact(with_chunk(data, b"iTXt", xmp % 6))
    assert_slow_and_exact(with_chunk(data, b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile)))
    assert_slow_and_exact(encode(PIXELS, "WEBP", exif=exif(6)))


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
@pytest.mark.parametrize("quality", [5, 75, 100])
@pytest.mark.parametrize("restarts", [0, 1, 7])
def test_progressive_jpeg(subsampling, quality, restarts):
    options = {"subsampling": subsampling, "quality": quality, "restart_marker_blocks": restarts, "progressive": True}
    flat = PIXELS.copy()
    flat[20:60] = 99  # Its blocks end in runs that span rows.
    for pixels in (PIXELS, flat, texture(9, 17)):
        assert_fast_and_exact(encode(pixels, **options))


@pytest.mark.parametrize("luma", [(1, 1), (2, 1), (1, 2), (2, 2)])
@pytest.mark.parametrize("progressive", [False, True])
def test_components_in_scans_of_their_own(luma, progressive):
    options = {"progressive": progressive, "restart_marker_blocks": 5 * (luma[0] == 1)}
    assert_fast_and_exact(spliced_jpeg(53, 87, [luma, (1, 1), (1, 1)], **options))
    assert_fast_and_exact(spliced_jpeg(53, 87, [luma, (1, 1), (1, 1), luma], transform=2, **options))


@pytest.mark.parametrize("progressive", [False, True])
def test_cmyk(progressive):
    Image.fromarray(texture(60, 90, 4), "CMYK").save(file := io.BytesIO(), "JPEG", progressive=progressive)
    assert_fast_and_exact(file.getvalue())
    assert_fast_and_exact(spliced_jpeg(20, 30, [(1, 1)] * 4, progressive=progressive))


def test_a_progressive_jpeg_without_its_last_scan_is_smoothed_by_pillow():
    data = encode(PIXELS, progressive=True)
    assert_slow_and_exact(data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9")


def test_a_bmp_from_the_top_down_and_a_tiff_in_strips():
    data = encode(PIXELS, "BMP")
    assert_fast_and_exact(data[:22] + struct.pack("<i", -len(PIXELS)) + data[26:])
    assert_fast_and_exact(encode(PIXELS, "TIFF", tiffinfo={278: 8}))
    assert_slow_and_exact(encode(PIXELS, "TIFF", compression="tiff_lzw"))


def test_a_mixed_batch_that_is_decoded_in_several_groups():
    files = [encode(texture(500, 600, seed=i), **options) for i, options in enumerate(FORMATS.values())]
    cut = png_of([*chunks_of(files[0])[:2], (b"IEND", b"")])
    files = [*files, encode(PIXELS), encode(PIXELS, "GIF"), cut] * 7
    recipe = pf.Recipe(pf.RandomResizedCrop(32, scale=(0.7, 1)), pf.RandomHorizontalFlip())
    request = run(recipe, Encoded(files), range(len(files)))
    assert sorted(request.failures) == list(range(8, len(files), 9))
    assert request.slow_rows == list(range(7, len(files), 9))
    wholes = list(map(pillow_decode, files[:8]))
    for row in set(range(len(files))) - request.failures.keys():
        alone = run(recipe, Encoded([encode(wholes[row % 9], "PPM")]), [row])
        np.testing.assert_array_equal(request.sink.images[row], alone.sink.images[0])


def test_views_share_one_decoding(monkeypatch):
    decoded, boxes_of = [], other_formats._boxes
    monkeypatch.setattr(other_formats, "_boxes", lambda images, views: decoded.append(1) or boxes_of(images, views))
    recipe = pf.Recipe(pf.Views([[pf.RandomResizedCrop(side)] for side in (16, 8)]))
    for ours, expected in zip(recipe(encode(PIXELS, "PNG"), seed=1), recipe(PIXELS, seed=1), strict=True):
        np.testing.assert_array_equal(ours, expected)
    assert decoded == [1]


def test_baseline_jpeg_loads_no_other_decoder():
    program = "import sys, pixfeed; pixfeed.decode(sys.stdin.buffer.read()); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], input=encode(PIXELS), capture_output=True, check=True)
    assert not {*other_formats._READERS.values()} & {*modules.stdout.decode().split()}


@needs_shared
def test_pngsuite():
    taken = 0
    for path in sorted((SAMPLES / "formats/pngsuite").glob("[!x]*.png")):
        data = path.read_bytes()
        if not data[28] and data[24:26] != b"\x10\0":  # neither interlaced nor deep grey
            assert_fast_and_exact(data, 2)
            taken += 1
    assert taken > 10
