import numpy as np
import pytest
from kernels.driving import plain
from support import SAMPLES, needs_shared, texture

import pixfeed as pf

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
PIXELS = texture(21, 37)


def floats(*steps, **options):
    return plain(*steps, dtype="float32", **options)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=3e-5)


def stats_of(pixels, **more):
    return pf.Stats((pixels / 255).mean(axis=(0, 1)), (pixels / 255).std(axis=(0, 1)), **more)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (pf.Normalize(), PIXELS / 255),
        (pf.Normalize(0.5, 0.5), PIXELS / 127.5 - 1),
        (pf.Normalize(MEAN, STD), (PIXELS / 255 - MEAN) / STD),
        (pf.Normalize(MEAN[:, None, None], 2), (PIXELS / 255 - MEAN) / 2),
        (pf.Normalize(255 * MEAN, 255 * STD, scale=1), (PIXELS / 255 - MEAN) / STD),
        (pf.Normalize(1, scale=2 / 255), PIXELS / 127.5 - 1),
    ],
)
def test_formula(step, expected):
    assert_close(floats(step)(PIXELS), expected)


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 1, 3), (1, 3), (1, 3, 1, 1)])
@pytest.mark.parametrize("per_channel", [False, True])
def test_constants_shaped_for_broadcasting_are_one_for_each_channel(shape, per_channel):
    assert pf.Normalize(MEAN.reshape(shape), STD.reshape(shape), per_channel=per_channel) == pf.Normalize(MEAN, STD)


def test_numbers_are_in_the_order_of_the_recipes_channels():
    assert_close(floats(pf.Normalize(MEAN, STD), channels="BGR")(PIXELS), (PIXELS[..., ::-1] / 255 - MEAN) / STD)
    reordered = floats(pf.Normalize(MEAN, STD, order="RGB"), channels="BGR")(PIXELS)
    assert_close(reordered, ((PIXELS / 255 - MEAN) / STD)[..., ::-1])


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("shape", [(3, 21, 37), (1, 21, 37), (21, 37)])
def test_mean_images(layout, shape):
    mean = np.random.default_rng(0).random(shape)
    result = floats(pf.Normalize(mean, STD), layout=layout)(PIXELS)
    expected = (PIXELS / 255 - mean.reshape(-1, 21, 37).transpose(1, 2, 0)) / STD
    assert_close(result, expected if layout == "HWC" else expected.transpose(2, 0, 1))


def test_the_mean_image_is_copied():
    mean = np.zeros((3, 21, 37), np.float32)
    recipe = floats(pf.Normalize(mean, scale=1))
    mean += 9
    np.testing.assert_array_equal(recipe(PIXELS), PIXELS)


def test_steps_after_it_see_normalised_values():
    """Caffe's order: subtract the whole mean, crop, mirror, and pad with 0."""
    mean = np.random.default_rng(0).uniform(0, 255, (3, 21, 37))
    recipe = floats(pf.Normalize(mean, scale=1), pf.CenterCrop(17), pf.RandomHorizontalFlip(1), pf.Pad(2))
    window = (PIXELS - mean.transpose(1, 2, 0))[2:19, 10:27][:, ::-1]
    assert_close(recipe(PIXELS), np.pad(window, ((2, 2), (2, 2), (0, 0))))


def test_padding_before_it_is_normalised_and_after_it_is_not():
    assert_close(floats(pf.Pad(1, 255), pf.Normalize(MEAN, STD))(PIXELS)[0, 0], (1 - MEAN) / STD)
    assert floats(pf.Normalize(MEAN, STD), pf.Pad(1, -1.5))(PIXELS)[0, 0].tolist() == [-1.5] * 3


@pytest.mark.parametrize(("channels", "count"), [("RGB", 3), ("BGR", 3), ("gray", 1), ("RGBA", 4)])
@pytest.mark.parametrize("scale", [None, 1])
def test_statistics_give_mean_0_and_std_1(channels, count, scale):
    pixels = texture(21, 37, count) // np.arange(1, count + 1, dtype=np.uint8)
    result = floats(pf.Normalize(stats_of(pixels), scale=scale), channels=channels)(pixels).astype(np.float64)
    assert_close(result.mean(axis=(0, 1)), np.zeros(count))
    assert_close(result.std(axis=(0, 1)), np.ones(count))


def test_statistics_of_float_arrays_keep_their_units():
    pixels = texture(21, 37, 6).astype(np.float32) * 40
    mean, std = pixels.mean(axis=(0, 1), dtype=np.float64), pixels.std(axis=(0, 1), dtype=np.float64)
    assert_close(floats(pf.Normalize(pf.Stats(mean, std, scale=1)))(pixels), (pixels - mean) / std)


@pytest.mark.parametrize("channels", ["RGB", "BGR"])
def test_rgba_statistics_serve_a_colour_recipe(channels):
    pixels = texture(21, 37, 4)
    with_alpha, without = (pf.Normalize(stats_of(p)) for p in (pixels, pixels[..., :3]))
    assert_close(floats(with_alpha, channels=channels)(pixels), floats(without, channels=channels)(pixels))


