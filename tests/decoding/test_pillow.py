"""Formats, modes, orientation and transparency, against the ordinary Pillow."""

import io
import json
from dataclasses import asdict

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import SAMPLES, encode, needs_shared, texture

from pixfeed.decoding.options import DecodeOptions
from pixfeed.decoding.pillow import decode_with_pillow, picture_of
from pixfeed.errors import DecodeError

DEFAULT = DecodeOptions()
TURNS = dict(zip(range(2, 9), (0, 3, 1, 5, 4, 6, 2), strict=True))  # orientation: Image.Transpose


def decode(data, alpha=False, **options):
    return decode_with_pillow(data, DecodeOptions(**options), alpha=alpha)


def upright(picture):
    pixels = picture.pixels
    assert pixels.dtype == np.uint8
    image = Image.fromarray(np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels)
    return np.asarray(image if picture.orientation == 1 else image.transpose(TURNS[picture.orientation]))


def by_pillow(data, mode="RGB"):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA").convert(mode))


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    tags[271] = "a camera maker"
    return tags.tobytes()


def in_mode(mode, height=19, width=27):
    rgba = Image.fromarray(texture(height, width, 4))
    return rgba.convert(mode) if "A" in mode else rgba.convert("RGB").convert(mode)


def on_background(rgba, background):
    opacity = rgba[..., 3:] / 255
    return np.rint(rgba[..., :3] * opacity + np.array(background) * (1 - opacity))


MODES = {
    "JPEG": "L RGB CMYK",
    "PNG": "1 L LA P RGB RGBA",
    "WEBP": "RGB RGBA",
    "TIFF": "1 L LA P PA RGB RGBA CMYK",
    "BMP": "1 L P RGB RGBA",
    "GIF": "L P",
    "AVIF": "RGB RGBA",
    "JPEG2000": "L LA RGB RGBA",
    "PPM": "1 L RGB",
    "QOI": "RGB RGBA",
    "TGA": "1 L LA P RGB RGBA",
}
KINDS = [(format, mode) for format, modes in MODES.items() for mode in modes.split()]


@pytest.mark.parametrize(("format", "mode"), KINDS)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(height=st.integers(1, 40), width=st.integers(1, 40))
def test_every_format_and_mode_equals_pillow(format, mode, height, width):
    data = saved(in_mode(mode, height, width), format)
    opened = Image.open(io.BytesIO(data))
    for picture in decode(data), decode(memoryview(data)), picture_of(opened, DEFAULT):
        assert picture.pixels.shape == (height, width, 1 if opened.mode in ("1", "L", "LA") else 3)
        np.testing.assert_array_equal(upright(picture), by_pillow(data))
    with_alpha = by_pillow(data, "RGBA" if opened.has_transparency_data else "RGB")
    np.testing.assert_array_equal(upright(decode(data, alpha=True)), with_alpha)


@pytest.mark.parametrize("mode", ["YCbCr", "HSV", "LAB", "RGBX", "RGBa", "La"])
def test_modes_that_few_files_have(mode):
    image = in_mode(mode[:-1] + "A").convert(mode) if mode.endswith("a") else in_mode("RGB").convert(mode)
    expected = (image.convert(mode.upper()) if mode.endswith("a") else image).convert("RGB")
    np.testing.assert_array_equal(upright(picture_of(image, DEFAULT)), expected)


def test_lab_tiff_becomes_srgb():
    image = in_mode("RGB").convert("LAB")
    np.testing.assert_array_equal(decode(saved(image, "TIFF")).pixels, image.convert("RGB"))


def test_light_cmyk_stays_light():
    pixels = decode(saved(Image.new("CMYK", (16, 16), (10, 20, 30, 0)), "JPEG", quality=100)).pixels
    np.testing.assert_allclose(pixels, np.broadcast_to((245, 235, 225), (16, 16, 3)), atol=1)


