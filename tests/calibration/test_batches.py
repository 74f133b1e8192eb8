import copy
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from calibration.models import RECIPE, pictures
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import PATIENCE, write_photos

import pixfeed as pf

DATA = pictures()


def stacked(feeds):
    return np.concatenate([feed["input"] for feed in feeds])


def drained(calibration):
    return stacked(iter(calibration.get_next, None))


def labelled(labels):
    return pf.open(np.zeros((len(labels), 1, 1, 3), np.uint8), labels=labels)


@pytest.fixture
def photos(tmp_path):
    write_photos(tmp_path)
    return tmp_path / "photos/train"


@pytest.mark.parametrize("channels", ["RGB", "BGR"])
def test_calibration_and_evaluation_tensors_are_identical_from_one_saved_recipe(photos, tmp_path, channels):
    pf.Recipe(pf.RandomResizedCrop(56), pf.Normalize(0.4, 0.2), channels=channels).save(tmp_path / "recipe.json")
    recipe, data = pf.Recipe.load(tmp_path / "recipe.json").for_eval(), pf.open(photos)
    calibration = pf.Calibration(data, recipe, count=6, batch_size=2)
    ((evaluated, _),) = pf.Loader(data, recipe, 8)
    np.testing.assert_array_equal(drained(calibration), evaluated[calibration.indices])


def test_batches_match_pillow(photos):
    calibration = pf.Calibration(photos, RECIPE, count=4)
    for feed, sample in zip(calibration, calibration.data[calibration.indices], strict=True):
        with Image.open(sample.key) as image:
            expected = np.asarray(image.resize((32, 32), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
        np.testing.assert_allclose(feed["input"][0], (expected / 255 - 0.5) / 0.25, atol=1.01 / 255 / 0.25)


def test_100_of_a_class_sorted_list_are_exactly_100_seeded_and_spread():
    data = labelled(np.repeat(np.arange(50), 40))
    first, again, other = (pf.Calibration(data, pf.Recipe(), count=100, seed=seed) for seed in (0, 0, 1))
    assert len(drained(first)) == len(set(first.indices)) == 100
    assert (np.bincount(data.labels[first.indices]) == 2).all()
    assert first.indices.tolist() == again.indices.tolist() != other.indices.tolist()
    assert len(set(data.labels[first.indices[:50]])) == 50  # NNCF takes from the front.


def test_more_classes_than_images_do_not_favour_the_first():
    data = labelled(np.repeat(np.arange(1000), 2))
    chosen = data.labels[pf.Calibration(data, pf.Recipe(), count=100).indices]
    assert len(set(chosen)) == 100 and 400 < chosen.mean() < 600


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.floats(0, 1), st.integers(0, 99))
def test_every_class_gets_one_and_then_its_share(sizes, share, seed):
    data, count = labelled(np.repeat(np.arange(len(sizes)), sizes)), max(round(share * sum(sizes)), 1)
    indices = pf.Calibration(data, pf.Recipe(), count=count, seed=seed).indices
    taken = np.bincount(data.labels[indices], minlength=len(sizes))
    assert len(set(indices)) == count
    assert np.count_nonzero(taken) == min(count, len(sizes))
    assert ((taken - 1) / sizes).max() <= (taken / sizes).min()


def test_the_readers_calls():
    calibration = pf.Calibration(DATA, RECIPE, count=12, batch_size=2)
    whole = np.array([RECIPE(DATA.locate(np.array([i])).array[i]) for i in calibration.indices])
    assert (len(calibration), calibration.count) == (6, 12)
    np.testing.assert_array_equal(calibration.get_next()["input"], whole[:2])
    np.testing.assert_array_equal(calibration.get_first()["input"], whole[:2])
    np.testing.assert_array_equal(stacked(calibration), whole)
    for other in (copy.deepcopy(calibration), pickle.loads(pickle.dumps(calibration)), calibration):
        np.testing.assert_array_equal(drained(other), whole[2:])
        assert other.get_next() is None
    for start, stop in ((0, 2), (2, 3), (1, 5), (4, 9)):
        calibration.set_range(start_index=start, end_index=stop)
        np.testing.assert_array_equal(drained(calibration), whole[2 * start : 2 * stop])
    calibration.rewind()
    np.testing.assert_array_equal(drained(calibration), whole)


def test_held_out_images_are_others():
    calibration = pf.Calibration(DATA, RECIPE, count=10, batch_size=5)
    assert (calibration.held_out().count, calibration.held_out(at_most=12).count) == (35, 10)
    second = calibration.held_out(15)
    assert len({*calibration.indices, *second.indices, *second.held_out().indices}) == 45
    with pytest.raises(ValueError, match="has 38 images, too few for a count of 40"):
        calibration.held_out(40)


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        (pf.Recipe(pf.RandomCrop(8)), {"count": 4}, r"RandomCrop.*for_eval\(\)"),
        (RECIPE, {}, "48 images, too few for a count of 500"),
        (RECIPE, {"count": 10, "batch_size": 4}, "Make the count 8 or 12"),
        (RECIPE, {"count": 0}, "at least 1"),
    ],
)
def test_bad_arguments(recipe, options, message):
    with pytest.raises(ValueError, match=message):
        pf.Calibration(DATA, recipe, **options)


