import contextlib
import os
import pickle
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loader.helpers import eventually, our_threads
from parquet_files import PLAIN, SNAPPY, one_pass, photo, stored_bytes, write_parquet

import pixfeed as pf
from pixfeed.sources.parquet import reading
from pixfeed.sources.parquet.groups import RowGroups
from pixfeed.sources.storage import LocalFiles

PHOTOS = [photo(number) for number in range(12)]
LABELS = [0] * 6 + [1] * 6
both_forms = pytest.mark.parametrize("form", [PLAIN, SNAPPY], ids=["plain", "snappy"])


def test_a_file_that_datasets_wrote():
    data = pf.open(Path(__file__).parent / "stored/datasets_5.2.0.parquet")
    images, labels, *_ = one_pass(data)
    assert (data.classes, labels.tolist(), data.blocks()) == (["cat", "dog"], [0, 0, 1, 1], None)
    assert [np.unique(image).tolist() for image in images] == [[0], [40], [100], [140]]


@both_forms
def test_batches_equal_a_folders(tmp_path, form):
    for number, image in enumerate(PHOTOS):
        (folder := tmp_path / "photos" / ("cat", "dog")[LABELS[number]]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number:02}.jpg").write_bytes(image)
    write_parquet(tmp_path / "set/data/train-0.parquet", PHOTOS[:7], LABELS[:7], form=form)
    write_parquet(tmp_path / "set/data/train-1.parquet", PHOTOS[7:], LABELS[7:], form=form)
    (tmp_path / "set/README.md").write_text("A card")
    expected = one_pass(pf.open(tmp_path / "photos"))
    for name in ("set", "set/data", "set/data/train-*.parquet", "set/data/train-{0..1}.parquet"):
        data = pickle.loads(pickle.dumps(pf.open(tmp_path / name)))
        assert data.classes == ["cat", "dog"]
        assert data[8].key == f"{tmp_path}/set/data/train-1.parquet, row 1"
        np.testing.assert_equal(one_pass(data)[:3], expected[:3])


@settings(max_examples=40)
@given(
    values=st.lists(st.binary(min_size=1, max_size=3000), min_size=1, max_size=20),
    rows=st.integers(1, 20),
    version=st.sampled_from(["1.0", "2.0"]),
    page=st.integers(1, 5000),
    statistics=st.booleans(),
    nullable=st.booleans(),
)
def test_plain_pages_are_read_in_place(tmp_path_factory, values, rows, version, page, statistics, nullable):
    path = tmp_path_factory.mktemp("pages") / "a.parquet"
    table = pa.table([values], schema=pa.schema([pa.field("jpg", pa.binary(), nullable)]))
    options = {"data_page_version": version, "data_page_size": page, "write_statistics": statistics}
    pq.write_table(table, path, row_group_size=rows, write_batch_size=2, **options, **PLAIN)
    data = pf.open(path)
    assert data.blocks() is None
    assert stored_bytes(data) == values


@settings(max_examples=60)
@given(
    runs=st.lists(st.tuples(st.integers(0, 300), st.sampled_from([1, 1, 1, 2, 20])), min_size=1, max_size=400),
    rows=st.sampled_from([1, 7, 100, 1000]),
    dictionary=st.sampled_from([0, 300, 1 << 20]),
    version=st.sampled_from([("1.0", "1.0"), ("2.6", "1.0"), ("2.6", "2.0")]),
    nullable=st.booleans(),
)
def test_snappy_and_dictionary_pages_need_no_copy(tmp_path_factory, runs, rows, dictionary, version, nullable):
    values = [b"%d," % number * (number % 9 + 1) for number, count in runs for _ in range(count)][: 20 * rows]
    table = pa.table([values], schema=pa.schema([pa.field("jpg", pa.binary(), nullable)]))
    options = {"use_dictionary": bool(dictionary), "dictionary_pagesize_limit": dictionary, "data_page_size": 50}
    path = tmp_path_factory.mktemp("pages") / "a.parquet"
    pq.write_table(table, path, rows, version[0], data_page_version=version[1], write_batch_size=30, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(RowGroups, "read")
        assert stored_bytes(pf.open(path)) == values


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view()])
@pytest.mark.parametrize(
    "form",
    [
        {"compression": "zstd"},
        {"compression": "none"},
        {**PLAIN, "write_page_checksum": True},
        {**PLAIN, "column_encoding": {"data": "DELTA_LENGTH_BYTE_ARRAY"}},
    ],
)
def test_other_forms_are_read_in_row_groups(tmp_path, kind, form):
    pq.write_table(pa.table({"data": pa.array(PHOTOS, kind), "Label": LABELS}), tmp_path / "a", 5, **form)
    data = pf.open(tmp_path / "a")
    assert data.blocks().tolist() == [0] * 5 + [1] * 5 + [2] * 2
    assert stored_bytes(data, [11, 0, 7, 0]) == [PHOTOS[i] for i in (11, 0, 7, 0)]
    assert (data.classes, data.labels.tolist()) == ([], LABELS)


