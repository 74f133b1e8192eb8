import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import texture, write_photos

import pixfeed as pf
from pixfeed.previewing.captions import fitted, label_text

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PIXELS = np.stack([texture(140, 160, seed=seed) for seed in range(3)])
MEAN_IMAGE = texture(140, 160, seed=9).transpose(2, 0, 1) / 255


def pictures(data, recipe, **options):
    return np.stack([tile.image for tile in pf.preview(pf.open(data), recipe, **options).tiles]).astype(int)


@pytest.mark.parametrize(
    "recipe",
    [
        pf.Recipe(),
        pf.Recipe(pf.Normalize(MEAN, STD)),
        pf.Recipe(pf.Normalize(MEAN, STD), layout="HWC", dtype="float16"),
        pf.Recipe(pf.Normalize((104, 117, 123), scale=1), channels="BGR"),
        pf.Recipe(pf.Normalize(MEAN, STD, order="RGB"), channels="BGR"),
        pf.Recipe(pf.Normalize(128, scale=1), dtype="int8"),
        pf.Recipe(pf.Normalize(MEAN, STD), pf.Normalize(1, 3, scale=2)),
        pf.Recipe(pf.Normalize(MEAN_IMAGE, STD), layout="HWC"),
        pf.Recipe(pf.Normalize(MEAN_IMAGE, STD, order="RGB"), channels="BGR"),
    ],
    ids=repr,
)
def test_undoing_gives_the_stored_pixels(recipe):
    np.testing.assert_array_equal(pictures(PIXELS, recipe), PIXELS)


def test_mean_image_is_undone_after_a_random_crop_and_flip():
    geometry = pf.RandomCrop(130), pf.RandomHorizontalFlip()
    shown = pictures(PIXELS, pf.Recipe(pf.Normalize(MEAN_IMAGE, STD), *geometry), seed=4)
    for picture, stored in zip(shown, PIXELS, strict=True):
        crops = [stored[y : y + 130, x : x + 130] for y in range(11) for x in range(31)]
        assert any(np.array_equal(crop, picture) or np.array_equal(crop[:, ::-1], picture) for crop in crops)


def test_padding_after_normalize_shows_the_mean():
    shown = pictures(PIXELS, pf.Recipe(pf.Normalize((10, 20, 30), scale=1), pf.Pad(2), channels="BGR"))
    assert shown[0, 0, 0].tolist() == [30, 20, 10]
    np.testing.assert_array_equal(shown[:, 2:-2, 2:-2], PIXELS)


def test_clipping_by_int8_shows():
    shown = pictures(PIXELS, pf.Recipe(pf.Normalize(128, 0.5, scale=1), dtype="int8"))
    assert np.abs(shown - PIXELS.clip(64, 191.5)).max() <= 0.5


def test_grey_and_alpha():
    grey = pictures(PIXELS, pf.Recipe(pf.Normalize(0.5, 0.2), channels="gray"))
    np.testing.assert_array_equal(grey[1], Image.fromarray(PIXELS[1]).convert("L"))
    rgba = texture(140, 160, 4)[None]
    np.testing.assert_array_equal(pictures(rgba, pf.Recipe(pf.Normalize(0.5, 0.2), channels="RGBA")), rgba)


def test_floats_show_their_first_three_channels():
    bands = texture(140, 160, 6)[None]
    np.testing.assert_array_equal(pictures(bands.astype(np.float32) / 255, pf.Recipe()), bands[..., :3])
    wide = pictures(bands.astype(np.float32) * 40, pf.Recipe())
    assert np.abs(wide - bands[..., :3]).max() <= 1


def test_small_images_grow_without_blur():
    np.testing.assert_array_equal(pictures(PIXELS[:, :32, :32], pf.Recipe())[:, ::4, ::4], PIXELS[:, :32, :32])


