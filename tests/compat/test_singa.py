import multiprocessing
import pickle

import cv2
import numpy as np
import pytest
from support import PATIENCE

from pixfeed.compat import singa
from pixfeed.compat.singa import EVAL, TRAIN, ImageTransformer

RAMP = np.arange(60, dtype=np.float32).reshape(6, 10)
SMALL = {"resize_height": 4, "resize_width": 6}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0, 255, shape).astype(np.float32)


def resized(image, height, width):
    """HW or HWC, by OpenCV."""
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    result = np.stack([cv2.resize(np.ascontiguousarray(plane), (width, height)) for plane in planes], axis=2)
    return result.reshape(height, width, *image.shape[2:])


def close(found, expected, atol=2e-3):
    np.testing.assert_allclose(found, expected, atol=atol, rtol=0, strict=True)


def corners(count=400, image=RAMP, **conf):
    """The first value of each training result, which tells the crop and the flips."""
    transformer = ImageTransformer(seed=0, **conf)
    return [int(transformer.apply(TRAIN, image)[0, 0]) for _ in range(count)]


@pytest.mark.parametrize("shape", [(6, 10, 3), (6, 10)])
def test_singa_s_own_cases_of_apply(shape):
    image, conf = noise(*shape), {"crop_shape": [2, 3], "image_dim_order": "HWC"}
    close(ImageTransformer(**SMALL, **conf).apply(EVAL, image), resized(image, 4, 6)[1:3, 1:4])
    close(ImageTransformer(**conf).apply(EVAL, image), image[2:4, 3:6], 0)


def test_singa_s_own_cases_of_the_functions():
    close(singa.resize(image := noise(6, 10, 3), 4, 5, "HWC"), cv2.resize(image, (5, 4)))
    close(singa.crop(image := noise(3, 6, 10), 3, 4, 2, 5, "CHW"), image[:, 2:5, 5:9], 0)
    close(singa.mirror(image := noise(2, 5, 3), True, False, "HWC"), image[:, ::-1], 0)
    assert singa.mirror(image, False, False, "HWC") is image and singa.resize(image, 0, 5, "HWC") is image


def test_the_recorded_values():
    expected = np.float32([[19.5, 21.166666, 22.833334], [34.5, 36.166668, 37.833332]])
    close(ImageTransformer(**SMALL, crop_shape=(2, 3)).apply(EVAL, RAMP), expected, 1e-5)