def test_classes_keep_the_files_numbers_unless_given(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", PHOTOS[:5], [2, 0, -1, None, 1], names=["z", "crane", "crane"])
    data = pf.open(path)
    assert (data.classes, data.labels.tolist()) == (["z", "crane (1)", "crane (2)"], [2, 0, -1, -1, 1])
    assert pf.open(path, classes=data.classes[::-1]).labels.tolist() == [0, 2, -1, -1, 1]
    with pytest.raises(pf.DataError, match=r"a.parquet, row 1: the class 'z'"):
        pf.open(path, classes=data.classes[1:])


def test_files_with_other_classes_are_joined_by_name(tmp_path):
    write_parquet(tmp_path / "0.parquet", PHOTOS[:2], [0, 1], names=["dog", "cat"])
    write_parquet(tmp_path / "1.parquet", PHOTOS[2:4], [0, 1], names=["cat", "eel"])
    data = pf.open(tmp_path)
    assert [data.classes[label] for label in data.labels] == ["dog", "cat", "cat", "eel"]
    assert stored_bytes(data) == PHOTOS[:4]


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ("coarse", ["big", "small"], [1, 0]),
        ("name", ["a"], [0, -1]),
        ("score", [], [0.5, np.nan]),
        ("tags", ["x", "y", "z"], [[1, 0, 1], [0, 0, 0]]),
        ("point", [], [[1, 2], [3, 4]]),
        (["score", "fine"], ["score", "fine"], [[0.5, 0], [np.nan, 1]]),
        (False, [], [-1, -1]),
        ([7, 8], [], [7, 8]),
    ],
)
def test_label_columns(tmp_path, labels, classes, expected):
    features = {
        "fine": {"_type": "ClassLabel", "names": ["p", "q"]},
        "coarse": {"_type": "ClassLabel", "names": ["big", "small"]},
        "tags": [{"_type": "ClassLabel", "names": ["x", "y", "z"]}],
    }
    columns = {"fine": [0, 1], "coarse": [1, 0], "name": ["a", ""], "score": [0.5, None], "tags": [[2, 0], []]}
    path = write_parquet(tmp_path / "a.parquet", PHOTOS[:2], features=features, point=[[1, 2], [3, 4]], **columns)
    data = pf.open(path, labels=labels)
    assert data.classes == classes
    np.testing.assert_array_equal(data.labels, expected)
    with pytest.raises(pf.DataError, match=r"several columns of labels .* labels="):
        pf.open(path)


def test_image_columns(tmp_path):
    pq.write_table(pa.table({"left": PHOTOS[:2], "right": PHOTOS[2:4], "n": [1, 2]}), path := tmp_path / "a.parquet")
    assert stored_bytes(pf.open(path, image_column="right")) == PHOTOS[2:4]
    for column, message in ((None, "several columns of images"), ("n", "holds int64"), ("x", "no single column 'x'")):
        with pytest.raises(pf.DataError, match=message):
            pf.open(path, image_column=column)
    with pytest.raises(TypeError, match="root= does not apply"):
        pf.open(path, image_column="left", root=tmp_path)


