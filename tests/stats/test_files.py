import numpy as np
import pytest
from formats.assemble import blob_axes, nd_array, nd_file, packed, t7_number, t7_string, t7_table, t7_tensor
from support import SHARED, needs_shared, texture

from pixfeed.errors import DataError
from pixfeed.formats.binary import MAX_FILE_BYTES
from pixfeed.stats.files import load_stats
from pixfeed.stats.values import Stats

GOLDEN = SHARED / "reference/golden"
LEVELS = texture(5, 7, 5).transpose(2, 0, 1).astype("<f4")
RGB = LEVELS[:3]
FULL = Stats(std=[0.1, 0.2, 0.3], mean_image=RGB / np.float64(255), count=4)


@pytest.fixture
def load(tmp_path):
    """Loads bytes or an array, from a file whose name tells nothing."""

    def load(content, **conventions):
        with (tmp_path / "mean").open("wb") as file:
            file.write(content) if isinstance(content, bytes) else np.save(file, content)
        return load_stats(tmp_path / "mean", **conventions)

    return load


def blob(image):
    return blob_axes(1, *image.shape) + packed(5, image.tobytes())


def nd(image):
    return nd_file(nd_array(image.shape, image.tobytes()), names=[b"mean_img"])


@pytest.mark.parametrize("in_caffe", [[0], [0, 1], [2, 1, 0], [2, 1, 0, 3], [0, 1, 2, 3, 4]], ids=len)
def test_each_format_has_its_own_order_and_units(load, tmp_path, in_caffe):
    image = LEVELS[: len(in_caffe)]
    stats = Stats(mean_image=image / np.float64(255))
    for name, data in {"a.nd": nd(image), "a.BIN": nd(image), "a.binaryproto": blob(image[in_caffe])}.items():
        assert load(data) == stats
        stats.save(tmp_path / name)
        assert (tmp_path / name).read_bytes() == data
    np.testing.assert_allclose(stats.mean, image.mean(axis=(1, 2), dtype=float) / 255)


def test_stated_conventions_replace_the_usual_ones(load, tmp_path):
    assert load(blob(RGB), order="RGB") == load(nd(RGB[::-1]), order="BGR") == load(nd(RGB))
    FULL.save(tmp_path / "a.nd", format="caffe", order="RGB")
    assert (tmp_path / "a.nd").read_bytes() == blob(RGB)


@pytest.mark.parametrize("shape", [(3,), (3, 1, 1), (1, 3, 1, 1)])
def test_one_value_for_each_channel_is_no_image(load, shape):
    assert load(nd(np.array([255, 51, 0], "<f4").reshape(shape))) == Stats([1, 0.2, 0])


def test_torch7_numbers_stand_as_they_are(load, tmp_path):
    FULL.save(tmp_path / "a.t7")
    assert load_stats(tmp_path / "a.t7") == Stats(FULL.mean, FULL.std)
    assert load(t7_table(1, mean=t7_number(0.1), std=t7_number(0.3))) == Stats(0.1, 0.3)
    in_levels = t7_table(1, mean=t7_table(2, t7_number(102)), std=t7_tensor(3, [51.0]))
    assert load(in_levels) == Stats(102, 51, scale=1)
    assert load(in_levels, units="0-255") == Stats(0.4, 0.2)


def test_npy_is_as_the_caller_says(load, tmp_path):
    expected = Stats(mean_image=FULL.mean_image)
    assert load(RGB[::-1], order="BGR", units="0-255") == expected
    assert load(FULL.mean_image.transpose(1, 2, 0), order="RGB", units="0-1") == expected
    assert load(RGB[0], layout="HW", units="0-255") == Stats(mean_image=FULL.mean_image[:1])
    assert load(np.array([0.1, 0.2, 0.3]), order="BGR", units="0-1") == Stats([0.3, 0.2, 0.1])
    FULL.save(tmp_path / "a.npy", order="BGR", layout="HWC", units="0-255")
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), RGB[::-1].transpose(1, 2, 0), rtol=1e-15)


