import pickle

import numpy as np
import pytest

from pixfeed import sources
from pixfeed.errors import DataError

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 40, 50, 3), np.uint8)


def pixels(data):
    stored = data.locate(np.arange(len(data)))
    return stored.array[stored.rows]


@pytest.mark.parametrize("array", [IMAGES, IMAGES[..., 0], IMAGES[::-1, ::2], np.ones((2, 8, 8, 13), np.float32)])
def test_arrays_are_used_in_place(array):
    data = sources.open(array)
    assert np.shares_memory(data.locate(np.array([0])).array, array)
    assert data.image_shape == (*array.shape, 1)[1:4]
    np.testing.assert_array_equal(pixels(data).reshape(array.shape), array)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (IMAGES.transpose(0, 3, 1, 2), "channels first"),
        (np.ones((2, 13, 64, 64), np.float32), "channels first"),
        (IMAGES[0], "one image"),
        (IMAGES.reshape(6, -1), "Reshape"),
        (IMAGES / 255, "float64"),
        (IMAGES[:0], "no pixels"),
    ],
)
def test_unusable_arrays(tmp_path, array, message):
    with pytest.raises(ValueError, match=message):
        sources.open(array)
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(DataError, match=r"a\.npy"):
        sources.open(tmp_path / "a.npy")


def test_damaged_and_pickled_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "whole.npy", IMAGES)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "whole.npy").read_bytes()[:-1])
    for name in "objects.npy", "cut.npy":
        with pytest.raises(DataError, match=name):
            sources.open(tmp_path / name)


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[4:1:-1, 3:, :, ::-1], lambda a: np.asarray(a)[2:, :, :, 1]])
def test_a_mapped_array_pickles_as_its_path(tmp_path, monkeypatch, view):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", IMAGES)
    data = sources.open(view(np.load("a.npy", mmap_mode="r")))
    monkeypatch.chdir("/")
    for _ in range(2):
        pickled = pickle.dumps(data)
        data = pickle.loads(pickled)
        assert len(pickled) < 1500
    np.testing.assert_array_equal(pixels(data).squeeze(), view(IMAGES))


def test_changes_that_are_not_in_the_file_survive_pickling(tmp_path):
    np.save(tmp_path / "a.npy", IMAGES)
    array = np.load(tmp_path / "a.npy", mmap_mode="c")
    array[:] = 7
    assert (pixels(pickle.loads(pickle.dumps(sources.open(array)))) == 7).all()


def test_npy_files_are_known_by_content(tmp_path):
    with (tmp_path / "images.bin").open("wb") as file:
        np.save(file, IMAGES)
    data = sources.open(tmp_path / "images.bin", labels=range(6))
    assert data[4] == sources.Sample(f"{tmp_path}/images.bin[4]", 4)
    np.testing.assert_array_equal(pixels(data), IMAGES)


def test_labels_of_every_kind():
    def labelled(labels, **options):
        data = sources.open(IMAGES[:2], labels=labels, **options)
        return data.classes, data.labels.tolist(), data.labels.dtype

    assert labelled(np.array([200, 1], np.uint8)) == ([], [200, 1], np.int64)
    assert labelled(["dog", "cat"]) == labelled(np.array(["dog", "cat"])) == (["cat", "dog"], [1, 0], np.int64)
    assert labelled(np.array([0.5, 2], np.float32)) == ([], [0.5, 2], np.float32)
    assert labelled([[1, 0], [1, 1]], classes=["a", "b"]) == (["a", "b"], [[1, 0], [1, 1]], np.float32)
    for wrong in [1], ["cat", float("nan")], [1, None], [[1], [1, 2]], "ab", True:
        with pytest.raises((TypeError, ValueError), match="labels"):
            labelled(wrong)
    with pytest.raises(DataError, match=r"array\[1\]: the label 2"):
        labelled([0, 2], classes=["a", "b"])
