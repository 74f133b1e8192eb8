import json
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sources.detection import sets
from sources.detection.sets import CLASSES, EXPECTED, objects_of, write

import pixfeed as pf


def yolo_labels(folder):
    sets.yolo(folder)
    return folder / "labels/train/a.txt"


def image_set(folder):
    sets.voc(folder)
    return write(folder / "ImageSets/Main/train.txt", "a\nb\nc\n")


def opened(folder, path):
    return pf.open(folder if path.suffix in (".txt", ".xml") else path, classes=CLASSES)


TEXTS = [yolo_labels, sets.yolo, sets.voc, image_set, sets.coco, sets.lst]


@pytest.mark.parametrize("make", TEXTS)
def test_windows_files_read_the_same(tmp_path, make):
    path = make(tmp_path)
    write(path, b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert objects_of(opened(tmp_path, path)) == EXPECTED


@pytest.mark.parametrize(
    "line, why",
    [
        ("0 .5 .5 .5", "got 4"),
        ("0 .5 .5 .5 .5 .9", "got 6"),
        ("cat .5 .5 .5 .5", "expected numbers"),
        ("0 0,5 0,5 0,5 0,5", "decimal points"),
        ("0 20 20 10 10", "fractions"),
        ("0 nan .5 .5 .5", "fractions"),
        ("0 .5 .5 -.001 .5", "negative"),
        ("2 .5 .5 .5 .5", "no class 2"),
        ("0.5 .5 .5 .5 .5", "whole number"),
        ("\xff", "not UTF-8"),
    ],
)
def test_yolo_lines(tmp_path, line, why):
    write(yolo_labels(tmp_path), f"0 .5 .5 .5 .5\n\n{line}".encode("latin-1"))
    with pytest.raises(pf.DataError, match=f"a.txt, line 3: .*{why}"):
        pf.open(tmp_path)
    data = pf.open(tmp_path, on_error="skip")
    assert objects_of(data) == EXPECTED[1:] and data.ignored.count == 1


def test_a_folder_s_yaml_is_not_passed_over_for_how_it_was_saved(tmp_path):
    text = "nc: 2\nnames: [cat, dog]\n"
    for saved in (b"\xef\xbb\xbfnames: [cat, dog]", ("# pets\n" + text).replace("\n", "\r")):
        write(sets.yolo(tmp_path), saved)
        assert pf.open(tmp_path).classes == CLASSES
    write(sets.yolo(tmp_path), text.encode("utf-16"))
    with pytest.raises(pf.DataError, match=r"data\.yaml, line 1: the text is not UTF-8"):
        pf.open(tmp_path)


def test_yolo_labels_that_match_no_photo(tmp_path):
    for path in yolo_labels(tmp_path).parent.iterdir():
        path.rename(path.with_suffix(".jpg.txt"))
    with pytest.raises(pf.DataError, match="None of the photos"):
        pf.open(tmp_path)


@pytest.mark.parametrize(
    "text, why",
    [
        ("names: {0: a, 2: b}", "line 2: .*without a gap"),
        ("names: {0: a, 1: ''}", "line 2: a class has no name"),
        ("names: [a]\nnc: 2", "line 3: nc is 2"),
        ("names: [a", "line 2: this is not YAML"),
        ("names: &a [*a]", "line 2: expected a name"),
        ("names: " + "[" * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_yaml(tmp_path, text, why):
    with pytest.raises(pf.DataError, match=why):
        pf.open(write(sets.yolo(tmp_path), f"train: images/train\n{text}"))


@pytest.mark.parametrize(
    "old, new, why",
    [
        ("<xmin>10", "<xmin>1,5", "line 4: <xmin> must be a number"),
        ("<xmin>10</xmin>", "", "line 4: <bndbox> has no <xmin>"),
        ("</annotation>", "", "line 8: this is not XML"),
        ("<difficult>1", "<difficult>very", "line 3: <difficult>"),
        ("<annotation>", '<!DOCTYPE a [<!ENTITY e "cat">]><annotation>&e;', "line 1: XML entities"),
        ("<annotation>", '<!DOCTYPE a [<!ENTITY e SYSTEM "b.xml">]><annotation>&e;', "line 1: XML entities"),
        ("<annotation>", '<!DOCTYPE a SYSTEM "b.xml"><annotation>&e;', "line 1: XML entities"),
    ],
)
def test_xml(tmp_path, old, new, why):
    path = sets.voc(tmp_path)
    write(path, path.read_text().replace(old, new))
    with pytest.raises(pf.DataError, match=f"a.xml, {why}"):
        pf.open(tmp_path)


@pytest.mark.parametrize(
    "part, key, value",
    [
        ("annotations", "bbox", [1, 2, 3]),
        ("annotations", "bbox", [1, 2, 3, 4, 5]),
        ("annotations", "bbox", [1, 2, 3, 1e300]),
        ("annotations", "category_id", 4),
        ("annotations", "image_id", 1 << 70),
        ("images", "id", 20),
        ("images", "file_name", "a\0"),
        ("images", "height", -1),
        ("categories", "id", 90),
    ],
)
def test_json_places(tmp_path, part, key, value):
    content = sets.instances()
    content[part][1][key] = value
    with pytest.raises(pf.DataError, match=re.escape(f"train2017.json, {part}[1]")):
        pf.open(sets.coco(tmp_path, content))


def test_a_damaged_coco_file_is_not_passed_over(tmp_path):
    sets.coco(tmp_path, split="val2017")
    write(sets.coco(tmp_path), "")
    with pytest.raises(pf.DataError, match=r"train2017\.json is empty"):
        pf.open(tmp_path)
    assert objects_of(pf.open(tmp_path, split="val")) == EXPECTED


def test_json_lines(tmp_path):
    path = write(sets.coco(tmp_path), json.dumps(sets.instances(), indent=1).replace('"id": 20,', '"id": 20,,'))
    with pytest.raises(pf.DataError, match="json, line 4: JSON is malformed"):
        pf.open(path)


@pytest.mark.parametrize("row", ["9\t2\t6\t0\t.1\t.1\tc.jpg", "9\t2\t6\t0\t9\t9\t50\t50\t0\tc.jpg", "9 c.jpg"])
def test_lst_lines(tmp_path, row):
    path = sets.lst(tmp_path)
    with pytest.raises(pf.DataError, match="lst, line 4: "):
        pf.open(write(path, path.read_text() + row))


PIECES = [
    b"",
    b"\0",
    b"\xff",
    b"\n",
    b"-",
    b"nan",
    b"1e99",
    b"9" * 30,
    b"[",
    b'"',
    b"<",
    b"&",
    b"\t",
    b": ",
    b"\\ud800",
]


@pytest.mark.parametrize("make", TEXTS)
def test_damage_gives_boxes_or_a_data_error(tmp_path, make):
    path = make(tmp_path)
    sound = path.read_bytes()
    edit = st.tuples(st.integers(0, len(sound)), st.integers(0, 6), st.sampled_from(PIECES) | st.binary(max_size=3))

    @settings(max_examples=120, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(edit, min_size=1, max_size=3))
    def run(edits):
        data = sound
        for start, length, piece in edits:
            data = data[:start] + piece + data[start + length :]
        write(path, data)
        try:
            source = pf.open(path, format="mxnet") if path.suffix == ".lst" else opened(tmp_path, path)
        except pf.DataError as error:
            assert str(tmp_path) in str(error)
            return
        boxes = source.annotations(np.arange(len(source)))
        assert np.isfinite(boxes.corners).all() and (boxes.labels >= 0).all()
        assert boxes.starts[-1] == len(boxes.labels) == len(boxes.corners)

    run()
