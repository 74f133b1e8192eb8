"""Boxes against the pixels: paint them, transform, and find them."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from detection_sets import found, painted, random_boxes, write_random
from hypothesis import given, settings
from hypothesis import strategies as st

import pixfeed as pf
from pixfeed.recipe.step import Step


def plain(*steps):
    return pf.Recipe(*steps, layout="HWC", dtype="uint8")


def moving_step(rng):
    """One that moves whole pixels, so that boxes must fit them exactly."""
    size = rng.integers(8, 70, 2).tolist()
    steps = [
        pf.CenterCrop(size),
        pf.RandomCrop(size, 3, pad_if_needed=True),
        pf.Pad(rng.integers(0, 20, 4).tolist()),
        pf.RandomHorizontalFlip(),
        pf.RandomVerticalFlip(),
        pf.RandomZoomOut(side_range=(1, 2)),
    ]
    return steps[rng.integers(len(steps))]


def resizing_step(rng):
    size = rng.integers(30, 150, 2).tolist()
    steps = [
        pf.Resize(size, "nearest"),
        pf.Resize(size[0], "nearest", 200),
        pf.RandomResizedCrop(size, interpolation="nearest"),
        pf.Letterbox(size, 0, "nearest", antialias=True),
        pf.RandomShortestSize(size, 200, "nearest"),
    ]
    return steps[rng.integers(len(steps))]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.booleans())
def test_boxes_are_where_their_paint_is(seed, resizes):
    rng = np.random.default_rng(seed)
    steps = [moving_step(rng) for _ in range(rng.integers(5))]
    if resizes:
        steps.insert(rng.integers(len(steps) + 1), resizing_step(rng))
    height, width = rng.integers(10, 90, 2).tolist()
    boxes = random_boxes(rng, height, width)
    result = plain(*steps).prepare(painted(height, width, boxes), list(boxes.values()), seed)
    left = dict(zip(result.kept.tolist(), result.boxes, strict=True))
    for label in boxes:
        paint, box = found(result.image[..., label]), left.get(label)
        if paint:  # The nearest pixel's centre decides.
            np.testing.assert_allclose(box, paint, rtol=0, atol=0.501 * resizes)
        else:
            assert box is None or (resizes and (box[2:] - box[:2]).min() <= 1)
    # Whatever is left of a box goes back inside it.
    for label, back in zip(left, result.to_source(result.boxes), strict=True):
        assert (back[:2] > np.array(boxes[label][:2]) - 1e-3).all()
        assert (back[2:] < np.array(boxes[label][2:]) + 1e-3).all()


@pytest.mark.parametrize("seed", range(12))
def test_a_batch_changes_no_image_and_no_box(seed, tmp_path):
    rng, data = np.random.default_rng(seed), pf.open(write_random(tmp_path, 12, seed))
    steps = [moving_step(rng), pf.RandomIoUCrop(), resizing_step(rng), moving_step(rng), Turn()]
    recipe = plain(*(steps[i] for i in rng.permutation(5)))
    (together,) = pf.Loader(data, recipe, 12, pad=True, threads=1, seed=seed)
    for row, alone in enumerate(pf.Loader(data, recipe, 1, threads=5, seed=seed)):
        height, width = together.sizes[row]
        np.testing.assert_array_equal(together.images[row, :height, :width], alone.images[0])
        np.testing.assert_array_equal(together.boxes[row], alone.boxes[0])
        np.testing.assert_array_equal(together.labels[row], alone.labels[0])
        for box, label in zip(alone.boxes[0], alone.labels[0], strict=True):
            if paint := found(alone.images[0, ..., label]):
                np.testing.assert_allclose(box, paint, rtol=0, atol=0.501)


@dataclass(frozen=True, repr=False)
class Turn(Step):
    """A quarter turn of some images, by an edit. Those that it turns are also flipped, by a branch."""

    varies_size = True

    def plan(self, plan, draws):
        draw = draws.uniform(2) < 0.5
        if plan.branch(draw[:, 1]):
            plan.flip(np.tile([True, False], (len(draw), 1)))
        where = draw[:, 0]
        warps = [
            [[0, 1, 0], [-1, 0, w]] if turns else np.eye(2, 3) for turns, w in zip(where, plan.size[:, 1], strict=True)
        ]
        sizes = np.where(where[:, None], plan.size[:, ::-1], plan.size)
        plan.edit(lambda _, pixels: np.rot90(pixels), where, sizes, np.array(warps, float))


def test_an_edit_takes_boxes_along_and_back():
    pixels, seen = painted(20, 30, {0: [2, 3, 11, 7]}), set()
    for seed in range(24):
        result = plain(Turn()).prepare(pixels, [[2, 3, 11, 7]], seed)
        assert result.boxes.tolist() == [found(result.image[..., 0])]
        assert result.to_source(result.boxes).tolist() == [[2, 3, 11, 7]]
        seen.add(result.image.tobytes())
    assert seen == {np.rot90(one, turns).tobytes() for one in (pixels, pixels[::-1]) for turns in (0, 1)}


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "area"])
def test_smooth_filters_keep_the_centre_of_a_box(interpolation, antialias):
    box = [40, 31, 122, 90]
    result = plain(pf.Letterbox(131, 0, interpolation, antialias)).prepare(painted(150, 200, {0: box}), [box])
    weights = result.image[..., 0].astype(float)
    centre = [np.average(np.arange(131) + 0.5, weights=weights.sum(axis)) for axis in (0, 1)]
    np.testing.assert_allclose(result.boxes[0].reshape(2, 2).mean(0), centre, atol=0.2)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(1, 900), st.integers(1, 900), st.sampled_from([(64, 64), (320, 320), (384, 641), (640, 640)]))
def test_letterbox_places_as_ultralytics_does(height, width, size):
    pixels = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    ratio = min(size[0] / height, size[1] / width)
    inner = max(round(width * ratio), 1), max(round(height * ratio), 1)
    left, top = round((size[1] - inner[0]) / 2 - 0.1), round((size[0] - inner[1]) / 2 - 0.1)
    expected = np.full((*size, 3), 114)
    expected[top : top + inner[1], left : left + inner[0]] = cv2.resize(pixels, inner)
    result = plain(pf.Letterbox(size)).prepare(pixels, [[0, 0, width, height]])
    np.testing.assert_allclose(result.boxes, [[left, top, left + inner[0], top + inner[1]]], rtol=0, atol=1e-4)
    assert np.abs(result.image - expected).max() <= 1


def test_boxes_are_clipped_at_each_step_and_slivers_go():
    boxes = [[-5, -5, 12, 12], [0, 0, 10.001, 30], [15, 15, 15, 18], [50, 0, 60, 9], [18, 11, 99, 14]]
    result = plain(pf.CenterCrop(10), pf.Pad(100)).prepare(np.zeros((30, 30), np.uint8), boxes)
    assert result.kept.tolist() == [0, 4]
    assert result.boxes.tolist() == [[100, 100, 102, 102], [108, 101, 110, 104]]


def test_prepare_maps_predictions_back_without_any_boxes():
    recipe, pixels = pf.Recipe(pf.Letterbox(100), pf.Normalize()), painted(100, 200, {1: [5, 5, 50, 50]})
    result = recipe.prepare(pixels)
    np.testing.assert_array_equal(result.image, recipe(pixels))
    assert (result.boxes.shape, result.size, result.source_size) == ((0, 4), (100, 100), (100, 200))
    assert result.to_source([[10, 30, 20, 99], [0, 0, 5, 5]]).tolist() == [[20, 10, 40, 100], [0, 0, 10, 0]]
    assert result.to_source([[0.5, 0.5, 0.2, 0.1]], "cxcywh", normalized=True, to="xywh").tolist() == [[80, 40, 40, 20]]
    assert result.to_source([]).shape == (0, 4)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([1, 2, 3, 4], r"shape \(n, 4\)"),
        ([[1, 2, 3, 4, 0.9]], "scores"),
        ([[0, 0, 1, 1], [5, 5, 2, 2]], "Box 1 .* x1 <= x2"),
        ([[0, 0, np.nan, 1]], "Box 0"),
    ],
)
def test_bad_boxes_are_refused(boxes, message):
    with pytest.raises(ValueError, match=message):
        plain().prepare(np.zeros((9, 9), np.uint8), boxes)