@pytest.mark.parametrize("order", ["CHW", "HWC"])
def test_any_size_agrees_with_opencv(order):
    rng = np.random.default_rng(1)
    turned = (lambda image: image.transpose(2, 0, 1)) if order == "CHW" else (lambda image: image)
    for seed in range(200):
        stored, scaled = rng.integers(1, rng.choice([4, 70]), (2, 2)).tolist()
        scaled = np.where(rng.random(2) < 0.3, stored, scaled).tolist()
        size = rng.integers(1, np.add(scaled, 1)).tolist()
        top, left = (np.subtract(scaled, size) // 2).tolist()
        image = noise(*stored, rng.choice([1, 2, 3, 4, 5, 19]), seed=seed)
        whole = resized(image, *scaled)
        close(singa.resize(turned(image), *scaled, order), turned(whole))
        close(singa.mirror(turned(image), True, seed % 2 == 0, order), turned(image[:: seed % 2 or -1, ::-1]), 0)
        conf = {"resize_height": scaled[0], "resize_width": scaled[1], "image_dim_order": order}
        centre = ImageTransformer(**conf, crop_shape=size).apply(EVAL, turned(image))
        close(centre, turned(whole[top : top + size[0], left : left + size[1]]))
        found = ImageTransformer(**conf, horizontal_mirror=True, vertical_mirror=True, seed=seed)
        found = found.apply(TRAIN, turned(image))
        assert min(abs(found - turned(whole[::y, ::x])).max() for y in (1, -1) for x in (1, -1)) < 2e-3


def test_values_that_are_no_numbers_are_only_moved():
    image = noise(2, 5, 20)
    image[0, 1, 2], image[1, 3, 19] = np.inf, np.nan
    close(singa.mirror(image, True, True), image[:, ::-1, ::-1], 0)


def test_s1_flips_are_asked_for_and_independent():
    assert set(corners(20)) == {0}
    assert set(corners(40, horizontal_mirror=True)) == {0, 9}
    assert set(corners(40, vertical_mirror=True)) == {0, 50}
    both = corners(horizontal_mirror=True, vertical_mirror=True)
    assert all(70 < both.count(corner) < 130 for corner in (0, 9, 50, 59))
    close(
        ImageTransformer(horizontal_mirror=True, vertical_mirror=True).apply(EVAL, RAMP[None, None]), RAMP[None, None]
    )


def test_s2_offsets_cover_the_whole_margin():
    found = corners(1200, crop_shape=(4, 7))
    assert all(60 < found.count(10 * top + left) < 140 for top in range(3) for left in range(4))


def test_s3_margins_of_0_and_1():
    assert set(corners(40, crop_shape=(6, 9))) == {0, 1}


def test_s4_one_generator_that_a_seed_fixes():
    first = corners(30, crop_shape=(2, 2))
    assert len(set(first)) > 10 and first == corners(30, crop_shape=(2, 2))
    batch = np.tile(RAMP, (30, 1, 1, 1))
    assert ImageTransformer(crop_shape=(2, 2), seed=0).apply(TRAIN, batch)[:, 0, 0, 0].tolist() == first
    assert (ImageTransformer(crop_shape=(2, 2)).apply(TRAIN, batch)[:, 0, 0, 0] != first).any()


@pytest.mark.parametrize("flag", [TRAIN, EVAL])
def test_s5_each_axis_is_checked(flag):
    assert ImageTransformer(crop_shape=(8, 3)).apply(flag, RAMP.T).shape == (8, 3)
    for shape, axis in (((7, 3), "height of 7"), ((3, 11), "width of 11")):
        with pytest.raises(ValueError, match=axis):
            ImageTransformer(crop_shape=shape).apply(flag, RAMP)
    with pytest.raises(ValueError, match="width of 11"):
        singa.crop(RAMP, 2, 3, 0, 8)


@pytest.mark.parametrize("order, axes", [("CHW", (0, 2, 3)), ("HWC", (0, 1, 2))])
def test_s6_the_other_fields_mean_what_they_do_in_keras(order, axes):
    batch = noise(5, 3, 7, 4)

    def result(**conf):
        transformer = ImageTransformer(image_dim_order=order, **conf)
        transformer.fit(batch)
        return transformer.apply(EVAL, batch)

    def centred(axes):
        return batch - batch.mean(axes, keepdims=True)

    close(result(rescale=0), batch, 0)
    close(result(rescale=0.5), batch / 2, 0)
    close(result(samplewise_center=True), centred((1, 2, 3)))
    close(result(samplewise_std_norm=True), centred((1, 2, 3)) / batch.std((1, 2, 3), keepdims=True), 1e-5)
    close(result(featurewise_center=True, rescale=0.5), centred(axes) / 2)
    close(result(featurewise_std_norm=True, rescale=0.5), centred(axes) / batch.std(axes, keepdims=True), 1e-5)
    with pytest.raises(ValueError, match=r"fit\(images\)"):
        ImageTransformer(featurewise_center=True).apply(EVAL, batch)


@pytest.mark.parametrize("name, off, on", [("rotation_range", 0, 10), ("zca_whitening", False, True)])
def test_s6_the_rest_are_refused_by_name(name, off, on):
    close(ImageTransformer(**{name: off}).apply(TRAIN, RAMP), RAMP, 0)
    with pytest.raises(ValueError, match=name):
        ImageTransformer(**{name: on})


@pytest.mark.parametrize("order, shape", [("CHW", (41, 4, 90, 70)), ("HWC", (41, 90, 70, 2))])
def test_s7_a_batch_equals_its_images_in_turn(order, shape):
    conf = {"resize_height": 140, "resize_width": 150, "crop_shape": (128, 128), "horizontal_mirror": True, "seed": 3}
    batch, transformer = noise(*shape), ImageTransformer(**conf, image_dim_order=order)
    expected = np.stack([transformer.apply(TRAIN, image) for image in batch])
    transformer = ImageTransformer(**conf, image_dim_order=order, threads=3)
    kept = transformer.apply(TRAIN, batch)[1:]
    later = pickle.loads(pickle.dumps(transformer)).apply(TRAIN, batch)
    close(transformer.apply(TRAIN, batch), later, 0)
    close(kept, expected[1:], 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_shares_a_batch_among_its_own_threads():
    batch, transformer = noise(24, 3, 200, 200), ImageTransformer(crop_shape=(190, 190), threads=2)

    def check():
        close(transformer.apply(EVAL, batch), batch[..., 5:-5, 5:-5], 0)

    check()
    (child := multiprocessing.get_context("fork").Process(target=check, daemon=True)).start()
    child.join(PATIENCE)
    assert child.exitcode == 0


@pytest.mark.parametrize("shape", [3, [3], (1, 2, 3)])
def test_s8_a_crop_shape_has_two_numbers(shape):
    with pytest.raises(ValueError, match="crop_shape"):
        ImageTransformer(crop_shape=shape)


def test_s8_other_flags_are_errors():
    with pytest.raises(ValueError, match="TRAIN"):
        ImageTransformer(crop_shape=(2, 3)).apply(0, RAMP)


def test_any_array_of_numbers_is_left_as_it_was():
    image = RAMP.astype(np.uint8)[:, ::2]
    image.flags.writeable = False
    close(ImageTransformer(rescale=2).apply(EVAL, image), RAMP[:, ::2] * 2, 0)
    assert not np.shares_memory(ImageTransformer().apply(EVAL, RAMP), RAMP) and RAMP.flags.writeable


def test_the_getters():
    transformer = ImageTransformer(**SMALL, crop_shape=[2, 3])
    assert (transformer.resize_width(), transformer.crop_shape(), transformer.image_dim_order()) == (6, (2, 3), "CHW")


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: ImageTransformer(horizontal_miror=True), TypeError, "Did you mean 'horizontal_mirror'"),
        (lambda: ImageTransformer(image_dim_order="WHC"), ValueError, "image_dim_order"),
        (lambda: ImageTransformer(resize_height=4), ValueError, "resize_width"),
        (lambda: ImageTransformer(horizontal_mirror="false"), TypeError, "horizontal_mirror"),
        (lambda: ImageTransformer().apply(EVAL, np.zeros(5)), ValueError, r"shape \(5,\)"),
        (lambda: ImageTransformer().apply(EVAL, np.zeros((1,) * 5)), ValueError, "NCHW"),
        (lambda: ImageTransformer().apply(EVAL, "photo.jpg"), TypeError, "pf.decode"),
        (lambda: singa.crop(RAMP, 2, 2, -1, 0), ValueError, "h_offset"),
        (lambda: singa.resize(RAMP, 60_000, 60_000), ValueError, "limit"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
