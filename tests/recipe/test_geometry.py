import math
from collections import Counter

import cv2
import numpy as np
import pytest
from kernels.driving import gap, plain, run
from recipe import reference
from support import texture

import pixfeed as pf
from pixfeed.recipe import draws
from pixfeed.sources.stored import Pixels


def coordinates(height, width):
    return np.dstack(np.mgrid[:height, :width]).astype(np.float32)


def many(steps, pixels, count):
    keys = draws.keys_of(0, np.arange(count))
    request = run(plain(*steps, dtype="float32"), Pixels(pixels[None], np.zeros(count, np.int64)), keys)
    return np.stack([request.sink.images[row] for row in range(count)])


def resized_crop_boxes(height, width, count, **arguments):
    """Top, left, height and width. Enlarging by nearest pixels keeps the crop's corners."""
    grid, boxes = coordinates(height, width), []
    for axis, size in enumerate([(2 * height, 1), (1, 2 * width)]):
        lines = many([pf.RandomResizedCrop(size, interpolation="nearest", **arguments)], grid, count)[..., axis]
        boxes.append((lines[:, 0, 0], lines[:, -1, -1] - lines[:, 0, 0] + 1))
    return np.array([boxes[0][0], boxes[1][0], boxes[0][1], boxes[1][1]]).T


def largest_gap_between_distributions(a, b):
    points = np.union1d(a, b)
    return np.abs(np.sort(a).searchsorted(points) / len(a) - np.sort(b).searchsorted(points) / len(b)).max()


@pytest.mark.parametrize(
    ("before", "arguments", "after"),
    [
        ((375, 500), {"size": 256}, (256, 341)),
        ((500, 333), {"size": [256]}, (384, 256)),
        ((100, 199), {"size": 50}, (50, 99)),
        ((100, 100), {"size": (30, 70)}, (30, 70)),
        ((100, 333), {"size": 80, "max_size": 133}, (40, 133)),
        ((100, 150), {"size": 80, "max_size": 133}, (80, 120)),
        ((33, 50), {"size": None, "max_size": 120}, (79, 120)),
        ((1, 900), {"size": 8, "max_size": 9}, (1, 9)),
    ],
)
def test_resize_sizes(before, arguments, after):
    assert plain(pf.Resize(**arguments))(texture(*before)).shape[:2] == after


@pytest.mark.parametrize(("spare", "start"), [(0, 0), (1, 0), (2, 1), (3, 2), (5, 2), (7, 4), (117, 58)])
def test_centre_crop_rounds_halves_to_even(spare, start):
    assert plain(pf.CenterCrop(4))(coordinates(4 + spare, 4 + spare))[0, 0].tolist() == [start, start]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(
    ("padding", "sides"), [(3, (3, 3, 3, 3)), ([2], (2, 2, 2, 2)), ((1, 4), (1, 4, 1, 4)), ((0, 2, 31, 40),) * 2]
)
def test_padding(mode, padding, sides):
    fill = (1, 2, 3) if mode == "constant" else 0
    for pixels in (texture(9, 13), texture(1, 2)):
        expected = reference.pad(pixels, *sides, mode, fill)
        np.testing.assert_array_equal(plain(pf.Pad(padding, fill, mode))(pixels), expected)


@pytest.mark.parametrize("before", [(480, 640), (427, 640), (500, 333), (375, 500), (1280, 720), (31, 17), (640, 640)])
@pytest.mark.parametrize("size", [640, (384, 641)])
def test_letterbox_is_ultralytics(before, size):
    pixels, (height, width) = texture(*before), np.resize(size, 2).tolist()
    ratio = min(height / before[0], width / before[1])
    inner = round(before[1] * ratio), round(before[0] * ratio)
    dw, dh = (width - inner[0]) / 2, (height - inner[1]) / 2
    borders = round(dh - 0.1), round(dh + 0.1), round(dw - 0.1), round(dw + 0.1)
    expected = cv2.copyMakeBorder(cv2.resize(pixels, inner), *borders, cv2.BORDER_CONSTANT, value=(114,) * 3)
    assert gap(plain(pf.Letterbox(size))(pixels), expected).max() <= 1


def test_random_crops_are_uniform_over_every_place():
    corners = many([pf.RandomCrop((2, 3))], coordinates(5, 7), 4000)[:, 0, 0]
    counts = Counter(map(tuple, corners.tolist()))
    assert set(counts) == set(np.ndindex(4, 5))
    assert 150 < min(counts.values()) <= max(counts.values()) < 250


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize(
    ("arguments", "sides"), [({"padding": 2}, (2, 2, 2, 2)), ({"pad_if_needed": True}, (0, 2, 0, 2))]
)
def test_random_crops_are_all_the_windows_of_the_padded_image(mode, arguments, sides):
    pixels = texture(6, 9).astype(np.float32)
    padded = reference.pad(pixels, *sides, mode)
    windows = {padded[y : y + 8, x : x + 8].tobytes() for y, x in np.ndindex(padded.shape[0] - 7, padded.shape[1] - 7)}
    assert {crop.tobytes() for crop in many([pf.RandomCrop(8, padding_mode=mode, **arguments)], pixels, 400)} == windows


def test_flips_are_independent_and_as_likely_as_asked():
    corners = many([pf.RandomVerticalFlip(0.2), pf.RandomHorizontalFlip()], coordinates(2, 2), 4000)[:, 0, 0]
    np.testing.assert_allclose([*corners.mean(axis=0), corners.prod(axis=1).mean()], [0.2, 0.5, 0.1], atol=0.025)
    assert not many([pf.RandomVerticalFlip(0), pf.RandomHorizontalFlip(0)], coordinates(2, 2), 100)[:, 0, 0].any()


def slow_resized_crop_box(rng, height, width):
    for _ in range(10):
        area, aspect = height * width * rng.uniform(0.08, 1), math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
        h, w = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < h <= height and 0 < w <= width:
            return rng.integers(height - h + 1), rng.integers(width - w + 1), h, w
    h, w = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return (height - h) // 2, (width - w) // 2, h, w


@pytest.mark.parametrize("size", [(75, 100), (120, 20), (4, 5)])
def test_random_resized_crops_have_the_usual_distribution(size):
    rng = np.random.default_rng(0)
    expected = np.array([slow_resized_crop_box(rng, *size) for _ in range(5000)])
    for ours, theirs in zip(resized_crop_boxes(*size, 5000).T, expected.T, strict=True):
        assert largest_gap_between_distributions(ours, theirs) < 0.04


@pytest.mark.parametrize(("size", "box"), [((10, 201), (0, 94, 10, 13)), ((201, 10), (94, 0, 13, 10))])
def test_a_crop_that_never_fits_falls_back_to_the_centre(size, box):
    assert (resized_crop_boxes(*size, 20, scale=(0.9, 1)) == box).all()
