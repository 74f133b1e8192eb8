import os
import sys
import threading
import zipfile
from collections import Counter

import numpy as np
import pytest
from loader.helpers import CORNER, TRAIN, epoch, eventually, numbered, open_paths, our_threads, write_photos
from sources.containers import making
from support import PATIENCE, encode, texture

import pixfeed as pf
from pixfeed.loader.read_ahead import Disk
from pixfeed.rendering import files
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources.joined import Joined


class SlowDisk:
    """Has the kernels report every read of a file as slow. No reader goes on until `together` of them are reading."""

    def __init__(self, monkeypatch, together=1):
        self.seconds, self.reads, self.readers = 0.005, Counter(), set()
        lock, read, have_met = threading.Lock(), Workspace.read, threading.Event()

        def slow_read(workspace, images, exif):
            count, name = read(workspace, images, exif), threading.current_thread().name
            if count and images["path"][0]:
                images["read_time"][:count] = self.seconds * 1e9
                with lock:
                    self.reads["ahead" if "reader" in name else "late"] += count
                if "reader" in name:
                    self.readers.add(name)
                    if len(self.readers) >= together:
                        have_met.set()
                    assert have_met.wait(PATIENCE)
            return count

        monkeypatch.setattr(Workspace, "read", slow_read)


@pytest.fixture
def paths(tmp_path):
    return write_photos(tmp_path, 30)


@pytest.mark.parametrize("threads", [1, 3])
def test_reads_in_flight_do_not_depend_on_the_threads(paths, threads, monkeypatch):
    data = open_paths(paths * 10)
    reference = pf.Loader(data, TRAIN, 16, shuffle=True)
    expected = [epoch(reference).tobytes() for _ in range(2)]
    reference.close()
    disk = SlowDisk(monkeypatch, together=12)
    with pf.Loader(data, TRAIN, 16, shuffle=True, threads=threads, readers=12) as loader:
        assert [epoch(loader).tobytes() for _ in range(2)] == expected
    assert len(disk.readers) == 12
    assert disk.reads["late"] <= 60
    assert 600 <= disk.reads.total() <= 660
    assert eventually(lambda: not our_threads())


@pytest.mark.parametrize(("seconds", "readers"), [(0, 32), (0.001, 0)])
def test_no_readers_start_on_a_fast_disk_or_when_there_are_to_be_none(paths, seconds, readers, monkeypatch):
    disk = SlowDisk(monkeypatch)
    disk.seconds = seconds
    with pf.Loader(open_paths(paths * 4), CORNER, 16, readers=readers) as loader:
        list(loader)
    assert set(disk.reads) == {"late"}


def test_bad_files_changed_files_and_other_sources_among_slow_files(paths, monkeypatch):
    paths[20].unlink()
    paths[21].write_bytes(b"")
    paths[22].unlink()
    os.mkfifo(paths[22])
    paths[23].write_bytes(paths[23].read_bytes() + bytes(3 << 20))  # more than a reader has room for
    data = Joined([open_paths(paths * 3), numbered(30, 20)])
    reference = pf.Loader(data, CORNER, 8, shuffle=True, on_error="skip", readers=0)
    expected = epoch(reference)
    reference.close()
    disk = SlowDisk(monkeypatch)
    loader = pf.Loader(data, CORNER, 8, shuffle=True, on_error="skip", threads=1)
    np.testing.assert_array_equal(epoch(loader), expected)
    assert loader.skipped == reference.skipped
    assert disk.reads["ahead"] > 50
    for path in paths[:20]:
        path.write_bytes(encode(texture(30, 30, seed=99)))
    batches = list(loader)
    indices = epoch(batches, "indices")
    assert (epoch(batches)[(indices < 90) & (indices % 30 < 20)] == CORNER(paths[0])).all()


def converted(kind, folder):
    """200 samples that the source reads or maps by itself."""
    numbers = [number % 6 for number in range(200)]
    if kind == "lmdb":
        return pf.open(making.write_lmdb(folder, [making.datum(making.planes(n), n) for n in numbers]))
    if kind == "zip":
        members = [(f"{i:03}.jpg", making.photo(n)) for i, n in enumerate(numbers)]
        return pf.open(making.write_zip(folder / "a.zip", members, zipfile.ZIP_DEFLATED))
    np.save(folder / "a.npy", [making.pixels(making.photo(n)) for n in numbers])
    return pf.open(folder / "a.npy")


@pytest.mark.parametrize("kind", ["lmdb", "zip", "npy"])
def test_what_a_source_reads_itself_is_asked_for_ahead(kind, tmp_path, monkeypatch):
    data = converted(kind, tmp_path)
    data = Joined([data[:100], data[100:]])
    disk = SlowDisk(monkeypatch, together=4)
    with pf.Loader(data, making.AS_STORED, 10, shuffle=True, threads=1, readers=12) as loader:
        batches = list(loader)
    for batch in batches:
        np.testing.assert_array_equal(list(batch.images), [making.pixels(making.photo(i % 6)) for i in batch.indices])
    assert len(disk.readers) >= 4 and disk.reads["late"] <= 8 and 190 <= disk.reads["ahead"] <= 200


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-2, ::-1, 1:, ::-1], np.s_[1:, ..., 0]])
def test_the_backing_of_a_mapped_array_is_its_rows(view, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(4 * 5 * 6 * 2, dtype=np.uint8).reshape(4, 5, 6, 2))
    array, stored = np.load(tmp_path / "a.npy", mmap_mode="r")[view], (tmp_path / "a.npy").read_bytes()
    [(_, ranges)] = pf.open(array).backing(np.arange(len(array)))
    for image, offset in zip(array, ranges.offsets, strict=True):
        assert (stored[offset], stored[offset + ranges.lengths - 1]) == (image.min(), image.max())
    assert not pf.open(np.array(array)).backing(np.arange(2))


@pytest.mark.parametrize("job", ["stats", "check", "pack"])
def test_whole_passes_read_ahead_too(job, paths, tmp_path, monkeypatch):
    data = open_paths(paths * 10)
    run = {
        "stats": lambda: pf.fit_stats(data, threads=1, cache=False).mean.tolist(),
        "check": lambda: pf.check(data, threads=1).sizes,
        "pack": lambda: pf.pack(data, tmp_path / "a.tar", threads=1, overwrite=True).files[0].read_bytes(),
    }[job]
    expected, disk = run(), SlowDisk(monkeypatch, together=4)
    assert run() == expected
    assert len(disk.readers) >= 4 and disk.reads["late"] <= 20 and disk.reads.total() == 300
    assert eventually(lambda: not our_threads())


def test_the_verdict_follows_the_disk_and_ignores_a_few_waits():
    disk = Disk()

    def is_slow_after(times, waits):
        for _ in range(times):
            disk.note(Counter(reads=50, waits=waits, bytes=5000))
        return disk.is_slow

    assert not is_slow_after(20, waits=2)
    assert is_slow_after(1, waits=50)
    assert is_slow_after(20, waits=2)
    assert not is_slow_after(20, waits=0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells waiting from losing the CPU")
def test_the_kernels_time_only_reads_that_wait(paths):
    import resource

    ranges, workspace = open_paths(paths).locate(np.arange(30)), Workspace()

    def read():
        """The times, and whether the thread slept meanwhile."""
        images, before = files.file_records(ranges), resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        assert workspace.read(images, True) == 30
        return images["read_time"], resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before

    read()
    times, sleeps = read()
    assert np.count_nonzero(times) <= sleeps
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    times, sleeps = read()
    assert times.min() >= 0 and (times.any() or sleeps < 10)  # A file system in memory never makes it wait.
