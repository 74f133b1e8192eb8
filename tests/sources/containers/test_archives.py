import json
import os
import struct
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
from sources.containers.making import cut, edit, holds, load, photo, samples, write_tar, write_zip
from support import encode

import pixfeed as pf
from pixfeed.formats import zip as zip_format
from pixfeed.sources.containers import base
from pixfeed.sources.globs import expand_braces


@pytest.fixture(params=["tar", "zip", "deflated"])
def archive(request, tmp_path):
    """Writes members into each kind of archive."""
    if request.param == "tar":
        return lambda members=None: write_tar(tmp_path / "data.tar", members)
    method = zipfile.ZIP_DEFLATED if request.param == "deflated" else zipfile.ZIP_STORED
    return lambda members=None: write_zip(tmp_path / "data.zip", members, method)


def named(*names):
    return [(name, photo(number)) for number, name in enumerate(names)]


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_tar_format_is_read_with_long_names(tmp_path, format):
    folder = "é猫 " * 20
    data = pf.open(write_tar(tmp_path / "shard", [(f"./{folder}/{name}", data) for name, data in samples()], format))
    holds(data, range(6))
    assert data[1].key == f"{tmp_path}/shard/{folder}/0001.jpg"


def test_labels_are_matched_by_name_wherever_they_lie(archive):
    holds(archive(samples()[::2] + samples()[::-2]), range(6))


def test_a_key_may_come_round_again(tmp_path):
    members = [("a.jpg", photo(0)), ("a.cls", b"0"), ("a.cls", b" 1\r\n"), ("a.jpg", photo(1))]
    holds(write_tar(tmp_path / "a.tar", members), [0, 1])


def test_shards_by_braces_glob_list_or_folder(tmp_path):
    paths = [write_tar(tmp_path / f"s-{n + 8:02}.tar", samples([2 * n, 2 * n + 1])) for n in range(3)]
    for path in (tmp_path / "s-{08..10}.tar", tmp_path / "s-{08,09,10}.tar", tmp_path / "*.tar", paths, tmp_path):
        holds(pf.open(path), range(6))
    with pytest.raises(FileNotFoundError, match=r"s-11\.tar"):
        pf.open(tmp_path / "s-{08..11}.tar")
    write_tar(tmp_path / "val-00.tar")
    with pytest.raises(pf.DataError, match="different data sets"):
        pf.open(tmp_path)


def test_braces_expand_as_in_a_shell():
    assert expand_braces("{a,b}{10..9}{x}") == ["a10{x}", "a9{x}", "b10{x}", "b9{x}"]
    assert expand_braces("a{b}") == []
    with pytest.raises(ValueError, match="more than"):
        expand_braces("{0..9999}{0..9999}")


def test_labels_from_json_and_other_members(archive):
    members = []
    for n in range(2):
        meta = {"label": "dc"[n], "pose": {"angles": [n, 0.5]}}
        members += [(f"{n}.JPG", photo(n)), (f"{n}.json", json.dumps(meta).encode()), (f"{n}.age", b"%d.5" % n)]
    path = archive(members)
    assert pf.open(path).classes == ["c", "d"]
    holds(path, [0, 1], [1, 0])
    assert pf.open(path, labels="json.pose.angles").labels.tolist() == [[0, 0.5], [1, 0.5]]
    assert pf.open(path, labels="age").labels.tolist() == [0.5, 1.5]
    assert pf.open(path, labels=False).labels.tolist() == [-1, -1]
    assert pf.open(path, labels=lambda key: int(key[-5]) + 3).labels.tolist() == [3, 4]
    with pytest.raises(pf.DataError, match=r"No image .* has a label 'json\.nothing'"):
        pf.open(path, labels="json.nothing")


def test_one_of_a_samples_images_must_be_chosen(archive):
    path = archive([("0.jpg", photo(0)), ("0.mask.jpeg", photo(5)), ("0.cls", b"5")])
    with pytest.raises(pf.DataError, match="image="):
        pf.open(path)
    holds(pf.open(path, image="mask.jpeg"), [5])


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ([("x.jpg", photo(9))], r"x\.jpg\) has no cls label"),
        ([("x.cls", b"1")], r"x\) has a label and no image"),
        ([("x.jpg", photo(9)), ("x.cls", b"\xff")], r"x\.jpg\) has a label that cannot be read"),
        ([("x.jpg", photo(9)), ("x.cls", b"cat")], r"x\.jpg\) has the label 'cat', unlike"),
    ],
)
def test_an_incomplete_sample_is_named_or_skipped(archive, members, problem):
    path = archive(members + samples())
    with pytest.raises(pf.DataError, match=problem):
        load(path)
    assert len(holds(path, range(6), on_error="skip")) == 1


