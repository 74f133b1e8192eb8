"""Every kind of text file, saved in every usual way, gives the clean result or a message that names the cause."""

import re
import unicodedata
from pathlib import Path

import pytest
from text_kinds import KINDS, NAMES

import pixfeed as pf

LISTS = {"Caffe list", "list with names", "Darknet list", "MXNet list", "CSV", "CSV of ids", "TSV", "validation CSV"}
LISTS |= {"CSV with splits"}
SETS = {"VOC image set", "VOC mask set"}
NAME_PHOTOS = LISTS | SETS | {"YOLO list", "COCO", "MXNet boxes", "window file", "ImageData list"}
NAME_PHOTOS = NAME_PHOTOS - {"validation CSV"} | {"tkDNN images", "tkDNN label list"}
IN_A_SHARD = {"label in a shard", "JSON in a shard"}
NAME_CLASSES = {"list with names", "CSV", "TSV", "validation CSV", "CSV with splits", "VOC"} | IN_A_SHARD
ALL = set(KINDS)


def blanks(text, new):
    """Those between fields, and not those in a JSON string."""
    return re.sub(r"(?<!pixfeed)[ \t]", new, text)


def backslashes(text):
    return re.sub(r"(?<=[\w.])/(?=[\w.])", r"\\\\" if text[0] == "{" else r"\\", text)


# How a file is saved; then what the kinds that refuse it must say. All others give the clean result.
SAVINGS = {
    "clean": (str, {}),
    "CRLF": (lambda text: text.replace("\n", "\r\n"), {}),
    "CR": (lambda text: text.replace("\n", "\r"), {}),
    "byte-order mark": (lambda text: f"\ufeff{text}", {}),
    "no final newline": (str.rstrip, {}),
    "blank lines": (lambda text: text.replace("\n", "\n\n"), {}),
    "blank first line": (lambda text: f"\n{text}", {"declaration not at start": {"VOC"}}),
    "trailing blanks": (lambda text: text.replace("\n", " \t\n"), {r"'\\t'": {"YOLO YAML"}}),
    "tabs": (lambda text: blanks(text, "\t"), {r"'\\t'": {"YOLO YAML"}}),
    "several spaces": (lambda text: blanks(text, "   "), {"tabs between them": {"MXNet list", "MXNet boxes"}}),
    "header row": (
        lambda text: f"labels\n{text}",
        {"line [12]|starts with 'labels'": ALL - LISTS - IN_A_SHARD, "'labels|not valid JSON": IN_A_SHARD},
    ),
    "title": (
        lambda text: f"My training set\n\n{text}",
        {"line [13]|starts with 'My": ALL - LISTS - IN_A_SHARD, "'My training|not valid JSON": IN_A_SHARD},
    ),
    "a path's letter case": (
        lambda text: text.replace("three", "Three"),
        {"three.* differs in letter case": NAME_PHOTOS | {"validation CSV"}},
    ),
    "a class's letter case": (
        lambda text: text.replace("zèbre", "Zèbre", 1),
        {"another spelling of": NAME_CLASSES},
    ),
    "a path's accents apart": (
        lambda text: text.replace("café", unicodedata.normalize("NFD", "café")),
        {"differs in how its accents are stored": NAME_PHOTOS},
    ),
    "a class's accents apart": (lambda text: text.replace("zèbre", unicodedata.normalize("NFD", "zèbre"), 1), {}),
    "backslashes": (backslashes, {"forward slashes": {"prototxt"}}),
    "a Windows drive": (
        lambda text: backslashes(re.sub("(images|labels|lists)/", r"C:/data/\1/", text)),
        {"Windows drive": NAME_PHOTOS - SETS | {"validation CSV"}, "forward slashes": {"prototxt"}},
    ),
    "Excel's CSV": (lambda text: text.encode("cp1252"), {"(?i)utf-8": ALL}),
    "Excel's Unicode text": (
        lambda text: text.encode("utf-16"),
        {"(?i)utf-8": ALL - {"VOC", "recipe", "transformers", "timm", "classes beside records"}},
    ),
}
# The one place that names a class may spell it as it likes.
MEANT = {(kind, "a class's letter case") for kind in ("class names", "YOLO YAML", "COCO", "classes beside records")}
MEANT |= {("classes beside records", "a class's accents apart"), ("CSV with splits", "a path's accents apart")}


