"""However steps are folded into passes, the result is that of doing them in turn."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.driving import fast, gap, pillow_decode, plain, run
from PIL import Image
from recipe import reference
from recipe.random_steps import random_recipe, random_steps
from support import encode, texture

import pixfeed as pf
from pixfeed.recipe.step import Step
from pixfeed.sources.stored import Encoded, Pixels

generators = st.integers(0, 2**32).map(np.random.default_rng)


@dataclass(frozen=True, repr=False)
class Nothing(Step):
    """Holds a place, since a step's random numbers depend on its position."""

    def plan(self, plan, draws):
        pass


def random_image(rng, channels=3):
    return texture(*rng.integers(1, rng.choice([6, 70, 70]), 2), channels, seed=rng.integers(100))


def render(recipe, pixels, key=1):
    return run(recipe, Pixels(pixels[None], np.zeros(1, np.int64)), [key]).sink.images[0]


def one_step(step, position, pixels):
    floats = pixels.dtype == np.float32 or isinstance(step, pf.Normalize)
    return render(plain(*[Nothing()] * position, step, dtype="float32" if floats else "uint8"), pixels)


@settings(max_examples=600)
@given(generators)
def test_a_recipe_is_exactly_its_steps_in_turn(rng):
    channels = rng.choice([3, 3, 3, 2, 5])
    steps, pixels = random_steps(rng, channels), random_image(rng, channels)
    pixels = pixels.astype(np.float32) / 3 if rng.random() < 0.2 else pixels
    together = render(plain(*steps, dtype="float32"), pixels)
    for position, step in enumerate(steps):
        pixels = one_step(step, position, pixels)
    if any(isinstance(a, pf.Normalize) and isinstance(b, pf.Normalize) for a, b in pairwise(steps)):
        np.testing.assert_allclose(together, pixels, 1e-5, 1e-3, err_msg=str(steps))  # They join, and round once.
    else:
        np.testing.assert_array_equal(together, pixels, str(steps))


@settings(max_examples=300)
@given(generators)
def test_every_step_of_a_recipe_agrees_with_the_reference(rng):
    pixels = random_image(rng)
    for step in (step for step in random_steps(rng, 3) if not step.is_random):
        expected, pixels = reference.apply(step, pixels), one_step(step, 0, pixels)
        if getattr(step, "interpolation", "nearest") != "nearest":
            assert gap(pixels, expected).max() <= (1 if step.interpolation == "bilinear" else 2), step
        else:
            np.testing.assert_allclose(pixels, expected, rtol=1e-6, atol=1e-4, err_msg=str(step))


@settings(max_examples=300)
@given(generators)
def test_recipes_that_only_move_pixels_equal_the_reference(rng):
    steps = [
        step
        for step in random_steps(rng, 3, most=16)
        if not (step.is_random or isinstance(step, pf.Normalize))
        and getattr(step, "interpolation", "nearest") == "nearest"
    ]
    pixels = expected = random_image(rng)
    for step in steps:
        expected = reference.apply(step, expected)
    np.testing.assert_array_equal(plain(*steps)(pixels), expected, str(steps))


@settings(max_examples=200)
@given(generators)
def test_company_changes_nothing(rng):
    files = []
    for _ in range(6):
        exif = Image.Exif()
        exif[0x0112] = int(rng.integers(1, 9))
        files.append(encode(random_image(rng, rng.choice([1, 3, 3])), rng.choice(["JPEG", "JPEG", "PNG"]), exif=exif))
    recipe, keys = random_recipe(rng), rng.integers(1 << 62, size=6)
    together = run(recipe, Encoded(files), keys).sink.images
    for row, data in enumerate(files):
        assert together[row].tobytes() == render(recipe, pillow_decode(data), keys[row]).tobytes(), recipe


def test_an_unfit_image_fails_alone():
    sizes = [(40, 40), (10, 40), (50, 33), (40, 31)]
    recipe, files = plain(pf.RandomCrop(32)), [encode(texture(*size)) for size in sizes]
    request = run(recipe, Encoded(files), range(4))
    assert sorted(request.failures) == [1, 3]
    for row in (0, 2):
        np.testing.assert_array_equal(
            request.sink.images[row], run(recipe, Encoded([files[row]]), [row]).sink.images[0]
        )


def test_a_neighbour_that_needs_another_pass_does_not_make_a_thin_image_too_large():
    recipe = plain(pf.Resize(256), pf.Normalize(0, scale=1), pf.CenterCrop((256, 300)))
    files = [encode(texture(1, 5000)), encode(texture(20, 20))]
    request = run(recipe, Encoded(files), range(2))
    assert not request.failures
    np.testing.assert_array_equal(request.sink.images[0], recipe(files[0]))


def test_resize_and_centre_crop_compute_only_the_window():
    """In turn, the resized image would have 3 billion pixels."""
    stripes = np.repeat(np.arange(250, dtype=np.uint8), 200)[None, :, None]
    window = fast(encode(stripes, quality=100), pf.Resize(256), pf.CenterCrop(224))
    assert window.shape == (224, 224, 3)
    assert (window[:, 0].max(), window[:, -1].min()) == (124, 125)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_padding_does_not_see_what_was_cropped_away(mode):
    pixels = texture(30, 40)
    expected = np.pad(pixels[10:20, 15:25], ((25, 25), (25, 25), (0, 0)), mode)
    np.testing.assert_array_equal(plain(pf.CenterCrop(10), pf.Pad(25, padding_mode=mode))(pixels), expected)
