import hashlib
import json
import pickle
import shutil
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loader.helpers import TRAIN, epoch, numbered, open_paths, write_photos

import pixfeed as pf

STORED = Path(__file__).parent / "stored/state_version_1.json"


def seen(batches):
    return [(b.indices.tolist(), b.valid.tolist(), hashlib.sha256(b.images).hexdigest()) for b in batches]


def until(loader, epochs):
    while loader.epoch < epochs:
        yield from loader


def resumed(state, *arguments, **options):
    loader = pf.Loader(*arguments, **options)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def state_after(steps, loader):
    list(islice(until(loader, 99), steps))
    return loader.state_dict()


@settings(max_examples=40)
@given(
    st.integers(9, 23),
    st.integers(1, 3),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from([{}, {"shuffle": True}, {"shuffle": True, "even": False}, {"weights": "balanced"}]),
    st.data(),
)
def test_every_rank_resumes_from_the_state_of_rank_0(count, batch_size, world_size, drop_last, order, choices):
    data, options = numbered(count), {**order, "world_size": world_size, "drop_last": drop_last}
    first = pf.Loader(data, TRAIN, batch_size, rank=0, **options)
    epochs, steps = divmod(choices.draw(st.integers(0, 2 * len(first))), len(first))
    state = state_after(epochs * len(first) + steps, first)
    for rank in range(world_size):
        unbroken = pf.Loader(data, TRAIN, batch_size, rank=rank, **options)
        expected = seen(until(unbroken, 3))[epochs * len(unbroken) + min(steps, len(unbroken)) :]
        assert seen(until(resumed(state, data, TRAIN, batch_size, rank=rank, **options), 3)) == expected