def cases():
    for name, kind in KINDS.items():
        for way, (save, refusals) in SAVINGS.items():
            is_changed = (content := save(kind.text)) not in (kind.text, kind.text.encode())
            if (is_changed or way == "clean") and (name, way) not in MEANT:
                cause = next((cause for cause, kinds in refusals.items() if name in kinds), None)
                yield pytest.param(kind, content, cause, id=f"{name}, {way}")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("é").touch()
    if Path("E\u0301").exists():
        pytest.skip("this file system takes names of another case or form for the same")
    Path("é").unlink()


@pytest.mark.parametrize(("kind", "content", "cause"), list(cases()))
def test_a_file_as_people_save_it(kind, content, cause):
    if cause is None:
        assert kind.result(content) == kind.meaning
    else:
        with pytest.raises(pf.DataError, match=cause):
            kind.result(content)


@pytest.mark.parametrize("name", ["YOLO labels", "VOC"])
@pytest.mark.parametrize("stem", ["CAFÉ", unicodedata.normalize("NFD", "café")])
def test_a_label_file_is_found_under_another_spelling_of_its_photos_name(name, stem):
    kind = KINDS[name]
    kind.result(kind.text)
    (file := Path(kind.file).with_stem("café")).rename(file.with_stem(stem))
    assert sorted(kind.read(Path(kind.file))) == kind.meaning


@pytest.mark.parametrize(
    "content", [b"0 0,5 0,5 0,5 0,5", b"0,0.5,0.5,0.5,0.5", b"cat .5 .5 .5 .5", "0 0.5 0.5 0.5 0.5".encode("utf-16")]
)
def test_labels_that_are_all_unreadable_do_not_make_a_folder_of_plain_images(content):
    KINDS["Darknet list"].result("images/one.jpg")
    Path("labels").mkdir()
    Path("labels/one.txt").write_bytes(content)
    with pytest.raises(pf.DataError, match=r"one\.txt, line 1"):
        pf.open(".")


@pytest.mark.parametrize("length", [0, 100])
def test_boxes_that_are_cut_short_do_not_make_a_folder_of_plain_images(length):
    KINDS["Darknet list"].result("images/one.jpg")
    Path("annotations").mkdir()
    Path("annotations/train.json").write_text(KINDS["COCO"].text[:length])
    with pytest.raises(pf.DataError, match=r"train\.json( is empty|, line \d+: .*truncated)"):
        pf.open(".")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("CSV", "file,label\nimages/one.jpg,cat\0\n", "line 2: .* a zero byte"),
        ("COCO", "", r"boxes\.json is empty"),
        ("recipe", KINDS["recipe"].text.replace('"version"', '"note": 1, "version"'), "there is no key 'note'"),
        ("VOC mask set", "", r"train\.txt lists no images"),
    ],
)
def test_a_flawed_file_is_refused_with_the_cause(name, content, cause):
    with pytest.raises(pf.DataError, match=cause):
        KINDS[name].result(content)


def test_a_table_of_scores_does_not_make_a_detection_set():
    KINDS["Darknet list"].result("images/one.jpg")
    Path("scores.txt").write_text("one,0.5,0.5,0.5,0.5\n")
    assert not pf.open(".").has_boxes


def test_folders_that_came_from_a_mac_keep_their_classes():
    KINDS["Darknet list"].result("images/one.jpg")
    for folder in "train/ant", "train/cat", f"train/{NAMES[0]}", f"val/{unicodedata.normalize('NFD', NAMES[0])}":
        Path(folder).mkdir(parents=True)
        Path(folder, "one.jpg").symlink_to(Path("images/one.jpg").absolute())
    classes = pf.open("train").classes
    assert pf.open("val").labels.tolist() == pf.open("val", classes=classes).labels.tolist() == [2]
    assert pf.open(["train", "val"]).classes == classes
