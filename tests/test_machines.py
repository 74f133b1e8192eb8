"""Machines that lack a home folder, a sound cache of kernels, or what only POSIX has."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pytest
from numba import config
from sources.containers.making import holds, write_tar
from support import write_photos

import pixfeed as pf
from pixfeed.kernels.compiling import Entry


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """As for a user who is only a number."""
    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", {}.__getitem__)
    for name in ("HOME", "XDG_CACHE_HOME", "PIXFEED_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def double(tmp_path):
    (tmp_path / "kernel.py").write_text("def double(x):\n    return 2 * x\n")
    return runpy.run_path(str(tmp_path / "kernel.py"))["double"]


def test_indexes_and_statistics_need_no_home(tmp_path, request):
    holds(path := write_tar(tmp_path / "a.tar"), range(6))
    expected = pf.fit_stats(pf.open(path), cache=False)
    request.getfixturevalue("homeless")
    holds(path, range(6))
    np.testing.assert_array_equal(pf.fit_stats(pf.open(path)).mean, expected.mean)
    assert os.listdir() == ["a.tar"]


def test_kernels_that_have_no_home_leave_nothing_in_the_working_folder(homeless, double, tmp_path):
    (tmp_path / "__pycache__").touch()  # Unlike a folder's permissions, this stops root too.
    assert Entry(double)(4) == 8 and sorted(os.listdir()) == ["__pycache__", "kernel.py"]


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_cached_kernel_that_was_cut_is_compiled_again(double, tmp_path, monkeypatch, ending, share):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    Entry(double)(1)
    (file,) = tmp_path.rglob(f"*.{ending}")
    os.truncate(file, int(file.stat().st_size * share))
    assert Entry(double)(4) == 8
    assert (mended := Entry(double))(5) == 10 and mended.dispatcher.stats.cache_hits


LIKE_WINDOWS = """
import os, sys, numpy as np, pixfeed as pf

def jobs(name):
    data, recipe = pf.open("photos/val"), pf.Recipe(pf.CenterCrop(8), dtype="uint8", layout="HWC")
    pf.pack(data, f"{name}.rec")
    np.save(f"{name}.npy", next(iter(pf.Loader(data, recipe, 8))).images)
    batches = [next(iter(pf.Loader(pf.open(f"{name}.{kind}"), recipe, 8))).images for kind in ("rec", "npy")]
    return np.array(batches).tobytes(), pf.fit_stats(data, cache=False).mean.tolist(), len(pf.check(data).broken)

expected = jobs("a")  # Other libraries have now loaded, and so have the kernels.
assert not [name for name in sys.modules if name.startswith("pixfeed") and hasattr(sys.modules[name], "fcntl")]
from pixfeed.kernels import reading

sys.platform, sys.modules["fcntl"], os.supports_fd = "win32", None, ()
reading.HAS_LIBC = reading.HAS_STATX = False
for name in "pread pwrite O_DIRECTORY O_NOFOLLOW geteuid register_at_fork".split():
    vars(os).pop(name, None)
assert jobs("b") == expected
data, recipe, os.name = pf.open("b.rec"), pf.Recipe(), "nt"
try:
    pf.Loader(data, recipe, 1, cache="memory")
except OSError as error:
    print(error)
"""


def test_all_but_the_cache_works_without_posix(tmp_path):
    write_photos(tmp_path)
    run = subprocess.run([sys.executable, "-c", LIKE_WINDOWS], cwd=tmp_path, capture_output=True, text=True)
    assert "not on Windows. Leave out cache" in run.stdout, run.stderr
