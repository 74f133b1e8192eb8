"""Bad files, and independence from the settings of the program's own Pillow."""

import gc
import io
import random
import struct
import subprocess
import sys
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile
from support import encode, texture

from pixfeed.decoding.options import DecodeOptions
from pixfeed.decoding.pillow import decode_with_pillow
from pixfeed.errors import DecodeError

FORMATS = {
    "JPEG": {},
    "JPEG progressive": {"progressive": True},
    "PNG": {},
    "WEBP": {},
    "TIFF": {},
    "TIFF compressed": {"compression": "tiff_lzw"},
    "BMP": {},
    "GIF": {},
    "AVIF": {},
    "HEIC": {},
    "JPEG2000": {},
    "PPM": {},
    "QOI": {},
    "TGA": {"rle": True},
}


def decode(data):
    return decode_with_pillow(data, DecodeOptions()).pixels


@cache
def example(kind):
    pixels = texture(40, 56)
    if kind != "HEIC":
        return encode(pixels, kind.split()[0], **FORMATS[kind])
    buffer = io.BytesIO()
    pillow_heif.encode("RGB", (56, 40), pixels.tobytes(), buffer)
    return buffer.getvalue()


def outcome(data):
    try:
        return decode(data).tobytes()
    except DecodeError as error:
        assert str(error).startswith(("is ", "has ")) and "\n" not in str(error)
        return None


def test_empty():
    with pytest.raises(DecodeError, match=r"^is empty$"):
        decode(b"")


@pytest.mark.parametrize("data", [b"<html>404</html>", encode(texture(8, 8), "EPS"), encode(texture(8, 8), "PCX")])
def test_other_formats_reach_no_plugin(data):
    with pytest.raises(DecodeError, match=r"^is no image in a format that pixfeed reads \(JPEG, PNG"):
        decode(data)


def test_a_header_without_pixel_data_is_no_black_picture():
    jpeg, png = example("JPEG"), example("PNG")
    for data in jpeg[: jpeg.index(b"\xff\xda")], png[:33] + png[-12:]:
        with pytest.raises(DecodeError, match="cut short"):
            decode(data)


@pytest.mark.parametrize("tolerant", [False, True])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_is_an_error(kind, tolerant, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", tolerant)
    data = example(kind)
    with pytest.raises(DecodeError, match="cut short"):
        decode(data[: len(data) * 6 // 10])
    whole = outcome(data)
    for end in [*range(0, len(data), 97), *range(len(data) - 24, len(data))]:
        assert outcome(data[:end]) in (None, whole)  # only what follows the last pixel may be missing
    assert ImageFile.LOAD_TRUNCATED_IMAGES is tolerant


@pytest.mark.parametrize("kind", FORMATS)
def test_a_mutated_file_gives_one_result_whatever_pillows_settings(kind, monkeypatch):
    rng = random.Random(kind)
    for _ in range(40):
        data = bytearray(example(kind))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(rng.choice([200, len(data)]))] ^= 1 << rng.randrange(8)
        strict = outcome(bytes(data))
        with monkeypatch.context() as patch:
            patch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
            assert outcome(bytes(data)) == strict


def png_claiming(width, height):
    data = example("PNG")
    header = b"IHDR" + struct.pack(">2I", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def test_too_many_pixels_are_refused_from_the_header():
    jpeg, gif, bmp = example("JPEG"), example("GIF"), example("BMP")
    size = jpeg.index(b"\xff\xc0") + 5
    for data in (
        png_claiming(30000, 20000),
        jpeg[:size] + struct.pack(">2H", 20000, 30000) + jpeg[size + 4 :],
        gif[:6] + struct.pack("<2H", 30000, 20000) + gif[10:],
        bmp[:18] + struct.pack("<2I", 30000, 20000) + bmp[26:],
        b"P5 30000 20000 255 ",
    ):
        with pytest.raises(DecodeError, match=r"^has 30,000 x 20,000 pixels, above the limit of 250,000,000$"):
            decode(data)


def test_pillows_default_limit_does_not_apply():
    jpeg = example("JPEG")
    size = jpeg.index(b"\xff\xc0") + 5
    with pytest.raises(DecodeError, match=r"^is cut short"):
        decode(jpeg[:size] + struct.pack(">2H", 12000, 20000) + jpeg[size + 4 : -100])


@pytest.mark.parametrize("kind", FORMATS)
def test_the_programs_pixel_limit_does_not_apply(kind, monkeypatch):
    data = example(kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode(data).shape == (40, 56, 3)


def test_the_programs_pillow_is_left_as_it_was(tmp_path):
    for kind in FORMATS:
        (tmp_path / kind).write_bytes(example(kind))
    script = """
import pathlib, warnings
from PIL import AvifImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin
Image.init()
def state():
    owners = Image, ImageFile, AvifImagePlugin, PngImagePlugin, PngImagePlugin.PngStream, JpegImagePlugin.JpegImageFile
    return [dict(vars(owner)) for owner in owners], dict(Image.OPEN)
before = state()
from pixfeed.decoding.pillow import DecodeOptions, decode_with_pillow
for path in pathlib.Path().iterdir():
    decode_with_pillow(path.read_bytes(), DecodeOptions())
assert state() == before
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], cwd=tmp_path, check=True)


def test_heic_without_its_extra(monkeypatch):
    data = example("HEIC")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImportError, match=r'pip install "pixfeed\[heic\]"'):
        decode(data)


def test_threads_give_the_same_pixels():
    files = [example(kind) for kind in FORMATS] * 8
    with ThreadPoolExecutor(8) as pool:
        for data, pixels in zip(files, pool.map(decode, files), strict=True):
            np.testing.assert_array_equal(pixels, decode(data))


@pytest.mark.parametrize("kind", FORMATS)
def test_pixels_are_freed_without_the_garbage_collector(kind):
    gc.disable()
    try:
        memory = weakref.ref(decode(example(kind)).base)
        assert memory() is None
    finally:
        gc.enable()
