import io
import struct

import numpy as np
import pytest
from kernels.driving import as_440, fast, pillow_decode, plain, random_crop, run
from PIL import Image
from support import SAMPLES, encode, needs_shared, texture

import pixfeed as pf
from pixfeed.rendering.seek_points import SeekMemory
from pixfeed.sources.stored import Encoded

SAMPLINGS = ["4:4:4", "4:2:2", "4:2:0", "gray", "4:4:0"]
every_sampling = pytest.mark.parametrize("sampling", SAMPLINGS)


def jpeg(pixels, sampling, **options):
    if sampling == "gray":
        return encode(pixels[..., :1], **options)
    if sampling == "4:4:0":
        return as_440(encode(pixels.swapaxes(0, 1), subsampling="4:2:2", **options))
    return encode(pixels, subsampling=sampling, **options)


def assert_fast_and_exact(data):
    np.testing.assert_array_equal(fast(data), pillow_decode(data))


def assert_slow_and_exact(data):
    request = run(plain(), Encoded([data]))
    assert request.slow_rows == [0]
    np.testing.assert_array_equal(request.sink.images[0], pillow_decode(data))


def exif(orientation, order=">"):
    tiff = struct.pack(order + "HIHHHIHHI", 42, 8, 1, 0x0112, 3, 1, orientation, 0, 0)
    return b"Exif\0\0" + (b"MM" if order == ">" else b"II") + tiff


def slots_of(words):
    return SeekMemory(1, 8 * words).slots(np.zeros(1, np.int64))


@every_sampling
def test_every_small_size(sampling):
    pixels = texture(35, 35)
    for height in (*range(1, 11), 15, 16, 17, 18, 31, 32, 33):
        for width in range(1, 36):
            data = jpeg(pixels[:height, :width], sampling, quality=90)
            if width > 4 or sampling in ("4:4:4", "4:4:0", "gray"):
                assert_fast_and_exact(data)
            else:
                np.testing.assert_array_equal(pf.decode(data), pillow_decode(data))


@every_sampling
@pytest.mark.parametrize("size", [(63, 65), (64, 128), (129, 127), (1, 4001), (4001, 5), (700, 1301), (9, 65500)])
def test_larger_sizes(sampling, size):
    assert_fast_and_exact(jpeg(texture(*size), sampling))


@every_sampling
@pytest.mark.parametrize("optimize", [False, True])
def test_every_quality(sampling, optimize):
    pixels = texture(45, 67)
    for quality in range(1, 101):
        assert_fast_and_exact(jpeg(pixels, sampling, quality=quality, optimize=optimize))


