import pickle
import re
import shutil

import numpy as np
import pytest
from support import SHARED, encode, needs_shared, texture

import pixfeed as pf
from pixfeed.compat.dataload import fit_image_normalize

GOLDEN = SHARED / "reference/golden"


def images(count, dtype=np.float32, channels=3):
    """(N, C, H, W), from dark to light."""
    noise = np.random.default_rng(count).uniform(0, 50, (count, channels, 6, 7))
    return (noise + np.linspace(0, 200, count)[:, None, None, None]).astype(dtype)


def assert_fits(normalize, array, axes=(0, 2, 3)):
    np.testing.assert_allclose(normalize.mean, array.mean(axis=axes, dtype=np.float64), rtol=1e-11)
    np.testing.assert_allclose(normalize.std, array.std(axis=axes, dtype=np.float64), rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 3, 7])
@pytest.mark.parametrize("count", [10, 100])
def test_every_value_weighs_the_same_and_the_std_is_pooled(dtype, channels, count):
    array = images(count, dtype, channels)
    assert_fits(fit_image_normalize(array, count), array)
    assert_fits(fit_image_normalize(array), array)
    assert_fits(fit_image_normalize(array, 7, iterator="subiter"), array[:7])


def test_an_array_of_many_pieces_and_another_rank(monkeypatch):
    monkeypatch.setattr("pixfeed.fitting.arrays.VALUES_AT_ONCE", 300)
    array = images(33, np.float64)[..., None] + 1e6
    assert_fits(fit_image_normalize(array), array, (0, 2, 3, 4))
    array[20, 1, 2] = np.nan
    with pytest.raises(pf.DataError, match="Sample 20"):
        fit_image_normalize(array)


def test_no_image_is_drawn_twice():
    array = 2.0 ** np.arange(40).reshape(40, 1, 1, 1)
    sums = [round(30 * fit_image_normalize(array, 30, seed=seed).mean[0]) for seed in (0, 0, 1)]
    assert sums[0] == sums[1] != sums[2]
    assert [total.bit_count() for total in sums] == [30] * 3


@pytest.mark.parametrize(("dim", "axes"), [(2, (0, 2, 3)), (4, (0, 1, 2))])
def test_batches_are_normalised_in_place(dim, axes):
    array = np.moveaxis(images(50), 1, dim - 1)
    normalize = pickle.loads(pickle.dumps(fit_image_normalize(array, dim=dim)))
    assert normalize(array) is array
    np.testing.assert_allclose(array.mean(axis=axes), 0, atol=1e-5)
    np.testing.assert_allclose(array.std(axis=axes), 1, atol=1e-5)
    with pytest.raises(TypeError, match="floats"):
        normalize(array.astype(np.uint8))
    with pytest.raises(ValueError, match="3 channels"):
        normalize(array[0])


def test_a_constant_channel():
    array = images(5, np.float64)
    array[:, 1] = 0.1
    with pytest.warns(RuntimeWarning, match=r"\[1\] are constant"):
        normalize = fit_image_normalize(array)
    assert normalize.std[1] == 1
    assert not normalize(array)[:, 1].any()


@pytest.mark.parametrize("count", [3, 150])
def test_verbose(count, capsys):
    array = images(count)
    first = fit_image_normalize(array, verbose=True)(array[:100])
    shown = re.search(r"first (\d+) images, normalised: mean (\S+), std (\S+)", capsys.readouterr().out)
    assert list(map(float, shown.groups())) == pytest.approx([len(first), first.mean(), first.std()], abs=1e-4)


def test_a_source_and_its_cache(tmp_path, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    array, cache = np.stack([texture(8, 9, seed=seed) for seed in range(4)]), tmp_path / "meanstd.t7"
    for order in ([0, 1, 2], [0, 3, 2]):
        for name, i in enumerate(order):
            (folder / f"{name}.bmp").write_bytes(encode(array[i], "BMP"))
        normalize = fit_image_normalize(pf.open(folder), cachepath=cache)
        assert_fits(normalize, array[order] / 255, (0, 1, 2))
        assert pf.load_stats(cache) == pf.Stats(normalize.mean, normalize.std)
    monkeypatch.setattr(pf, "fit_stats", None)
    assert_fits(fit_image_normalize(folder, cachepath=cache), array[order] / 255, (0, 1, 2))


def test_our_own_cache_is_renewed(tmp_path):
    for array in (images(5), images(6, channels=1)):
        assert_fits(fit_image_normalize(array, cachepath=tmp_path / "a.t7"), array)
        assert_fits(pf.load_stats(tmp_path / "a.t7"), array)
    assert [path.name for path in tmp_path.iterdir()] == ["a.t7"]
    with pytest.warns(RuntimeWarning, match="not cached"):
        assert_fits(fit_image_normalize(array, cachepath=tmp_path / "a.t7/b.t7"), array)


def test_another_programs_cache_stands(tmp_path):
    pf.Stats([0.1, 0.2, 0.3], [0.4, 0.5, 0.6]).save(cache := tmp_path / "a.t7")
    before = cache.read_bytes()
    normalize = fit_image_normalize(images(5, np.uint8), cachepath=cache)
    assert (normalize.mean.tolist(), normalize.std.tolist()) == ([0.1, 0.2, 0.3], [0.4, 0.5, 0.6])
    with pytest.raises(pf.DataError, match=r"a\.t7.*3 channels, not 1"):
        fit_image_normalize(images(5, channels=1), cachepath=cache)
    assert cache.read_bytes() == before
    cache.write_bytes(before[:100])
    with pytest.raises(pf.DataError, match=r"a\.t7"):
        fit_image_normalize(images(5), cachepath=cache)


@pytest.mark.parametrize("options", [{"dim": 1}, {"dim": 5}, {"nsample": 0}, {"iterator": "other"}])
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit_image_normalize(images(5), **options)


@needs_shared
@pytest.mark.parametrize(
    ("name", "mean", "std"),
    [
        *((f"torch7/meanstd_{kind}.t7", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
          for kind in ("double", "float", "shared_storage")),
        ("public/meanstdCache_rgb.t7", (0.48532444, 0.45534185, 0.40397831), (0.22788009, 0.22345530, 0.22266498)),
        ("public/meanstdCache_scalar.t7", (0.15249835,), (0.32061423,)),
    ],
)  # fmt: skip
def test_recorded_caches(tmp_path, name, mean, std):
    array = images(4, np.float64, len(mean)) / 255
    expected = (array - np.reshape(mean, (-1, 1, 1))) / np.reshape(std, (-1, 1, 1))
    normalize = fit_image_normalize(array, cachepath=shutil.copy(GOLDEN / name, tmp_path))
    np.testing.assert_allclose(normalize(array), expected, atol=1e-6)
