import json
import sys
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from calibration.standins import TABLE, TensorRT
from hypothesis import example, given
from hypothesis import strategies as st
from support import SHARED, encode, needs_shared, texture

import pixfeed as pf
from pixfeed.compat.tkdnn import BatchStream, Int8EntropyCalibrator

GOLDEN = SHARED / "reference/golden/tkdnn"
DIM, LEVEL = (1, 3, 20, 33), 1.001 / 255
PICTURES = [texture(*size, seed=n) for n, size in enumerate([(48, 64), (61, 43), (18, 50), (57, 20), (15, 17)] * 2)]


@pytest.fixture(autouse=True)
def _lists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, picture in enumerate(PICTURES):
        Path(f"image {number}.png").write_bytes(encode(picture, "PNG"))
        Path(f"{number}.txt").write_text(f"{number} 0.5 0.5 0.1 0.1\n99 0.5 0.5 0.1 0.1\n")
    Path("images.txt").write_text("".join(f"image {number}.png\n" for number in range(10)))
    Path("labels.txt").write_text("".join(f"{number}.txt\n" for number in range(10)))


def stream_of(batch_size=1, max_batches=100, dim=DIM, **options):
    return BatchStream(dim, batch_size, max_batches, "images.txt", "labels.txt", **options)


def drained(stream):
    batches = [(stream.get_batch(), stream.get_labels()) for _ in iter(stream.next, False)]
    return np.array([images for images, _ in batches]), [labels.tolist() for _, labels in batches]


def planes(picture):
    return picture.transpose(2, 0, 1) / 255


@needs_shared
@pytest.mark.parametrize("name", ["square", "square_first_batch_1", "batch_2"])
def test_recordings(monkeypatch, name):
    monkeypatch.chdir(GOLDEN)
    case = next(case for case in json.loads(Path("cases.json").read_text()) if case["name"] == name)
    stream = stream_of(case["batch_size"], case["max_batches"], (1, 3, case["height"], case["width"]), channels="BGR")
    stream.reset(case["first_batch"])
    (images, labels), recorded = drained(stream), case["batches_delivered"]
    assert len(images) == min(recorded + 1, 7 // case["batch_size"] - case["first_batch"])
    with np.load(f"{name}.npz") as golden:
        np.testing.assert_allclose(images[:recorded], golden["data"], atol=LEVEL, rtol=0)
        assert labels[:recorded] == golden["label"].tolist()


@pytest.mark.parametrize(("name", "code"), [("bicubic", cv2.INTER_CUBIC), ("bilinear", cv2.INTER_LINEAR)])
def test_t4_it_stretches_in_rgb(name, code):
    expected = [[planes(cv2.resize(picture, (33, 20), interpolation=code))] for picture in PICTURES]
    images, _ = drained(stream_of(interpolation=name))
    np.testing.assert_allclose(images, expected, atol=LEVEL, rtol=0)
    np.testing.assert_array_equal(drained(stream_of(interpolation=name, channels="BGR"))[0], images[:, :, ::-1])


def letterboxed(picture, size):
    ratio = min(Fraction(wanted, length) for wanted, length in zip(size, picture.shape, strict=False))
    height, width = (max(int(length * ratio), 1) for length in picture.shape[:2])
    top, left, canvas = (size[0] - height) // 2, (size[1] - width) // 2, np.full((*size, 3), 128)
    canvas[top : top + height, left : left + width] = cv2.resize(picture, (width, height), None, 0, 0, cv2.INTER_CUBIC)
    return canvas


def test_t3_the_letterbox_keeps_each_images_aspect():
    expected = [[planes(letterboxed(picture, DIM[2:]))] for picture in PICTURES]
    np.testing.assert_allclose(drained(stream_of(letterbox=True))[0], expected, atol=LEVEL, rtol=0)


@given(st.tuples(*[st.integers(1, 99)] * 2), st.tuples(*[st.integers(1, 64)] * 2))
@example((49, 49), (1, 2))
def test_the_floored_letterbox_at_any_size(stored, size):
    picture = np.full((*stored, 3), 9, np.uint8)
    found = pf.Recipe(pf.Letterbox(size, 128, "bicubic", rounding="floor"), layout="HWC")(picture)
    np.testing.assert_allclose(found, letterboxed(picture, size), atol=0.01)


@pytest.mark.parametrize(
    ("batch_size", "max_batches", "labels"),
    [(1, 1, [[0]]), (2, 2, [[0, 1], [2, 3]]), (4, 9, [[0, 1, 2, 3], [4, 5, 6, 7]])],
)
def test_t1_t2_it_delivers_the_limit_or_every_full_batch(batch_size, max_batches, labels):
    stream = stream_of(batch_size, max_batches)
    assert drained(stream)[1] == labels and stream.get_batches_read() == len(labels) and not stream.next()


def test_skip_and_reset():
    stream, (whole, _) = stream_of(2, 2), drained(stream_of(2))
    assert (stream.get_dims(), stream.get_batch_size(), stream.get_batch().shape) == (DIM, 2, (2, *DIM[1:]))
    assert not stream.get_batch().any() and stream.get_labels().tolist() == [0, 0]
    Path("image 2.png").write_bytes(b"never decoded")
    assert stream.next()
    stream.skip(2)
    images, labels = drained(stream)
    np.testing.assert_array_equal(images, whole[3:4], strict=True)
    assert (labels, stream.get_batches_read()) == ([[6, 7]], 2)
    stream.reset(4)
    assert (stream.get_batches_read(), drained(stream)[1]) == (0, [[8, 9]])
    stream.reset(99)
    assert not stream.next()


def test_t5_t6_labels():
    for name, text in enumerate([b"", b"7 0.5 0.5 0.1 0.1", b"\xef\xbb\xbf\r\n3\t0.5\r\n", b"cat 0.5"]):
        Path(f"{name}.txt").write_bytes(text)
    Path("4.txt").unlink()
    assert drained(stream_of(3, 1))[1] == [[-1, 7, 3]]
    assert drained(BatchStream(DIM, 2, 1, "images.txt"))[1] == [[-1, -1]]
    for first, message in [(3, r"3\.txt starts with 'cat"), (4, r"4\.txt cannot be read")]:
        (stream := stream_of()).reset(first)
        with pytest.raises(pf.DataError, match=message):
            stream.next()


def test_t8_lists_as_people_save_them():
    expected, folder = drained(stream_of(2)), Path(*["long" * 50] * 3)
    folder.mkdir(parents=True)
    Path("image 1.png").rename(folder / "image 1.png")
    text = Path("images.txt").read_text().replace("image 1", f"{folder}/image 1")
    Path("images.txt").write_text(text.replace("\n", " \n\n"), "utf-8-sig", newline="\r\n")
    np.testing.assert_equal(drained(stream_of(2)), expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels.txt", b"0.txt\n", "10 images and labels.txt names 1 label file"),
        ("images.txt", "a.png".encode("utf-16"), "not UTF-8"),
        ("images.txt", b"gone.png\n" * 10, "starts with 'gone.png', which is no file"),
    ],
)
def test_bad_lists(name, text, message):
    Path(name).write_bytes(text)
    with pytest.raises(pf.DataError, match=message):
        stream_of()