def test_png_in_many_chunks():
    pixels = texture(200, 300)
    data = cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
    assert data.count(b"IDAT") > 5
    np.testing.assert_array_equal(decode(data).pixels, pixels)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "MPO", "AVIF"])
def test_first_frame(format):
    first, *others = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue", "green"))
    pixels = decode(saved(first, format, save_all=True, append_images=others)).pixels
    np.testing.assert_allclose(pixels, first, atol=3)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "TIFF tiff_lzw"])
def test_orientation(format, orientation):
    format, *compression = format.split()
    options = {"compression": compression[0]} if compression else {}
    data = encode(texture(18, 26), format, exif=exif(orientation), **options)
    assert by_pillow(data).shape[0] == (26 if orientation > 4 else 18)
    np.testing.assert_array_equal(upright(decode(data)), by_pillow(data))
    np.testing.assert_array_equal(upright(picture_of(Image.open(io.BytesIO(data)), DEFAULT)), by_pillow(data))
    np.testing.assert_array_equal(upright(decode(data, exif=False)), by_pillow(encode(texture(18, 26), format)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_is_turned_once(orientation):
    stored = texture(64, 80)
    buffer = io.BytesIO()
    lossless = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
    pillow_heif.encode("RGB", (80, 64), stored.tobytes(), buffer, exif=exif(orientation), **lossless)
    expected = by_pillow(encode(stored, "PNG", exif=exif(orientation)))
    np.testing.assert_array_equal(upright(decode(buffer.getvalue())), expected)
    np.testing.assert_array_equal(upright(decode(buffer.getvalue(), exif=False)), stored)


@pytest.mark.parametrize(("mode", "channels"), [("L", 1), ("RGBA", 4), ("RGB;16", 3), ("I;16", 1), ("RGBA;16", 4)])
def test_kinds_of_heic(mode, channels):
    levels = texture(65, 81, channels)
    samples = levels.astype("<u2") * 257 if "16" in mode else levels
    buffer = io.BytesIO()
    pillow_heif.encode(mode, (81, 65), samples.tobytes(), buffer, quality=-1, chroma=444)
    np.testing.assert_allclose(decode(buffer.getvalue(), alpha=True).pixels, levels, atol=2)


def test_orientation_in_xmp():
    data = encode(texture(18, 26), xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert decode(data).orientation == 6
    np.testing.assert_array_equal(upright(decode(data)), by_pillow(data))


@pytest.mark.parametrize("orientation", [0, 9, 65535])
def test_invalid_orientation_is_none(orientation):
    assert decode(encode(texture(8, 8), exif=exif(orientation))).orientation == 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_damaged_exif_never_fails_an_image(format):
    data = encode(texture(18, 26), format, exif=exif(6))
    expected = decode(data).pixels
    for place in range(data.index(b"MM\0*"), data.index(b"camera")):
        for value in 0x00, 0xFF:
            damaged = data[:place] + bytes([value]) + data[place + 1 :]
            np.testing.assert_array_equal(decode(damaged).pixels, expected)


def test_png_with_megabytes_of_metadata():
    pixels = texture(8, 8)
    np.testing.assert_array_equal(decode(encode(pixels, "PNG", icc_profile=bytes(3 << 20))).pixels, pixels)


def transparent_files():
    palette, grey, rgb = in_mode("P"), in_mode("L"), in_mode("RGB")
    return {
        "RGBA": saved(in_mode("RGBA"), "PNG"),
        "LA": saved(in_mode("LA"), "PNG"),
        "palette alphas": saved(palette, "PNG", transparency=bytes(range(256))),
        "palette index": saved(palette, "PNG", transparency=palette.getpixel((0, 0))),
        "GIF": saved(palette, "GIF", transparency=palette.getpixel((0, 0))),
        "grey key": saved(grey, "PNG", transparency=grey.getpixel((0, 0))),
        "colour key": saved(rgb, "PNG", transparency=rgb.getpixel((0, 0))),
        "1-bit key": saved(in_mode("1"), "PNG", transparency=0),
    }


@pytest.mark.parametrize("kind", transparent_files())
def test_transparency(kind):
    data = transparent_files()[kind]
    rgba = by_pillow(data, "RGBA")
    assert rgba[..., 3].min() < 255
    np.testing.assert_array_equal(upright(decode(data)), rgba[..., :3])
    np.testing.assert_array_equal(decode(data, alpha=True).pixels, rgba)
    for background in 255, (200, 30, 0):
        for alpha in False, True:
            flat = decode(data, alpha, background=background)
            np.testing.assert_array_equal(upright(flat), on_background(rgba, background))


def test_grey_on_grey_stays_one_channel():
    assert decode(transparent_files()["LA"], background=90).pixels.shape[2] == 1


@pytest.mark.parametrize("kind", transparent_files())
def test_the_callers_image_is_neither_changed_nor_shared(kind):
    image = Image.open(io.BytesIO(transparent_files()[kind]))
    image.load()

    def state():
        return image.mode, image.tobytes(), dict(image.info), image.getpalette("RGBA")

    before = state()
    for options, alpha in (DEFAULT, False), (DEFAULT, True), (DecodeOptions(background=7), False):
        picture_of(image, options, alpha=alpha).pixels[:] = 1
        assert state() == before


def test_unusable_images_of_the_callers():
    with pytest.raises(DecodeError, match=r"^is empty"):
        picture_of(Image.new("RGB", (0, 4)), DEFAULT)
    with pytest.raises(DecodeError, match="truncated"):
        picture_of(Image.open(io.BytesIO(encode(texture(64, 64))[:900])), DEFAULT)


def test_options_are_normalised():
    options = DecodeOptions(np.False_, np.uint8(9), np.array([0, 4095]))
    assert options == DecodeOptions(False, (9, 9, 9), (0.0, 4095.0))
    assert hash(DecodeOptions(**json.loads(json.dumps(asdict(options))))) == hash(options)


@pytest.mark.parametrize(
    ("name", "error", "values"),
    [
        ("exif", TypeError, ["no", None, 1]),
        ("background", TypeError, ["white", True, (1, 2, None)]),
        ("background", ValueError, [256, -1, 0.5, (1, 2), (1, 2, 3, 4), (), float("nan")]),
        ("value_range", TypeError, ["01", (0, None)]),
        ("value_range", ValueError, [4095, (5, 5), (9, 1), (0, float("inf")), (float("nan"), 1), (1, 2, 3)]),
    ],
)
def test_bad_options(name, error, values):
    for value in values:
        with pytest.raises(error, match=f"^{name} must"):
            DecodeOptions(**{name: value})


@needs_shared
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("formats/*/*")), ids=lambda path: path.name)
def test_public_samples(path):
    data = path.read_bytes()
    if path.name in ("monkey12.jpg", "truncated_jpeg.jpg"):
        with pytest.raises(DecodeError, match="12-bit" if "12" in path.name else "^is cut short"):
            decode(data)
    elif Image.open(io.BytesIO(data)).mode == "I;16":  # Pillow's conversion would clip
        np.testing.assert_array_equal(upright(decode(data)), cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))
    else:
        rgba = by_pillow(data, "RGBA")
        np.testing.assert_array_equal(upright(decode(data)), rgba[..., :3])
        if path.name == "tbbn2c16.png":  # Pillow compares the transparent colour at 8 bits
            rgba = np.dstack([rgba[..., :3], cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., 3] // 257])
        if rgba[..., 3].min() < 255:
            flat = decode(data, background=(0, 99, 255))
            np.testing.assert_array_equal(upright(flat), on_background(rgba, (0, 99, 255)))


@needs_shared
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("formats/png*/*16*.png")), ids=lambda path: path.name)
def test_windows_on_public_16_bit_samples(path):
    stored = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH).astype(int)
    picture = decode(path.read_bytes(), value_range=(30000, 30000 + 255 * 3))
    np.testing.assert_array_equal(upright(picture), np.clip(np.rint((stored - 30000) / 3), 0, 255))
