"""Files and resizes that are known to trip other loaders, through `pf.decode` and a loader."""

import io

import cv2
import numpy as np
import pytest
from kernels.driving import gap, pillow_decode, plain
from PIL import Image
from support import SAMPLES, encode, needs_shared, texture

import pixfeed as pf

PIXELS = texture(48, 64)
PHOTO = encode(PIXELS)


def saved(image, format, **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def among_photos(folder, data, recipe=None, name="1.jpg"):
    """What a loader makes of a file between two ordinary ones."""
    for file, content in (("0.jpg", PHOTO), (name, data), ("2.jpg", PHOTO)):
        (folder / file).write_bytes(content)
    recipe = recipe or plain(pf.Resize((48, 64)))
    ((images, _),) = pf.Loader(pf.open(folder), recipe, 3)
    np.testing.assert_array_equal(images[::2], [recipe(PHOTO)] * 2)
    return images[1]


def test_cmyk(tmp_path):
    data = saved(Image.fromarray(PIXELS).convert("CMYK"), "JPEG", quality=95)
    result = among_photos(tmp_path, data)
    np.testing.assert_array_equal(result, pillow_decode(data))
    assert gap(result, PIXELS).mean() < 3


def test_light_ycck_stays_light(tmp_path):
    # Pillow stores ink inverted, so these are the planes Y = 20, Cb = Cr = 128 and no black.
    data = bytearray(saved(Image.new("CMYK", (64, 48), (235, 127, 127, 0)), "JPEG"))
    data[data.index(b"Adobe") + 11] = 2
    result = among_photos(tmp_path, data)
    np.testing.assert_array_equal(result, pillow_decode(data))
    assert result.min() > 225


def test_a_png_named_jpeg(tmp_path):
    np.testing.assert_array_equal(among_photos(tmp_path, encode(PIXELS, "PNG"), name="1.JPEG"), PIXELS)


@pytest.mark.parametrize("steps", [[pf.Resize((8, 8))], [pf.CenterCrop((1, 64))]], ids=["whole", "above the cut"])
def test_a_truncated_jpeg_is_named_or_skipped_and_left_alone(tmp_path, steps):
    cut = PHOTO[: len(PHOTO) * 6 // 10]
    with pytest.raises(pf.DataError, match=r"1\.jpg.* is cut short"):
        among_photos(tmp_path, cut, plain(*steps))
    loader = pf.Loader(pf.open(tmp_path), plain(*steps), 3, on_error="skip")
    assert {index for batch in loader for index in batch.indices.tolist()} == {0, 2}
    assert len(loader.skipped) == 1
    assert (tmp_path / "1.jpg").read_bytes() == cut


def test_16_bits_are_scaled(tmp_path):
    data = encode(np.full((48, 64), 32768, np.uint16), "PNG")
    result = among_photos(tmp_path, data, pf.Recipe(pf.Resize((8, 8)), pf.Normalize()))
    np.testing.assert_allclose(result, 0.5, atol=1 / 255)


@pytest.mark.parametrize("mode", ["P", "RGBA"])
@pytest.mark.parametrize(("background", "hidden"), [(None, [9, 8, 7]), (255, [255] * 3), ((1, 2, 3), [1, 2, 3])])
def test_transparency(tmp_path, mode, background, hidden):
    image = Image.new("P", (64, 48))
    image.putpalette([9, 8, 7, 200, 100, 50])
    image.paste(1, (32, 0, 64, 48))
    image.info["transparency"] = 0
    result = among_photos(tmp_path, saved(image.convert(mode), "PNG"), plain(pf.CenterCrop(8), background=background))
    assert result[0, [0, -1]].tolist() == [hidden, [200, 100, 50]]


def test_grey_becomes_three_equal_channels(tmp_path):
    data = encode(PIXELS[..., :1])
    np.testing.assert_array_equal(among_photos(tmp_path, data), np.dstack([Image.open(io.BytesIO(data))] * 3))


def test_fine_stripes_are_antialiased_by_default(tmp_path):
    stripes = np.tile(np.uint8([255, 0, 0]), (192, 86))[:, :256]
    result = among_photos(tmp_path, encode(stripes, "PNG"))[..., 0]
    assert gap(result, np.asarray(Image.fromarray(stripes).resize((64, 48), Image.Resampling.BILINEAR))).max() <= 1
    assert result.std() < 10 < cv2.resize(stripes, (64, 48)).std()


def test_both_conventions_match_their_library(tmp_path):
    data = encode(texture(200, 300))
    pillows = np.asarray(Image.open(io.BytesIO(data)).resize((64, 48), Image.Resampling.BILINEAR))
    opencvs = cv2.resize(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR), (64, 48))[..., ::-1]
    assert gap(among_photos(tmp_path, data), pillows).max() <= 1
    assert gap(among_photos(tmp_path, data, plain(pf.Resize((48, 64), antialias=False))), opencvs).max() <= 1
    assert gap(pillows, opencvs).max() > 20


@needs_shared
def test_every_sample_of_every_format():
    paths = [path for path in sorted((SAMPLES / "formats").rglob("*")) if path.is_file()]
    assert len(paths) > 160
    for path in paths:
        if path.name in ("monkey12.jpg", "truncated_jpeg.jpg"):
            with pytest.raises(pf.DataError, match=path.name):
                pf.decode(path)
            continue
        with Image.open(path) as image:
            is_deep = image.mode.startswith("I;16")  # Pillow would clip it.
        if is_deep:
            expected = np.dstack([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) >> 8] * 3)
        else:
            expected = pillow_decode(path.read_bytes())
        np.testing.assert_array_equal(pf.decode(path), expected, path.name)
