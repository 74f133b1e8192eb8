import gc
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest
from loader.cache.test_results import compare, held
from loader.helpers import CORNER, TRAIN, epoch, open_paths, write_photos

import pixfeed as pf
from pixfeed import leases
from pixfeed.kernels import reading
from pixfeed.loader.cache import folder as folders
from pixfeed.loader.cache import memory
from pixfeed.loader.cache.pixels import KeepingRequest
from pixfeed.loader.cache.store import Store, table_end

CACHES = "*.pixfeed-cache"
STORED = Path(__file__).parent.parent / "stored" / "cache_version_1.pixfeed-cache"
RANK = """
import sys, pixfeed as pf
cache, rank, *paths = sys.argv[1:]
loader = pf.Loader(pf.open(paths), pf.Recipe(pf.CenterCrop(16)), 2, rank=int(rank), world_size=2, cache=cache)
print(len(list(loader)), flush=True)
input()
"""


@pytest.fixture
def data(tmp_path):
    return open_paths(write_photos(tmp_path, 12))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def traces():
    """Of caches in memory, in this process."""
    gc.collect()
    links = [os.readlink(path) for path in Path("/proc/self/fd").iterdir() if path.exists()]
    return sum("memfd:pixfeed" in line for line in links + Path("/proc/self/maps").read_text().splitlines())


def test_ranks_share_memory_which_ends_with_the_last_even_if_it_is_killed(data):
    command = [sys.executable, "-c", RANK, "memory"]
    pipes, names = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, [sample.key for sample in data]
    before = traces()
    with (
        subprocess.Popen([*command, "0", *names], **pipes) as one,
        subprocess.Popen([*command, "1", *names], **pipes) as two,
    ):
        assert (one.stdout.readline(), two.stdout.readline()) == (b"3\n", b"3\n")
        one.kill()
        one.wait()
        assert held(data, CORNER, "memory") == 12
        two.kill()
    assert traces() == before
    assert held(data, CORNER, "memory") == 0


def test_closing_frees_the_memory(data):
    before = traces()
    with pf.Loader(data, TRAIN, 4, cache="memory") as loader:
        epoch(loader)
        assert traces() > before
    assert traces() == before


def in_child(work):
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return child


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kills_while_processes_fill_one_folder(tmp_path, folder):
    data, rng = open_paths(write_photos(tmp_path, 20) * 100), random.Random(0)
    compare(data[:4], TRAIN, "memory", epochs=1)  # The children need not load the kernels.
    for seed in range(4):
        fills = [
            in_child(lambda seed=own: epoch(pf.Loader(data, TRAIN, 8, shuffle=True, seed=seed, cache=folder)))
            for own in (seed, seed + 9)
        ]
        size, deadline = (seed + rng.random()) * 5e6 + 2e5, 200_000
        while sum(file.stat().st_size for file in folder.glob("*")) < size and (deadline := deadline - 1):
            pass
        for child in fills:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    assert len(list(folder.glob(CACHES))) == 1
    compare(data[:], TRAIN, folder, epochs=1, batch_size=100)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("size", [100, 40_000])
def test_writes_that_fail_as_on_a_full_disk(data, folder, size):
    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        assert compare(data, TRAIN, folder) < 12

    compare(data, TRAIN, "memory", epochs=1)
    assert os.waitpid(in_child(work), 0)[1] == 0
    assert (held(data, TRAIN, folder) > 0) == (size > 100)
    assert compare(data, TRAIN, folder) == 12


def test_it_leaves_room_on_the_disk_and_in_memory(data, folder, monkeypatch):
    usage = shutil.disk_usage(folder.parent)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(total=10**9, free=10**7))
    monkeypatch.setattr(memory, "memory_now", lambda: (10**9, 10**7))
    assert compare(data, TRAIN, folder) == compare(data, TRAIN, pf.Cache(budget=10**9)) == 0


