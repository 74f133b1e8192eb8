import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loader.helpers import CORNER, TRAIN, epoch, numbered, open_paths, write_photos

import pixfeed as pf
from pixfeed.loader import sampling

PLAIN = pf.Recipe(dtype="uint8", layout="HWC")


class Scripted:
    def __init__(self, epochs):
        self.epochs, self.calls = epochs, []

    def set_epoch(self, number):
        self.calls.append(number)

    def __iter__(self):
        self.calls.append("read")
        return iter(self.epochs[self.calls[-2]])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 8), max_size=40), min_size=1, max_size=4), st.integers(1, 7), st.integers(1, 3))
def test_epochs_of_any_length_come_as_given(epochs, batch_size, threads):
    data = numbered(9)
    pixels = epoch(pf.Loader(data, PLAIN, 9))
    with pf.Loader(data, PLAIN, batch_size, sampler=Scripted(epochs), threads=threads) as loader:
        for wanted in epochs:
            batches = list(loader)
            assert [b.indices.tolist() for b in batches] == [
                wanted[i : i + batch_size] for i in range(0, len(wanted), batch_size)
            ]
            assert all(b.valid.all() and (b.images == pixels[b.labels]).all() for b in batches)


def test_it_is_never_read_ahead_and_keeps_its_threads_and_buffers(tmp_path):
    data, sampler = open_paths(write_photos(tmp_path, 6)), Scripted({0: [5, 1, 2], 1: [0], 7: [3, 3, 4, 0, 1]})
    pixels = epoch(pf.Loader(data, CORNER, 6))
    loader = pf.Loader(data, CORNER, 2, sampler=sampler)
    batches = iter(loader)
    assert sampler.calls == []
    assert (epoch(batches) == pixels[[5, 1, 2]]).all() and sampler.calls == [0, "read"]
    feed = loader._supply.keeper.guess
    assert (epoch(loader) == pixels[[0]]).all()
    loader.set_epoch(7)
    assert (epoch(loader) == pixels[[3, 3, 4, 0, 1]]).all()
    assert sampler.calls == [0, "read", 1, "read", 7, "read"] and loader._supply.keeper.guess is feed


def test_draws_follow_the_position_the_epoch_and_the_rank(tmp_path):
    data = open_paths(write_photos(tmp_path, 5))
    plain, sampled = pf.Loader(data, TRAIN, 2), pf.Loader(data, TRAIN, 3, sampler=range(5))
    next(iter(plain)), next(iter(sampled))
    assert (epoch(plain) == epoch(sampled)).all()
    assert (epoch(plain) == epoch(pickle.loads(pickle.dumps(sampled)))).all()
    ranks = [epoch(pf.Loader(data, TRAIN, 2, sampler=[1, 1], rank=rank, world_size=2)) for rank in range(2)]
    assert len({image.tobytes() for images in ranks for image in images}) == 4


def test_length_and_drop_last():
    data, indices = numbered(2), np.array([0, 1, 1, 0, 1], np.uint8)
    assert len(pf.Loader(data, PLAIN, 3, sampler=indices)) == 2
    dropping = pf.Loader(data, PLAIN, 3, sampler=indices, drop_last=True)
    assert len(dropping) == 1 and epoch(dropping, "indices").tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="fill no batch"):
        list(pf.Loader(data, PLAIN, 9, sampler=indices, drop_last=True))
    once = pf.Loader(data, PLAIN, 3, sampler=iter([1]))
    with pytest.raises(TypeError, match="no length"):
        len(once)
    assert len(list(once)) == 1 and "sampler" in repr(once)
    with pytest.raises(ValueError, match="runs only once"):
        list(once)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sampler": 3}, TypeError, "iterable"),
        ({"sampler": [0], "shuffle": True}, ValueError, "leave out shuffle"),
        ({"sampler": [0], "weights": "balanced"}, ValueError, "leave out weights"),
        ({"sampler": [0, 4]}, IndexError, "index 4"),
        ({"sampler": [-1]}, IndexError, "index -1"),
        ({"sampler": [0.5]}, TypeError, "whole numbers"),
        ({"sampler": [[0, 1]]}, TypeError, "whole numbers"),
        ({"sampler": [True, False]}, TypeError, "whole numbers"),
        ({"sampler": np.ones(4, bool)}, TypeError, "whole numbers"),
        ({"sampler": itertools.repeat(0)}, ValueError, "end with each epoch"),
    ],
)
def test_refusals(options, error, message, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_UNSIZED", 1000)
    with pytest.raises(error, match=message):
        list(pf.Loader(numbered(4), PLAIN, 2, **options))
