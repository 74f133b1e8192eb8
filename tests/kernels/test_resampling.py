import numpy as np
import pytest
from kernels.driving import PILLOW_FILTERS, fast, gap, library_resize, pillow_decode, plain
from PIL import Image
from support import SAMPLES, encode, needs_shared, texture

import pixfeed as pf

every_filter = pytest.mark.parametrize("interpolation", PILLOW_FILTERS)
both_conventions = pytest.mark.parametrize("antialias", [True, False], ids=["pillow", "opencv"])
SIZES = [
    ((375, 500), (224, 224)),
    ((333, 517), (256, 397)),
    ((97, 61), (224, 224)),
    ((128, 192), (64, 96)),
    ((120, 180), (40, 45)),
    ((40, 50), (80, 150)),
    ((101, 37), (33, 111)),
    ((50, 70), (50, 31)),
    ((50, 70), (123, 70)),
    ((100, 100), (99, 101)),
    ((1, 1), (17, 19)),
    ((2, 3), (40, 65)),
    ((1, 300), (5, 17)),
    ((300, 2), (7, 1)),
    ((211, 307), (1, 1)),
    ((900, 1300), (13, 18)),
    ((20, 3000), (33, 2049)),
]


def assert_close(pairs, interpolation, antialias):
    beyond = total = 0
    for pixels, size in pairs:
        ours = plain(pf.Resize(size, interpolation, antialias=antialias))(pixels)
        gaps = gap(ours, library_resize(pixels, size, interpolation, antialias))
        assert gaps.max() <= {"nearest": 0, "bilinear": 1}.get(interpolation, 2), (pixels.shape, size)
        beyond, total = beyond + (gaps > 1).sum(), total + gaps.size
    assert beyond <= total / 10_000


@every_filter
@both_conventions
def test_awkward_sizes(interpolation, antialias):
    assert_close([(texture(*before), after) for before, after in SIZES], interpolation, antialias)


@every_filter
@both_conventions
def test_random_sizes_of_black_and_white_noise(interpolation, antialias):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 2, (120, 120, 3), np.uint8) * 255
    sizes = rng.integers(1, 121, (400, 4)).tolist()
    assert_close([(noise[:h, :w], (height, width)) for h, w, height, width in sizes], interpolation, antialias)


@pytest.mark.parametrize("interpolation", ["nearest", "area"])
@both_conventions
def test_ties_between_pixels_fall_the_same_way(interpolation, antialias):
    line = np.random.default_rng(0).integers(0, 256, (1, 64, 3), np.uint8)
    pairs = [(line[:, :before], (1, after)) for before in range(1, 65) for after in range(1, 65)]
    assert_close(pairs, interpolation, antialias)


@needs_shared
@every_filter
@both_conventions
def test_photos(interpolation, antialias):
    photos = [pf.decode(path) for path in sorted((SAMPLES / "imagenet").rglob("*.JPEG"))[::40]]
    assert_close([(photo, size) for photo in photos for size in ((224, 224), (520, 641))], interpolation, antialias)


@every_filter
@both_conventions
def test_floats_are_neither_rounded_nor_clamped(interpolation, antialias):
    for before, after in SIZES[:14]:
        pixels = (texture(*before, channels=2).astype(np.float32) - 128) * 10.3
        ours = pf.Recipe(pf.Resize(after, interpolation, antialias=antialias), layout="HWC")(pixels)
        assert gap(ours, library_resize(pixels, after, interpolation, antialias)).max() < 0.3, (before, after)


@pytest.mark.parametrize("interpolation", ["area", "bilinear", "bicubic", "lanczos"])
@both_conventions
def test_levels_are_not_biased(interpolation, antialias):
    """Truncating would stay within 1 level too, and darken everything by a half."""
    pixels = texture(333, 517)
    ours = plain(pf.Resize((224, 224), interpolation, antialias=antialias))(pixels)
    assert abs(ours.mean() - library_resize(pixels, (224, 224), interpolation, antialias).mean()) < 0.2


@every_filter
@both_conventions
def test_flat_colours_stay_exact(interpolation, antialias):
    for before, after in SIZES:
        flat = np.broadcast_to(np.uint8([0, 255, 127]), (*before, 3))
        assert (plain(pf.Resize(after, interpolation, antialias=antialias))(flat) == flat[0, 0]).all()


@every_filter
@both_conventions
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_resizes_exactly_as_its_upright_pixels_do(interpolation, antialias, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(texture(93, 141), exif=exif)
    for size in ((40, 57), (150, 190), (93, 20)):
        step = pf.Resize(size, interpolation, antialias=antialias)
        np.testing.assert_array_equal(fast(data, step), plain(step)(pillow_decode(data)))


@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:0"])
def test_a_jpeg_of_many_bands(sampling):
    data = encode(np.tile(texture(301, 503), (5, 4, 1)), subsampling=sampling)
    whole = pillow_decode(data)
    for interpolation, antialias in (("bilinear", True), ("bilinear", False), ("nearest", True), ("lanczos", True)):
        for size in ((224, 224), (3, 5)):
            ours = fast(data, pf.Resize(size, interpolation, antialias=antialias), pf.RandomVerticalFlip(1))
            assert gap(ours[::-1], library_resize(whole, size, interpolation, antialias)).max() <= 1