def test_bad_arguments():
    with pytest.raises(pf.DataError, match="10 images, too few for a batch of 11"):
        stream_of(11)
    with pytest.raises(ValueError, match=r"\(n, C, H, W\)"):
        stream_of(dim=(1, 20, 33, 3))
    with pytest.raises(ValueError, match="no full batch left"):
        Int8EntropyCalibrator(stream_of(4), 2)


@pytest.mark.parametrize(("batch_size", "bad"), [(1, 0), (1, 4), (1, 9), (2, 5), (10, 3)])
def test_a_bad_image_stops_its_own_batch_each_time(batch_size, bad):
    Path(f"image {bad}.png").write_bytes(b"no image")
    stream = stream_of(batch_size)
    assert all(stream.next() for _ in range(bad // batch_size))
    for _ in range(2):
        with pytest.raises(pf.DecodeError, match=rf"image {bad}\.png .* take it out of images\.txt"):
            stream.next()


def test_t9_dim_decides_the_channels_but_not_the_batch():
    colour, grey, alpha = (drained(stream_of(dim=(4, count, 48, 64)))[0] for count in (3, 1, 4))
    assert colour.shape == (10, 1, 3, 48, 64)
    np.testing.assert_allclose(grey[0, 0, 0], cv2.cvtColor(PICTURES[0], cv2.COLOR_RGB2GRAY) / 255, atol=LEVEL)
    np.testing.assert_allclose(alpha[0, 0], [*colour[0, 0], np.ones((48, 64))], atol=1e-6)


def test_t7_t10_the_calibrator_copies_whole_batches_from_the_first(monkeypatch):
    trt, stream = TensorRT(monkeypatch), stream_of(3)
    expected = drained(stream_of(3))[0].reshape(3, -1)
    assert stream.next()
    calibrator = Int8EntropyCalibrator(stream)
    assert isinstance(calibrator, trt.IInt8EntropyCalibrator) and calibrator.get_batch_size() == 3
    np.testing.assert_array_equal(trt.build(calibrator, "data"), expected)
    np.testing.assert_array_equal(trt.build(Int8EntropyCalibrator(stream, 1, None, "x"), "x"), expected[1:])
    assert drained(stream)[1] == [[3, 4, 5], [6, 7, 8]]


def test_the_calibrators_table(monkeypatch):
    trt = TensorRT(monkeypatch)

    def calibrates(read_cache=True, **options):
        stream = stream_of(**options)
        return bool(trt.build(Int8EntropyCalibrator(stream, 0, "a.table", "data", read_cache, model="0.txt"), "data"))

    Path("a.table").touch()
    assert calibrates() and Path("a.table").read_bytes() == TABLE
    assert not calibrates()
    assert calibrates(read_cache=False)
    Path("0.txt").write_text("1")
    assert calibrates() and calibrates(letterbox=True)


def test_without_tensorrt_the_table_is_still_kept(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    Int8EntropyCalibrator(stream_of(), 0, "a.table").write_calibration_cache(b"any bytes")
    assert Int8EntropyCalibrator(stream_of(), 0, "a.table").read_calibration_cache() == b"any bytes"
