import pickle

import numpy as np
import pytest

from pixfeed import sources
from pixfeed.errors import DataError
from pixfeed.sources.stored import Parts, Pixels


def filled(values, labels, **options):
    return sources.open(np.uint8(values).reshape(-1, 1, 1, 1), labels=labels, **options)


def test_classes_are_matched_by_name(tmp_path):
    for name in "cat", "emu":
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.jpg").touch()
    parts = [tmp_path, filled([1, 2], ["emu", "dog"]), filled([3], None)]
    data = pickle.loads(pickle.dumps(sources.open(parts)))
    assert (data.classes, data.labels.tolist()) == (["cat", "dog", "emu"], [0, 2, 2, 1, -1])
    assert (data[1].key, data[-2].key, data.image_shape) == (str(tmp_path / "emu/1.jpg"), "array[1]", None)
    assert sources.open(parts, classes=["emu", "dog", "cat"]).labels.tolist() == [2, 0, 0, 1, -1]
    with pytest.raises(DataError, match="'dog'"):
        sources.open(parts, classes=["emu", "cat"])


def test_a_numbering_that_covers_all_parts_is_kept():
    data = sources.open([filled([0], ["a"]), filled([0], ["a"], classes=["z", "a"])])
    assert (data.classes, data.labels.tolist()) == (["z", "a"], [1, 1])


def test_requests_are_shared_out_among_nested_parts():
    inner = sources.open([filled([0, 1], None), filled([9], None)[:0], filled([2], None)])
    data = sources.open([inner, filled([3, 4], None)])
    request = np.array([4, 0, 2, 3, 1, 0])
    stored = data.locate(request)
    assert isinstance(stored, Parts)
    values = np.full(len(request), -1)
    for positions, part in stored.parts:
        values[positions] = part.array[part.rows].ravel()
    assert values.tolist() == request.tolist()
    assert isinstance(data.locate(np.array([1, 0])), Pixels)
    assert data.image_shape == (1, 1, 1)
    assert data.fingerprint() != sources.open([inner, filled([3, 5], None)]).fingerprint()


def test_numbers_and_vectors():
    assert sources.open([filled([0], [5]), filled([0], [2])]).labels.tolist() == [5, 2]
    np.testing.assert_array_equal(sources.open([filled([0], [0.5]), filled([0], None)]).labels, [0.5, np.nan])
    vectors = [filled([0], [[1, 2]], classes=["a", "b"]), filled([0], [[3, 4]], classes=["b", "a"])]
    assert sources.open(vectors).labels.tolist() == [[1, 2], [4, 3]]
    for other in [5], [0.5], [[1, 2]]:
        with pytest.raises(DataError, match="Cannot join"):
            sources.open([filled([0], ["cat"]), filled([0], other)])
