"""What MXNet gets wrong, numbered as in docs/mxnet.md."""

import colorsys

import cv2
import numpy as np
import pytest
from mxnet_records import BOX, epoch, order, pictures, planes, write
from numpy.testing import assert_allclose, assert_array_equal
from support import encode

import pixfeed as pf
from pixfeed.formats.mxnet_ndarray import read_ndarrays, write_ndarrays

PIXELS = planes(pictures())


def test_m1_a_new_mean_is_of_the_raw_centres_of_every_shard(classify, detect, tmp_path):
    common = {"scale": 0.5, "std_r": 3, "num_parts": 2, "part_index": 1}
    noise = {"rand_crop": True, "mirror": True, "brightness": 0.5, "max_rotate_angle": 20, "max_random_contrast": 0.5}
    classify(mean_img=tmp_path / "a.nd", data_shape=(3, 9, 9), **common, **noise)
    detect(mean_img=tmp_path / "b.nd", rand_mirror_prob=1, rand_crop_prob=1, **common)
    for name, pixels in (("a.nd", PIXELS[..., 1:10, 3:12]), ("b.nd", PIXELS)):
        [(key, mean)] = read_ndarrays(tmp_path / name)
        assert (key, mean.dtype) == ("mean_img", np.float32)
        assert_allclose(mean, pixels.mean(axis=0), atol=1e-4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nd", "b.nd"]


def test_m2_detection_subtracts_negative_means(detect):
    assert_array_equal(epoch(detect(mean_r=-1, mean_g=-2, mean_b=-3))[0], PIXELS + np.reshape((1, 2, 3), (3, 1, 1)))


def test_m3_the_mean_image_wins_with_a_warning(classify, detect, tmp_path):
    write_ndarrays(tmp_path / "mean.nd", {"mean_img": PIXELS[0]})
    for make in (classify, detect):
        with pytest.warns(UserWarning, match="mean_g has no effect beside mean_img") as caught:
            iterator = make(mean_img=tmp_path / "mean.nd", mean_g=100)
        assert caught[0].filename.endswith("conftest.py")
        assert_array_equal(epoch(iterator)[0], PIXELS - PIXELS[0])


@pytest.mark.parametrize("mean", [PIXELS[0].astype("f8"), PIXELS[:1].astype("u1"), -PIXELS[:1, :, :1, :1]])
def test_m4_a_mean_may_have_any_type_a_leading_one_or_one_pixel(classify, tmp_path, mean):
    write_ndarrays(tmp_path / "mean.nd", {"any": mean})
    assert_array_equal(epoch(classify(mean_img=tmp_path / "mean.nd"))[0], PIXELS - mean)


@pytest.mark.parametrize("shape", [(3, 13, 16), (3, 12, 15), (1, 12, 16), (2, 3, 12, 16), (12, 16, 3), (3,)])
def test_m4_a_mean_of_another_shape_is_refused(classify, tmp_path, shape):
    write_ndarrays(tmp_path / "mean.nd", {"any": np.zeros(shape)})
    with pytest.raises(pf.DataError, match=r"mean\.nd holds a mean of the shape .* data_shape is \(3, 12, 16\)"):
        classify(mean_img=tmp_path / "mean.nd")


def test_m5_unused_slots_are_counted_and_zero(classify):
    iterator = classify(batch_size=3, round_batch=False, mean_r=5)
    assert order(iterator, 2) == ["012 345 600+2"] * 2
    assert not epoch(iterator)[0][7:].any()


def test_m6_only_an_epochs_last_batch_has_a_pad(classify):
    assert order(classify(batch_size=3), 9) == ["012 345 601+2", "234 560+1", "123 456"] * 3


def test_m7_the_seed_governs_everything_whatever_the_threads(classify, detect):
    noises = {"rand_crop": True, "random_l": 30, "max_random_contrast": 0.2}, {"rand_crop_prob": 1, "inter_method": 10}
    for make, noise in zip((classify, detect), noises, strict=True):
        runs = [
            epoch(make(data_shape=(3, 8, 8), seed=seed, preprocess_threads=threads, **noise))[0]
            for seed, threads in ((1, 1), (1, 4), (-2, 1))
        ]
        assert np.array_equal(runs[0], runs[1]) and not np.array_equal(runs[0], runs[2])


def test_m8_draws_differ_between_batches_and_epochs(classify, tmp_path):
    path = write(tmp_path / "same.rec", pictures(1).repeat(48, axis=0))
    params = {"path_imgrec": path, "path_imgidx": path.with_suffix(".idx"), "batch_size": 16, "rand_mirror": True}
    iterator = classify(seed_aug=5, **params)
    data = np.concatenate([epoch(iterator)[0] for _ in range(2)])
    assert len(np.unique((data == PIXELS[0]).all(axis=(1, 2, 3)).reshape(6, 16), axis=0)) == 6
    assert_array_equal(epoch(classify(seed_aug=5, seed=9, **params))[0], data[:48])
    assert not np.array_equal(epoch(classify(seed_aug=6, **params))[0], data[:48])


def test_m9_index_holds_the_records_ids(classify):
    for batch in classify(batch_size=3, shuffle=True):
        assert batch.index.dtype == np.uint64
        assert_array_equal(batch.index, batch.label[0].asnumpy() + 100)


def test_m10_a_std_of_zero_is_refused_or_off(classify, detect):
    with pytest.raises(ValueError, match="std_g must be above 0"):
        classify(std_g=0)
    assert_array_equal(epoch(detect(std_r=2, std_g=0, std_b=-1))[0], PIXELS / np.reshape((2, 1, 1), (3, 1, 1)))


@pytest.mark.parametrize("kind", ["saturation", "contrast"])
def test_m11_grey_weighs_red_above_blue(classify, tmp_path, kind):
    path = write(tmp_path / "orange.rec", np.full((7, 12, 16, 3), (160, 100, 60), np.uint8))
    colours = epoch(classify(path_imgrec=path, **{kind: 0.9}))[0][:, :, 0, 0]
    assert np.ptp(colours[:, 0]) > 20
    assert_allclose(colours @ (0.299, 0.587, 0.114), 113.4, atol=1)


def test_m11_hue_wraps(classify, tmp_path):
    path = write(tmp_path / "red.rec", np.full((21, 12, 16, 3), (255, 0, 0), np.uint8))
    hues = [colorsys.rgb_to_hls(*rgb)[0] for rgb in epoch(classify(path_imgrec=path, random_h=30))[0][:, :, 0, 0] / 255]
    assert any(0 < hue < 1 / 6 for hue in hues) and any(hue > 5 / 6 for hue in hues)


def test_m12_padding_fills_alpha(classify, detect, tmp_path):
    rgba = {"path_imgrec": write(tmp_path / "rgba.rec", np.full((7, 12, 16, 4), 9, np.uint8), [BOX] * 7)}
    rgba |= {"fill_value": 77, "data_shape": (4, 14, 18)}
    for data in (
        epoch(classify(**rgba, label_width=7, pad=1))[0],
        epoch(classify(**rgba, label_width=7, rotate=45))[0],
        epoch(detect(**rgba, rand_pad_prob=1, max_pad_scale=3))[0],
    ):
        assert data.max() == 77 and (data == data[:, :1]).all()


def test_m13_a_record_without_objects_gives_its_header(detect, tmp_path):
    path = write(tmp_path / "bare.rec", pictures(2), [[3, 5, 42], BOX])
    labels = epoch(detect(path_imgrec=path, batch_size=2, rand_crop_prob=1, rand_mirror_prob=0.5))[1]
    assert labels[0].tolist() == [3, 12, 16, 3, 3, 5, 42, -1, -1, -1, -1]
    path = write(tmp_path / "all-bare.rec", pictures(1), [[2, 5]])
    assert epoch(detect(path_imgrec=path, batch_size=1, rand_crop_prob=1))[1].tolist() == [[3, 12, 16, 2, 2, 5]]


def test_m14_an_unknown_parameter_is_an_error(classify, detect):
    with pytest.raises(TypeError, match=r"no parameter 'rand_mirror'\. Did you mean 'rand_mirror_prob'"):
        detect(rand_mirror=True)
    with pytest.raises(TypeError, match="Did you mean 'shuffle'"):
        classify(shufle=True)


def test_m15_negative_angles_and_nearest_are_honoured(classify):
    matrix = cv2.getRotationMatrix2D((8, 6), -20, 1)
    turned = [cv2.warpAffine(p, matrix, (16, 12), flags=cv2.INTER_NEAREST, borderValue=(255,) * 3) for p in pictures()]
    assert_array_equal(epoch(classify(rotate=-20, inter_method=0))[0], planes(turned))
    assert_array_equal(epoch(classify(rotate=-1))[0], PIXELS)


def test_m16_few_records_wrap_and_an_empty_shard_is_named(classify, folder, tmp_path):
    assert order(classify(path_imgrec=write(tmp_path / "two.rec", pictures(2))), 3) == [
        "0101010+5",
        "1010101+6",
        "0101010+5",
    ]
    with pytest.raises(pf.DataError, match=r"Shard 4 of 5 .* none of the 7 records of .*plain\.rec"):
        classify(path_imgidx=folder / "plain.idx", num_parts=5, part_index=4)


def test_m17_shuffling_without_an_index_is_global(classify, tmp_path):
    # 3 MiB, so that pieces of 1 MiB would show.
    path = write(tmp_path / "long.rec", [encode(pictures(1)[0]) + bytes(1 << 15)] * 96)
    iterator = classify(path_imgrec=path, batch_size=16, shuffle=True, shuffle_chunk_size=1)
    first, second = epoch(iterator)[1], epoch(iterator)[1]
    assert sorted(first) == sorted(second) == list(range(96)) and not np.array_equal(first, second)
    assert (np.ptp(first.reshape(6, 16), axis=1) > 48).all()


def test_m18_shards_have_one_shape_of_label(detect, tmp_path):
    path = write(tmp_path / "uneven.rec", pictures(4), [BOX, BOX, BOX, BOX + BOX[2:]])
    for part in (0, 1):
        iterator = detect(path_imgrec=path, num_parts=2, part_index=part)
        assert iterator.provide_label[0].shape == iterator.next().label[0].shape == (7, 16)
