"""Types, layouts and channels of the result."""

import numpy as np
import pytest
from kernels.driving import plain
from PIL import Image
from support import encode, texture

import pixfeed as pf

MODES = {"RGB": "RGB", "BGR": "RGB", "gray": "L", "RGBA": "RGBA"}


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int8"])
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("channels", MODES)
def test_every_form_from_every_kind_of_image(dtype, layout, channels):
    shift = 128 if dtype == "int8" else 0
    recipe = pf.Recipe(*[pf.Normalize(128, scale=1)] * bool(shift), dtype=dtype, layout=layout, channels=channels)
    for stored in (1, 3, 4):
        for width in (1, 5, 15, 16, 17, 67):
            pixels = texture(18, width, stored)
            image = Image.fromarray(pixels[..., 0] if stored == 1 else pixels)
            expected = np.atleast_3d(image.convert(MODES[channels])).astype(int) - shift
            expected = expected[..., ::-1] if channels == "BGR" else expected
            for given in (pixels, image, encode(pixels, "PNG")):
                result = recipe(given)
                assert result.dtype == dtype
                assert result.flags.c_contiguous
                np.testing.assert_array_equal(result, expected.transpose(2, 0, 1) if layout == "CHW" else expected)


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("stored", [1, 3])
def test_channels_of_a_jpeg_are_those_of_its_pixels(channels, stored):
    data, recipe = encode(texture(50, 70, stored)), plain(pf.Resize(30), pf.Pad(2, 9), channels=channels)
    np.testing.assert_array_equal(recipe(data), recipe(pf.decode(data)))


def test_float16_rounds_as_numpy_does():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    exact = halves[np.isfinite(halves)].astype(np.float32)
    ties = (exact[:-1] + exact[1:]) / 2
    extremes = np.float32([65519.99, 65520, 1e30, -1e30, np.inf, -np.inf, np.nan, 1e-30])
    values = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), extremes])
    values = np.resize(values, (256, 500, 2))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(plain(dtype="float16")(values), values.astype(np.float16))


@pytest.mark.parametrize(("dtype", "low", "high"), [("uint8", 0, 255), ("int8", -128, 127)])
def test_integers_round_and_saturate(dtype, low, high):
    values = np.resize(np.float32([*np.arange(-300, 300, 0.25), 1e20, -1e20, np.inf, -np.inf]), (25, 50, 2))
    np.testing.assert_array_equal(plain(dtype=dtype)(values), np.clip(np.floor(values + 0.5), low, high))


@pytest.mark.parametrize("count", [2, 3, 4, 5, 13, 200])
def test_float_arrays_keep_all_their_channels(count):
    rng = np.random.default_rng(0)
    pixels, mean = rng.normal(0, 1000, (9, 21, count)).astype(np.float32), rng.normal(0, 9, count)
    result = pf.Recipe(pf.RandomHorizontalFlip(1), pf.Normalize(mean, 2, scale=1))(pixels)
    np.testing.assert_allclose(result, ((pixels[:, ::-1] - mean) / 2).transpose(2, 0, 1), rtol=1e-6, atol=1e-5)


def test_float_arrays_as_grey_and_bgr():
    pixels = texture(9, 21).astype(np.float32) / 255
    np.testing.assert_array_equal(plain(dtype="float32", channels="BGR")(pixels), pixels[..., ::-1])
    np.testing.assert_allclose(pf.Recipe(channels="gray")(pixels)[0], pixels @ [0.299, 0.587, 0.114], atol=1e-6)
    np.testing.assert_array_equal(pf.Recipe(channels="gray")(pixels[..., 0])[0], pixels[..., 0])
    with pytest.raises(ValueError, match="cannot be made from 5 channels"):
        pf.Recipe(channels="BGR")(np.zeros((4, 4, 5), np.float32))


@pytest.mark.parametrize("interpolation", ["nearest", "area", "bilinear"])
@pytest.mark.parametrize("antialias", [True, False])
def test_a_nan_stays_where_it_is(interpolation, antialias):
    pixels = np.ones((40, 40, 2), np.float32)
    pixels[0, 0, 0] = np.nan
    result = plain(pf.Resize((20, 60), interpolation, antialias=antialias), pf.Pad(1), dtype="float32")(pixels)
    result[1:5, 1:5, 0] = 0
    assert np.isfinite(result).all()


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "CHW"), ("float32", "HWC"), ("float16", "CHW")])
@pytest.mark.parametrize("channels", ["RGB", "BGR"])
def test_rows_that_are_only_cropped_and_flipped_meet_their_mean(dtype, layout, channels):
    rng = np.random.default_rng(0)
    for case in range(48):
        height, width = rng.integers(1, 40), rng.integers(20, 90)
        pixels, mean = texture(height + 3, width + 5), rng.uniform(0, 255, (height + 3, width + 5, 3))
        planes = np.ascontiguousarray(pixels[::-1].transpose(2, 0, 1)).transpose(1, 2, 0)[::-1]
        given = (pixels, planes, planes.astype(np.float32), encode(pixels))[case % 4]
        pixels = pf.decode(given) if isinstance(given, bytes) else pixels
        before, after, upside_down = rng.integers(0, 2, 3).tolist()
        recipe = pf.Recipe(
            pf.RandomHorizontalFlip(before),
            pf.Normalize(mean.transpose(2, 0, 1), (2, 3, 4), scale=1),
            pf.CenterCrop((int(height), int(width)), rounding="floor"),
            pf.RandomHorizontalFlip(after),
            pf.RandomVerticalFlip(upside_down),
            dtype=dtype,
            layout=layout,
            channels=channels,
        )
        expected = (pixels[:, :: 1 - 2 * before, :: -1 if channels == "BGR" else 1] - mean) / (2, 3, 4)
        expected = expected[1:-2, 2:-3][:: 1 - 2 * upside_down, :: 1 - 2 * after]
        result = recipe(given).transpose(1, 2, 0) if layout == "CHW" else recipe(given)
        np.testing.assert_allclose(result, expected, atol=0.07 if dtype == "float16" else 1e-4)