def test_a_file_of_paths_reads_the_files(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", [None, None], [1, 0])
    with pytest.raises(pf.DataError, match=r"holds only the paths .* root="):
        pf.open(path)
    for number in range(2):
        (tmp_path / f"{number}.jpg").write_bytes(PHOTOS[number])
    data = pf.open(path)
    assert (stored_bytes(data), data.labels.tolist()) == (PHOTOS[:2], [1, 0])


def test_splits_are_not_mixed_and_share_their_numbering(tmp_path):
    write_parquet(tmp_path / "train-00000-of-00001.parquet", PHOTOS[:2], ["ant", "bee"], names=None)
    write_parquet(tmp_path / "validation-00000-of-00001.parquet", PHOTOS[:1], ["bee"], names=None)
    with pytest.raises(pf.DataError, match=r"several splits .*/train\*"):
        pf.open(tmp_path)
    data = pf.open(tmp_path / "validation*")
    assert (data.classes, data.labels.tolist()) == (["ant", "bee"], [1])


def test_a_table_beside_images_does_not_hide_them(tmp_path):
    pq.write_table(pa.table({"file_name": ["0.jpg"]}), tmp_path / "metadata.parquet")
    (tmp_path / "0.jpg").write_bytes(PHOTOS[0])
    assert pf.open(tmp_path)[0].key == str(tmp_path / "0.jpg")


def test_a_shuffled_epoch_reads_each_row_group_once(tmp_path, monkeypatch):
    data = pf.open(write_parquet(tmp_path / "a.parquet", PHOTOS * 20, [0] * 120 + [1] * 120, rows=12))
    reads, read = Counter(), LocalFiles.read
    monkeypatch.setattr(LocalFiles, "read", lambda *args: reads.update([args[2]]) or read(*args))
    _, labels, indices, _ = one_pass(data, shuffle=True)
    assert sorted(indices) == list(range(240))
    assert 10 < labels[:60].sum() < 50
    assert len(reads) == 20 and max(reads.values()) <= 2  # The second is for the next epoch.
    assert eventually(lambda: not our_threads())


@both_forms
def test_damage_names_the_row_and_spares_the_rest(tmp_path, form):
    path = write_parquet(tmp_path / "a.parquet", PHOTOS, LABELS, form=form)
    chunk = pq.read_metadata(path).row_group(1).column(0)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * 16)
    with pytest.raises(pf.DataError, match=r"a.parquet, row 4\b.* damaged row group"):
        one_pass(pf.open(path))
    _, labels, indices, loader = one_pass(pf.open(path), on_error="skip")
    assert indices.tolist() == [0, 1, 2, 3, 8, 9, 10, 11]
    assert (labels.tolist(), len(loader.skipped)) == ([0] * 4 + [1] * 4, 4)


@both_forms
def test_faulty_rows_and_files_can_be_skipped(tmp_path, form):
    write_parquet(tmp_path / "0.parquet", PHOTOS[:3], [0, 7, 1], form=form)
    cut = write_parquet(tmp_path / "1.parquet", PHOTOS, LABELS, form=form)
    cut.write_bytes(cut.read_bytes()[:-20])
    with pytest.raises(pf.DataError, match=r"1.parquet is cut short"):
        pf.open(cut)
    items = stored_bytes(pf.open(tmp_path))
    assert "has the label 7" in str(items[1]) and "cut short" in str(items[3])
    write_parquet(tmp_path / "2.parquet", [None, PHOTOS[5]], [0, 1], form=form)
    assert "holds no image bytes" in str(stored_bytes(pf.open(tmp_path))[4])
    assert one_pass(pf.open(tmp_path), on_error="skip")[2].tolist() == [0, 2, 5]


def test_an_unknown_codec_does_not_abort_the_process(tmp_path):
    pq.write_table(pa.table({"jpg": PHOTOS}), path := tmp_path / "a.parquet")
    sound = path.read_bytes()
    path.write_bytes(sound.replace(b"jpg\x15\x02\x16", b"jpg\x15\x13\x16"))
    assert path.read_bytes() != sound
    with pytest.raises(pf.DataError, match=r"a.parquet"):
        one_pass(pf.open(path))


def test_refusals(tmp_path, monkeypatch):
    (tmp_path / "a.parquet").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n")
    with pytest.raises(pf.DataError, match="git lfs pull"):
        pf.open(tmp_path / "a.parquet")
    with pytest.raises(pf.DataError, match="has no rows"):
        pf.open(write_parquet(tmp_path / "b.parquet", []))
    monkeypatch.setattr(reading, "LARGEST_GROUP", 1000)
    with pytest.raises(pf.DataError, match="smaller row_group_size"):
        pf.open(write_parquet(tmp_path / "c.parquet", PHOTOS))


