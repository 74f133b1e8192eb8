"""What holds for all containers alike."""

import multiprocessing
import os
import shutil
import tarfile
import zipfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from sources.containers.making import (
    datum,
    edit,
    holds,
    load,
    photo,
    planes,
    record,
    samples,
    write_lmdb,
    write_rec,
    write_tar,
    write_zip,
)

import pixfeed as pf
from pixfeed.kernels import reading
from pixfeed.sources import fingerprints
from pixfeed.sources.containers import index_cache
from pixfeed.sources.storage import LocalFiles
from pixfeed.sources.stored import FileRanges

KINDS = ["rec", "bare rec", "lmdb", "raw lmdb", "tar", "zip", "deflated zip"]


def write(kind, folder, numbers=range(6)):
    folder.mkdir(exist_ok=True)
    if kind.endswith("rec"):
        write_rec(folder / "a.rec", [record(photo(n), n) for n in numbers])
        if kind == "bare rec":
            (folder / "a.idx").unlink()
        return folder / "a.rec"
    if kind.endswith("lmdb"):
        return (
            write_lmdb(folder, [datum(planes(n) if kind == "raw lmdb" else photo(n), n) for n in numbers]) / "data.mdb"
        )
    if kind == "tar":
        return write_tar(folder / "a.tar", samples(numbers), tarfile.USTAR_FORMAT)
    return write_zip(folder / "a.zip", samples(numbers), zipfile.ZIP_STORED if kind == "zip" else zipfile.ZIP_DEFLATED)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIXFEED_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "indexes"


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_batches_equal_a_folders(kind, shuffle, tmp_path):
    for n in range(6):
        (tmp_path / "folder" / str(n)).mkdir(parents=True)
        (tmp_path / "folder" / str(n) / "a.jpg").write_bytes(photo(n))
    recipe = pf.Recipe(pf.RandomResizedCrop(16), pf.RandomHorizontalFlip(), pf.Normalize(0.5, 0.2))
    paths = tmp_path / "folder", write(kind, tmp_path / "it")
    for expected, batch in zip(*(pf.Loader(pf.open(p), recipe, 4, shuffle=shuffle) for p in paths), strict=True):
        np.testing.assert_array_equal(batch.images, expected.images)
        np.testing.assert_array_equal(batch.labels, expected.labels, strict=True)


@pytest.mark.parametrize("kind", ["rec", "lmdb", "tar", "zip"])
def test_the_kernels_get_ranges_and_take_the_fast_path(kind, tmp_path):
    data = pf.open(write(kind, tmp_path).rename(tmp_path / "no extension"))
    assert isinstance(data.locate(np.arange(6)), FileRanges)
    assert pf.check(data).slow.count == 0


def test_sources_reopen_in_a_spawned_process(tmp_path):
    sources = [pf.open(write(kind, tmp_path / kind)) for kind in KINDS]
    holds(pf.open(sources), [*range(6)] * len(KINDS))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert not pool.submit(pf.check, pf.open(sources)).result().broken


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_replaced_container_is_never_misread(kind, in_place, tmp_path):
    path, other = write(kind, tmp_path / "a"), write(kind, tmp_path / "b", range(5, -1, -1))
    data, before = pf.open(path), path.stat()
    holds(data, range(6))
    fingerprint = data.fingerprint()
    shutil.copyfile(other, path) if in_place else other.replace(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size and data.fingerprint() != fingerprint
    with pytest.raises(pf.DataError, match="has changed since it was opened"):
        load(data, on_error="skip")
    if kind == "rec":
        shutil.copyfile(other.with_suffix(".idx"), path.with_suffix(".idx"))
    holds(path, range(5, -1, -1))


@pytest.mark.parametrize("kind", ["tar", "raw lmdb"])
def test_python_reads_and_checks_where_there_is_no_statx(kind, tmp_path, monkeypatch):
    data = pf.open(path := write(kind, tmp_path))
    holds(data, range(6))  # The kernels must not be compiled under the patch.
    monkeypatch.setattr(reading, "HAS_STATX", False)
    holds(data, range(6))
    edit(path, 100, b"x")
    with pytest.raises(pf.DataError, match="has changed"):
        load(data)


@pytest.mark.parametrize("kind", KINDS)
def test_an_index_is_built_once(kind, tmp_path, cache, monkeypatch):
    first = pf.open(path := write(kind, tmp_path / "a"))
    monkeypatch.setattr(LocalFiles, "open", None)
    assert list(pf.open(path)) == list(first) and pf.open(path).fingerprint() == first.fingerprint()
    monkeypatch.setattr(index_cache, "VERSION", index_cache.VERSION + 1)
    with pytest.raises(TypeError, match="not callable"):
        pf.open(path)


def test_a_changed_idx_is_read_again(tmp_path):
    path = write("rec", tmp_path)
    assert len(pf.open(path)) == 6
    path.with_suffix(".idx").write_text("0\t0\n")
    assert len(pf.open(path)) == 2


def test_no_damage_to_a_cached_index_changes_the_source(tmp_path, cache):
    expected = pf.open(path := write("tar", tmp_path / "a"))
    (entry,) = cache.iterdir()
    whole, rng = entry.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=150).tolist():
        flipped = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        entry.write_bytes(flipped if place % 5 else whole[:place])
        data = pf.open(path)
        assert list(data) == list(expected) and data.fingerprint() == expected.fingerprint()


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # Unlike a folder's permissions, this stops root too.
    monkeypatch.setenv("PIXFEED_CACHE_DIR", str(tmp_path / "file"))
    holds(write("tar", tmp_path / "a"), range(6))


