import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import SAMPLES, SHARED, encode, needs_shared, texture, write_photos

import pixfeed as pf
from pixfeed.fitting import summing
from pixfeed.fitting.fitting import draw_samples

GOLDEN = SHARED / "reference/golden"


def fit(*arguments, **options):
    return pf.fit_stats(*arguments, cache=False, **options)


def pillow(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def assert_describes(stats, images, divisor=255):
    """`images` are (H, W, C)."""
    values = np.concatenate([image.reshape(-1, image.shape[-1]) for image in images]).T.astype(np.float64, order="C")
    np.testing.assert_allclose(stats.mean, values.mean(axis=1) / divisor, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(stats.std, values.std(axis=1) / divisor, rtol=1e-10, atol=1e-12)
    assert (stats.count, stats.pixels, stats.scale) == (len(images), values.shape[1], 1 / divisor)
    if stats.mean_image is not None:
        expected = np.mean(images, axis=0, dtype=np.float64).transpose(2, 0, 1) / divisor
        np.testing.assert_allclose(stats.mean_image, expected, rtol=1e-12, atol=1e-12)
    if stats.histogram is not None:
        assert stats.histogram.tolist() == [np.bincount(row.astype(int), minlength=256).tolist() for row in values]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Files of many sizes, for the fast path and for Pillow."""
    folder = tmp_path_factory.mktemp("mixed")
    for i in range(40):
        format, options = [("JPEG", {}), ("PNG", {}), ("JPEG", {"progressive": True})][i % 3]
        pixels = texture(30 + 3 * i, 101 - i, 3 if i % 5 else 1, seed=i) // (1 + i % 4)
        (folder / f"{i:02}.{format.lower()}").write_bytes(encode(pixels, format, **options))
    return sorted(folder.iterdir())


def test_files_at_full_size(paths):
    stats = fit(paths[0].parent, histogram=True)
    assert_describes(stats, [pillow(path) for path in paths])
    assert stats.histogram is not None and stats.mean_image is None
    assert fit(paths).histogram is None


def test_one_black_and_one_white_image(tmp_path):
    """The average of each image's std would be 0."""
    for level in (0, 255):
        Image.new("RGB", (9, 7), (level,) * 3).save(tmp_path / f"{level}.png")
    stats = fit(tmp_path)
    assert stats.mean.tolist() == stats.std.tolist() == [0.5] * 3


@settings(max_examples=40)
@given(st.integers(1, 40), st.integers(5, 20), st.integers(6, 70), st.integers(1, 4), st.booleans(), st.integers(1, 4))
def test_arrays(count, height, width, channels, floats, threads):
    rng, shape = np.random.default_rng(count), (count, height, width, channels)
    array = rng.normal(-1000, 0.5, shape).astype(np.float32) if floats else rng.integers(0, 256, shape, np.uint8)
    stats = fit(array, mean_image=True, histogram=True, threads=threads)
    assert_describes(stats, array, 1 if floats else 255)
    assert stats.mean_image is not None and (stats.histogram is None) == floats


def test_many_channels_and_a_constant_one():
    array = np.random.default_rng(0).random((9, 16, 17, 13), np.float32)
    array[..., 5] = 0.1
    stats = fit(array)
    assert_describes(stats, array, 1)
    assert stats.std[5] == 0
    assert np.abs(pf.Recipe(pf.Normalize(stats))(array[0])[5]).max() < 1e-7


def test_sums_do_not_overflow():
    stats = fit(np.full((2, 1500, 1501), 255, np.uint8))
    assert stats.sums == ((255 * stats.pixels, 255**2 * stats.pixels),)


def test_threads_and_parts_change_no_bit(paths):
    data, recipe = pf.open(paths), pf.Recipe(pf.Resize((20, 31)))
    whole = fit(data, recipe, mean_image=True, threads=1)
    assert fit(data, recipe, mean_image=True, threads=5) == whole
    first, *others = (fit(data[start::3], recipe, mean_image=True) for start in range(3))
    assert first.merge(*others) == whole


def test_threads_change_no_bit_of_floats():
    array = np.random.default_rng(0).normal(3, 50, (9000, 6, 7, 2)).astype(np.float32)
    stats = fit(array, mean_image=True, threads=1)
    assert stats == fit(array, mean_image=True, threads=4)
    assert_describes(stats, array, 1)


def test_a_recipe_is_measured_in_its_fixed_form_and_before_normalize(paths):
    steps = pf.RandomResizedCrop(28), pf.RandomHorizontalFlip(), pf.Normalize(0.4, 0.2), pf.RandomCrop(8)
    fixed = pf.Recipe(pf.Resize(32), pf.CenterCrop(28), layout="HWC")
    assert_describes(fit(paths, pf.Recipe(*steps), mean_image=True), [fixed(path) for path in paths])


@pytest.mark.parametrize("options", [{"layout": "HWC"}, {"dtype": "int8"}, {"dtype": "float16"}])
def test_the_form_of_a_recipes_output_does_not_matter(paths, options):
    bgr = pf.Recipe(pf.Letterbox(40, fill=(1, 2, 200)), pf.Normalize(128, scale=1), channels="BGR", **options)
    rgb = pf.Recipe(pf.Letterbox(40, fill=(200, 2, 1)))
    assert fit(paths, bgr, mean_image=True, histogram=True) == fit(paths, rgb, mean_image=True, histogram=True)


@pytest.mark.parametrize(("channels", "mode"), [("gray", "L"), ("RGBA", "RGBA")])
def test_grey_and_alpha(tmp_path, channels, mode):
    image = Image.fromarray(texture(20, 30, 4))
    image.save(tmp_path / "a.png")
    stats = fit(tmp_path, pf.Recipe(channels=channels))
    assert stats.channels == channels
    assert_describes(stats, [np.atleast_3d(image.convert(mode))])


def test_samples_are_seeded_and_never_repeat():
    array = np.eye(50, dtype=np.uint8).reshape(50, 5, 10)
    drawn = [fit(array, samples=20, seed=seed, mean_image=True) for seed in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]
    assert np.count_nonzero(drawn[0].mean_image) == drawn[0].count == 20
    assert fit(array, samples=51) == fit(array)
    times_drawn = np.bincount(np.concatenate([draw_samples(10, 3, seed) for seed in range(1000)]))
    assert np.abs(times_drawn - 300).max() < 60


def test_bad_files(tmp_path, paths, caplog):
    whole = encode(texture(200, 200))
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    files = [*paths[:3], tmp_path / "cut.jpg", *paths[3:9], tmp_path / "gone.jpg"]
    with pytest.raises(pf.DecodeError, match=r"Sample 3 \(.*cut\.jpg"):
        fit(files)
    assert fit(files, on_error="skip", histogram=True) == fit(paths[:9], histogram=True)
    assert "2 of 11" in caplog.text and "cut.jpg" in caplog.text
    with pytest.raises(pf.DataError, match=r"Every sample was skipped.*cut\.jpg"):
        fit(tmp_path, on_error="skip")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_floats_that_are_no_numbers(value):
    array = np.random.default_rng(0).random((5, 8, 8, 3), np.float32)
    array[3, 7, 7, 1] = value
    with pytest.raises(pf.DataError, match=r"array\[3\].*NaN or infinity"):
        fit(array)
    assert_describes(fit(array, on_error="skip", mean_image=True), array[[0, 1, 2, 4]], 1)


def test_what_cannot_be_averaged(paths):
    with pytest.raises(pf.DataError, match=r"one size.*\.(png|jpeg) gives \d+×\d+.*Resize"):
        fit(paths, mean_image=True)
    levels, floats = (pf.open(np.ones((3, 8, 8, 3), dtype)) for dtype in (np.uint8, np.float32))
    for parts in ([levels, floats], [floats, pf.open(paths)]):
        with pytest.raises(pf.DataError, match="holds floats"):
            fit(parts)
    with pytest.raises(pf.DataError, match="has 2 channels"):
        fit([levels, pf.open(np.ones((3, 8, 8, 2), np.uint8))])


@pytest.mark.parametrize(
    "options",
    [{"samples": 0}, {"samples": 0.5}, {"seed": -1}, {"threads": 0}, {"on_error": "no"}, {"recipe": pf.Resize(8)},
     {"mean_image": "yes"}, {"progress": True}, {"cache": 3}, {"cache": "mean.t7"}, {"cache": "stats.json"}],
)  # fmt: skip
def test_bad_arguments(paths, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        pf.fit_stats(paths, **options)


def test_a_loader_is_refused_and_not_run(paths):
    loader = pf.Loader(pf.open(paths), pf.Recipe(pf.CenterCrop(8), dtype="uint8", layout="HWC"), 1)
    with pytest.raises(TypeError, match=r"loader\.data"):
        pf.fit_stats(loader)
    assert loader.epoch == 0


def test_progress(paths):
    seen = []
    fit(paths, samples=30, progress=lambda *at: seen.append(at))
    assert (seen[0], seen[-1]) == ((0, 30), (30, 30))


def test_memory_does_not_grow_with_the_images():
    def peak(count):
        data = pf.open(np.broadcast_to(texture(64, 64), (count, 64, 64, 3)))
        tracemalloc.start()
        try:
            fit(data, mean_image=True, threads=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(20_000) < 120 << 20  # The images take twice that.


def test_huge_images_take_turns(paths, monkeypatch):
    for name in ("huge.HUGE_PIXELS", "huge.BUDGET_PIXELS", "request.HUGE_PIXELS"):
        monkeypatch.setattr(f"pixfeed.rendering.{name}", 100)
    monkeypatch.setattr(summing, "KEPT_BYTES", 100)
    filled, inside, counts = summing.IntoTotals.filled, set(), []

    def watched(sink, rows):
        inside.add(sink)
        time.sleep(0.002)
        counts.append(len(inside))
        filled(sink, rows)
        inside.remove(sink)

    monkeypatch.setattr(summing.IntoTotals, "filled", watched)
    jpegs = paths[::3] * 4
    assert_describes(fit(jpegs, threads=4), [pillow(path) for path in jpegs])
    assert counts == [1] * len(jpegs)


def test_from_a_folder_to_normalised_batches(tmp_path):
    write_photos(tmp_path)
    data = pf.open(tmp_path / "photos/train")
    stats = pf.fit_stats(data)
    recipe = pf.Recipe(pf.RandomResizedCrop(224), pf.RandomHorizontalFlip(), pf.Normalize(stats))
    ((images, labels),) = pf.Loader(data, recipe, batch_size=256, shuffle=True)
    assert (images.dtype, images.shape, labels.dtype) == (np.float32, (8, 3, 224, 224), np.int64)
    validation = pf.Loader(pf.open(tmp_path / "photos/val", classes=data.classes), recipe.for_eval(), batch_size=256)
    assert next(iter(validation)).labels.tolist() == [0] * 4 + [1] * 4

    refitted = pf.Recipe(*recipe.steps[:2], pf.Normalize(pf.fit_stats(data, recipe)), channels="BGR")
    ((images, _),) = pf.Loader(data, refitted.for_eval(), batch_size=8)
    np.testing.assert_allclose(images.mean(axis=(0, 2, 3), dtype=np.float64), 0, atol=1e-6)
    np.testing.assert_allclose(images.std(axis=(0, 2, 3), dtype=np.float64), 1, atol=1e-6)


@needs_shared
def test_real_photos():
    data = pf.open(SAMPLES / "imagenet", labels=False)[::25]
    assert_describes(fit(data, histogram=True), [pillow(sample.key) for sample in data])


@needs_shared
@pytest.mark.parametrize(
    ("file", "images", "channels"),
    [("mxnet/mean_created.nd", "fixed", "RGB"), ("caffe/mean.binaryproto", "fixed", "BGR"),
     ("caffe/mean_grey.binaryproto", "grey", "gray")],
)  # fmt: skip
def test_mean_images_equal_those_of_other_programs(file, images, channels):
    stats = fit(GOLDEN / f"images/{images}_*.png", pf.Recipe(channels=channels), mean_image=True)
    np.testing.assert_allclose(stats.mean_image, pf.load_stats(GOLDEN / file).mean_image, atol=0.001 / 255, rtol=0)


@pytest.mark.parametrize("channels", ["RGB", "BGR"])
@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_arrays_of_planes_are_summed_where_they_lie(tmp_path, dtype, mapped, channels):
    planes = (
        np.random.default_rng(0).integers(256, size=(40, 3, 5, 7)).astype(dtype)
        // np.array([1, 2, 5], dtype)[:, None, None]
    )
    np.save(tmp_path / "planes.npy", planes)
    images = (np.load(tmp_path / "planes.npy", mmap_mode="r") if mapped else planes)[::-2].transpose(0, 2, 3, 1)
    options = {"recipe": pf.Recipe(channels=channels), "mean_image": True, "cache": False}
    stats, copied = (pf.fit_stats(pf.open(array)[3:], **options) for array in (images, np.array(images, order="C")))
    np.testing.assert_allclose(stats.mean / stats.scale, images[3:].mean(axis=(0, 1, 2), dtype=np.float64))
    np.testing.assert_allclose(stats.std / stats.scale, images[3:].std(axis=(0, 1, 2), dtype=np.float64))
    np.testing.assert_array_equal(stats.mean_image, copied.mean_image)


def test_a_plane_with_nan_is_named():
    planes = np.ones((6, 3, 4, 4), np.float32)
    planes[4, 1, 2, 2] = np.nan
    data = pf.open(planes.transpose(0, 2, 3, 1))
    with pytest.raises(pf.DataError, match=r"4.* holds NaN"):
        pf.fit_stats(data, cache=False)
    assert pf.fit_stats(data, cache=False, on_error="skip").count == 5