def test_a_bad_image_raises_each_time_or_is_replaced(photos):
    data = pf.open(photos)
    calibration = pf.Calibration(data, RECIPE, count=4)
    with open(data.key(bad := int(calibration.indices[0])), "wb") as file:
        file.write(b"no image")
    for _ in range(2):
        with pytest.raises(pf.DecodeError, match=data.key(bad)):
            calibration.get_next()
    mended = pf.Calibration(data, RECIPE, count=4, on_error="skip")
    assert len(drained(mended)) == 4
    assert {*mended.indices, *mended.held_out().indices} == set(range(8)) - {bad}
    with pytest.raises(ValueError, match="7 readable images"):
        pf.Calibration(data, RECIPE, count=8, on_error="skip")


def test_no_thread_outlives_the_last_batch():
    before = set(threading.enumerate())
    calibration = pf.Calibration(DATA, RECIPE, count=8)
    drained(calibration)
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE)
        assert not thread.is_alive()


@pytest.mark.parametrize("options", [{}, {"dtype": "float16", "layout": "HWC"}])
def test_saved_arrays_open_in_numpy(tmp_path, options):
    calibration = pf.Calibration(DATA, pf.Recipe(*RECIPE.steps, **options), count=6, batch_size=3, input_name="a/b:0")
    calibration.save(tmp_path / "a.npy")
    calibration.save(tmp_path / "a.npz")
    expected = np.concatenate(list(calibration.arrays()))
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), expected, strict=True)
    with np.load(tmp_path / "a.npz") as archive:
        assert list(archive) == ["a/b:0"]
        np.testing.assert_array_equal(archive["a/b:0"], expected, strict=True)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_varying_sizes_stream_but_do_not_save(photos, tmp_path, name):
    calibration, before = pf.Calibration(photos, pf.Recipe(pf.Resize(20)), count=8), set(tmp_path.iterdir())
    assert len({images.shape for images in calibration.arrays()}) == 3
    with pytest.raises(pf.DataError, match="cannot share an array"):
        calibration.save(tmp_path / name)
    assert set(tmp_path.iterdir()) == before


def test_memory_does_not_grow_with_the_count(tmp_path):
    data, recipe = pf.open(np.zeros((1000, 8, 8, 3), np.uint8)), pf.Recipe(pf.Resize(128))

    def peak(count):
        tracemalloc.start()
        try:
            pf.Calibration(data, recipe, count=count, threads=1).save(tmp_path / "a.npz")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(1000) - peak(400) < 0.1 * 600 * 3 * 128 * 128 * 4


def test_importing_loads_no_extra():
    code = "import sys, pixfeed.calibration, pixfeed.compat.tkdnn; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "pixfeed.calibration" in modules and not {"onnx", "onnxruntime", "nncf", "numba"}.intersection(modules)