def mutated(data, rng):
    data = bytearray(data)
    busy = np.flatnonzero(np.frombuffer(data, np.uint8))
    for _ in range(rng.integers(1, 5)):
        place, size = (
            int(rng.choice(busy) if rng.random() < 0.8 else rng.integers(len(data))),
            int(rng.choice([1, 1, 4, 8])),
        )
        data[place : place + size] = [rng.bytes(size), b"\xff" * size, bytes(size), data[:size], b""][rng.integers(5)]
    return data[: rng.integers(len(data))] if rng.random() < 0.15 else data


def resummed(data):
    """With right checksums, so that damage gets past them."""
    for start in range(0, len(data) - 511, 512):
        if data[start + 257 : start + 262] == b"ustar":
            data[start + 148 : start + 156] = b" " * 8
            data[start + 148 : start + 156] = b"%06o\0 " % sum(data[start : start + 512])
    return data


@pytest.mark.parametrize("kind", [*KINDS, "idx", "float lmdb", "faces", "pax folders", "zip folders"])
def test_fuzzed_containers_give_samples_or_a_data_error(kind, tmp_path, monkeypatch):
    """PIXFEED_FUZZ_ROUNDS makes it longer."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("PIXFEED_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr(fingerprints.time, "sleep", lambda seconds: None)
    monkeypatch.setitem(
        globals(), "photo", lambda n: b"\xff\xd8\xff image %d" % n
    )  # Damage then mostly hits structure.
    monkeypatch.setitem(globals(), "planes", lambda n: np.full((3, 2, 2 + 400 * (n == 3)), n * (n != 3), np.uint8))
    monkeypatch.setitem(globals(), "samples", lambda ns: [(f"{n}.{e}", b"%d" % n) for n in ns for e in ("jpg", "cls")])
    folders = [
        ("__classes__", b'{"version":1,"classes":["a"]}'),
        ("a" * 101 + "/1.jpg", b"1"),
        ("b", None),
        ("b/2.jpg", b"2"),
    ]
    if kind == "faces":
        split = pf.formats.recordio.frame(record(photo(1), [1, 2], 0xCED7230A)[8:])
        write_rec(path := tmp_path / "a.rec", [record(b"", [3, 4]), record(photo(0), 0, 1), split, record(b"", [1, 3])])
    elif kind == "float lmdb":
        path = write_lmdb(tmp_path, [datum(np.ones((2, 2, 2), np.float32), n) for n in range(3)]) / "data.mdb"
    elif kind == "pax folders":
        path = write_tar(tmp_path / "a.tar", [*folders, ("b/3.jpg", (tarfile.SYMTYPE, "2.jpg"))])
    elif kind == "zip folders":
        path = write_zip(tmp_path / "a.zip", folders)
    else:
        path = write(kind.replace("idx", "rec"), tmp_path)
    victim = path.with_suffix(".idx") if kind == "idx" else path
    whole, rng, opened = victim.read_bytes(), np.random.default_rng(0), 0
    for _ in range(int(os.environ.get("PIXFEED_FUZZ_ROUNDS", 150))):
        victim.write_bytes(resummed(mutated(whole, rng)))
        try:
            data = pf.open(path)
        except pf.DataError as error:
            assert str(tmp_path) in str(error)
            continue
        opened += 1
        ranges = data.ranges
        assert len(list(data)) == len(ranges.offsets) and (ranges.lengths >= 0).all() and (ranges.offsets >= 0).all()
        assert (ranges.offsets + ranges.lengths <= path.stat().st_size)[ranges.lengths > 0].all()
        data.locate(np.arange(len(data)))
    assert opened > 5