@pytest.mark.parametrize(
    ("array", "stated", "message"),
    [
        (RGB, {}, 'order or units .* Pass order="RGB" or "BGR", and units="0-255" or "0-1" or "raw"'),
        (RGB, {"order": "RGB"}, "the units of"),
        (RGB[:1], {}, "the units of"),
        (RGB[:, :, :3], {"order": "RGB", "units": "0-255"}, 'Pass layout="CHW" or "HWC"'),
        (RGB[0], {"units": "0-255"}, 'layout="HW"'),
        (RGB, {"order": "RGB", "units": "0-1"}, "outside 0–1"),
        (RGB, {"order": "RGB", "units": "raw", "layout": "HW"}, "is wrong"),
        (LEVELS, {"order": "BGR", "units": "raw", "layout": "CHW"}, "no meaning for the 5 channels"),
        (np.stack([RGB, RGB]), {}, "not one image"),
        (np.array([np.inf]), {"units": "raw"}, "NaN or infinity"),
    ],
)
def test_npy_is_never_guessed(load, array, stated, message):
    with pytest.raises(DataError, match=message):
        load(array, **stated)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\xff\xd8\xff\xe0", "no mean file"),
        (nd_file(*[nd_array((1,), bytes(4))] * 2), "holds 2 arrays"),
        (nd_file(nd_array((3, 0, 2))), "0 values"),
        (t7_tensor(1, [0.5]), "no such table"),
        (t7_table(1, Mean=t7_number(0)), r"keys \['Mean'\]"),
        (t7_table(1, mean=t7_string("0.5")), "no number"),
        (t7_table(1, mean=t7_table(2, t7_table(3, t7_number(0)))), "no number"),
        (t7_table(1, mean=t7_number(0), std=t7_tensor(2, [0.1, 0.2])), "std of 2"),
        (t7_table(1, mean=t7_number(0), std=t7_number(-1)), "negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_hold_no_statistics(load, data, message):
    with pytest.raises(DataError, match=message):
        load(data)


def test_paths_that_are_no_mean_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        load_stats(tmp_path / "missing.nd")
    with pytest.raises(DataError, match="folder"):
        load_stats(tmp_path)
    with (tmp_path / "huge.nd").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(DataError, match="over the limit"):
        load_stats(tmp_path / "huge.nd")


@pytest.mark.parametrize(
    ("stats", "name", "options", "message"),
    [
        (Stats(0.5, 0.2), "a.binaryproto", {}, "mean_image=True"),
        (Stats(0.5, 0.2), "a.nd", {}, "mean_image=True"),
        (Stats(0.5), "a.t7", {}, "needs a std"),
        (Stats(0.5, 0.2, scale=1), "a.t7", {}, 'units="raw"'),
        (Stats(mean_image=RGB, scale=1), "a.nd", {"units": "0-255"}, 'units="raw"'),
        (Stats(mean_image=[[[1e300, 0]]], scale=1), "a.nd", {"units": "raw"}, "too large"),
        (FULL, "a.npy", {}, "order or units"),
        (FULL, "a.t7", {"layout": "HWC"}, "does not fit"),
        (FULL, "a.nd", {"layout": "HW"}, "does not fit"),
        (FULL, "a.npz", {"order": "BGR"}, "own format"),
        (FULL, "a.json", {}, r"names no format.*\.npz"),
        (FULL, "a.nd", {"format": "onnx"}, "format must be"),
        (FULL, "a.nd", {"order": "GBR"}, "order must be"),
    ],
)
def test_a_refused_save_leaves_the_file_alone(tmp_path, stats, name, options, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        stats.save(tmp_path / name, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_what_a_format_leaves_out_is_logged(tmp_path, caplog):
    FULL.save(tmp_path / "a.npz")
    Stats(mean_image=FULL.mean_image).save(tmp_path / "a.nd")
    assert load_stats(tmp_path / "a.npz") == FULL
    assert not caplog.messages
    FULL.save(tmp_path / "a.nd")
    FULL.save(tmp_path / "a.t7")
    assert "without the std" in caplog.messages[0]
    assert "without the mean_image" in caplog.messages[1]


@pytest.mark.parametrize("name", ["a.nd", "a.binaryproto"])
def test_float_data_keeps_its_units(tmp_path, name):
    stats = Stats(mean_image=RGB * -40, scale=1)
    stats.save(tmp_path / name, units="raw")
    assert load_stats(tmp_path / name, units="raw") == stats


@needs_shared
def test_every_recorded_mean_image():
    for listing, order in {"mxnet/ndarrays.npz": 1, "caffe/blobs.npz": -1}.items():
        with np.load(GOLDEN / listing) as expected:
            for name in (name for name in expected if ":" not in name):
                stats = load_stats((GOLDEN / listing).with_name(name))
                image = expected[name].reshape(expected[name].shape[-3:])[::order]
                np.testing.assert_allclose(stats.mean_image * 255, image, rtol=1e-15)
                assert (stats.std, stats.count) == (None, None)


@needs_shared
@pytest.mark.parametrize(
    ("name", "levels", "shape"),
    [
        ("mean_224.nd", [123.160266, 115.742777, 102.701746], (3, 224, 224)),
        ("mean_1x3x1x1.nd", [123, 117, 104], ()),
        ("imagenet_mean.binaryproto", [122.678914, 116.668768, 104.006988], (3, 256, 256)),
        ("cifar100_mean.binaryproto", [112.434050, 124.069963, 129.304166], (3, 32, 32)),
    ],
)
def test_published_mean_images(name, levels, shape):
    stats = load_stats(GOLDEN / "public" / name)
    np.testing.assert_allclose(stats.mean * 255, levels, rtol=0, atol=1e-6)
    assert np.shape(stats.mean_image) == shape


@needs_shared
def test_caffe_publishes_one_mean_in_two_formats():
    from_npy = load_stats(GOLDEN / "public/ilsvrc_2012_mean.npy", order="BGR", units="0-255")
    assert from_npy == load_stats(GOLDEN / "public/imagenet_mean.binaryproto")


@needs_shared
@pytest.mark.parametrize(
    ("name", "mean", "std"),
    [
        *[
            (f"torch7/meanstd_{kind}.t7", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
            for kind in ("double", "float", "shared_storage")
        ],
        ("public/meanstdCache_rgb.t7", [0.48532444, 0.45534185, 0.40397831], [0.22788009, 0.22345530, 0.22266498]),
        ("public/meanstdCache_scalar.t7", [0.15249835], [0.32061423]),
    ],
)
def test_torch7_caches(name, mean, std):
    stats = load_stats(GOLDEN / name)
    np.testing.assert_allclose([stats.mean, stats.std], [mean, std], rtol=1e-7)
    assert stats.scale == 1 / 255


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        *(f"mxnet/mean_{kind}.nd" for kind in ("saved", "crop", "grey", "rgba", "created", "created_polluted")),
        *(f"caffe/mean{kind}.binaryproto" for kind in ("", "_grey", "_window", "_window_tall")),
        "public/imagenet_mean.binaryproto",
        "torch7/meanstd_double.t7",
    ],
)
def test_written_back_byte_for_byte(tmp_path, name):
    copy = tmp_path / (GOLDEN / name).name
    load_stats(GOLDEN / name).save(copy)
    assert copy.read_bytes() == (GOLDEN / name).read_bytes()


def test_a_mean_given_in_levels_is_not_multiplied_again(tmp_path):
    with pytest.raises(ValueError, match="Divide them by 255"):
        Stats(mean_image=np.full((3, 4, 4), 120)).save(tmp_path / "mean.binaryproto")
    assert not list(tmp_path.iterdir())
