"""What holds for every writer when the disk is full or the process is killed."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from loader.helpers import numbered

import pixfeed as pf
from pixfeed import scratch
from pixfeed.atomic import write_atomically

resource = pytest.importorskip("resource", reason="there are no limits on a process here")
FIXED = pf.Recipe(pf.Resize((8, 8)))


def named(version):
    return pf.open(numbered(4).array, labels=[f"{version}{n % 2}" * 5000 for n in range(4)])[[version, 2, 3]]


def stats(version):
    return pf.Stats(mean_image=np.full((3, 8, 8), version / 2))


WRITERS = {
    "recipe.json": lambda path, version: pf.Recipe(pf.Resize(20 + version)).save(path),
    **{f"mean.{kind}": lambda path, version: stats(version).save(path) for kind in ("npz", "binaryproto", "nd")},
    **dict.fromkeys(("a.rec", "a.tar", "shards"), lambda path, version: pf.pack(named(version), path, overwrite=True)),
    "sheet.png": lambda path, version: pf.preview(numbered(2 + version), FIXED).save(path, overwrite=True),
    **dict.fromkeys(("b.npy", "b.npz"), lambda path, n: pf.Calibration(numbered(4), FIXED, count=2 + n).save(path)),
}


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_named_and_leaves_the_old_output(tmp_path, name):
    WRITERS[name](tmp_path / name, 0)
    before = contents(tmp_path)
    largest = max(len(data or b"") for data in before.values())
    for room in (0, largest // 2):  # Beside a `.rec`, the class names are the largest file.
        with (
            pytest.raises(OSError, match=f"Cannot write {tmp_path / name}: .* Make room") as caught,
            room_for(room),
        ):
            WRITERS[name](tmp_path / name, 1)
        assert str(caught.value).count("Cannot write") == 1
        assert caught.value.errno == errno.EFBIG and contents(tmp_path) == before


@pytest.mark.parametrize("name", ["a.rec", "a.tar", "shards"])
def test_at_no_step_does_packing_show_a_mixture(tmp_path, monkeypatch, name):
    """A copy of the folder before each change to it is what a kill would leave."""
    (live := tmp_path / "live").mkdir()
    WRITERS[name](live / name, 0)
    moments = itertools.count()

    def watched(function):
        def call(*arguments, **options):
            shutil.copytree(live, tmp_path / str(next(moments)))
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for function in ("fsync", "rename", "replace", "unlink"):
            patch.setattr(os, function, watched(getattr(os, function)))
        WRITERS[name](live / name, 1)
    count = next(moments)
    assert count > 1
    for moment in range(count):
        data = pf.open(min((tmp_path / str(moment)).glob(f"{name}*")))
        assert data.classes in ([], named(data.labels[0]).classes)


WRITE = """
import sys
from pixfeed.atomic import write_atomically
with write_atomically(sys.argv[1]) as file:
    file.write(bytes(100_000))
    print(flush=True)
    input()
"""


def test_what_a_killed_writer_leaves_is_removed_and_a_live_one_is_left_alone(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with subprocess.Popen([sys.executable, "-c", WRITE, tmp_path / "a"], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        FIXED.save(tmp_path / "b")
        assert len(list(tmp_path.glob(".*.partial/*"))) == 1
        writer.kill()
    assert writer.returncode == -signal.SIGKILL and (tmp_path / "a").read_bytes() == b"old"
    FIXED.save(tmp_path / "b")
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_another_machines_leftover_is_removed_only_when_idle_for_long(tmp_path):
    (left := tmp_path / ".pixfeed-00000000-a.partial").mkdir()
    (left / "new").touch()
    for path in (left, left / "new"):
        FIXED.save(tmp_path / "b")
        assert left.exists()
        os.utime(path, (0, path.stat().st_mtime - 2 * scratch.IDLE_SECONDS))
    FIXED.save(tmp_path / "b")
    assert not left.exists()


def test_a_new_file_has_the_usual_permissions_and_a_replaced_one_keeps_its_own(tmp_path):
    (tmp_path / "usual").touch()
    (tmp_path / "private").touch(0o600)
    for name in ("new", "private"):
        with write_atomically(tmp_path / name):
            pass
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
