import io
import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sources.containers.making import GOLDEN, MAGIC, cut, edit, holds, load, photo, pixels, record, write_rec
from support import needs_shared

import pixfeed as pf
from pixfeed.formats import recordio

MXNET = GOLDEN / "mxnet"


@pytest.fixture
def rec(tmp_path):
    return tmp_path / "data.rec"


@needs_shared
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("name", ["fixed", "varied", "grey", "rgba", "vector", "det_fixed", "det_rgba", "det_varied"])
def test_golden_files_hold_their_lists(name, index):
    data = pf.open(MXNET / f"{name}.rec", index=index)
    rows = [line.split("\t") for line in (MXNET / f"{name}.lst").read_text().splitlines()]
    assert data.ids.tolist() == [int(row[0]) for row in rows]
    for number, row in enumerate(rows):
        np.testing.assert_array_equal(data.label_vector(number), np.array(row[1:-1], np.float32))
        assert data.read(number) == (GOLDEN / "images" / row[-1]).read_bytes()
    if not name.startswith("det"):
        np.testing.assert_array_equal(data.labels, np.array([row[1:-1] for row in rows], np.float32).squeeze())


@needs_shared
@pytest.mark.parametrize("index", [True, False])
def test_golden_split_records_give_the_same_pixels(index):
    split = pf.open(MXNET / "split.rec", index=index)
    assert split.ranges.forms.any()
    np.testing.assert_array_equal(load(split)[0], load(MXNET / "fixed.rec")[0])


@needs_shared
def test_golden_jpegs_equal_pillows():
    data = pf.open(MXNET / "jpeg.rec")
    for number, image in enumerate(load(data)[0]):
        assert min(image.shape[:2]) == 40
        np.testing.assert_array_equal(image, pixels(data.read(number)))


@needs_shared
def test_golden_framing_is_read_and_written():
    payloads = [bytes.fromhex(text) for text in json.loads((MXNET / "magic.json").read_text())]
    stored = (MXNET / "magic.rec").read_bytes()
    assert b"".join(map(recordio.frame, payloads)) == stored
    stream = io.BytesIO(stored)
    assert [recordio.read_record(stream) for _ in payloads] == payloads
    assert recordio.scan(stream, len(stored)).tolist() == np.loadtxt(MXNET / "magic.idx", int)[:, 1].tolist()


@given(st.lists(st.lists(st.sampled_from([MAGIC, b"\0", b"abcd", MAGIC[:2]]), max_size=8).map(b"".join), min_size=1))
def test_any_payloads_come_back(payloads):
    framed = [recordio.frame(payload) for payload in payloads]
    stream = io.BytesIO(b"".join(framed))
    assert [recordio.read_record(stream) for _ in payloads] == payloads
    assert recordio.scan(stream, stream.tell()).tolist() == np.cumsum([0, *map(len, framed)]).tolist()[:-1]


@pytest.mark.parametrize("index", [True, False])
def test_reads_without_mxnet(rec, index):
    write_rec(rec)
    data = pf.open(rec, index=index)
    holds(data, range(6))
    assert data.labels.dtype == np.int64 and data[2].key == f"{rec}, record 2"
    assert "mxnet" not in sys.modules


