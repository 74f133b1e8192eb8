import copy
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from sources.containers.making import datum, write_lmdb
from support import encode, texture
from windowing.making import expected_window, window_text

import pixfeed as pf
from pixfeed.compat import caffe
from pixfeed.formats.caffe_blob import read_blob, write_blob
from pixfeed.formats.caffe_messages import new_message

RGB = [texture(21, 26, seed=seed) for seed in range(5)]
PLANES = np.stack(RGB).transpose(0, 3, 1, 2)[:, ::-1]
BOX = (0, 3, 12, 20)
BOTH = [(2, 1, *BOX), (2, 0, *BOX)]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for number, pixels in enumerate(RGB):
        Path(f"images/{number}.png").write_bytes(encode(pixels, "PNG"))
    Path("list.txt").write_text("".join(f"images/{number}.png {number}\n" for number in range(5)))


def mean_file(*shape):
    write_blob("mean.binaryproto", mean := np.random.default_rng(0).uniform(90, 140, shape).astype(np.float32))
    return mean


def windows(rows=BOTH, transform=(), text=None, **own):
    Path("w.txt").write_text(text or window_text([("0.png", RGB[0], rows)]))
    own = {"source": "w.txt", "root_folder": "images/", "batch_size": 4, "context_pad": 2} | own
    return caffe.WindowData(own, {"crop_size": 11} | dict(transform))


def window(number=0, **options):
    return expected_window(RGB[number][..., ::-1], BOX, 11, 2, **options)[0]


def data(images=PLANES, transform=None, phase="TEST", **own):
    path = write_lmdb(Path(f"db{len(list(Path().iterdir()))}"), [datum(image, n) for n, image in enumerate(images)])
    return caffe.Data({"source": path, "batch_size": len(images)} | own, transform, phase)


@pytest.mark.parametrize("shape", [(20, 12), (11, 18)])
def test_c1_the_mean_is_centred_on_each_axis(shape):
    centre = mean_file(3, *shape)[:, (shape[0] - 11) // 2 :, (shape[1] - 11) // 2 :][:, :11, :11]
    images, _ = next(windows(transform={"mean_file": "mean.binaryproto"}))
    np.testing.assert_allclose(images[0], window(mean=centre), atol=1.001)


@pytest.mark.parametrize("shape", [(3, 20, 10), (3, 10, 20), (1, 20, 20)])
def test_c1_a_mean_that_does_not_fit_is_refused(shape):
    mean_file(*shape)
    with pytest.raises(pf.DataError, match=r"mean\.binaryproto"):
        windows(transform={"mean_file": "mean.binaryproto"})


def test_c2_four_parameters_stand_in_either_place():
    mean_file(3, 11, 11)
    four = {"scale": 0.5, "mean_file": "mean.binaryproto", "crop_size": 11, "mirror": True}
    expected, _ = next(windows(transform=four))
    own = {"source": "w.txt", "root_folder": Path("images"), "batch_size": 4, "context_pad": 2}
    np.testing.assert_array_equal(next(caffe.WindowData(own | four))[0], expected)
    np.testing.assert_allclose(next(windows(transform={"scale": 0.5}))[0][0], window(scale=0.5), atol=0.501)
    with pytest.raises(ValueError, match=r"scale is 2\.0 in window_data_param and 0\.5 in transform_param"):
        windows(transform=four, scale=2)


def test_c3_a_window_belongs_to_its_block():
    text = window_text([("0.png", RGB[0], BOTH[:1]), ("1.png", RGB[1], BOTH[1:])])
    images, labels = next(windows(text=text.replace("# 1", "# 9").replace("# 0", "# 1")))
    np.testing.assert_allclose(images, [window(1)] * 3 + [window(0)], atol=1)
    assert (labels.tolist(), labels.dtype) == ([0, 0, 0, 2], np.float32)


@pytest.mark.parametrize("cache_images", [False, True])
def test_c4_an_unreadable_image_is_an_error_each_time(cache_images):
    Path("images/0.png").write_bytes(b"no picture")
    layer = windows(cache_images=cache_images)
    for _ in range(2):
        with pytest.raises(pf.DecodeError, match=r"images/0\.png.*Replace the file\.$"):
            next(layer)


def test_c5_only_the_pools_in_use_are_needed():
    assert next(windows(BOTH[:1], fg_fraction=1))[1].tolist() == [2] * 4
    assert next(windows(BOTH[1:], batch_size=3))[1].tolist() == [0] * 3
    with pytest.raises(ValueError, match="needs 1 foreground"):
        windows(BOTH[1:])


def test_c6_impossible_windows_are_refused_at_construction():
    with pytest.raises(pf.DataError, match=r"w\.txt: .*0\.png, window \[3, 3, 27, 10\] crosses the border"):
        windows([*BOTH, (1, 0, 3, 3, 26, 9)], context_pad=0)
    with pytest.raises(ValueError, match="twice context_pad"):
        windows(context_pad=6)
    next(windows([*BOTH, (1, 0.4, 3, 3, 26, 9)], context_pad=0, bg_threshold=0.1))  # It is never drawn.


def test_c6_the_decoded_size_decides_and_not_the_declared():
    next(windows(text=window_text([("0.png", np.zeros((2, 2)), BOTH)]), context_pad=0))
    layer = windows(text=window_text([("0.png", np.zeros((99, 99)), [(1, 1, 0, 0, 50, 9), BOTH[1]])]), context_pad=0)
    with pytest.raises(pf.DataError, match="crosses the border"):
        next(layer)


def test_c7_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="crop_mode must be one of 'warp', 'square', got 'sqaure'"):
        windows(crop_mode="sqaure")


