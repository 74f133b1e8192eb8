import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixfeed import sources


def numbered(labels, **options):
    """Images filled with their own index."""
    images = np.arange(len(labels), dtype=np.float32).reshape(-1, 1, 1, 1)
    return sources.open(images, labels=labels, **options)


def rows(data):
    return data.locate(np.arange(len(data))).rows.tolist()


@pytest.mark.parametrize("index", [[4, -1, 4], slice(None, None, -2), np.arange(6) % 2 == 0, [], np.uint8([5, 0])])
def test_subsets_follow_numpy(index):
    subset = numbered(np.arange(6) * 10)[index]
    expected = np.arange(6)[index]
    assert (rows(subset), subset.labels.tolist()) == (expected.tolist(), (expected * 10).tolist())
    assert [sample.key for sample in subset[::-1]] == [f"array[{n}]" for n in expected[::-1]]
    assert subset.image_shape == (1, 1, 1)


def test_indexing():
    data = numbered(["b", "a", "b"])
    assert data[np.int32(-2)] == sources.Sample("array[1]", 0)
    assert data[[0]].classes == ["a", "b"]
    for wrong in 3, -4, [0, 3], [True, False]:
        with pytest.raises(IndexError):
            data[wrong]
    for wrong in "a", 1.0, [0.5], True, [[0]]:
        with pytest.raises(TypeError):
            data[wrong]
    assert repr(data) == "<Source: 3 images of 1×1×1 from array, 2 classes ('a', 'b')>"


def test_small_index_types_do_not_overflow():
    assert rows(numbered(range(300))[np.int8([-1, 100])]) == [299, 100]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(4, 60), min_size=1, max_size=8), st.floats(0.05, 0.5), st.integers(0, 99))
def test_split_is_a_stratified_partition(sizes, share, seed):
    data = numbered(np.repeat(np.arange(len(sizes)), sizes))
    train, val = data.split(share, seed=seed)
    assert sorted(rows(train) + rows(val)) == list(range(len(data)))
    assert len(val) == max(round(share * len(data)), 1)
    assert np.abs(np.bincount(val.labels, minlength=len(sizes)) - share * np.array(sizes)).max() <= 1


def test_split_depends_on_the_seed_alone():
    data = numbered([0, 1] * 50 + [2])
    assert rows(data.split(seed=1)[1]) == rows(data.split(seed=1)[1]) != rows(data.split(seed=2)[1])
    assert sorted(data.split(98)[0].labels) == [0, 1, 2]
    assert len(numbered(np.linspace(0, 1, 10)).split(0.3)[1]) == 3
    for wrong in 0, 1.0, -1, 99:
        with pytest.raises(ValueError):
            data.split(wrong)


def test_fingerprint_sees_every_change_to_files(tmp_path):
    photo, other = tmp_path / "a.jpg", tmp_path / "other"
    photo.write_bytes(b"one")
    times = photo.stat().st_atime_ns, photo.stat().st_mtime_ns
    data = sources.open(tmp_path)
    seen = [data.fingerprint()]
    assert sources.open(tmp_path).fingerprint() == seen[0]
    for path in photo, other:
        path.write_bytes(b"two")
        os.utime(path, ns=times)
        path.replace(photo)
        seen.append(data.fingerprint())
    (tmp_path / "b.jpg").touch()
    seen.append(sources.open(tmp_path).fingerprint())
    assert sources.open(tmp_path)[:1].fingerprint() == seen[-2]
    photo.unlink()
    seen.append(data.fingerprint())
    assert len(set(seen)) == 5


def test_fingerprint_of_an_array_is_its_content():
    array = np.zeros((4, 6, 8, 3), np.uint8)
    data = sources.open(array)
    before = data.fingerprint()
    assert sources.open(np.asfortranarray(array)).fingerprint() == before
    assert sources.open(array.reshape(4, 8, 6, 3)).fingerprint() != before
    assert sources.open(array, labels=range(4)).fingerprint() != before
    array[-1, -1, -1, -1] = 1
    assert data.fingerprint() != before
    assert data[[0, 3]].fingerprint() != data[[3, 0]].fingerprint()