def test_a_record_cut_at_the_magic_is_joined(rec):
    identity = int.from_bytes(MAGIC, "little")
    write_rec(rec, [record(photo(0), [0, 9]), recordio.frame(record(photo(1), [1, 8], identity)[8:])])
    data = pf.open(rec)
    holds(data, [0, 1], [[0, 9], [1, 8]])
    assert data.ids[1] == identity


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header_first", [True, False])
def test_a_face_set_has_only_its_images(rec, index, header_first):
    images = {n + 1: record(photo(n), [n // 3, 1] if n % 2 else n // 3, n + 1) for n in range(6)}
    header, identities = {0: record(b"", [7, 9])}, {7: record(b"", [1, 4], 7), 8: record(b"", [4, 7], 8)}
    records = (header | images if header_first else images | header) | identities
    write_rec(rec, list(records.values()), list(records))
    holds(pf.open(rec, index=index), range(6), [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("first_key", [0, 1])
def test_label_vectors_are_read_in_full(rec, first_key):
    labels = [[n + 2, 0.5, -n] for n in range(4)]
    write_rec(rec, [record(photo(n), labels[n], n) for n in range(4)], range(first_key, first_key + 4))
    holds(rec, range(4), labels)


def test_vectors_of_any_length_stay_reachable(rec):
    write_rec(rec, [record(photo(n), np.arange(2 + n), 40 - n) for n in range(3)])
    data = pf.open(rec)
    assert data.labels.tolist() == [-1] * 3 and data.ids.tolist() == [40, 39, 38]
    assert [data.label_vector(n).tolist() for n in range(3)] == [[0, 1], [0, 1, 2], [0, 1, 2, 3]]


def test_fractions_are_no_class_numbers_and_classes_name_numbers(rec):
    write_rec(rec, [record(photo(0), 0.25), record(photo(1), 1)])
    assert pf.open(rec).labels.tolist() == [0.25, 1]
    write_rec(rec)
    assert pf.open(rec, classes=list("abcdef")).classes == list("abcdef")
    with pytest.raises(pf.DataError, match="record 2: the label 2"):
        pf.open(rec, classes=["a", "b"])


def test_an_index_may_be_unsorted_saved_on_windows_or_elsewhere(rec):
    lines = [f"{90 - n}\t{offset}" for n, offset in enumerate(write_rec(rec))]
    rec.with_suffix(".idx").write_text("no index")
    (rec.parent / "other").write_bytes(("\ufeff" + "\r\n\r\n".join(reversed(lines))).encode())
    data = pf.open(rec, index=rec.parent / "other")
    holds(data, range(6))
    assert data[1].key.endswith("record 89")


def test_opening_the_index_points_to_the_records(rec):
    write_rec(rec)
    with pytest.raises(pf.DataError, match=r"only an index. Open .*data\.rec"):
        pf.open(rec.with_suffix(".idx"))


def test_a_signalling_nan_is_a_label_like_any_nan(rec):
    write_rec(rec)
    edit(rec, 12, bytes.fromhex("0100807f"))
    np.testing.assert_array_equal(pf.open(rec).labels, [np.nan, 1, 2, 3, 4, 5])


def test_headers_that_lie_far_apart_are_read(rec):
    write_rec(rec, [record(photo(n) + bytes(70_000 + 1001 * n), n) for n in range(6)])
    holds(rec, range(6))


@pytest.mark.parametrize("line", ["3,100", "3", "key\toffset", "3\t1\t2", "3\t" + "9" * 30])
def test_a_bad_line_of_an_index_is_named(rec, line):
    write_rec(rec)
    rec.with_suffix(".idx").write_text(f"0\t0\n\n{line}\n")
    with pytest.raises(pf.DataError, match=r"data\.idx, line 3: .* delete the index"):
        pf.open(rec)


@pytest.mark.parametrize("shift", [4, 1, 10**9, -(10**9)])
def test_a_wrong_offset_is_named_or_skipped(rec, shift):
    offsets = write_rec(rec)
    offsets[3] += shift
    rec.with_suffix(".idx").write_text("".join(f"{n}\t{offset}\n" for n, offset in enumerate(offsets)))
    with pytest.raises(pf.DataError, match=r"data\.rec, record 3.*data\.idx is wrong"):
        load(rec)
    assert len(holds(rec, [0, 1, 2, 4, 5], on_error="skip")) == 1


@pytest.mark.parametrize("kept", [[0, 1, 2], [1, 2, 3, 4, 5], [0, 1, 3, 4, 5]])
def test_an_index_that_leaves_records_out_is_noticed(rec, kept):
    offsets = write_rec(rec)
    rec.with_suffix(".idx").write_text("".join(f"{n}\t{offsets[n]}\n" for n in kept))
    with pytest.raises(pf.DataError, match="the index leaves out"):
        load(rec)
    assert len(holds(rec, kept, on_error="skip")) == 1


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(
    ("place", "damage"), [(0, b"????"), (4, b"\xfc\xff\xff\x0f"), (5, b"\x08"), (7, b"\xe0"), (8, b"\xff\xff")]
)
@pytest.mark.parametrize("broken", [0, 3])
def test_a_damaged_record_is_named_or_skipped(rec, index, place, damage, broken):
    edit(rec, write_rec(rec)[broken] + place, damage)
    data = pf.open(rec, index=index)
    with pytest.raises(pf.DataError, match=rf"data\.rec, record {broken}\) is (damaged|cut short)"):
        load(data)
    assert len(holds(data, [n for n in range(6) if n != broken], on_error="skip")) == 1


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("into", [3, 20, 200])
def test_a_cut_file_gives_the_records_before_the_cut(rec, index, into):
    cut(rec, write_rec(rec)[4] + into)
    data = pf.open(rec, index=index)
    with pytest.raises(pf.DataError, match=r"data\.rec, record 4\) is cut short"):
        load(data)
    holds(data, range(4), on_error="skip")


def test_several_files_are_one_source(tmp_path):
    for part in range(2):
        write_rec(tmp_path / f"part{part}.rec", [record(photo(n), n) for n in range(3 * part, 3 * part + 3)])
    for path in (tmp_path, tmp_path / "*.rec", tmp_path / "part{0..1}.rec"):
        holds(path, range(6))
    (tmp_path / "part2.rec").touch()
    assert "part2.rec" in holds(tmp_path, range(6), on_error="skip")[0].key