def test_c8_a_malformed_number_is_an_error_with_its_line():
    with pytest.raises(pf.DataError, match=r"w\.txt, line 8: y1 must be a number, got 'x'"):
        windows([BOTH[0], (1, 0, 0, "x", 5, 5)])


def test_c9_there_are_three_channels_whatever_is_declared():
    Path("images/0.png").write_bytes(encode(RGB[0][..., :1], "PNG"))
    images, _ = next(windows(text=window_text([("0.png", RGB[0], BOTH)]).replace("png\n3", "png\n1")))
    np.testing.assert_allclose(images[0], window()[[2, 2, 2]], atol=1)


@pytest.mark.parametrize("dim", [(3, 21, 26), (1, 3, 21, 26)])
def test_c10_a_mean_may_have_three_axes_or_four(dim):
    mean = mean_file(3, 21, 26)
    blob = new_message("BlobProto", shape={"dim": dim}, data=mean.ravel().tolist())
    Path("mean.binaryproto").write_bytes(blob.SerializeToString())
    np.testing.assert_allclose(next(data(transform={"mean_file": "mean.binaryproto"}))[0], PLANES - mean, atol=1e-4)


def test_c11_a_mean_is_summed_exactly_and_shapes_are_compared():
    pf.fit_stats(pf.open(np.full((140_000, 1, 2, 3), 255, np.uint8)), mean_image=True).save("many.binaryproto")
    assert (read_blob("many.binaryproto") == 255).all()
    mixed = write_lmdb(Path("mixed"), [datum(PLANES[0], 0), datum(PLANES[0].reshape(3, 26, 21), 1)])
    with pytest.raises(pf.DataError, match="record"):
        pf.fit_stats(pf.open(mixed), mean_image=True)


def test_cached_images_are_not_read_again():
    layer = windows(cache_images=True)
    Path("images/0.png").unlink()
    np.testing.assert_allclose(next(layer)[0][0], window(), atol=1)


def test_data_subtracts_then_crops_with_the_margin_rounded_down():
    mean = mean_file(3, 21, 26)
    images, _ = next(data(transform={"mean_file": "mean.binaryproto", "crop_size": 18, "scale": 0.25}))
    np.testing.assert_allclose(images, ((PLANES - mean) / 4)[..., 1:19, 4:22], atol=1e-4)


@pytest.mark.parametrize(("channels", "size"), [(3, 227), (1, 129)])
def test_large_planes_come_whole_in_large_batches(channels, size):
    planes = np.random.default_rng(0).integers(256, size=(30, channels, 231, 240), dtype=np.uint8)
    mean, top, left = mean_file(channels, 231, 240), (231 - size) // 2, (240 - size) // 2
    layer = data(planes, {"mean_file": "mean.binaryproto", "crop_size": size}, batch_size=70)
    expected = (planes - mean)[..., top : top + size, left : left + size]
    np.testing.assert_array_equal(next(layer)[0], expected[np.arange(70) % 30])
    with open(f"{layer.data.origin}/data.mdb", "ab") as file:
        file.write(b"more")
    with pytest.raises(pf.DataError, match="has changed"):
        for _ in islice(layer, 3000):  # Many batches may have been made before the change.
            pass


def test_training_reaches_every_crop_and_both_flips():
    images, _ = next(data(PLANES[:1, :, :5, :6], {"crop_size": 4, "mirror": True}, caffe.TRAIN, batch_size=200))
    crops = [PLANES[0, :, y : y + 4, x : x + 4] for y in range(2) for x in range(3)]
    legal = {crop[..., ::step].tobytes() for crop in crops for step in (1, -1)}
    assert {image.astype(np.uint8).tobytes() for image in images} == legal


def test_it_goes_round_without_end_across_passes_copies_and_closing(monkeypatch):
    monkeypatch.setattr("pixfeed.compat.caffe.layer.PASS_SAMPLES", 7)
    layer = data(batch_size=3)
    labels = [next(layer)[1] for _ in range(7)]
    layer.close()
    labels += [next(layer)[1], next(copy.deepcopy(layer))[1]]
    assert np.concatenate(labels).tolist() == [n % 5 for n in range(27)]


