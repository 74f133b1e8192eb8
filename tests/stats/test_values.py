import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixfeed.stats.values import Stats

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
splits = st.lists(st.integers(1, 11), unique=True, max_size=5).map(sorted)


def of_bytes(images):
    histogram = [np.bincount(plane.ravel(), minlength=256) for plane in images.swapaxes(0, 1)]
    return Stats.from_histogram(histogram, count=len(images), image_sum=images.sum(axis=0))


def of_floats(images):
    mean, std = images.mean(axis=(0, 2, 3)), images.std(axis=(0, 2, 3))
    return Stats(mean, std, mean_image=images.mean(axis=0), count=len(images), pixels=images[:, 0].size, scale=1)


def assert_describes(stats, images):
    expected = of_floats(images)
    for name in ("mean", "std", "mean_image"):
        np.testing.assert_allclose(getattr(stats, name), getattr(expected, name), rtol=1e-9)
    assert (stats.count, stats.pixels) == (expected.count, expected.pixels)


@seeded
@given(st.integers(0, 1000), st.integers(1, 5), splits)
def test_8_bit_statistics_match_numpy_and_merge_exactly(seed, channels, cuts):
    images = np.random.default_rng(seed).integers(0, 256, (12, channels, 3, 5), np.uint8)
    assert_describes(of_bytes(images), images / 255)
    assert Stats.merge(*map(of_bytes, np.split(images, cuts))) == of_bytes(images)


@seeded
@given(st.integers(0, 1000), splits)
def test_float_parts_merge_far_from_zero(seed, cuts):
    images = np.random.default_rng(seed).normal(1e6, 1, (12, 2, 3, 5))
    merged = Stats.merge(*map(of_floats, np.split(images, cuts)))
    assert_describes(merged, images)
    assert (merged.scale, merged.histogram) == (1, None)


def test_black_and_white_have_the_std_one_half():
    black, white = (of_bytes(np.full((1, 3, 2, 2), level, np.uint8)) for level in (0, 255))
    assert black.std.tolist() == white.std.tolist() == [0, 0, 0]
    assert black.merge(white).std.tolist() == [0.5, 0.5, 0.5]


def test_a_constant_float_channel_keeps_the_std_zero():
    parts = [Stats(0.1, 0, count=1, pixels=pixels, scale=1) for pixels in (3, 7, 11)]
    assert Stats.merge(*parts).std.tolist() == [0]


def test_sums_beyond_64_bits():
    histogram = np.zeros((1, 256), np.int64)
    histogram[0, 254:] = 1 << 60
    stats = Stats.from_histogram(histogram, count=1)
    assert stats.mean.tolist() == [254.5 / 255]
    assert stats.std.tolist() == pytest.approx([0.5 / 255], rel=1e-15)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Stats(0.5, 0.1), "lacks"),
        (Stats([0.5, 0.5], [0.1, 0.1], count=1, pixels=1), "channels: 1 and 2"),
        (Stats(0.5, 0.1, count=1, pixels=1, scale=1), "scales"),
        (Stats(0.5, 0.1, count=1, pixels=1, mean_image=[[[0.5]]]), "mean image"),
    ],
)
def test_unlike_parts_do_not_merge(other, message):
    with pytest.raises(ValueError, match=message):
        Stats(0.5, 0.1, count=1, pixels=1).merge(other)


def test_is_an_immutable_value():
    mean = np.array([0.1, 0.2, 0.3])
    stats = Stats(mean, [1, 1, 1], count=2)
    mean[0] = 9
    copy = pickle.loads(pickle.dumps(stats))
    assert copy == stats == Stats([0.1, 0.2, 0.3], [1, 1, 1], count=2)
    assert hash(copy) == hash(stats)
    assert all(stats != dataclasses.replace(stats, **change) for change in ({"std": None}, {"scale": 1}, {"count": 3}))
    with pytest.raises(ValueError, match="read-only"):
        copy.mean[0] = 0
    with pytest.raises(AttributeError):
        stats.count = 3
    assert repr(stats) == "Stats(mean=[0.1, 0.2, 0.3], std=[1, 1, 1], count=2, channels='RGB')"


def test_channel_names():
    assert [Stats(np.zeros(n)).channels for n in range(1, 6)] == ["gray", None, "RGB", "RGBA", None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a mean"),
        ({"mean": [np.nan]}, "NaN"),
        ({"mean": []}, "shape"),
        ({"mean": [0, 0], "std": [1]}, "std has 1"),
        ({"mean": 0, "std": -1}, "negative"),
        ({"mean_image": np.zeros((2, 2))}, "shape"),
        ({"mean": 0, "count": 0}, "at least 1"),
        ({"mean": 0, "scale": 0}, "scale"),
        ({"mean": 0, "histogram": np.ones((1, 256))}, "integers"),
        ({"mean": 0, "histogram": np.ones((1, 256), int), "pixels": 5}, "add up"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        Stats(**arguments)