def test_the_memory_of_a_container(tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/job/step\n")
    (job := tmp_path / "sys/fs/cgroup/job").joinpath("step").mkdir(parents=True)
    (job / "step/memory.max").write_text("max\n")
    (job / "memory.max").write_text("9000\n")
    (job / "memory.stat").write_text("anon 1000\nfile 7000\nshmem 500\n")
    assert memory.memory_now(tmp_path) == (9000, 7500)


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_file_gives_no_wrong_pixel_and_is_mended(data, folder, seed):
    compare(data, TRAIN, folder, epochs=1)
    gc.collect()
    (file,), rng = folder.glob(CACHES), random.Random(seed)
    content = bytearray(file.read_bytes())
    start = rng.randrange(24, table_end(12) if seed % 2 else len(content))
    if seed % 3 == 0:
        del content[start:]
    else:
        content[start : start + 300] = rng.randbytes(300) if seed % 3 == 1 else bytes(300)
    file.write_bytes(content)
    assert compare(data, TRAIN, folder) == 12


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda folder: os.truncate(next(folder.glob(CACHES)), 5000)])
def test_a_folder_that_is_deleted_or_cut_short_between_epochs(data, folder, harm):
    loader = pf.Loader(data, CORNER, 4, sampler=range(12), cache=folder)
    expected = epoch(loader)
    harm(folder)
    assert np.array_equal(epoch(loader), expected)
    assert np.array_equal(epoch(loader), expected)


def cut_and_fill_again(file, data):
    os.truncate(file, table_end(12))
    epoch(pf.Loader(data, CORNER, 4, sampler=range(11, 5, -1), cache=file.parent))


def write_over(file, data):
    """With a cache of the same samples in another order, as `cp` would."""
    epoch(pf.Loader(data, CORNER, 1, sampler=range(11, -1, -1), threads=1, cache=file.parent / "other"))
    shutil.copyfile(file.parent / "other" / file.name, file)


