import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loader.helpers import TRAIN, epoch, numbered

import pixfeed as pf

PLAIN = pf.Recipe()


@settings(max_examples=40)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=12).filter(any), st.integers(1, 60), st.integers(0, 99))
def test_each_sample_comes_as_often_as_its_weight_asks(weights, size, seed):
    loader = pf.Loader(numbered(len(weights)), PLAIN, 7, weights=weights, epoch_size=size, seed=seed)
    counts = np.bincount(epoch(loader, "indices"), minlength=len(weights))
    assert counts.sum() == size and (abs(counts - size * np.array(weights) / sum(weights)) < 1).all()


def test_rounding_favours_no_sample_and_repeats_are_spread():
    weights = np.array([1, 2, 3, 4, 10])
    loader = pf.Loader(numbered(5), PLAIN, 3, weights=weights, epoch_size=3)
    epochs = np.array([epoch(loader, "indices") for _ in range(300)])
    for place in epochs.T:
        assert np.bincount(place) / 300 == pytest.approx(weights / 20, abs=0.08)


def test_balanced_classes_are_shared_among_ranks_and_repeats_augmented_anew():
    labels = np.repeat([0, 5, 9], [900, 90, 10])
    data = pf.open(np.random.default_rng(0).integers(0, 256, (1000, 40, 40, 3), np.uint8), labels=labels)
    whole = list(pf.Loader(data, TRAIN, 50, weights="balanced"))
    assert np.bincount(epoch(whole, "labels"))[[0, 5, 9]] == pytest.approx([333] * 3, abs=25)
    assert len({image.tobytes() for image in epoch(whole)}) > 990
    second = pf.Loader(data, TRAIN, 7, weights="balanced", rank=1, world_size=2, threads=3)
    assert np.array_equal(epoch(second), epoch(whole)[1::2])


def test_a_source_that_is_read_in_blocks():
    data = numbered(40)
    data.blocks, data.block_bytes = lambda: np.arange(40) // 5, 1
    weights = np.arange(40) % 3
    options = {"weights": weights, "epoch_size": int(weights.sum()), "shuffle_memory": 2, "world_size": 3}
    drawn = [epoch(pf.Loader(data, PLAIN, 4, rank=rank, **options), "indices") for rank in range(3)]
    assert np.bincount(np.concatenate(drawn), minlength=40).tolist() == weights.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "equal"}, '"balanced" or one number'),
        ({"weights": {0: 1}}, '"balanced" or one number'),
        ({"weights": [1, 2]}, r"\[data.labels\]"),
        ({"weights": [1, -1, 1]}, "sample 1 is -1"),
        ({"weights": [1, 1, np.nan]}, "sample 2 is nan"),
        ({"weights": [0, 0, 0]}, "all 0"),
        ({"epoch_size": 5}, "Pass weights too"),
        ({"weights": "balanced", "data": pf.open(np.zeros((3, 8, 8, 3), np.uint8))}, r"array\[0\] has none"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pf.Loader(**{"data": numbered(3), "recipe": PLAIN, "batch_size": 2, **options})