def test_layers_never_shard_by_rank(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert next(data())[1].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 6])
def test_raw_planes_keep_their_order_and_are_never_forced(channels, dtype):
    planes = np.random.default_rng(0).uniform(0, 255, (2, channels, 4, 5)).astype(dtype)
    images, _ = next(data(planes, {"mean_value": list(range(channels)), "force_gray": True}))
    np.testing.assert_allclose(images, planes - np.arange(channels)[:, None, None], atol=1e-4)


@pytest.mark.parametrize("stored", [1, 3, 4])
@pytest.mark.parametrize(("force", "flag"), [({}, -1), ({"force_color": True}, 1), ({"force_gray": True}, 0)])
def test_encoded_images_are_decoded_as_opencv_does(stored, force, flag):
    exif = Image.Exif()
    exif[0x112] = 6
    pixels = texture(16, 24, stored)
    file = encode(pixels, "PNG") if stored == 4 else encode(pixels, exif=exif)
    expected = np.atleast_3d(cv2.imdecode(np.frombuffer(file, np.uint8), flag)).transpose(2, 0, 1)
    np.testing.assert_allclose(next(data([file], force))[0][0], expected, atol=(stored, flag) == (4, 0))


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("phase", ["TRAIN", "TEST"])
@pytest.mark.parametrize(
    ("transform", "message"),
    [({"crop_size": 22}, "less than crop_size, 22"), ({"mean_file": "mean.binaryproto"}, "mean_file is 8 high")],
)
def test_images_that_do_not_fit_are_errors_in_caffes_words(encoded, phase, transform, message):
    mean_file(3, 8, 8)
    with pytest.raises(pf.DataError, match=f"21 high and 26 wide .*{message}"):
        next(data([encode(RGB[0])] if encoded else PLANES, transform, phase))


@pytest.mark.parametrize(
    ("transform", "own", "error", "message"),
    [
        ({"mirorr": True}, {}, TypeError, "Did you mean 'mirror'"),
        ({}, {"batchsize": 1}, TypeError, "Did you mean 'batch_size'"),
        ({"mean_value": [1, 2]}, {}, ValueError, "2 values for 3 channels"),
        ({"mean_value": 1, "mean_file": "m"}, {}, ValueError, "not both"),
        ({"force_color": True, "force_gray": True}, {}, ValueError, "not both"),
        ({"mirror": "no"}, {}, TypeError, "mirror must be"),
        ({}, {"source": "images"}, pf.DataError, "no LMDB"),
    ],
)
def test_bad_parameters(transform, own, error, message):
    with pytest.raises(error, match=message):
        data(transform=transform, **own)


def test_the_backend_is_found_from_the_content():
    next(data(backend="LEVELDB", prefetch=10))
    Path("images/CURRENT").write_text("MANIFEST-000002\n")
    with pytest.raises(pf.DataError, match="is a LevelDB"):
        data(source="images", backend="LMDB")


def test_a_parameter_that_caffe_ignores_gives_a_warning():
    with pytest.warns(UserWarning, match="rand_skip has no effect"):
        assert next(data(rand_skip=4))[1][0] == 0


@pytest.mark.parametrize("is_color", [True, False])
def test_image_data_stretches_as_opencv_does(is_color):
    Path("images/1.png").rename("images/a b.png")
    Path("list.txt").write_text("\ufeff0.png 7\r\n\r\na b.png\t-1\r\n")
    own = {"source": "list.txt", "root_folder": "images/", "new_height": 9, "new_width": 40, "is_color": is_color}
    layer = caffe.ImageData(own, {"mean_value": 100}, "TEST")
    for name, label in ("0", 7), ("a b", -1), ("0", 7):
        expected = np.atleast_3d(cv2.resize(cv2.imread(f"images/{name}.png", int(is_color)), (40, 9)))
        images, labels = next(layer)
        np.testing.assert_allclose(images[0] + 100, expected.transpose(2, 0, 1), atol=2 - is_color)
        assert labels.tolist() == [label]


def test_image_data_shuffles_each_round_and_skips_at_random():
    def labels(seed=0, **own):
        return next(caffe.ImageData({"source": "list.txt", "batch_size": 40} | own, seed=seed))[1].reshape(8, 5)

    rounds = labels(shuffle=True)
    assert (np.sort(rounds) == np.arange(5)).all()
    assert len(np.unique(rounds, axis=0)) > 4
    np.testing.assert_array_equal(rounds, labels(shuffle=True))
    assert {labels(seed, rand_skip=3)[0, 0] for seed in range(12)} == {0, 1, 2}


def test_image_data_names_what_is_wrong():
    with pytest.raises(pf.DataError, match=r"imagesimages/0\.png.*root_folder"):
        caffe.ImageData({"source": "list.txt", "root_folder": "images"})
    with pytest.raises(ValueError, match="both new_height and new_width"):
        caffe.ImageData({"source": "list.txt", "new_height": 8})
    Path("list.txt").write_text("images/0.png 0\nimages/1.png cat\n")
    with pytest.raises(pf.DataError, match=r"list\.txt, line 2"):
        caffe.ImageData({"source": "list.txt"})
