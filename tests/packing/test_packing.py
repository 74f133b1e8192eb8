import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from sources.containers.making import GOLDEN, holds, load, photo, pixels, record, write_rec
from support import encode, needs_shared, texture

import pixfeed as pf

OUTPUTS = ["out.rec", "out.tar", "shards"]


@pytest.fixture
def folder(tmp_path):
    for n in range(6):
        (tmp_path / "in" / "ab"[n // 3]).mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / "ab"[n // 3] / f"{n}.jpg").write_bytes(photo(n))
    return tmp_path / "in"


def members(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@needs_shared
@pytest.mark.parametrize("name", ["fixed", "varied", "grey", "rgba", "vector", "det_fixed", "det_rgba", "det_varied"])
def test_recordio_is_written_as_im2rec_writes_it(name, tmp_path):
    golden = GOLDEN / "mxnet" / name
    data = pf.open(f"{golden}.rec") if name.startswith("det") else pf.open(f"{golden}.lst", root=GOLDEN / "images")
    pf.pack(data, tmp_path / "a.rec")
    for suffix in (".rec", ".idx"):
        assert (tmp_path / f"a{suffix}").read_bytes() == golden.with_suffix(suffix).read_bytes()


def test_recordio_keeps_the_ids_of_a_list(folder, tmp_path):
    (folder / "a.lst").write_text("70\t1.000000\ta/1.jpg\n5\t0.000000\ta/0.jpg\n")
    pf.pack(folder / "a.lst", tmp_path / "a.rec")
    write_rec(tmp_path / "b.rec", [record(photo(1), 1, 70), record(photo(0), 0, 5)], [70, 5])
    for suffix in (".rec", ".idx"):
        assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()


@pytest.mark.parametrize("name", OUTPUTS)
def test_bytes_labels_and_class_names_come_back(folder, tmp_path, name):
    assert pf.pack(folder, tmp_path / name).count == 6
    data = pf.open(tmp_path / name)
    holds(data, range(6), [0, 0, 0, 1, 1, 1])
    assert data.classes == ["a", "b"] and data.read(4) == photo(4)
    assert pf.open(tmp_path / name, classes=["b", "c", "a"]).labels.tolist() == [2, 2, 2, 0, 0, 0]


@pytest.mark.parametrize("name", ["version_1.rec", "version_1.tar"])
def test_what_the_first_release_packed_still_opens(name):
    data = pf.open(Path(__file__).parent / "stored" / name)
    assert data.classes == ["cat", "猫"] and data.labels.tolist() == [1, 0]
    assert [image.tolist() for image in load(data)[0]] == [[[[1, 2, 3]]], [[[4, 5, 6]]]]


def test_class_names_of_another_file_or_a_later_release_are_not_used(folder, tmp_path):
    pf.pack(folder, out := tmp_path / "a.rec")
    write_rec(out, [record(photo(0), 5)])
    assert pf.open(out).classes == []
    (tmp_path / "a.classes.json").write_text('{"version": 2}')
    with pytest.raises(pf.DataError, match="later pixfeed"):
        pf.open(out)


@pytest.mark.parametrize("suffix", [".rec", ".tar"])
def test_files_with_different_classes_are_matched_by_name(folder, tmp_path, suffix):
    for n, name in enumerate("yx"):
        pf.pack(pf.open([folder / "a" / f"{n}.jpg"], labels=[name]), tmp_path / f"{n}{suffix}")
    assert pf.open(tmp_path / f"*{suffix}").classes == ["x", "y"]
    holds(tmp_path / f"*{suffix}", [0, 1], [1, 0])


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("labels", [False, [3, -1], [0.1, 2.0], [[1, 0.25], [np.nan, 2]]])
def test_arrays_and_every_kind_of_label(tmp_path, name, labels):
    data = pf.open(np.stack([pixels(photo(n)) for n in range(2)]), labels=labels)
    pf.pack(data, tmp_path / name)
    np.testing.assert_array_equal(pf.open(tmp_path / name).labels, data.labels.astype(np.float32))
    np.testing.assert_array_equal(load(tmp_path / name)[0], load(data)[0])


def test_shards_are_plain_tars_within_their_size(folder, tmp_path):
    packed = pf.pack(folder, tmp_path / "a", shard_bytes=8000, shuffle=True, seed=1, threads=1)
    assert len(packed.files) > 1 and all(path.stat().st_size <= 8000 for path in packed.files)
    stored = {name: data for path in packed.files for name, data in members(path).items()}
    assert json.loads(stored["__classes__"])["classes"] == ["a", "b"]
    order = [[*map(photo, range(6))].index(stored[f"{n:09}.jpg"]) for n in range(6)]
    assert order != sorted(order) == [*range(6)]
    assert [stored[f"{n:09}.cls"] for n in range(6)] == [b"%d" % (n // 3) for n in order]
    again = pf.pack(folder, tmp_path / "b", shard_bytes=8000, shuffle=True, seed=1, threads=3)
    assert [path.read_bytes() for path in again.files] == [path.read_bytes() for path in packed.files]


def test_shrinking_touches_only_large_images_and_keeps_what_they_mean(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    files = {
        "0.jpg": photo(0),
        "1.jpg": encode(texture(60, 120), exif=exif),
        "2.png": encode(texture(80, 40, 4), "PNG"),
        "3.png": encode(texture(80, 80, 1), "PNG"),
        "4.png": encode(np.full((80, 80), 999, np.uint16), "PNG"),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    packed = pf.pack(tmp_path, tmp_path / "a.tar", max_side=40, quality=100)
    stored = list(members(tmp_path / "a.tar").values())
    images = [Image.open(io.BytesIO(data)) for data in stored[1:4]]
    assert (packed.shrunk, packed.too_deep, stored[0], stored[4]) == (3, 1, files["0.jpg"], files["4.png"])
    assert [(image.mode, image.size) for image in images] == [("RGB", (20, 40)), ("RGBA", (20, 40)), ("L", (40, 40))]
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(files["1.jpg"]))).resize((20, 40), Image.BILINEAR)
    assert np.abs(np.asarray(images[0].convert("L"), int) - np.asarray(expected.convert("L"))).mean() < 2
    assert not images[0].getexif()


@pytest.mark.parametrize("name", OUTPUTS)
def test_nothing_is_replaced_unasked_or_left_half_written(folder, tmp_path, name):
    pf.pack(pf.open(folder)[:2], tmp_path / name)
    (folder / "b" / "4.jpg").write_bytes(b"no image")
    before = listing(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        pf.pack(folder, tmp_path / name)
    for out in (name, f"new-{name}"):
        with pytest.raises(pf.DataError, match=r"4\.jpg\) is no image"):
            pf.pack(folder, tmp_path / out, overwrite=True)
    assert listing(tmp_path) == before
    assert [one.index for one in pf.pack(folder, tmp_path / name, overwrite=True, on_error="skip").skipped] == [4]
    holds(tmp_path / name, [0, 1, 2, 3, 5], [0, 0, 0, 1, 1])
    assert not list(tmp_path.glob(".*"))


def test_a_file_that_appears_meanwhile_or_a_folder_of_other_files_is_kept(folder, tmp_path):
    with pytest.raises(FileExistsError):
        pf.pack(folder, tmp_path / "a.tar", progress=lambda *_: shutil.copy(folder / "a/0.jpg", tmp_path / "a.tar"))
    assert (tmp_path / "a.tar").read_bytes() == photo(0)
    with pytest.raises(FileExistsError, match="no shard"):
        pf.pack(folder, folder, overwrite=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.zip", {}),
        ("a-%06d.tar", {}),
        ("a.rec", {"shard_bytes": 9}),
        ("a", {"quality": 80}),
        ("a", {"seed": 1}),
        ("a", {"max_side": 0}),
        ("a", {"on_error": "ignore"}),
    ],
)
def test_arguments_that_cannot_apply_are_refused(folder, tmp_path, name, options):
    with pytest.raises(ValueError):
        pf.pack(folder, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [folder]


def test_what_a_container_cannot_hold_is_refused(folder, tmp_path):
    with pytest.raises(ValueError, match="float32"):
        pf.pack(pf.open(folder, labels=[2**24 + 1] * 6), tmp_path / "a.rec")
    with pytest.raises(ValueError, match="uint8"):
        pf.pack(np.zeros((2, 8, 8, 3), np.float32), tmp_path / "a.rec")
