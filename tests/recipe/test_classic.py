"""The steps with MXNet's rules, against OpenCV and against their stated distributions."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import texture

import pixfeed as pf
from pixfeed.kernels.augmenting.operations import SHIFT_HLS
from pixfeed.recipe.boxes import Boxes
from pixfeed.recipe.draws import keys_of

FLAGS = {"nearest": 0, "bilinear": 1, "bicubic": 2, "area": 3, "lanczos": 4}
SIZES = st.tuples(st.integers(4, 70), st.integers(4, 70))
IMAGE = texture(20, 30)
STEPS = [
    pf.ResizeShorterSide(15, "random"),
    pf.ResizeInto((9, 20), "fit", "auto"),
    pf.CoverCrop(25, True, "random"),
    pf.SquareCrop(8, (5, 15), True, "auto"),
    pf.RandomAreaCrop(8, (0.8, 1), (0.9, 1.1), "random"),
    pf.RandomWarp(range(-5, 6), 0.1, (0.8, 1.2), (0.9, 1.1), (10, 28), (1, 2, 3), "random"),
    pf.RandomWarp((0, 30), scale=(0.5, 1.5), crop=(18, 9), at_random=True),
    pf.RandomBlend(0.1, 0.2, 0.3, p=0.5),
    pf.RandomHLSShift(10, 20, 30, p=(0.5, 0.2, 0.1), tapered=True),
    pf.RandomLighting(),
    pf.RandomGain(0.1, 5),
    pf.RandomExpand(2),
]


def apply(step, image, seed=0, **options):
    return pf.Recipe(step, layout="HWC", **options)(image, seed)


def many(*steps, image=IMAGE, count=600, batch_size=600, **options):
    data = pf.open(np.broadcast_to(image, (count, *image.shape)))
    with pf.Loader(data, pf.Recipe(*steps, layout="HWC", **options), batch_size) as loader:
        return np.concatenate([batch.images for batch in loader])


def planned(step, size, corners=(), count=2000):
    corners = np.reshape(corners, (-1, 4)).astype(float)
    boxes = Boxes(np.tile(corners, (count, 1)), np.arange(count).repeat(len(corners)), np.arange(count * len(corners)))
    return pf.Recipe(step).plan(np.full((count, 2), size), 3, keys_of(1, np.arange(count)), boxes)


def resized(image, height, width, flag=1):
    return cv2.resize(image, (int(width), int(height)), interpolation=flag)


@pytest.mark.parametrize("step", [*STEPS, pf.RandomSampledCrop(overlap=[(0.1, 1), (0.5, 1)], trials=[3, 9])], ids=repr)
def test_a_step_is_saved_and_has_a_fixed_form(step, tmp_path):
    (recipe := pf.Recipe(step)).save(tmp_path / "recipe.json")
    assert pf.Recipe.load(tmp_path / "recipe.json") == recipe and not recipe.for_eval().is_random


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_a_result_does_not_depend_on_its_batch(step):
    steps = step, pf.CenterCrop(24)
    assert_array_equal(many(*steps, count=12, batch_size=12), many(*steps, count=12, batch_size=1))


@settings(max_examples=40)
@given(SIZES, st.integers(4, 70), st.sampled_from([*FLAGS, "auto"]))
def test_the_shorter_side(size, side, name):
    image, flag = texture(*size), FLAGS.get(name, 2 if side > min(size) else 3)
    expected = resized(image, *(side * length // min(size) for length in size), flag)
    assert_allclose(apply(pf.ResizeShorterSide(side, name), image), expected, atol=1)


def test_a_random_filter_is_any_of_five():
    options = np.float32([resized(IMAGE, 14, 21, flag) for flag in FLAGS.values()])
    distances = np.abs(many(pf.ResizeShorterSide(14, "random"))[:, None] - options).max(axis=(2, 3, 4))
    assert distances.min(axis=1).max() <= 1
    assert_allclose(np.bincount(distances.argmin(axis=1)), 120, atol=35)


@settings(max_examples=40)
@given(SIZES, SIZES)
def test_covering_enlarges_twice_and_rounds_the_margin_down(size, wanted):
    expected, (height, width) = texture(*size), wanted
    if size[0] < height:
        expected = resized(expected, height, np.float32(height) / size[0] * size[1], 0)
    if expected.shape[1] < width:
        expected = resized(expected, np.float32(width) / expected.shape[1] * expected.shape[0], width, 0)
    top, left = (expected.shape[0] - height) // 2, (expected.shape[1] - width) // 2
    found = apply(pf.CoverCrop(wanted, interpolation="nearest"), texture(*size))
    assert_array_equal(found, expected[top : top + height, left : left + width])


@pytest.mark.parametrize(("mode", "size"), [("force", (50, 45)), ("fit", (30, 45)), ("shrink", (20, 30))])
def test_resizing_into_a_corner(mode, size):
    expected = np.zeros((50, 45, 3))
    expected[: size[0], : size[1]] = resized(IMAGE, *size)
    assert_allclose(apply(pf.ResizeInto((50, 45), mode), IMAGE), expected, atol=1)


def test_crops_reach_every_place_and_side():
    shifts = -planned(pf.CoverCrop((18, 27), at_random=True), (20, 30)).matrices()[:, :2, 2]
    assert len(np.unique(shifts, axis=0)) == 12 and shifts.max(axis=0).tolist() == [3, 2]
    sides = 8 / planned(pf.SquareCrop(8, (5, 9)), (20, 30)).matrices()[:, 0, 0]
    assert np.unique(sides.round(6)).tolist() == [5, 6, 7, 8, 9]
    assert_allclose(apply(pf.SquareCrop(8, (15, 15)), IMAGE), resized(IMAGE[2:17, 7:22], 8, 8), atol=1)


def test_an_area_crop_has_an_even_ratio_either_way_round():
    matrices = planned(pf.RandomAreaCrop(1, (0.1, 0.2), (1.5, 4)), (1000, 1000)).matrices()
    widths, heights = 1 / matrices[:, 0, 0], 1 / matrices[:, 1, 1]
    assert_allclose(np.quantile(widths * heights / 1e6, (0, 0.5, 1)), (0.1, 0.15, 0.2), atol=0.004)
    assert_allclose(np.quantile(np.maximum(widths / heights, heights / widths), (0, 0.5, 1)), (1.5, 2.75, 4), atol=0.08)
    assert abs((widths > heights).mean() - 0.5) < 0.04
    assert_array_equal(apply(pf.RandomAreaCrop(9, (1, 1), (9, 9)), IMAGE), IMAGE[5:14, 10:19])


def test_a_warp_follows_its_formula():
    cos, sin, across = np.cos(np.pi / 6), np.sin(np.pi / 6), 2 * 1.25 / (1 + 0.8)
    linear = across * np.array([[cos, sin], [-0.8 * sin, 0.8 * cos]])
    matrix = np.c_[linear, ((35.5, 25) - linear @ (30, 20)) / 2]
    step = pf.RandomWarp(30, scale=(1.25, 1.25), ratio=(0.8, 0.8), side_limits=(0, 35.5), fill=7)
    assert_allclose(apply(step, IMAGE), cv2.warpAffine(IMAGE, matrix, (35, 25), borderValue=(7, 7, 7)), atol=1)
    shears = planned(pf.RandomWarp(shear=0.3), (20, 30)).matrices()[:, 0, 1]
    assert_allclose(np.quantile(shears, (0, 0.25, 1)), (-0.3, -0.15, 0.3), atol=0.02)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 37, 3), (61, 45, 3), (300, 500, 3)])
def test_a_bilinear_warp_is_opencvs_also_where_the_edge_meets_the_fill(shape, dtype):
    image, fill = np.random.default_rng(0).integers(0, 256, shape).astype(dtype), (255, 0, 90)
    for angle, scale in (0, 1), (7, 0.6), (-33, 2.3), (90, 1), (200, 1.4):
        step = pf.RandomWarp(angle, scale=(scale, scale), ratio=(1.2, 1.2), side_limits=(9, 700), fill=fill)
        result, matrix = apply(step, image), planned(step, shape[:2]).matrices()[0, :2]
        matrix[:, 2] += (matrix[:, :2].sum(axis=1) - 1) / 2  # OpenCV counts from the first pixel's centre.
        expected = cv2.warpAffine(image, matrix, result.shape[1::-1], borderValue=fill)
        assert_allclose(result, expected.astype(float), atol=1 if dtype == np.uint8 else 0.05)


@pytest.mark.parametrize("name", ["bilinear", "lanczos"])
def test_a_warps_own_crop_equals_a_crop_after_it(name):
    shape = {"angles": range(-40, 40), "shear": 0.2, "scale": (0.2, 1.5), "ratio": (0.5, 2), "interpolation": name}
    smooth = {"image": resized(IMAGE, 80, 120, 2), "count": 40}
    apart = many(pf.RandomWarp(**shape), pf.CoverCrop((21, 30), False, name), **smooth)
    errors = np.abs(many(pf.RandomWarp(**shape, crop=(21, 30)), **smooth) - apart)
    assert (errors > 1).mean() < 0.002 and errors.max() <= 10  # A position may round to the next 1/32 of a pixel.


@pytest.mark.parametrize("kind", ["brightness", "contrast", "saturation"])
def test_a_blend_is_even_about_its_anchor(kind):
    image = IMAGE // 3 + 70
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None].astype(float)
    anchor = {"brightness": 0.0, "contrast": grey.mean(), "saturation": grey}[kind]
    before, after = (
        (image - anchor).ravel(),
        (many(pf.RandomBlend(**{kind: 0.4}), image=image) - anchor).reshape(600, -1),
    )
    factors = after @ before / (before @ before)
    assert_allclose(after, factors[:, None] * before, atol=1)
    assert_allclose(np.quantile(factors, (0, 0.25, 1)), (0.6, 0.8, 1.4), atol=0.04)


def test_shifts_are_even_or_tapered():
    grey = np.full((1, 1, 3), 128, np.uint8)
    even, tapered, rare = (
        many(pf.RandomHLSShift(lightness=100, **options), image=grey, count=1800)[:, 0, 0, 0] - 128
        for options in ({}, {"tapered": True}, {"p": (1, 0.25, 1)})
    )
    assert_allclose([even.std(), tapered.std()], [100 / 3**0.5, 100 / 3**0.5 * 17**0.5 / 5], atol=2)
    assert np.abs(even).max() == 99 and abs((rare != 0).mean() - 0.25) < 0.04


@pytest.mark.parametrize("shifts", [(0, 0, 1), (17, -30, 40), (179, 60, -90)])
def test_a_shift_in_hls_is_opencvs(shifts, monkeypatch):
    image = np.random.default_rng(0).integers(0, 256, (300, 301, 3), np.uint8)
    moved = cv2.cvtColor(image, cv2.COLOR_RGB2HLS) + np.array(shifts)
    moved[..., 0] %= 180
    wanted = cv2.cvtColor(moved.clip(0, 255).astype(np.uint8), cv2.COLOR_HLS2RGB)
    monkeypatch.setattr(pf.RandomHLSShift, "plan", lambda _, plan, __: plan.operate(SHIFT_HLS, shifts))
    found = apply(pf.RandomHLSShift(), image)
    assert (np.abs(found.astype(int) - wanted) <= 1).mean() > 0.999  # Half a step of hue may round the other way.
    assert_array_equal(apply(pf.RandomHLSShift(), image, channels="BGR")[..., ::-1], found)


def test_lighting_has_imagenets_covariance_in_either_order():
    grey = np.full((1, 1, 3), 128, np.uint8)
    added = many(pf.RandomLighting(0.5), image=grey, count=1800)[:, 0, 0] - 128
    variances, vectors = np.linalg.eigh(np.cov(added.T))
    assert_allclose(np.sqrt(variances), (0.64, 2.41, 27.73), rtol=0.08)  # with rounding's share
    assert_allclose(np.abs(vectors[:, 1]), (0.7192, 0.0045, 0.6948), atol=0.03)
    assert_array_equal(
        apply(pf.RandomLighting(1), IMAGE, channels="BGR")[..., ::-1], apply(pf.RandomLighting(1), IMAGE)
    )


@pytest.mark.parametrize(
    "later",
    [
        (pf.RandomHorizontalFlip(), pf.RandomAreaCrop(9)),
        (pf.RandomHorizontalFlip(), pf.RandomExpand(3, p=0.7), pf.RandomCrop(12), pf.ResizeInto(9)),
        (pf.Pad(20, 7), pf.RandomCrop(12), pf.RandomVerticalFlip(), pf.Normalize()),
        (pf.RandomCrop(12), pf.Pad(3, padding_mode="reflect"), pf.RandomCrop(9)),
    ],
)
@pytest.mark.parametrize("earlier", [(), (pf.RandomHorizontalFlip(), pf.Resize(25), pf.Pad(2, 9))])
def test_colours_on_only_the_part_that_is_kept_are_the_same(earlier, later, monkeypatch):
    steps = *earlier, pf.RandomBlend(0.3, saturation=0.3), pf.RandomLighting(), *later
    narrowed = many(*steps, count=60)
    monkeypatch.setattr("pixfeed.recipe.passes.Pass.narrow_to", lambda *_: None)
    assert_array_equal(narrowed, many(*steps, count=60))


def test_expanding_skips_small_scales():
    scales = planned(pf.RandomExpand(1.2, p=0.8), (1000, 1000)).size[:, 0] / 1000
    assert abs((scales > 1).mean() - 0.6) < 0.04 and scales[scales > 1].min() > 1.047 and scales.max() <= 1.2


@pytest.mark.parametrize(("name", "keep_above"), [("overlap", None), ("crop_coverage", 0.7), ("object_coverage", 0.1)])
def test_a_sampled_crop_meets_its_conditions(name, keep_above):
    corners = np.array([[20, 30, 120, 110], [150, 100, 280, 190]])
    step = pf.RandomSampledCrop((0.3, 0.9), (0.5, 2), keep_above=keep_above, **{name: [(0.4, 0.5), (0.5, 0.6)]})
    plan = planned(step, (200, 300), corners)
    starts, sizes = -plan.matrices()[:, None, :2, 2], plan.size[:, None, ::-1]
    shared = (np.minimum(corners[:, 2:], starts + sizes) - np.maximum(corners[:, :2], starts)).clip(0).prod(axis=2)
    crop, box = sizes.prod(axis=2), (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    shares = shared / {"overlap": crop + box - shared, "crop_coverage": crop, "object_coverage": box}[name]
    is_cropped = crop[:, 0] < 200 * 300
    assert is_cropped.mean() > 0.7 and (np.abs(shares - 0.5) <= 0.1001).any(axis=1)[is_cropped].all()
    centres = (corners[:, :2] + corners[:, 2:]) / 2 - starts
    kept = shared > keep_above * box if keep_above else ((centres >= 0) & (centres < sizes)).all(axis=2)
    assert kept.any(axis=1).all()
    assert_array_equal(plan.boxes.origins, np.flatnonzero(kept))


def test_each_sampler_has_its_own_trials_and_turn():
    step = pf.RandomSampledCrop([(0.2, 0.2), (0.6, 0.6)], keep_above=0, p=0.5)
    sides = planned(step, (100, 100), [0, 0, 100, 100]).size[:, 0]
    assert_allclose([(np.abs(sides - side) <= 1).mean() for side in (20, 60, 100)], (0.25, 0.25, 0.5), atol=0.04)
    step = pf.RandomSampledCrop((0.5, 0.5), overlap=[(0, 1), (0.9, 1)], trials=[1, 50])
    assert abs((planned(step, (100, 100), [20, 0, 30, 100]).size[:, 0] < 100).mean() - 0.52) < 0.04


def test_misuse_is_named():
    with pytest.raises(ValueError, match="Put it before Normalize"):
        pf.Recipe(pf.Normalize(), pf.RandomBlend(0.5))(IMAGE)
    with pytest.raises(ValueError, match="works on colours"):
        pf.Recipe(pf.RandomHLSShift(5), channels="gray")
    with pytest.raises(ValueError, match="lists of 1 and 2 and 3"):
        pf.RandomSampledCrop(overlap=[(0, 1)] * 2, trials=[1, 2, 3])