KILLED = """
import hashlib, json, os, signal, sys
import pixfeed as pf
folder, last = sys.argv[1], int(sys.argv[2])
recipe = pf.Recipe.load(f"{folder}/recipe.json")
loader = pf.Loader(pf.open(f"{folder}/photos"), recipe, 4, shuffle=True, seed=5, on_error="skip")
if os.path.exists(f"{folder}/state.json"):
    loader.load_state_dict(json.load(open(f"{folder}/state.json")))
for epoch in range(loader.epoch, 4):
    loader.set_epoch(epoch)
    for b in loader:
        print(json.dumps([b.indices.tolist(), b.valid.tolist(), hashlib.sha256(b.images).hexdigest()]), flush=True)
        with open(f"{folder}/state.json", "w") as file:
            json.dump(loader.state_dict(), file)
        if not (last := last - 1):
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_run_that_is_killed_at_random_steps_equals_an_unbroken_one(tmp_path):
    (tmp_path / "photos").mkdir()
    write_photos(tmp_path / "photos", 22)[7].write_bytes(b"")
    TRAIN.save(tmp_path / "recipe.json")
    expected = seen(until(pf.Loader(pf.open(tmp_path / "photos"), TRAIN, 4, shuffle=True, seed=5, on_error="skip"), 4))
    within = int(np.random.default_rng(3).integers(13, 18))  # in epoch 2, and then at its very end
    lines = []
    for steps, status in [(within, -signal.SIGKILL), (18 - within, -signal.SIGKILL), (-1, 0)]:
        run = subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(steps)], capture_output=True, text=True)
        assert run.returncode == status, run.stderr
        lines += run.stdout.splitlines()
    assert [tuple(json.loads(line)) for line in lines] == expected


def test_after_the_last_batch_comes_a_whole_new_epoch():
    data = numbered(8)
    expected = seen(until(pf.Loader(data, TRAIN, 4, shuffle=True), 2))[2:]
    state = state_after(2, pf.Loader(data, TRAIN, 4, shuffle=True))
    assert seen(resumed(state, data, TRAIN, 4, shuffle=True)) == expected
    loader = resumed(state, data, TRAIN, 4, shuffle=True)
    loader.set_epoch(0)  # A loop that noted its own epoch in the last step starts with that.
    assert loader.state_dict() == state and seen(loader) == [] and seen(loader) == expected


def test_only_another_epoch_drops_the_position():
    data = numbered(12)
    state = state_after(4, pf.Loader(data, TRAIN, 4))
    loader = resumed(state, data, TRAIN, 4)
    iter(loader), loader.sampler.set_epoch(1)
    assert loader.state_dict() == state and len(loader) == 3
    assert len(list(pickle.loads(pickle.dumps(loader)))) == len(list(loader)) == 2
    loader.load_state_dict(state)  # which also drops the work that was done ahead
    assert epoch(loader, "indices").tolist() == list(range(4, 12))
    loader.load_state_dict(state)
    loader.set_epoch(2)
    assert len(list(loader)) == 3


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_batch_size_may_change(tmp_path, drop_last):
    data = open_paths(write_photos(tmp_path, 14))
    whole = epoch(until(pf.Loader(data, TRAIN, 14, shuffle=True), 2))
    state = state_after(1, pf.Loader(data, TRAIN, 3, shuffle=True))
    loader = resumed(state, data, TRAIN, 4, shuffle=True, drop_last=drop_last)
    assert np.array_equal(epoch(loader), whole[3 : 11 if drop_last else 14])
    assert np.array_equal(epoch(loader), whole[14 : 26 if drop_last else 28])


def test_the_number_of_ranks_may_change_where_the_rest_divides():
    data = numbered(20)
    whole = epoch(pf.Loader(data, TRAIN, 4, shuffle=True))
    state = state_after(2, pf.Loader(data, TRAIN, 2, shuffle=True, rank=0, world_size=2))
    for rank in range(4):
        loader = resumed(state, data, TRAIN, 2, shuffle=True, rank=rank, world_size=4)
        assert np.array_equal(epoch(loader), whole[8 + rank :: 4])
    with pytest.raises(ValueError, match=r"cannot be shared exactly among 3.*set_epoch\(1\)"):
        list(resumed(state, data, TRAIN, 2, shuffle=True, rank=0, world_size=3))


class Unrepeatable:
    def __iter__(self):
        return iter(np.random.default_rng().permutation(30).tolist())


def test_a_sampler_need_not_repeat_itself():
    data = numbered(30)
    batches = iter(loader := pf.Loader(data, TRAIN, 4, sampler=Unrepeatable()))
    next(batches)
    assert seen(resumed(loader.state_dict(), data, TRAIN, 4, sampler=Unrepeatable())) == seen(batches)


def test_a_rank_keeps_to_its_own_sampler():
    data = numbered(6)
    state = state_after(1, pf.Loader(data, TRAIN, 1, sampler=[0, 1, 2], rank=0, world_size=2))
    other = resumed(state, data, TRAIN, 1, sampler=[3, 4, 5], rank=1, world_size=2)
    assert epoch(other, "indices").tolist() == [4, 5]


def test_data_may_move_and_be_mended_but_not_be_other_data(tmp_path):
    (tmp_path / "a").mkdir()
    paths = write_photos(tmp_path / "a", 8)
    state = state_after(1, pf.Loader(pf.open(tmp_path / "a")[:6], TRAIN, 2))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    shutil.copy(paths[7], tmp_path / "b" / paths[0].name)
    moved = pf.open(tmp_path / "b")
    assert len(list(resumed(state, moved[:6], TRAIN, 2))) == 2
    for other, message in [(moved, "had 6 samples"), (moved[2:], "names"), (open_paths(paths[:6]), "labels")]:
        with pytest.raises(pf.DataError, match=f"other data.*{message}"):
            resumed(state, other, TRAIN, 2)
    for path in paths[:6]:
        shutil.copy(paths[7], path)
    with pytest.raises(pf.DataError, match="images were different"):
        resumed(state, pf.open(tmp_path / "a")[:6], TRAIN, 2)


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        ({}, {"seed": 1}, ValueError, "seed=0, not 1"),
        ({}, {"shuffle": True}, ValueError, "shuffle=False, and this loader has shuffle=True"),
        ({}, {"weights": "balanced"}, ValueError, "has weights"),
        ({"format": "other"}, {}, pf.DataError, "not a loader's state"),
        ({"version": 2}, {}, pf.DataError, "Upgrade pixfeed"),
        ({"position": -1}, {}, pf.DataError, "damaged.*position"),
        ({"sampler": "CAAAAA=="}, {}, pf.DataError, "out of range"),
        ({"sampler": "?"}, {}, pf.DataError, "damaged"),
    ],
)
def test_refusals(change, options, error, message):
    state = state_after(1, pf.Loader(numbered(8), TRAIN, 2))
    with pytest.raises(error, match=message):
        resumed(state | change, numbered(8), TRAIN, 2, **options)


def test_a_stored_state_goes_on_in_the_order_of_its_day():
    stored = json.loads(STORED.read_text())
    data = pf.open(np.arange(10 * 48, dtype=np.uint8).reshape(10, 4, 4, 3), labels=np.arange(10) // 7)
    for case in stored:
        loader = resumed(case["state"], data, pf.Recipe(), 2, **case["options"])
        assert epoch(loader, "indices").tolist() == case["rest"]
    assert len(stored) == 3
