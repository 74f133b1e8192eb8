import os

import numpy as np
import pytest
from loader.helpers import CORNER, TRAIN, epoch, numbered, open_paths, write_photos

import pixfeed as pf
from pixfeed.loader import cpus


def launch(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RANK": 1, "WORLD_SIZE": 3}, [1, 4]),
        ({"OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 3}, [2, 5]),
        ({"PMI_RANK": 0, "PMI_SIZE": 3}, [0, 3]),
        ({"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2}, [1, 3, 5]),
        ({"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2, "RANK": 5, "WORLD_SIZE": 6}, [5]),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 2}, range(6)),
        ({"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PTY_PORT": 1}, range(6)),
        ({"RANK": -1, "WORLD_SIZE": 1}, range(6)),
        ({"RANK": 1}, range(6)),
    ],
)
def test_the_launcher_is_asked_when_a_pass_starts(tmp_path, monkeypatch, variables, expected):
    data = open_paths(write_photos(tmp_path, 6))
    whole = epoch(pf.Loader(data, CORNER, 6))
    loader = pf.Loader(data, CORNER, 1)
    assert len(list(loader)) == 6  # The work that is done ahead now is for the wrong ranks.
    batches = iter(loader)
    launch(monkeypatch, **variables)
    assert len(loader) == len(expected) and np.array_equal(epoch(batches), whole[list(expected)])
    assert len(list(pf.Loader(data, CORNER, 1, rank=0, world_size=1))) == 6


@pytest.mark.parametrize(("rank", "message"), [(2, "RANK=2 and WORLD_SIZE=2"), ("one", "RANK='one'")])
def test_a_wrong_environment_gives_one_line(monkeypatch, rank, message):
    launch(monkeypatch, RANK=rank, WORLD_SIZE=2)
    with pytest.raises(ValueError, match=message):
        pf.Loader(numbered(4), TRAIN, 2)


def test_other_jobs_never_shard(tmp_path, monkeypatch):
    data = open_paths(write_photos(tmp_path, 6))

    def results(name):
        pf.pack(data, tmp_path / f"{name}.rec")
        return (
            pf.fit_stats(data, TRAIN.for_eval(), cache=False).mean.tolist(),
            [np.asarray(feed["input"]).tobytes() for feed in pf.Calibration(data, TRAIN.for_eval(), count=6)],
            pf.preview(data, TRAIN).image.tobytes(),
            pf.check(data).sizes,
            len(pf.open(tmp_path / f"{name}.rec")),
        )

    alone = results("alone")
    launch(monkeypatch, RANK=1, WORLD_SIZE=2)
    assert results("launched") == alone


def test_ranks_divide_the_cpus(tmp_path, monkeypatch):
    own = {0: set(range(16)), os.getppid(): set(range(16))}
    monkeypatch.setattr(os, "sched_getaffinity", own.get, raising=False)
    monkeypatch.setattr(cpus, "_quotas", lambda root: [])
    loader = pf.Loader(numbered(8), TRAIN, 1)
    assert loader.threads == 16
    launch(monkeypatch, RANK=5, WORLD_SIZE=8, LOCAL_WORLD_SIZE=4)
    assert loader.threads == 4
    assert pf.Loader(numbered(8), TRAIN, 1, threads=7).threads == 7
    assert pf.Loader(numbered(8), TRAIN, 1, rank=0, world_size=1).threads == 16
    own[0] = set(range(4))  # The launcher has divided them already.
    assert loader.threads == 4
    monkeypatch.setattr(cpus, "_quotas", lambda root: [6.0])
    assert loader.threads == 2


def of_ranks(monkeypatch, make, world_size=2):
    shares = []
    for rank in range(world_size):
        launch(monkeypatch, RANK=rank, WORLD_SIZE=world_size)
        shares.append((loader := make(), list(loader)))
        assert len(shares[-1][1]) == len(loader)
    return shares


@pytest.mark.parametrize("even", [False, True])
def test_21_images_on_two_ranks_are_scored_once(monkeypatch, even):
    shares = of_ranks(monkeypatch, lambda: pf.Loader(numbered(21), TRAIN, 5, even=even))
    assert sorted(i for _, batches in shares for b in batches for i in b.indices[b.valid]) == list(range(21))
    assert [len(batches) for _, batches in shares] == [3, 3 if even else 2]


@pytest.mark.parametrize("order", [{"shuffle": True}, {"sampler": range(100), "even": True}, {"weights": "balanced"}])
def test_an_empty_file_in_100_is_listed_and_ranks_stay_in_step(tmp_path, monkeypatch, order):
    sound, empty = write_photos(tmp_path, 2)
    empty.write_bytes(b"")
    data = open_paths([sound] * 41 + [empty] + [sound] * 58)
    shares = of_ranks(monkeypatch, lambda: pf.Loader(data, TRAIN, 1, on_error="skip", **order))
    assert [len(batches) for _, batches in shares] == [50, 50]
    assert [sample.index for loader, _ in shares for sample in loader.skipped] == [41]
    assert sorted(n for _, batches in shares for b in batches for n in b.labels[b.valid]) == [
        *range(41),
        *range(42, 100),
    ]


@pytest.mark.parametrize("sizes", [[13], [2, 3, 8]])
def test_one_shard_or_unequal_ones_give_equal_steps(tmp_path, monkeypatch, sizes):
    data = open_paths(write_photos(tmp_path, 13))
    for number, size in enumerate(sizes):
        pf.pack(data[:size], tmp_path / f"{number}.tar")
    shards = pf.open(str(tmp_path / "*.tar"))
    shares = of_ranks(monkeypatch, lambda: pf.Loader(shards, TRAIN, 2, shuffle=True))
    assert [len(batches) for _, batches in shares] == [4, 4]


def test_copies_of_one_image_differ_by_sample_rank_and_epoch(tmp_path, monkeypatch):
    data = pf.open(np.random.default_rng(0).integers(0, 256, (1, 400, 400, 3), np.uint8))[[0] * 64]
    images = []
    for rank in range(2):
        launch(monkeypatch, RANK=rank, WORLD_SIZE=2)
        loader = pf.Loader(data, TRAIN, 8, shuffle=True)
        images += [*epoch(loader), *epoch(loader)]
    assert len({image.tobytes() for image in images}) == 128


def test_a_sampler_has_to_say_whose_indices_it_gives(monkeypatch):
    launch(monkeypatch, RANK=1, WORLD_SIZE=2)
    data, indices = numbered(9), [8, 7, 6, 5, 4]
    with pytest.raises(ValueError, match="even=True to share"):
        list(pf.Loader(data, TRAIN, 2, sampler=indices))
    for options, expected in [
        ({"even": True}, [7, 5, 8]),
        ({"even": False}, [7, 5]),
        ({"rank": 1, "world_size": 2}, indices),
    ]:
        assert epoch(pf.Loader(data, TRAIN, 2, sampler=indices, **options), "indices").tolist() == expected


def test_the_wait_is_counted_apart_from_the_work(monkeypatch):
    clock = iter(np.cumsum([0, 3, 1, 3, 1]) * 10**9)
    monkeypatch.setattr("pixfeed.loader.loader.perf_counter_ns", lambda: int(next(clock)))
    loader = pf.Loader(numbered(4), TRAIN, 2)
    before = loader.profile
    assert before.waiting_share == 0 and len(list(loader)) == 2
    stretch = loader.profile - before
    assert (stretch.waited, stretch.worked, stretch.waiting_share) == (6, 2, 0.75) and "75%" in str(stretch)


@pytest.mark.parametrize(("threads", "is_busy", "most"), [(None, True, 4), (None, False, 3), (3, True, 3)])
def test_spare_threads_join_only_a_default_crew_beside_a_busy_loop(tmp_path, monkeypatch, threads, is_busy, most):
    monkeypatch.setattr("pixfeed.loader.supply.share_of_cpus", lambda ranks: 3)
    monkeypatch.setattr("pixfeed.loader.spares.LoopWatch.is_busy", lambda self: is_busy)
    data = open_paths(write_photos(tmp_path, 4) * 20)
    with pf.Loader(data, TRAIN, 4, threads=threads) as loader:
        assert np.array_equal(epoch(loader), epoch(pf.Loader(data, TRAIN, 80, threads=1)))
        assert len(loader._supply.keeper.guess.crew._workspaces) == most


@pytest.mark.parametrize(("ranks", "is_set", "warnings"), [(2, False, 1), (2, True, 0), (1, False, 0)])
def test_a_peek_that_may_put_one_rank_out_of_step_is_told(caplog, ranks, is_set, warnings):
    loader = pf.Loader(numbered(12), CORNER, 2, shuffle=True, rank=0, world_size=ranks)
    for number in range(2):
        next(iter(loader))
        if is_set:
            loader.set_epoch(number)
        list(loader)
        loader.set_epoch(0)
    assert caplog.text.count("left a pass after one batch") == warnings
