import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernels.driving import pillow_decode, plain
from PIL import Image, ImageOps
from support import encode, texture

import pixfeed as pf

PIXELS = texture(60, 90)
TRAINING = pf.Recipe(pf.RandomResizedCrop(32), pf.RandomHorizontalFlip(), pf.Normalize(0.5, 0.25))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_every_form_of_an_image_gives_the_same(tmp_path, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(PIXELS, format, exif=exif)
    (path := tmp_path / "ä photo").write_bytes(data)
    expected = TRAINING(pillow_decode(data), seed=4)
    with Image.open(path) as lazy, Image.open(path) as other:
        turned = ImageOps.exif_transpose(other)
        for image in (path, str(path), data, bytearray(data), memoryview(data), io.BytesIO(data), lazy, turned):
            np.testing.assert_array_equal(TRAINING(image, seed=4), expected, repr(image)[:80])


def test_arrays_with_any_strides_are_read_and_left_alone():
    unaligned = np.zeros(4 * PIXELS.size + 1, np.uint8)[1:].view(np.float32).reshape(PIXELS.shape)
    unaligned[:] = PIXELS
    views = [PIXELS[::-1, ::-2, ::-1], np.asfortranarray(PIXELS), np.broadcast_to(PIXELS[:1], (7, 90, 3)), unaligned]
    for view in views:
        result = plain()(view)
        np.testing.assert_array_equal(result, view)
        assert not np.shares_memory(result, view)


def test_a_seed_fixes_the_draws_and_none_does_not():
    assert len({TRAINING(PIXELS, seed=7).tobytes() for _ in range(5)}) == 1
    assert len({TRAINING(PIXELS, seed=seed).tobytes() for seed in (0, 1, 2, 2**64 - 1)}) == 4
    assert len({TRAINING(PIXELS).tobytes() for _ in range(10)}) > 5


def test_a_seed_gives_what_a_loader_does_to_its_first_sample():
    with pf.Loader(pf.open(PIXELS[None]), TRAINING, 1, seed=5) as loader:
        np.testing.assert_array_equal(next(iter(loader)).images[0], TRAINING(PIXELS, seed=5))


def test_threads_share_a_recipe():
    files = [encode(texture(100 + 9 * i, 200, seed=i), optimize=True) for i in range(8)] * 40
    expected = [TRAINING(data, seed) for seed, data in enumerate(files)]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(TRAINING, files, range(len(files)))), expected)


@pytest.mark.parametrize(
    ("image", "kind", "words"),
    [
        (None, TypeError, "path, bytes, an array or a Pillow image"),
        (["a.jpg", "b.jpg"], TypeError, "use a Loader"),
        (PIXELS[None], ValueError, "use a Loader"),
        (PIXELS[:0], ValueError, "shape"),
        (PIXELS / 255, ValueError, "float32"),
        (PIXELS.transpose(2, 0, 1), ValueError, "transpose"),
        ("a\0.jpg", ValueError, "zero byte"),
        (b"", pf.DataError, "is empty"),
        (b"<html>", pf.DataError, "The image"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_image(image, kind, words):
    with pytest.raises(kind, match=words):
        TRAINING(image)


def test_paths_that_hold_no_image_are_named(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "folder.jpg").mkdir()
    for name, words in (("empty", "is empty"), ("folder", "is a folder"), ("absent", "does not exist")):
        with pytest.raises(pf.DataError, match=rf"{name}\.jpg {words}"):
            pf.decode(tmp_path / f"{name}.jpg")


def test_decode_takes_only_files():
    with pytest.raises(TypeError, match="path or bytes"):
        pf.decode(PIXELS.astype(np.float32) / 255)


def test_a_huge_jpeg_is_refused_from_its_header():
    data = bytearray(encode(PIXELS))
    at = data.index(b"\xff\xc0") + 5
    data[at : at + 4] = (60_000).to_bytes(2) * 2
    with pytest.raises(pf.DataError, match="above the limit of 250,000,000"):
        TRAINING(data)


@pytest.mark.parametrize(
    "recipe",
    [
        pf.Recipe(dtype="uint8", layout="HWC", exif=False),
        pf.Recipe(pf.Resize(40), pf.CenterCrop(45), pf.Normalize((0.1, 0.2, 0.3), 0.5), channels="BGR"),
        pf.Recipe(pf.Letterbox(50), pf.RandomVerticalFlip(1), dtype="float16", channels="gray"),
        pf.Recipe(pf.Resize((20, 30)), pf.Normalize(texture(20, 30).transpose(2, 0, 1), scale=1), channels="RGB"),
        pf.Recipe(pf.RandomSolarize(100, 1), pf.Resize(30), channels="RGBA"),
        pf.Recipe(pf.RandomResizedCrop(32), pf.RandomGain(0.3, 0.1)),
        TRAINING,
    ],
    ids=repr,
)
def test_the_short_way_for_one_jpeg_gives_what_the_long_one_does(tmp_path, recipe):
    for height, width, orientation in [(60, 90, 1), (60, 90, 6), (90, 60, 1), (90, 60, 8), (60, 90, 3)] * 2:
        exif = Image.Exif()
        exif[0x0112] = orientation
        (path := tmp_path / "photo.jpg").write_bytes(data := encode(texture(height, width), exif=exif))
        expected = recipe(io.BytesIO(data), seed=height)  # A stream always takes the long way.
        for result in recipe(path, seed=height), recipe(data, seed=height):
            np.testing.assert_array_equal(result, expected, strict=True)