def zero_the_end(file, data):
    size = file.stat().st_size
    os.truncate(file, size // 2)
    os.truncate(file, size)


HARMS = [lambda file, _: os.truncate(file, 0), cut_and_fill_again, write_over, zero_the_end]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(("owner", "moment"), [(Store, "copy"), (KeepingRequest, "draw_held")])
def test_a_file_that_is_harmed_while_it_is_read(data, folder, monkeypatch, harm, owner, moment):
    monkeypatch.setattr(leases, "lease", lambda file: nullcontext(False))
    loader = pf.Loader(data, CORNER, 12, sampler=range(12), threads=1, cache=folder)
    expected, usual = epoch(loader), getattr(owner, moment)

    def harmed(*arguments):
        monkeypatch.setattr(owner, moment, usual)
        harm(next(folder.glob(CACHES)), data)
        return usual(*arguments)

    monkeypatch.setattr(owner, moment, harmed)
    for _ in range(2):
        assert np.array_equal(epoch(loader), expected)
    assert getattr(owner, moment) is usual


@pytest.mark.parametrize("harm", HARMS)
def test_a_file_that_is_harmed_before_it_is_read_in_place(data, folder, harm):
    loader = pf.Loader(data, CORNER, 12, sampler=range(12), cache=folder)
    expected = epoch(loader)
    harm(next(folder.glob(CACHES)), data)
    assert np.array_equal(epoch(loader), expected)


@pytest.mark.parametrize("is_leased", [True, False])
def test_contents_are_not_trusted_for_having_been_written(data, folder, monkeypatch, is_leased):
    """A `cp` that began while they were written may reach them afterwards."""
    loader = pf.Loader(data, CORNER, 12, sampler=range(12), cache=folder)
    expected = epoch(loader)
    if not is_leased:
        monkeypatch.setattr(leases, "lease", lambda file: nullcontext(False))
        epoch(loader)
    content = (file := next(folder.glob(CACHES))).read_bytes()
    file.write_bytes(content[: table_end(12)].ljust(len(content), b"\1"))
    assert np.array_equal(epoch(loader), expected)


def test_a_writer_has_to_wait_or_the_reader_has_a_copy(data, folder, monkeypatch):
    loader = pf.Loader(data, CORNER, 12, sampler=range(12), threads=1, cache=folder)
    expected, usual = epoch(loader), KeepingRequest.draw_held

    def cut_first(*arguments):
        with suppress(BlockingIOError):
            os.close(os.open(next(folder.glob(CACHES)), os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK))
        usual(*arguments)

    monkeypatch.setattr(KeepingRequest, "draw_held", cut_first)
    assert np.array_equal(epoch(loader), expected) and loader.profile.cached_files


def test_a_file_that_was_cut_never_grows_over_its_old_entries(data, folder):
    first, second = (pf.Loader(data, CORNER, 4, sampler=order, cache=folder) for order in (range(6), [11]))
    epoch(second)
    expected = epoch(first)
    os.truncate(file := next(folder.glob(CACHES)), table_end(12))
    epoch(second)
    assert file.stat().st_size == table_end(12) and np.array_equal(epoch(first), expected)


@pytest.mark.parametrize("encoded", [False, True])
def test_it_works_without_what_only_linux_has(data, folder, tmp_path, monkeypatch, encoded):
    compare(data, TRAIN, "memory", epochs=1)  # The kernels must not be compiled under the patch.
    monkeypatch.setattr("pixfeed.loader.cache.serving.can_share_memory", bool)
    monkeypatch.setattr(reading, "HAS_STATX", False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert compare(data, TRAIN, pf.Cache(folder, encoded=encoded)) == 12
    with pf.Loader(data, CORNER, 4, sampler=range(12), cache=pf.Cache(encoded=encoded)) as loader:
        expected = epoch(loader)
        shutil.copyfile(data[1].key, data[0].key)
        assert np.array_equal(epoch(loader), expected[[1, *range(1, 12)]]) and loader.profile.cached_files == 11
        assert len(list(tmp_path.glob(f".*.partial/*/{CACHES}"))) == 1
    gc.collect()
    assert not list(tmp_path.glob(".*.partial"))


def test_unused_caches_make_room_and_nothing_else_is_touched(data, folder, monkeypatch):
    monkeypatch.setattr("pixfeed.loader.cache.store.LIMIT_SECONDS", 1000)  # Making room must not wait for the clock.
    cache, others = pf.Cache(folder, budget=200_000), [pf.Recipe(pf.CenterCrop(16), background=n) for n in range(2)]
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    with pf.Loader(data, CORNER, 4, cache=cache) as loader:
        epoch(loader)
        assert 0 < compare(data, others[0], cache) < 12
    gc.collect()
    assert compare(data, others[1], cache) == 12
    assert sum(file.stat().st_size for file in folder.glob(CACHES)) <= 200_000
    assert (folder / "notes.txt").read_text() == "mine"


def test_entries_of_changed_files_do_not_use_up_the_budget(data, folder):
    cache = pf.Cache(folder, budget=200_000)
    for _ in range(2):
        assert compare(data, TRAIN, cache, epochs=1) == 12
        for sample in data:
            Path(sample.key).touch()


def test_a_stored_file_of_version_1_and_a_newer_one(folder):
    folder.mkdir()
    file = Path(shutil.copy(STORED, folder))
    place = folders.Folder(folder, STORED.stem, 3, None, lambda _: False)
    store = Store(place, 3)
    entries = store.find(np.arange(3), np.array([5, 7, 9]))
    assert entries["tag"].tolist() == [0, 7, 0]
    (entry,) = entries[1:2][["height", "width", "channels", "source_height", "source_width", "orientation"]].tolist()
    assert entry == (2, 3, 3, 20, 30, 6)
    assert file.read_bytes()[entries["offset"][1] :] == bytes(range(18))
    file.write_bytes(file.read_bytes().replace(b"\0\1\0", b"\0\2\0", 1))
    with pytest.raises(pf.DataError, match="has version 2, and this pixfeed reads 1"):
        folders.Folder(folder, STORED.stem, 3, None, lambda _: False)