def test_class_folders_are_read_as_on_disk(archive, tmp_path):
    members = named("set/dog/b.jpg", "set/cat/x/1.jpg", "set/cat/2.jpg", "set/dog/a.jpg", "set/cat.b/1.jpg")
    members += [("set/bee", None), ("set/notes/a.txt", b"a"), ("set/cat/._2.jpg", b"a"), ("__MACOSX/set/a.jpg", b"a")]
    for name, content in members:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).mkdir() if content is None else (tmp_path / name).write_bytes(content)
    data, folder = pf.open(archive(members)), pf.open(tmp_path / "set")
    assert data.classes == folder.classes == ["bee", "cat", "cat.b", "dog"]
    assert data.ignored.count == 3
    holds(folder, [2, 1, 4, 3, 0], [1, 1, 2, 3, 3])
    holds(data, [2, 1, 4, 3, 0], [1, 1, 2, 3, 3])


def test_root_picks_a_split_and_keeps_the_training_numbers(archive):
    path = archive(named("a/train/cat/0.jpg", "a/train/dog/0.jpg", "a/val/dog/0.jpg"))
    with pytest.raises(pf.DataError, match=r"splits.*root="):
        pf.open(path)
    holds(pf.open(path, root="a/train"), [0, 1])
    holds(pf.open(path, root="./a/val/"), [2], [1])
    with pytest.raises(pf.DataError, match="holds no images in b/"):
        pf.open(path, root="b")


@pytest.mark.parametrize("folder", ["", "val2017/", "set/images/"])
def test_flat_archives_have_no_labels(archive, folder):
    holds(archive(named(f"{folder}cat.2.jpg", f"{folder}cat.1.jpg")), [1, 0], [-1, -1])


def test_loose_images_are_refused_or_left_out(archive):
    path = archive(named("cover.jpg", "a/0.jpg", "b/0.jpg"))
    with pytest.raises(pf.DataError, match="loose image"):
        pf.open(path)
    holds(pf.open(path, classes=["b", "a"]), [1, 2], [1, 0])


@pytest.mark.parametrize("wrappers", [("", ""), ("set/", "set/"), ("one/", "two/")])
def test_class_folders_may_span_archives(tmp_path, wrappers):
    write_tar(tmp_path / "0.tar", [(f"{wrappers[0]}dog/0.jpg", photo(0)), (f"{wrappers[0]}emu/0.jpg", photo(1))])
    write_tar(tmp_path / "1.tar", [(f"{wrappers[1]}cat/0.jpg", photo(2))])
    holds(tmp_path, [2, 0, 1], [0, 1, 2])


def test_links_resolve_only_inside_and_a_later_member_replaces_one(tmp_path):
    (tmp_path / "outside.jpg").write_bytes(photo(7))
    members = [("a/0.jpg", photo(9)), ("a/0.jpg", photo(0)), ("b/hard.jpg", (tarfile.LNKTYPE, "./a/0.jpg"))]
    links = {"soft": "../a/0.jpg", "out": str(tmp_path / "outside.jpg"), "loop": "loop.jpg"}
    members += [(f"b/{name}.jpg", (tarfile.SYMTYPE, target)) for name, target in links.items()]
    skipped = holds(write_tar(tmp_path / "a.tar", members), [0, 0, 0], [0, 1, 1], on_error="skip")
    assert len(skipped) == 2 and all("not in the archive" in one.reason for one in skipped)


