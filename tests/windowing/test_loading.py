import io
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import encode, texture
from windowing.making import expected_window, random_boxes, window_text

import pixfeed as pf
from pixfeed.kernels import records
from pixfeed.rendering.seek_points import SeekMemory
from pixfeed.rendering.workspace import Workspace

PLAIN = pf.Recipe(pf.CropWindow(24, 3))


def turned(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


FILES = {
    "444.jpg": encode(texture(150, 210), quality=90, subsampling=0),
    "420.jpg": encode(texture(173, 131, seed=1), quality=80),
    "grey.jpg": encode(texture(140, 140, 1, seed=2)),
    "turned.jpg": encode(texture(130, 190, seed=3), exif=turned(6)),
    "upside.jpg": encode(texture(130, 190, seed=4), exif=turned(3)),
    "progressive.jpg": encode(texture(90, 70, seed=5), progressive=True, exif=turned(8)),
    "picture.png": encode(texture(40, 61, seed=6), "PNG"),
}


def upright(name):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(FILES[name]))).convert("RGB"))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """The source, and each window's picture and box."""
    folder, rng, blocks = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0), []
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
        blocks.append((name, pixels := upright(name), [(1, 1, *box) for box in random_boxes(rng, pixels, 12)]))
    (folder / "windows.txt").write_text(window_text(blocks))
    return pf.open(folder / "windows.txt"), [(pixels, row[2:]) for _, pixels, rows in blocks for row in rows]


def everything(data, recipe, **options):
    return np.concatenate([batch.images for batch in pf.Loader(data, recipe, 200, **options)])


@pytest.mark.parametrize("flip", [0, 1])
@pytest.mark.parametrize(
    ("size", "context", "mode"), [(31, 0, "warp"), (48, 7, "warp"), (20, 0, "square"), (67, 9, "square")]
)
def test_equals_opencv_with_padding_of_exactly_zero(scenes, size, context, mode, flip):
    data, windows = scenes
    mean = np.random.default_rng(1).uniform(90, 130, (3, size, size)).astype(np.float32)
    recipe = pf.Recipe(pf.CropWindow(size, context, mode, flip), pf.Normalize(mean, 2, scale=1), pf.FillPadding())
    for ours, (pixels, box) in zip(everything(data, recipe), windows, strict=True):
        expected, shown = expected_window(pixels, box, size, context, mode, flip, mean, 0.5)
        np.testing.assert_allclose(ours, expected, atol=0.501, rtol=0)
        assert not ours[:, ~shown].any()


def test_it_all_folds_into_one_pass():
    recipe = pf.Recipe(pf.CropWindow(9, 2, flip=0.5), pf.Normalize(np.ones((3, 9, 9))), pf.FillPadding())
    assert len(recipe.plan(np.array([[40, 50], [30, 20]]), 3, np.arange(2, dtype=np.uint64)).passes) == 1


@pytest.mark.parametrize(
    "recipe",
    [
        PLAIN,
        pf.Recipe(pf.CropWindow(40, 5, "square", 0.5, "bicubic", True), channels="BGR", layout="HWC", dtype="uint8"),
        pf.Recipe(pf.RandomVerticalFlip(), pf.CropWindow(17), pf.Resize(9), channels="gray"),
        pf.Recipe(pf.CropWindow(17, 1), channels="RGBA", exif=False),
    ],
    ids=repr,
)
def test_sharing_changes_no_pixel(scenes, recipe, monkeypatch):
    order = np.random.default_rng(2).integers(len(scenes[0]), size=150)
    shared = [everything(scenes[0], recipe, sampler=given, threads=1) for given in (order, np.sort(order))]
    monkeypatch.setattr("pixfeed.rendering.tracking.Tracker.pictures", None)
    for given, images in zip((order, np.sort(order)), shared, strict=True):
        np.testing.assert_array_equal(images, everything(scenes[0], recipe, sampler=given, threads=2))


@pytest.mark.parametrize(("first", "parts"), [(0, [[27, 21]]), (72, [])], ids=["jpeg", "png"])
def test_windows_of_one_image_share_one_decode_of_what_they_need(scenes, first, parts, monkeypatch):
    decoded, draw = [], Workspace.draw

    def noting(self, images, views, *rest):
        decoded.extend(views["size"][images["state"] != records.RASTER].tolist())
        draw(self, images, views, *rest)

    monkeypatch.setattr(Workspace, "draw", noting)
    data = scenes[0][[first] * 4]
    data.corners[:] = [[5, 5, 25, 30], [6, 7, 26, 31], [5, 5, 25, 30], [9, 4, 20, 20]]
    loader = pf.Loader(data, pf.Recipe(pf.CropWindow(8)), 4, sampler=range(4), threads=1)
    assert len(list(loader)) == 1
    assert loader.profile.fast_files == 1
    assert decoded == parts


def test_seek_points_belong_to_the_image(scenes, monkeypatch):
    asked, slots = [], SeekMemory.slots
    monkeypatch.setattr(SeekMemory, "slots", lambda *given: asked.append(slots(*given)) or asked[-1])
    loader = pf.Loader(scenes[0], PLAIN, 4, sampler=[0, 5, 12, 13], threads=1, seek_memory=len(FILES) * 800)
    np.testing.assert_array_equal(next(iter(loader)).images, next(iter(loader)).images)
    assert asked[-1].words == 100
    assert (asked[-1].addresses - asked[-1].addresses[0]).tolist() == [0, 0, 800, 800]