@both_forms
def test_a_rewritten_file_is_noticed(tmp_path, form):
    data = pf.open(path := write_parquet(tmp_path / "a.parquet", PHOTOS, LABELS, form=form))
    before = data.fingerprint()
    assert pf.open(path).fingerprint() == before
    write_parquet(path, PHOTOS[::-1], LABELS, form=form)
    assert data.fingerprint() != before
    with pytest.raises(pf.DataError, match="has changed since it was opened"):
        one_pass(data, on_error="skip")
    assert stored_bytes(pf.open(path)) == PHOTOS[::-1]


@both_forms
def test_random_damage_is_only_ever_a_data_error(tmp_path, form):
    values = [bytes([number]) * 20 for number in range(8)]
    sound = write_parquet(tmp_path / "a.parquet", values, [0, 1] * 4, form={**form, "store_schema": False}).read_bytes()
    rng, opened, rounds = np.random.default_rng(0), 0, int(os.environ.get("PIXFEED_FUZZ_ROUNDS", 100))
    for attempt in range(rounds):
        damaged = np.frombuffer(sound, np.uint8).copy()
        damaged[rng.integers(len(sound), size=2)] = rng.integers(256, size=2)
        damaged.tofile(tmp_path / f"{attempt}.parquet")
    for attempt in range(rounds):
        with contextlib.suppress(pf.DataError):
            data = pf.open(tmp_path / f"{attempt}.parquet")
            assert len(stored_bytes(data)) == len(data)
            opened += 1
    assert 10 < opened < rounds


def test_a_closed_loader_has_pyarrow_give_back_its_memory(tmp_path, monkeypatch):
    data = pf.open(write_parquet(tmp_path / "a.parquet", [photo(n % 4) for n in range(400)], [0, 1] * 200))
    monkeypatch.setattr(pa, "default_memory_pool", Mock(return_value=(pool := Mock())))
    with pf.Loader(data, pf.Recipe(pf.Resize((512, 512))), 2, threads=1) as loader:
        next(iter(loader))
    pool.release_unused.assert_called()


@both_forms
@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_column_of_splits(tmp_path, form, as_numbers):
    names, codes = ["train", "valid", "test"], [0, 0, 1, 2] * 3
    features = {"split": {"_type": "ClassLabel", "names": names}} if as_numbers else {}
    column = codes if as_numbers else [names[code] for code in codes]
    path = write_parquet(tmp_path / "all.parquet", PHOTOS, LABELS, form=form, split=column, features=features)
    with pytest.raises(pf.DataError, match=r"'test', 'train', 'valid', in the column 'split'"):
        pf.open(path)
    whole, data = one_pass(pf.open(path, split="all")), pf.open(path, split="val")
    assert data.classes == ["cat", "dog"] and stored_bytes(data) == PHOTOS[2::4]
    np.testing.assert_equal(one_pass(data)[:2], (whole[0][2::4], [0, 1, 1]))
    assert len(pf.open(path, labels=False)) == 12 and len(pf.open(tmp_path, labels=False, split="train")) == 6
    assert sorted(pf.open(path, labels="split").classes) == sorted(names)


def test_a_column_that_only_sounds_like_one_of_splits(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", PHOTOS, LABELS, phase=["solid", "liquid"] * 6)
    assert len(pf.open(path)) == 12
    with pytest.raises(ValueError, match="It has none"):
        pf.open(path, split="train")


def test_split_picks_among_a_folders_files(tmp_path):
    write_parquet(tmp_path / "data/train-0.parquet", PHOTOS[:7], LABELS[:7])
    write_parquet(tmp_path / "data/validation-0.parquet", PHOTOS[7:], LABELS[7:])
    assert stored_bytes(pf.open(tmp_path, split="val")) == PHOTOS[7:]
    assert stored_bytes(pf.open(tmp_path, split="all")) == PHOTOS


def test_a_cut_file_is_reported_in_any_split(tmp_path):
    write_parquet(tmp_path / "a.parquet", PHOTOS, LABELS, split=["train", "test"] * 6)
    (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:100])
    *sound, cut = stored_bytes(pf.open(tmp_path, split="test"))
    assert sound == PHOTOS[1::2] and "cut short" in str(cut)