def test_no_member_is_written_to_disk(archive, tmp_path, monkeypatch):
    path = archive(named("../escape.jpg", f"{tmp_path}/absolute.jpg"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIXFEED_CACHE_DIR", str(tmp_path / "cache"))
    assert len(load(pf.open(path, labels=False))[0]) == 2
    (index,) = [other for other in tmp_path.rglob("*") if other.is_file() and other != path]
    assert photo(0)[-100:] not in index.read_bytes() and not (tmp_path.parent / "escape.jpg").exists()


@pytest.mark.parametrize(("into", "key"), [(0, "byte"), (100, "byte"), (700, r"0004\.jpg")])
def test_a_cut_tar_is_noticed_even_between_members(tmp_path, into, key):
    path = write_tar(tmp_path / "a.tar", format=tarfile.USTAR_FORMAT)
    cut(path, path.read_bytes().index(b"0004.jpg") + into)
    with pytest.raises(pf.DataError, match=rf"a\.tar/{key}.* is cut short"):
        load(path)
    assert len(holds(path, range(4), on_error="skip")) == 1


@pytest.mark.parametrize("damage", [b"?", bytes(512)])
@pytest.mark.parametrize("broken", [0, 2])
def test_a_damaged_tar_header_loses_one_sample(tmp_path, damage, broken):
    path = write_tar(tmp_path / "a.tar", format=tarfile.GNU_FORMAT)
    edit(path, path.read_bytes().index(b"000%d.jpg" % broken), damage)
    with pytest.raises(pf.DataError, match=r"a\.tar/byte [\d,]+\) is damaged"):
        load(path)
    assert len(holds(path, [n for n in range(6) if n != broken], on_error="skip")) == 1


def test_an_empty_shard_is_noticed_and_joined_tars_are_read(tmp_path):
    parts = [write_tar(tmp_path / "1.tar", samples([n])).read_bytes() for n in range(2)]
    (tmp_path / "1.tar").write_bytes(b"".join(parts))
    for empty in ("0.tar", "2.tar"):
        (tmp_path / empty).touch()
    assert [one.key for one in holds(tmp_path, [0, 1], on_error="skip")] == [f"{tmp_path}/{n}.tar/byte 0" for n in "02"]


@pytest.mark.parametrize(("mode", "program"), [("w:gz", "gzip"), ("w:bz2", "bzip2"), ("w:xz", "xz")])
def test_a_compressed_tar_gets_the_remedy(tmp_path, mode, program):
    with pytest.raises(pf.DataError, match=f"compressed with {program}.*`{program} -dk`"):
        pf.open(write_tar(tmp_path / "a.tar", mode=mode))


def test_a_cut_zip_gives_the_members_before_the_cut(tmp_path):
    path = write_zip(tmp_path / "a.zip", compression=zipfile.ZIP_DEFLATED)
    cut(path, path.read_bytes().index(b"0004.jpg") + 100)
    with pytest.raises(pf.DataError, match=r"a\.zip/byte .* is cut short"):
        load(path)
    holds(path, range(4), on_error="skip")


def test_a_damaged_deflated_member_is_named(tmp_path):
    path = write_zip(tmp_path / "a.zip", compression=zipfile.ZIP_DEFLATED)
    edit(path, path.read_bytes().index(b"0002.jpg") + 500, b"damage")
    with pytest.raises(pf.DataError, match=r"a\.zip/0002\.jpg\) is damaged"):
        load(path)
    holds(path, [0, 1, 3, 4, 5], on_error="skip")


def test_zip64_and_names_without_a_declared_encoding(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as zipped:
        for name, data in named("XXX\\0.jpg", "b/0.jpg"):
            with zipped.open(name, "w", force_zip64=True) as member:
                member.write(data)
    path.write_bytes(path.read_bytes().replace(b"XXX\\", "猫\\".encode()))
    assert pf.open(path).classes == ["b", "猫"]
    holds(path, [1, 0], [0, 1])


def test_other_methods_of_compression_get_the_remedy(tmp_path):
    with pytest.raises(pf.DataError, match=r"method 12.*Unpack the zip"):
        pf.open(write_zip(tmp_path / "a.zip", compression=zipfile.ZIP_BZIP2))


@pytest.mark.parametrize(("declared", "problem"), [(zip_format.BOMB_BYTES + 1, "zip bomb"), (1000, "does not inflate")])
def test_a_zip_bomb_is_never_inflated(tmp_path, declared, problem):
    path = write_zip(tmp_path / "a.zip", [("0.jpg", photo(0)), ("1.jpg", bytes(20 << 20))], zipfile.ZIP_DEFLATED)
    edit(path, path.read_bytes().rindex(b"PK\1\2") + 24, struct.pack("<I", declared))
    data = pf.open(path)
    tracemalloc.start()
    try:
        item = data.locate(np.array([1])).items[0]
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    assert problem in str(item)


def test_overlapping_members_are_refused(tmp_path):
    path = write_zip(tmp_path / "a.zip", named("0.jpg", "1.jpg", "2.jpg"))
    edit(path, path.read_bytes().rindex(b"PK\1\2") + 42, bytes(4))
    assert all("overlaps" in one.reason for one in holds(path, [1], [-1], on_error="skip"))


def test_large_members_are_inflated_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "UNWRAPPED_AT_ONCE", 1000)
    blank = encode(np.zeros((600, 600, 3), np.uint8), "BMP")
    data = pf.open(write_zip(tmp_path / "a.zip", [(f"{n}.bmp", blank) for n in range(9)], zipfile.ZIP_DEFLATED))
    tracemalloc.start()
    try:
        stored = data.locate(np.arange(9))
        assert tracemalloc.get_traced_memory()[1] < len(blank)
    finally:
        tracemalloc.stop()
    assert [list(part.items) for _, part in stored.parts] == [[blank]] * 9
    holds(write_zip(tmp_path / "b.zip", compression=zipfile.ZIP_DEFLATED), range(6))


def test_an_archive_without_images_says_what_it_holds(archive):
    with pytest.raises(pf.DataError, match=r"holds no images: looked for .* 'notes\.txt'"):
        pf.open(archive([("notes.txt", os.urandom(9))]))