def test_a_scan_that_the_fast_path_declines_goes_to_pillow_for_every_window(tmp_path):
    content = FILES["444.jpg"]
    (tmp_path / "a.jpg").write_bytes(content[:6000] + b"\xff\x00" * 40 + content[6080:])
    pixels, rows = np.asarray(Image.open(tmp_path / "a.jpg")), [(1, 1, i, i, 200, 140) for i in range(5)]
    (tmp_path / "w.txt").write_text(window_text([("a.jpg", pixels, rows)]))
    loader = pf.Loader(pf.open(tmp_path / "w.txt"), PLAIN, 5, sampler=range(5), threads=1)
    for ours, row in zip(next(iter(loader)).images, rows, strict=True):
        np.testing.assert_allclose(ours, expected_window(pixels, row[2:], 24, 3)[0], atol=1)
    assert loader.profile.slow_files == 1


def test_every_window_of_a_bad_image_is_skipped_and_one_outside_is_named(tmp_path):
    (tmp_path / "a.png").write_bytes(FILES["picture.png"])
    pixels, inside = upright("picture.png"), (1, 1, 0, 0, 9, 9)
    blocks = [("gone.png", pixels, [inside] * 3), ("a.png", pixels, [inside, (1, 1, 200, 0, 209, 9)])]
    (tmp_path / "w.txt").write_text(window_text(blocks))
    data = pf.open(tmp_path / "w.txt")
    loader = pf.Loader(data, PLAIN, 5, on_error="skip", threads=1)
    assert next(iter(loader)).indices.tolist() == [3]
    assert [one.index for one in loader.skipped] == [0, 1, 2, 4]
    with pytest.raises(pf.DataError, match=r"a\.png, window \[200, 0, 210, 10\].*lies outside"):
        everything(data[3:], PLAIN)


def test_a_recipe_that_would_show_whole_images_is_refused(scenes):
    with pytest.raises(ValueError, match="CropWindow"):
        pf.Loader(scenes[0], pf.Recipe(pf.Resize((8, 8))), 4)
    with pytest.raises(ValueError, match="CropWindow"):
        pf.fit_stats(scenes[0])
    with pytest.raises(ValueError, match="needs boxes"):
        pf.Loader(scenes[0].images, PLAIN, 4)


def test_checking_looks_at_each_image_once_and_packing_is_refused(scenes, tmp_path):
    assert sum(pf.check(scenes[0]).formats.values()) == len(FILES)
    with pytest.raises(ValueError, match="Windows cannot be packed"):
        pf.pack(scenes[0], tmp_path / "windows.rec")


def test_statistics_are_those_of_the_windows(scenes):
    expected = everything(scenes[0], PLAIN).mean(axis=(0, 2, 3), dtype=np.float64) / 255
    np.testing.assert_allclose(pf.fit_stats(scenes[0], PLAIN).mean, expected, rtol=1e-6)


def test_subsets_joins_and_copies_keep_their_windows(scenes):
    data, expected = scenes[0], everything(scenes[0], PLAIN)
    joined = pickle.loads(pickle.dumps(pf.open([data[40:], data[:40]])))
    np.testing.assert_array_equal(everything(joined, PLAIN), np.roll(expected, -40, axis=0))
    assert data[:2].fingerprint() != data[1:3].fingerprint()
    with pytest.raises(pf.DataError, match="whole images"):
        pf.open([data, data.images])


def test_one_window_of_one_photo():
    pixels = upright("picture.png")
    np.testing.assert_allclose(
        PLAIN.prepare(pixels, [[0, 4, 30, 20]]).image, expected_window(pixels, (0, 4, 29, 19), 24, 3)[0], atol=1
    )
    with pytest.raises(pf.DataError, match="exactly one box"):
        PLAIN.prepare(pixels, [[0, 4, 30, 20]] * 2)


def test_padding_of_any_step_can_be_filled():
    steps = pf.Letterbox(20), pf.Normalize(0.5, 0.25)
    expected = pf.Recipe(*steps)(pixels := texture(30, 60))
    expected[:, :5] = expected[:, 15:] = -7
    np.testing.assert_array_equal(pf.Recipe(*steps, pf.FillPadding(-7))(pixels), expected)


def test_the_steps_save_and_have_a_fixed_form(tmp_path):
    recipe = pf.Recipe(pf.CropWindow(9, 2, "square", 0.5), pf.FillPadding(3), pf.CenterCrop(4, "floor", False))
    recipe.save(tmp_path / "r.json")
    assert pf.Recipe.load(tmp_path / "r.json") == recipe
    assert recipe.for_eval().steps[0] == pf.CropWindow(9, 2, "square")


@pytest.mark.parametrize("wrong", [{"context": 4}, {"context": -1}, {"mode": "fit"}, {"flip": 2}])
def test_bad_arguments(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        pf.CropWindow(8, **wrong)
