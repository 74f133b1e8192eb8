import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixfeed import sources
from pixfeed.errors import DataError


def touch(root, *names):
    for name in names:
        path = root / name
        if name.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"pixels")
    return root


def contents(data, root):
    return [(os.path.relpath(sample.key, root), sample.label) for sample in data]


def image_folder_order(root):
    """The order that torchvision documents: classes, then folders by their whole path, then files."""
    classes = sorted(entry.name for entry in root.iterdir() if entry.is_dir())
    return classes, [
        (os.path.join(folder, name), label)
        for label, top in enumerate(classes)
        for folder, _, names in sorted(os.walk(root / top, followlinks=True))
        for name in sorted(names)
    ]


PART = st.sampled_from(["a", "a b", "a-b", "a.b", "a0", "B", "10", "9", "é", "猫", "_"])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(PART, min_size=2, max_size=4), min_size=1, max_size=12))
def test_order_and_labels_are_image_folders(tmp_path_factory, trees):
    root = touch(tmp_path_factory.mktemp("tree"), "z/z.jpg", *("/".join(parts) + ".jpg" for parts in trees))
    data = sources.open(root)
    assert (data.classes, [(sample.key, sample.label) for sample in data]) == image_folder_order(root)
    assert data.labels.dtype == np.int64


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "set/cat/1.jpg", "elsewhere/2.jpg", "stray.jpg")
    root = tmp_path / "set"
    (root / "dog").symlink_to(tmp_path / "elsewhere")
    (root / "cat/more").symlink_to(tmp_path / "elsewhere")
    for name, target in {"cat/self": ".", "cat/up": "..", "cat/above": "../..", "again": ".", "knot": "knot"}.items():
        (root / name).symlink_to(target)
    data = sources.open(root)
    assert contents(data, root) == [("cat/1.jpg", 0), ("cat/more/2.jpg", 0), ("dog/2.jpg", 1)]
    assert data.classes == ["cat", "dog"]
    assert len(sources.open(root / "**/*.jpg")) == 3


def test_a_broken_link_is_a_sample_and_a_pipe_is_not(tmp_path):
    touch(tmp_path, "cat/1.jpg", "cat/album.jpg/2.jpg")
    (tmp_path / "cat/gone.jpg").symlink_to("nowhere")
    os.mkfifo(tmp_path / "cat/pipe.jpg")
    assert contents(sources.open(tmp_path), tmp_path) == [
        ("cat/1.jpg", 0),
        ("cat/gone.jpg", 0),
        ("cat/album.jpg/2.jpg", 0),
    ]


def test_clutter_is_no_sample_and_is_listed(tmp_path):
    images = [f"cat/{name}" for name in ("a.JPG", "b.Jpeg", "c.HEIC", "d.avif", "e.WebP", "f.jfif", "g.TIF")]
    clutter = ["cat/._a.JPG", "cat/.hidden.jpg", "cat/Thumbs.db", "cat/notes.txt", ".DS_Store"]
    touch(tmp_path, *images, *clutter, "__MACOSX/cat/a.jpg", ".ipynb_checkpoints/a.jpg", "cat/@eaDir/a.jpg")
    data = sources.open(tmp_path)
    assert contents(data, tmp_path) == [(name, 0) for name in images]
    assert data.classes == ["cat"]
    left = {*clutter, "__MACOSX", ".ipynb_checkpoints", "cat/@eaDir"}
    assert set(data.ignored.paths) == {str(tmp_path / name) for name in left}
    assert data.ignored.count == len(left)


def test_the_list_of_ignored_files_is_bounded(tmp_path):
    ignored = sources.open(touch(tmp_path, "a.jpg", *(f"{n}.xml" for n in range(1010)))).ignored
    assert (ignored.count, len(ignored.paths)) == (1010, 1000)


def test_flat_folders_have_no_labels(tmp_path):
    data = sources.open(touch(tmp_path, "b.png", "a.jpg", "notes/read.txt", "empty/"))
    assert (contents(data, tmp_path), data.classes) == ([("a.jpg", -1), ("b.png", -1)], [])
    assert sources.open(tmp_path, labels=lambda path: path[-3:]).classes == ["jpg", "png"]


def test_a_folder_called_images_is_no_class(tmp_path):
    data = sources.open(touch(tmp_path, "images/a.jpg", "labels/a.txt"))
    assert (data.classes, data.labels.tolist()) == ([], [-1])


def test_an_empty_class_keeps_its_number_and_other_folders_get_none(tmp_path):
    touch(tmp_path, "train/annotations/a.xml", "train/bee/.keep", "train/cat/deep/1.jpg", "val/cat/1.jpg")
    for split in "train", "val":
        data = sources.open(tmp_path / split)
        assert (data.classes, data.labels.tolist()) == (["bee", "cat"], [1])