@settings(max_examples=15)
@given(st.integers(1, 300), st.integers(1, 12), st.integers(0, 2**64 - 1))
def test_samples_are_spread_and_keep_their_labels(length, count, seed):
    values = (np.arange(length) % 256).astype(np.uint8)
    data = pf.open(np.tile(values[:, None, None, None], (1, 8, 8, 3)), labels=np.arange(length))
    tiles = pf.preview(data, pf.Recipe(), count=count, seed=seed).tiles
    assert len({tile.index for tile in tiles}) == len(tiles) == min(count, length)
    for number, tile in enumerate(tiles):
        assert number * length // len(tiles) <= tile.index < (number + 1) * length // len(tiles)
        assert tile.label == str(tile.index) and tile.image.getpixel((0, 0))[0] == values[tile.index]


@pytest.fixture
def data(tmp_path):
    write_photos(tmp_path)
    return pf.open(tmp_path / "photos/train")


def test_the_seed_fixes_the_sheet(data):
    first, again, other = (pf.preview(data, pf.Recipe(pf.RandomResizedCrop(64)), count=4, seed=s) for s in (1, 1, 2))
    assert first.image == again.image != other.image
    assert Image.open(io.BytesIO(first._repr_png_())).tobytes() == first.image.tobytes()


def test_results_of_different_sizes(data):
    assert len({tile.image.size for tile in pf.preview(data, pf.Recipe(pf.Resize(150))).tiles}) == 3


def test_a_loader_lends_its_settings_and_is_not_advanced(data, tmp_path):
    (tmp_path / "photos/train/dog/1.jpg").write_bytes(b"")
    recipe = pf.Recipe(pf.CenterCrop(32))
    loader = pf.Loader(data, recipe, 4, on_error="skip")
    sheet = pf.preview(loader)
    assert [tile.label for tile in sheet.tiles] == ["0 cat"] * 4 + ["1 dog"] * 3
    assert [sample.index for sample in sheet.skipped] == [5]
    assert loader.epoch == 0 and not loader.skipped
    with pytest.raises(pf.DataError, match=r"Sample 5 .*dog/1\.jpg"):
        pf.preview(data, recipe)
    with pytest.raises(TypeError, match="own recipe"):
        pf.preview(loader, recipe)


def test_an_error_gives_the_index_in_the_whole(data, tmp_path):
    for path in (tmp_path / "photos/train/dog").iterdir():
        path.write_bytes(b"")
    with pytest.raises(pf.DecodeError, match=r"Sample [4-7] .*dog/"):
        pf.preview(data, pf.Recipe(pf.CenterCrop(32)), count=2)


@pytest.mark.parametrize("name", ["sheet.png", "sheet.JPG"])
def test_saving_replaces_only_a_preview_and_only_when_asked(data, tmp_path, name):
    sheet = pf.preview(data, pf.Recipe(pf.CenterCrop(32)))
    sheet.save(tmp_path / name)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sheet.save(tmp_path / name)
    sheet.save(tmp_path / name, overwrite=True)
    assert pf.decode(tmp_path / name).shape[1::-1] == sheet.image.size
    before = (tmp_path / "photo.jpg").read_bytes()
    with pytest.raises(FileExistsError, match="never replaced"):
        sheet.save(tmp_path / "photo.jpg", overwrite=True)
    assert (tmp_path / "photo.jpg").read_bytes() == before
    with pytest.raises(ValueError, match="become a sample"):
        sheet.save(tmp_path / "photos/train/cat" / name)


@pytest.mark.parametrize(
    ("label", "classes", "text"),
    [
        (1, ["a", "b"], "1 b"),
        (-1, ["a"], ""),
        (7, [], "7"),
        (2.5, [], "2.5"),
        ([1, -1, 0], ["a", "b"], "1 b, 0 a"),
        ([1.0, 0.0, 0.25], ["a", "b", "c"], "a, c 0.25"),
    ],
)
def test_label_text(label, classes, text):
    assert label_text(np.array(label), classes) == text


@settings(max_examples=40)
@given(st.text(st.characters(), max_size=200))
def test_any_caption_fits_on_one_line(text):
    line, font = fitted(text, 128)
    assert font.getlength(line) <= 128 and "\n" not in line


def test_names_that_no_font_has_still_differ():
    assert fitted("\U000f0001", 128)[0] == r"\U000f0001"
    lines = [fitted(name, 128) for name in ("猫", "犬", "long " * 50 + "a", "long " * 50 + "b")]
    assert len({bytes(font.getmask(line)) for line, font in lines}) == 4