@every_sampling
@pytest.mark.parametrize("quality", [1, 10, 50, 95, 100])
def test_extreme_pictures(sampling, quality):
    """They have the largest coefficients, the longest codes, and blocks that are full or empty."""
    rng = np.random.default_rng(quality)
    y, x = np.mgrid[:64, :72]
    patterns = [(x + y) % 2, x % 2, (x // 8 + y // 8) % 2, x // 4 % 2, x * 0, x * 0 + 1]
    pictures = [np.dstack(planes) * 255 for p in patterns for planes in ([p, p, p], [p, 1 - p, 1 - p], [p, p, 1 - p])]
    for pixels in (*pictures, rng.integers(0, 256, (64, 72, 3)), rng.integers(0, 2, (64, 72, 3)) * 255):
        for optimize in (False, True):
            assert_fast_and_exact(jpeg(pixels.astype(np.uint8), sampling, quality=quality, optimize=optimize))


@every_sampling
def test_restart_intervals(sampling):
    pixels = texture(70, 115)
    for blocks in (*range(1, 18), 40, 134, 135, 136, 65535):
        assert_fast_and_exact(jpeg(pixels, sampling, restart_marker_blocks=blocks))
    assert_fast_and_exact(jpeg(pixels, sampling, restart_marker_rows=1, optimize=True))


@every_sampling
@pytest.mark.parametrize("orientation", range(10))
def test_orientations(sampling, orientation):
    pixels = texture(53, 91)
    for metadata in (
        {"exif": exif(orientation)},
        {"exif": exif(orientation, "<")},
        {"xmp": b'<rdf:Description tiff:Orientation="%d"/>' % orientation},
        {"xmp": b"<tiff:Orientation>%d</tiff:Orientation>" % orientation},
        {"exif": exif(orientation), "xmp": b'<rdf:Description tiff:Orientation="6"/>'},
    ):
        data = jpeg(pixels, sampling, **metadata)
        assert_fast_and_exact(data)
        np.testing.assert_array_equal(fast(data, exif=False), pillow_decode(jpeg(pixels, sampling)))


def test_metadata_and_trailing_bytes_stay_on_the_fast_path():
    pixels = texture(40, 50)
    assert_fast_and_exact(encode(pixels, comment=b"\xff\xd9\xff\xda", icc_profile=bytes(100_000), dpi=(300, 300)))
    assert_fast_and_exact(encode(pixels) + encode(texture(8, 8)))


@pytest.mark.parametrize("options", [{"keep_rgb": True}, {"qtables": [[300] * 64]}])
def test_other_kinds_go_to_pillow(options):
    assert_slow_and_exact(encode(texture(40, 50), **options))


def test_tables_of_one_file_do_not_leak_into_the_next():
    files = [
        jpeg(texture(24, 40, seed=i), SAMPLINGS[i % 4], quality=5 + 3 * i, optimize=i % 3 > 0) for i in range(30)
    ] * 2
    request = run(plain(), Encoded(files), range(len(files)))
    assert not request.slow_rows
    for row, data in enumerate(files):
        np.testing.assert_array_equal(request.sink.images[row], pillow_decode(data))


@every_sampling
@pytest.mark.parametrize("restarts", [0, 1, 7, 50])
@pytest.mark.parametrize("words", [0, 3, 4, 5, 16, 70, 4096])
def test_a_crop_is_that_crop_of_the_whole(sampling, restarts, words):
    rng = np.random.default_rng(words + restarts)
    for orientation in (1, rng.integers(2, 9)):
        data = jpeg(texture(131, 205), sampling, restart_marker_blocks=restarts, exif=exif(orientation))
        whole, slots = pillow_decode(data), slots_of(words) if words else None
        for _ in range(25):
            crop = random_crop(rng, *whole.shape[:2])
            np.testing.assert_array_equal(fast(data, crop, slots=slots), crop.of(whole), str(crop))
        np.testing.assert_array_equal(fast(data, slots=slots), whole)
        assert words < 70 or np.count_nonzero(slots.memory._memory) > 30, "no seek points were noted"


@pytest.mark.parametrize("words", [8, 40, 4096])
def test_seek_points_of_other_bytes_are_not_used(words):
    rng = np.random.default_rng(0)
    sizes = [(120, 160), (120, 160), (160, 120), (30, 40), (240, 200)]
    files = [jpeg(texture(*size, seed=i), s) for i, size in enumerate(sizes) for s in SAMPLINGS]
    files = [data.ljust(max(map(len, files)), b"\0") for data in files]  # Equal lengths must not fool it.
    wholes, slots = list(map(pillow_decode, files)), slots_of(words)
    for i in rng.integers(0, len(files), 150):
        for _ in range(3):
            crop = random_crop(rng, *wholes[i].shape[:2])
            np.testing.assert_array_equal(fast(files[i], crop, slots=slots), crop.of(wholes[i]))


def test_seek_points_notice_one_changed_bit():
    rng = np.random.default_rng(0)
    data, slots, taken = jpeg(texture(64, 96), "4:4:4"), slots_of(4096), 0
    for _ in range(300):
        fast(data, slots=slots)
        changed = bytearray(data)
        changed[rng.integers(700, len(data) - 2)] ^= 1 << rng.integers(8)
        crop = random_crop(rng, 64, 96)
        request = run(plain(crop), Encoded([bytes(changed)]), slots=slots)
        if not request.failures:
            taken += not request.slow_rows
            np.testing.assert_array_equal(request.sink.images[0], crop.of(pillow_decode(changed)))
    assert taken > 100


def should_be_fast(data):
    """By Pillow's reading of the header: baseline, with its own tables, and grey or YCbCr at a usual sampling."""
    with Image.open(io.BytesIO(data)) as image:
        if image.format == "PNG" or image.info.get("progressive") or b"\xff\xc4" not in data:
            return False
        factors = [layer[1:3] for layer in image.layer]
        usual = factors[0] in ((1, 1), (2, 1), (1, 2), (2, 2)) and factors[1:] == [(1, 1)] * 2 and image.width > 4
        return image.mode == "L" or (usual and image.info.get("adobe_transform") != 0)


@needs_shared
@pytest.mark.parametrize("folder", ["imagenet", "detection", "formats"])
def test_every_sample_jpeg(folder):
    rng = np.random.default_rng(0)
    paths = [p for p in sorted((SAMPLES / folder).rglob("*")) if p.suffix.lower() in (".jpg", ".jpeg", ".mpo")]
    assert len(paths) > 30
    declined = []
    for path in paths:
        if path.name in ("monkey12.jpg", "truncated_jpeg.jpg"):  # Pillow cannot read them.
            continue
        data, slots = path.read_bytes(), slots_of(rng.choice([30, 300, 3000]))
        whole = pillow_decode(data)
        assert np.array_equal(pf.decode(path), whole), path
        for _ in range(3):
            crop = random_crop(rng, *whole.shape[:2])
            request = run(plain(crop), Encoded([data]), slots=slots)
            assert np.array_equal(request.sink.images[0], crop.of(whole)), (path, crop)
            if request.slow_rows and should_be_fast(data):
                declined.append(path.name)
    assert not declined
