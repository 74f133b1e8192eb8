"""Samples deeper than 8 bits, and `value_range`."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import encode, texture

from pixfeed.decoding.options import DecodeOptions
from pixfeed.decoding.pillow import decode_with_pillow, picture_of
from pixfeed.errors import DecodeError


def decode(data, alpha=False, **options):
    return decode_with_pillow(data, DecodeOptions(**options), alpha=alpha).pixels


def noise(channels, low=0, high=65536, dtype=np.uint16):
    return np.random.default_rng(0).integers(low, high, (21, 34, channels)).astype(dtype)


def assert_window(pixels, stored, low, high):
    exact = np.clip((stored.astype(float) - low) * 255 / (high - low), 0, 255)
    np.testing.assert_allclose(pixels, exact, rtol=0, atol=0.5001)


def png16(samples, key=None):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width, channels = samples.shape
    header = struct.pack(">2I5B", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    keyed = b"" if key is None else chunk(b"tRNS", key.astype(">u2").tobytes())
    chunks = chunk(b"IHDR", header) + keyed + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def tiff(samples, **options):
    buffer = io.BytesIO()
    options.setdefault("photometric", "minisblack" if samples.shape[2] == 1 else "rgb")
    if options.get("planarconfig") == "separate":
        samples = samples.transpose(2, 0, 1)
    tifffile.imwrite(buffer, samples.squeeze(), **options)
    return buffer.getvalue()


def pnm(samples, maximum):
    height, width, channels = samples.shape
    header = b"P%d %d %d %d\n" % (5 if channels == 1 else 6, width, height, maximum)
    return header + samples.astype(">u2" if maximum > 255 else "u1").tobytes()


def test_mid_grey_is_half():
    assert (decode(png16(np.full((4, 4, 1), 32768))) == 128).all()


WRITERS = {
    "PNG": png16,
    "TIFF": tiff,
    "big-endian TIFF": lambda samples: tiff(samples, byteorder=">", rowsperstrip=5),
    "compressed TIFF": lambda samples: tiff(samples, compression="zlib", predictor=True),
    "compressed big-endian TIFF": lambda samples: tiff(samples, compression="zlib", byteorder=">"),
    "tiled TIFF": lambda samples: tiff(samples, tile=(16, 16)),
}


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(low=st.integers(-1000, 4000), width=st.integers(1, 5000))
def test_16_bits(writer, channels, low, width):
    samples = noise(channels)
    np.testing.assert_array_equal(decode(WRITERS[writer](samples), alpha=True), samples >> 8)
    samples >>= 4
    pixels = decode(WRITERS[writer](samples), value_range=(low, low + width))
    assert_window(pixels, samples[..., :3], low, low + width)


def test_16_bit_grey_with_alpha():
    samples = noise(2)
    np.testing.assert_array_equal(decode(png16(samples)), samples[..., :1] >> 8)
    rgba = decode(png16(samples), alpha=True, value_range=(100, 9000))
    assert_window(rgba[..., :3], samples[..., [0, 0, 0]], 100, 9000)
    np.testing.assert_array_equal(rgba[..., 3], samples[..., 1] >> 8)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_transparent_value_is_matched_in_all_16_bits(channels):
    samples = noise(channels)
    samples[0, 1] = samples[0, 0] ^ 1
    opacity = decode(png16(samples, key=samples[0, 0]), alpha=True)[..., 3]
    np.testing.assert_array_equal(opacity, 255 * (samples != samples[0, 0]).any(axis=2))


def test_colour_in_planes():
    samples = noise(3, high=4096)
    assert_window(decode(tiff(samples, planarconfig="separate"), value_range=(0, 4095)), samples, 0, 4095)


@pytest.mark.parametrize(
    "data",
    [
        tiff(noise(3), planarconfig="separate", compression="zlib"),
        tiff(noise(4), photometric="separated"),
        tiff(noise(4), extrasamples=["assocalpha"]),
        b"P2 1 1 4095 2000\n",
        cv2.imencode(".jp2", np.tile(noise(3), (4, 2, 1)))[1].tobytes(),
    ],
    ids=["compressed planes", "CMYK", "premultiplied", "text", "JPEG 2000 colour"],
)
def test_a_window_is_refused_where_the_stored_values_are_out_of_reach(data):
    assert decode(data).any()
    with pytest.raises(DecodeError, match="value_range cannot be applied"):
        decode(data, value_range=(0, 200))


def test_a_window_on_8_bits():
    pixels = texture(9, 9)
    assert_window(decode(encode(pixels, "PNG"), value_range=(16, 235)), pixels, 16, 235)
    with pytest.raises(DecodeError, match=r"8-bit samples .* value_range=\(0, 4095\)"):
        decode(encode(pixels, "PNG"), value_range=(0, 4095))


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib", "byteorder": ">"}])
@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "u4"])
def test_signed_and_32_bit_integers(dtype, options):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    samples = noise(1, low, high, dtype)
    data = tiff(samples, **options)
    assert_window(decode(data, value_range=(low / 2, high)), samples, low / 2, high)
    if samples.itemsize < 4:
        assert_window(decode(data), samples, low, high)
    else:
        with pytest.raises(DecodeError, match=r"32-bit integer samples from .* needs value_range"):
            decode(data)


def test_floats():
    samples = noise(1, dtype=np.float32) / 65535
    assert_window(decode(tiff(samples)), samples, 0, 1)
    assert_window(decode(encode(samples, "PPM")), samples, 0, 1)
    assert_window(decode(tiff(samples * 90), value_range=(-3, 70)), samples * 90, -3, 70)
    with pytest.raises(DecodeError, match=r"32-bit float samples from .* needs value_range"):
        decode(tiff(samples * 90))
    odd = tiff(np.array([[np.nan, -np.inf], [np.inf, 0.2]], np.float32)[..., None])
    assert decode(odd, value_range=(0, 1)).ravel().tolist() == [0, 0, 255, 51]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero(dtype):
    samples = noise(1, high=np.iinfo(dtype).max, dtype=dtype)
    expected = 255 - (samples >> 8 * (samples.itemsize - 1))
    np.testing.assert_array_equal(decode(tiff(samples, photometric="miniswhite")), expected)


def test_packed_12_bit_tiff():
    data = bytearray(tiff(np.zeros((2, 2, 1), np.uint16), byteorder="<"))
    page = tifffile.TiffFile(io.BytesIO(data)).pages[0]
    data[page.tags["BitsPerSample"].valueoffset] = 12
    data[page.dataoffsets[0] : page.dataoffsets[0] + 6] = bytes.fromhex("000 fff 800 0ff".replace(" ", ""))
    assert decode(bytes(data)).ravel().tolist() == [0, 255, 128, 16]
    assert decode(bytes(data), value_range=(0, 255)).ravel().tolist() == [0, 255, 255, 255]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("maximum", [15, 1023, 65535])
def test_pnm_with_any_maximum(maximum, channels):
    samples = noise(channels, high=maximum + 1)
    data = pnm(samples, maximum)
    np.testing.assert_allclose(decode(data), samples / maximum * 255, atol=1)
    np.testing.assert_allclose(picture_of(Image.open(io.BytesIO(data)), DecodeOptions()).pixels, decode(data), atol=1)
    assert_window(decode(data, value_range=(2, maximum / 2)), samples, 2, maximum / 2)
    with pytest.raises(DecodeError, match=r"^is cut short"):
        decode(data[:-1])


@pytest.mark.parametrize(("depth", "low"), [(11, 0), (0x80 | 11, -2048)], ids=["unsigned", "signed"])
def test_12_bit_jpeg_2000(depth, low):
    # Samples are coded around the middle of their range, so another depth in the header only moves them.
    centred = noise(1, -2048, 2048, np.int32)
    data = bytearray(encode((centred + 32768).astype(np.uint16), "JPEG2000", no_jp2=True))
    data[42] = depth
    np.testing.assert_array_equal(decode(bytes(data)), (centred + 2048) >> 4)
    assert_window(decode(bytes(data), value_range=(-100, 900)), centred + 2048 + low, -100, 900)
