"""Mapped files that change while they are read."""

import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from loader.helpers import epoch
from numpy.lib.stride_tricks import sliding_window_view
from sources.containers.making import AS_STORED, datum, write_lmdb

import pixfeed as pf
from pixfeed import leases
from pixfeed.compat import caffe
from pixfeed.sources import storage

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 40, 50, 3), np.uint8)
VIEWS = [lambda a: a, lambda a: a[::-1, 30:2:-2, 1:, ::-1], lambda a: a[1:, :, :, 1:2], lambda a: a.swapaxes(0, 1)]


@pytest.fixture(params=["leased", "copied"])
def route(request, monkeypatch):
    if request.param == "copied":
        monkeypatch.setattr(leases, "lease", lambda file: nullcontext(False))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("view", VIEWS)
def test_any_view_of_a_mapped_array_gives_its_values(tmp_path, route, view, dtype):
    np.save(tmp_path / "a.npy", IMAGES.astype(dtype))
    data, expected = pf.open(view(np.load(tmp_path / "a.npy", mmap_mode="r"))), view(IMAGES)
    recipe = pf.Recipe(layout="HWC", channels="gray" if expected.shape[3] == 1 else "RGB")
    np.testing.assert_array_equal(epoch(pf.Loader(data, recipe, 4)), expected)


@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, 200), lambda path: np.save(path, IMAGES[::-1])])
def test_an_array_that_is_cut_or_saved_again_is_an_error(tmp_path, route, harm):
    np.save(path := tmp_path / "a.npy", IMAGES)
    data = pf.open(path)
    located = data.locate(np.arange(6))
    harm(path)
    for use in (located.copied, data.fingerprint, lambda: list(pf.Loader(data, AS_STORED, 2, on_error="skip"))):
        with pytest.raises(pf.DataError, match=r"a\.npy has changed since it was opened"):
            use()


def test_a_deleted_array_and_one_that_the_caller_writes_to_go_on(tmp_path):
    np.save(path := tmp_path / "a.npy", IMAGES)
    data = pf.open(writable := np.load(path, mmap_mode="r+"))
    writable[:] = IMAGES[::-1]
    np.testing.assert_array_equal(epoch(pf.Loader(data, AS_STORED, 4)), IMAGES[::-1])
    data = pf.open(path)
    path.unlink()
    np.testing.assert_array_equal(epoch(pf.Loader(data, AS_STORED, 4)), IMAGES[::-1])


def test_caffes_database_is_checked_too(tmp_path, route):
    write_lmdb(tmp_path, [datum(image.transpose(2, 0, 1), 0) for image in IMAGES])
    with caffe.Data({"source": str(tmp_path), "batch_size": 6}) as layer:
        np.testing.assert_array_equal(next(layer)[0], IMAGES.transpose(0, 3, 1, 2))
        located = layer.data.locate(np.arange(6))
    os.truncate(tmp_path / "data.mdb", 0)
    with pytest.raises(pf.DataError, match="has changed since it was opened"):
        located.copied()


def test_a_writer_cannot_cut_the_file_from_under_a_reader(tmp_path):
    """Either the writer has to wait, or the reader has a copy."""
    np.save(path := tmp_path / "a.npy", IMAGES)
    cut = "import os, sys; os.open(sys.argv[1], os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK)"
    held = pf.open(path).locate(np.arange(6)).held()
    pixels = held.__enter__()
    is_cut = subprocess.run([sys.executable, "-Sc", cut, path], capture_output=True).returncode == 0
    np.testing.assert_array_equal(pixels.array[pixels.rows], IMAGES)
    with pytest.raises(pf.DataError) if is_cut else nullcontext():
        held.__exit__(None, None, None)
    subprocess.run([sys.executable, "-Sc", cut, path], check=True)


def test_a_container_cannot_be_cut_while_its_headers_are_gathered(tmp_path, monkeypatch):
    (path := tmp_path / "a.rec").write_bytes(bytes(range(256)) * 64)
    with path.open("rb") as file, leases.lease(file.fileno()) as is_granted:
        if not is_granted:
            pytest.skip("this file system grants no leases")

    def cut_and_view(*arguments):
        with pytest.raises(BlockingIOError):
            os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK)
        return sliding_window_view(*arguments)

    monkeypatch.setattr(storage, "sliding_window_view", cut_and_view)
    assert storage.LocalFiles([path]).gather(0, np.array([1, 8194]), 2).tolist() == [[1, 2], [2, 3]]
