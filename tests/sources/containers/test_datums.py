import os

import lmdb
import numpy as np
import pytest
from sources.containers.making import GOLDEN, cut, datum, edit, holds, load, photo, pixels, planes, write_lmdb
from support import needs_shared, texture

import pixfeed as pf
from pixfeed.formats import lmdb as lmdb_format

CAFFE = GOLDEN / "caffe"


@needs_shared
@pytest.mark.parametrize("name", ["raw", "encoded", "grey", "grey_encoded"])
def test_golden_databases_hold_their_lists(name):
    rows = [line.split() for line in (CAFFE / ("grey.txt" if "grey" in name else "fixed.txt")).read_text().splitlines()]
    data = pf.open(CAFFE / f"{name}_lmdb")
    images, labels, _ = load(data)
    assert labels == [int(label) for _, label in rows]
    assert data[1].key.endswith(f"record 00000001_{rows[1][0]}")
    np.testing.assert_array_equal(images, [pixels((GOLDEN / "images" / path).read_bytes()) for path, _ in rows])


@needs_shared
@pytest.mark.parametrize("name", ["raw", "resized", "float"])
def test_golden_planes_equal_what_caffe_delivered(name):
    recorded = np.load(CAFFE / "out" / f"data_{name}.npz")
    images, labels, _ = load(CAFFE / f"{name}_lmdb", pf.Recipe() if name == "float" else pf.Recipe(channels="BGR"))
    if name == "float":  # That run had a crop, a mean and a scale.
        images = (np.array(images)[:, :, :4, 1:5] - np.array([1.5, -2])[:, None, None]) * 0.5
    expected = np.concatenate(recorded["data"])[: len(images)]
    np.testing.assert_array_equal(images[: len(expected)], expected)
    assert labels[: len(expected)] == recorded["label"].ravel()[: len(expected)].tolist()
    recorded.close()


def test_raw_planes_come_in_the_recipes_order(tmp_path):
    data = pf.open(write_lmdb(tmp_path, [datum(planes(n), n) for n in range(4)]))
    assert data.image_shape == (24, 32, 3)
    holds(data, range(4))
    np.testing.assert_array_equal(load(data, pf.Recipe(channels="BGR"))[0], [planes(n) for n in range(4)])
    assert os.listdir(tmp_path) == ["data.mdb"]  # and no lock


def test_sizes_channels_and_encodings_may_be_mixed(tmp_path):
    rgba, grey = texture(9, 7, 4), texture(5, 6, 1)
    values = [datum(photo(0), -1), datum(planes(1), 2**31 - 1), datum(rgba.transpose(2, 0, 1)[[2, 1, 0, 3]], 2)]
    data = pf.open(write_lmdb(tmp_path, [*values, datum(grey.transpose(2, 0, 1), 3)]) / "data.mdb")
    images, labels, _ = load(data)
    assert data.image_shape is None and labels == [-1, 2**31 - 1, 2, 3]
    for image, expected in zip(
        images, [pixels(photo(0)), pixels(photo(1)), rgba[..., :3], grey.repeat(3, 2)], strict=True
    ):
        np.testing.assert_array_equal(image, expected)


def test_floats_keep_their_values_and_need_one_shape(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 5, 4, 6)).astype(np.float32)
    write_lmdb(tmp_path / "a", [b"\xff", *(datum(value, n) for n, value in enumerate(values))])
    np.testing.assert_array_equal(load(tmp_path / "a", pf.Recipe(), on_error="skip")[0], values)
    with pytest.raises(pf.DataError, match="must all have one shape"):
        pf.open(write_lmdb(tmp_path / "b", [datum(values[0], 0), datum(values[1, :2], 0)]))


def test_entries_are_those_of_the_library_after_many_edits(tmp_path):
    rng = np.random.default_rng(0)
    with lmdb.open(str(tmp_path), map_size=1 << 28, sync=False) as database:
        for _ in range(5):
            with database.begin(write=True) as txn:
                for number in rng.integers(3000, size=1500).tolist():
                    key = b"%0200d" % number
                    txn.delete(key) if rng.random() < 0.2 else txn.put(key, rng.bytes(rng.choice([0, 90, 1800, 9000])))
        with database.begin() as txn:
            expected = list(txn.cursor())
        assert database.stat()["depth"] > 2
    stored = (tmp_path / "data.mdb").read_bytes()
    with (tmp_path / "data.mdb").open("rb") as stream:
        entries = list(lmdb_format.entries(stream, len(stored), "it"))
    assert [(entry.key, stored[entry.offset : entry.offset + entry.length]) for entry in entries] == expected


def test_a_bad_datum_is_named_or_skipped(tmp_path):
    short = datum(planes(1), 1).replace(b"\x08\x03", b"\x08\x04", 1)
    write_lmdb(tmp_path, [datum(planes(0), 0), short, b"\x22\x7f", datum(planes(3), 3)])
    with pytest.raises(pf.DataError, match=r"data\.mdb, record 00000001\) has 2,304 values for the shape"):
        load(tmp_path)
    assert len(holds(tmp_path, [0, 3], on_error="skip")) == 2


def test_a_cut_database_gives_the_records_that_are_left(tmp_path):
    path = write_lmdb(tmp_path, [datum(planes(n), n) for n in range(6)]) / "data.mdb"
    cut(path, path.read_bytes().index(planes(4).tobytes()) + 10)
    with pytest.raises(pf.DataError, match=r"record 00000004\) is cut short"):
        load(path)
    holds(path, range(4), on_error="skip")
    cut(path, 2 * os.sysconf("SC_PAGE_SIZE"))
    with pytest.raises(pf.DataError, match=r"data\.mdb has lost its root page"):
        pf.open(path)


def test_a_damaged_page_loses_only_its_records(tmp_path):
    path, page = write_lmdb(tmp_path, [datum(photo(n), n) for n in range(60)]) / "data.mdb", os.sysconf("SC_PAGE_SIZE")
    edit(path, pf.open(path).ranges.offsets[30] // page * page, b"\xff" * 16)
    _, labels, (skipped,) = load(path, on_error="skip")
    assert 30 not in labels and {0, 59} <= set(labels) and "page" in skipped.key
    holds(path, labels, on_error="skip")


def test_another_programs_database_is_refused(tmp_path):
    with pytest.raises(pf.DataError, match="holds no Caffe Datums"):
        pf.open(write_lmdb(tmp_path, [photo(0), photo(1)]))
