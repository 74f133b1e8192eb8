import colorsys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from support import texture

from pixfeed.recipe.pixels import colour

PICTURE = texture(21, 34)
quick = settings(max_examples=25, deadline=None, derandomize=True)


def distance(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).max()


@quick
@given(st.floats(0, 2))
def test_blends_equal_pillow(factor):
    image, level = Image.fromarray(PICTURE), round(colour.mean_grey(PICTURE, "RGB"))
    for enhancer, found in (
        (ImageEnhance.Brightness, colour.blend_with_level(PICTURE.copy(), factor)),
        (ImageEnhance.Contrast, colour.blend_with_level(PICTURE.copy(), factor, level)),
        (ImageEnhance.Color, colour.blend_with_grey(PICTURE.copy(), "RGB", factor)),
    ):
        wanted = np.asarray(enhancer(image).enhance(factor))
        assert distance(found, wanted) <= 1


@quick
@given(st.integers(0, 32), st.integers(0, 255))
def test_rounding_and_truncating(sixteenths, level):
    factor = sixteenths / 16
    exact = (factor * PICTURE + (1 - factor) * level).clip(0, 255)
    assert distance(colour.blend_with_level(PICTURE.copy(), factor, level), exact) <= 0.5
    assert (colour.blend_with_level(PICTURE.copy(), factor, level, truncate=True) == np.floor(exact)).all()


@pytest.mark.parametrize("space", ["HLS", "HSV", "HSV_FULL"])
def test_hue_wraps(space):
    turn = 256 if space.endswith("FULL") else colour.HUES
    table = colour.shift_tables(np.array([[-turn // 4, 0, 0]]), turn)[0]
    turned = [colorsys.rgb_to_hsv(*pixel) for pixel in PICTURE.reshape(-1, 3) / 255]
    wanted = [colorsys.hsv_to_rgb((hue - 0.25) % 1, *rest) for hue, *rest in turned]
    found = colour.look_up_in(space, PICTURE.copy(), "RGB", table)
    assert distance(found.reshape(-1, 3), np.multiply(wanted, 255)) < 9


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels, channels: colour.blend_with_grey(pixels, channels, 0.3),
        lambda pixels, channels: colour.blend_with_level(pixels, 1.4, colour.mean_grey(pixels, channels)),
        lambda pixels, channels: colour.look_up_in("HLS", pixels, channels, colour.shift_tables(np.full((1, 3), 9))[0]),
    ],
)
def test_channel_order_and_alpha_play_no_part(change):
    wanted, alpha = change(PICTURE.copy(), "RGB"), texture(21, 34, 1, seed=1)
    assert (change(PICTURE[..., ::-1].copy(), "BGR")[..., ::-1] == wanted).all()
    assert (change(np.dstack((PICTURE, alpha)), "RGBA") == np.dstack((wanted, alpha))).all()


@pytest.mark.parametrize("shape", [(1, 1, 3), (4, 1, 1), (1, 4, 1), (2, 3, 1), (3, 1, 3), (5, 7, 4)])
def test_any_shape(shape):
    pixels = texture(*shape)
    levels, amounts = pixels[..., :3].astype(int), [100, -100, 3][: shape[2]]
    assert (colour.add_levels(pixels.copy(), amounts)[..., :3] == (levels + amounts).clip(0, 255)).all()
    assert (colour.look_up(pixels.copy(), np.arange(256, dtype=np.uint8)[::-1])[..., :3] == 255 - levels).all()
    assert (colour.blend_with_level(pixels.copy(), 2, 50)[..., :3] == (2 * levels - 50).clip(0, 255)).all()