@pytest.mark.parametrize(
    ("train", "val"),
    [("train", "val"), ("Train", "Test"), ("training", "valid"), ("seg_train", "seg_test"), ("train", "test_hard")],
)
def test_validation_takes_the_training_numbers(tmp_path, monkeypatch, train, val):
    touch(tmp_path, *(f"{train}/{name}/1.jpg" for name in ("ant", "bee", "cat")), f"{val}/cat/1.jpg")
    monkeypatch.chdir(tmp_path / val)
    data = sources.open(".")
    assert (data.classes, data.labels.tolist()) == (["ant", "bee", "cat"], [2])


def test_classes_that_training_lacks_shift_nothing(tmp_path):
    touch(tmp_path, "train/bee/1.jpg", "train/cat/1.jpg", "val/ant/1.jpg", "val/cat/1.jpg", "test/x/1.jpg")
    val = sources.open(tmp_path / "val")
    assert (val.classes, val.labels.tolist()) == (["bee", "cat", "ant"], [2, 1])
    assert sources.open(tmp_path / "test").classes == ["x"]


def test_classes_fixes_the_numbering(tmp_path):
    touch(tmp_path, "cat/1.jpg", "dog/1.jpg")
    assert sources.open(tmp_path, classes=["dog", "emu", "cat"]).labels.tolist() == [2, 0]
    assert sources.open(tmp_path, classes={"cat": 1, "dog": 0}).labels.tolist() == [1, 0]
    with pytest.raises(DataError, match=r"dog/1\.jpg: the class 'dog' is not among"):
        sources.open(tmp_path, classes=["cat"])
    for wrong in "cat", {"cat", "dog"}, [0, 1], 2, ["cat", "dog", "cat"], {"cat": 1, "dog": 2}:
        with pytest.raises((TypeError, ValueError), match="classes"):
            sources.open(tmp_path, classes=wrong)


@pytest.mark.parametrize(
    "files",
    [
        ["train/cat/1.jpg", "val/cat/1.jpg"],
        ["train/1.jpg", "test/1.jpg", "extra/1.jpg"],
        ["train2017/1.jpg", "val2017/1.jpg"],
        ["seg_train/a/1.jpg", "seg_test/a/1.jpg"],
        ["train/cat/1.jpg", "train/dog/1.jpg"],
        ["unzipped/cat/1.jpg", "unzipped/dog/1.jpg"],
        ["images/1.jpg", "masks/1.png"],
    ],
)
def test_splits_are_not_taken_for_classes(tmp_path, files):
    with pytest.raises(DataError, match="not class folders"):
        sources.open(touch(tmp_path, *files))
    assert sources.open(tmp_path, labels=False).labels.tolist() == [-1] * len(files)


def test_classes_may_sound_like_splits(tmp_path):
    names = ["bullet_train", "car", "test_tube", "train", "train_station"]
    assert sources.open(touch(tmp_path, *(f"{name}/1.jpg" for name in names))).classes == names


def test_loose_images_beside_classes_need_a_decision(tmp_path):
    touch(tmp_path, "cat/1.jpg", "dog/1.jpg", "cover.jpg")
    with pytest.raises(DataError, match=r"1 loose image \('cover.jpg'\)"):
        sources.open(tmp_path)
    assert len(sources.open(tmp_path, labels=False)) == 3
    data = sources.open(tmp_path, classes=["cat", "dog"])
    assert contents(data, tmp_path) == [("cat/1.jpg", 0), ("dog/1.jpg", 1)]
    assert data.ignored.paths == (str(tmp_path / "cover.jpg"),)


def test_a_folder_without_images_says_what_it_holds(tmp_path):
    with pytest.raises(DataError, match=r"holds no images.*\.jpg.*'scan\.dcm'"):
        sources.open(touch(tmp_path, "scan.dcm"))


def test_files_are_located_after_chdir_and_pickling(tmp_path, monkeypatch):
    names = ["set/猫/a b.jpg", os.fsdecode(b"set/\xe7\x8c\xab/caf\xe9.jpg")]
    monkeypatch.chdir(touch(tmp_path, *names))
    data = sources.open("set")
    monkeypatch.chdir("/")
    stored = pickle.loads(pickle.dumps(data)).locate(np.array([1, 0, 1]))
    found = [stored.paths[start:].tobytes().partition(b"\0")[0] for start in stored.path_starts]
    assert found == [os.fsencode(tmp_path / names[index]) for index in (1, 0, 1)]


def test_split_names_a_folder(tmp_path):
    touch(tmp_path, "train/cat/1.jpg", "train/dog/2.jpg", "valid/dog/3.jpg")
    assert contents(sources.open(tmp_path, split="val"), tmp_path) == [("valid/dog/3.jpg", 1)]
    with pytest.raises(ValueError, match="Its splits are 'train', 'valid'"):
        sources.open(tmp_path, split="test")
    with pytest.raises(ValueError, match="It has none"):
        sources.open(tmp_path / "train", split="train")


def test_a_lone_split_is_no_class(tmp_path):
    with pytest.raises(DataError, match=r"splits of a data set \('train'\)"):
        sources.open(touch(tmp_path, "train/1.jpg", "train.csv"))