@pytest.mark.parametrize("scale", [None, 1])
def test_a_constant_channel_becomes_0(scale):
    pixels = PIXELS.copy()
    pixels[..., 1] = 77
    result = floats(pf.Normalize(pf.Stats([0.5, 77 / 255, 0.5], [0.2, 0, 0.2]), scale=scale))(pixels)
    assert np.isfinite(result).all()
    assert np.abs(result[..., 1]).max() < 1e-5


@pytest.mark.parametrize("channels", ["RGB", "BGR"])
def test_a_caffe_mean_works_in_either_order(tmp_path, channels):
    mean = texture(21, 37, seed=5) // np.uint8([1, 2, 3])
    pf.Stats(mean_image=mean.transpose(2, 0, 1) / 255).save(tmp_path / "mean.binaryproto")
    stats, order = pf.load_stats(tmp_path / "mean.binaryproto"), slice(None, None, -1 if channels == "BGR" else 1)
    expected = (PIXELS.astype(float) - mean)[..., order]
    assert_close(floats(pf.Normalize(stats, scale=1), channels=channels)(PIXELS), expected)
    assert_close(floats(pf.Normalize(stats), channels=channels)(PIXELS), expected / 255)
    per_channel = floats(pf.Normalize(stats, scale=1, per_channel=True), channels=channels)(PIXELS[:5])
    assert_close(per_channel, (PIXELS[:5] - mean.mean(axis=(0, 1)))[..., order])


@needs_shared
def test_imagenets_caffe_mean_is_the_known_one():
    step = pf.Normalize(pf.load_stats(SAMPLES / "configs/mean/imagenet_mean.binaryproto"), scale=1)
    result = floats(pf.Resize((256, 256)), step, channels="BGR")(np.zeros((9, 9, 3), np.uint8))
    np.testing.assert_allclose(-result.mean(axis=(0, 1), dtype=np.float64), [104.007, 116.669, 122.679], atol=0.01)


def test_a_mean_image_of_the_wrong_size_names_the_remedies():
    step = pf.Normalize(pf.Stats(mean_image=np.full((3, 32, 48), 0.5)))
    with pytest.raises(
        pf.DataError, match=r"21 high and 37 wide.*32 high and 48 wide.*Resize\(\(32, 48\)\).*per_channel"
    ):
        pf.Recipe(step)(PIXELS)
    with pytest.raises(ValueError, match=r"24 high.*32 high.*per_channel"):
        pf.Loader(pf.open(PIXELS[None]), pf.Recipe(pf.CenterCrop(24), step), 1)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pf.Normalize((123.68, 116.78, 103.94)), "scale=1"),
        (lambda: pf.Normalize(MEAN, 255 * STD), "scale=1"),
        (lambda: pf.Normalize(255 * MEAN, scale=np.float32(1 / 255)), "scale=1"),
        (lambda: pf.Normalize(np.full((3, 4, 4), 120)), "scale=1"),
        (lambda: pf.Normalize(pf.Stats([123.68, 116.78, 103.94])), "0–255"),
        (lambda: pf.Normalize(MEAN, 0), "std must be above 0"),
        (lambda: pf.Normalize(MEAN, (1, 1)), "3 channels and std has 2"),
        (lambda: pf.Normalize(np.nan), "finite"),
        (lambda: pf.Normalize(np.zeros((1, 3, 4, 4))), r"\(C, H, W\)"),
        (lambda: pf.Normalize(scale=0), "scale must be above 0"),
        (lambda: pf.Recipe(pf.Normalize(MEAN), channels="gray"), "for 3 channels, but the images have 1"),
        (lambda: pf.Recipe(pf.Normalize(stats_of(PIXELS)), channels="RGBA"), "Fit the statistics"),
        (lambda: pf.Recipe(pf.Normalize((0.5, 0.5)))(PIXELS), "for 2 channels"),
        (lambda: pf.Recipe(pf.Normalize(np.zeros((21, 37, 3))))(PIXELS), r"mean image as \(C, H, W\)"),
    ],
)
def test_mistakes(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_nothing_is_divided_by_255_twice():
    unit, recipe = (PIXELS / 255).astype(np.float32), pf.Recipe(pf.Normalize(0.5, 0.5))
    with pytest.raises(ValueError, match="scale=1"):
        recipe(unit)
    with pytest.raises(ValueError, match="scale=1"):
        pf.Loader(pf.open(np.stack([0 * unit, unit])), recipe, 2)
    with pytest.raises(ValueError, match="Two Normalize"):
        pf.Recipe(pf.Normalize(), pf.Normalize(0.5, 0.5))
    assert_close(recipe(unit.round()), (unit.round().transpose(2, 0, 1) / 255 - 0.5) / 0.5)


def test_statistics_of_unit_floats_do_not_suit_levels():
    stats = pf.fit_stats((PIXELS[None] / 255).astype(np.float32))
    with pytest.raises(ValueError, match=r"Normalize\(stats.mean, stats.std\)"):
        pf.Recipe(pf.Normalize(stats))(PIXELS)
    assert abs(pf.Recipe(pf.Normalize(stats.mean, stats.std))(PIXELS).mean()) < 1e-4
