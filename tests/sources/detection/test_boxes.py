import json
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from sources.detection import sets
from sources.detection.sets import CLASSES, EXPECTED, HEIGHT, OBJECTS, WIDTH, objects_of, write

import pixfeed as pf
from pixfeed.cli import main
from pixfeed.sources.detection.faults import faults_among


def marked(path, orientation, format):
    """A photo with one white box, and where Pillow finds that when it has turned the photo."""
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[8:16, 16:48] = 255
    sets.photo(path, orientation, pixels, format)
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("L").point(lambda level: 255 * (level > 128))
    return upright.getbbox(), upright.size[::-1]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_share_the_upright_frame(tmp_path, orientation, format):
    box, size = marked(tmp_path / f"a.{format}", orientation, format)
    declarations = [sets.xml([("cat", *box)], *size), sets.xml([("cat", *box)], 0, 0)]
    if orientation > 4:
        declarations.append(sets.xml([("cat", 16, 8, 48, 16)]))
    for text in declarations:
        write(tmp_path / "a.xml", text)
        data = pf.open(tmp_path)
        assert objects_of(data) == [[("cat", *box)]]
        stored, faults = data.annotations(np.array([0])).place(np.array([size]), np.array([orientation]), False)
        assert (stored.tolist(), faults) == ([[16, 8, 48, 16]], {})


def test_fractions_are_of_the_upright_picture(tmp_path):
    sets.photo(tmp_path / "a.jpg", 6)
    write(tmp_path / "a.txt", "0 .25 .25 .5 .5")
    assert pf.open(tmp_path)[0].boxes.tolist() == [[0, 0, 20, 40]]
    assert pf.open(tmp_path)[0].boxes.dtype == np.float32


def test_a_size_that_fits_neither(tmp_path):
    write(sets.voc(tmp_path), sets.xml(OBJECTS["a"], WIDTH, HEIGHT))
    with pytest.raises(pf.DataError, match=r"a.jpg is 40 high and 80 wide, but its XML .* says 80 high and 40 wide"):
        objects_of(pf.open(tmp_path))


def test_subsets_splits_and_pickles(tmp_path):
    data = pf.open(sets.coco(tmp_path))
    assert objects_of(data[[2, 0, 0, 1]][1:]) == [EXPECTED[0], EXPECTED[0], []]
    assert objects_of(data[[]]) == []
    assert sorted(objects for part in data.split(1) for objects in objects_of(part)) == sorted(EXPECTED)
    copy = pickle.loads(pickle.dumps(data[::-1]))
    assert objects_of(copy) == EXPECTED[::-1] and copy.has_boxes
    assert copy.fingerprint() == data[::-1].fingerprint()


def test_joins(tmp_path):
    sets.voc(tmp_path / "voc")
    parts = [
        pf.open(sets.coco(tmp_path / "coco"), classes=CLASSES[::-1]),
        pf.open(tmp_path / "voc"),
        pf.open(sets.lst(tmp_path / "lst"), classes=CLASSES),
        pf.open(tmp_path / "voc", labels=False),
    ]
    data = pickle.loads(pickle.dumps(pf.open(parts)))
    assert objects_of(data) == [*EXPECTED * 3, [], [], []]
    boxes = data.annotations(np.array([0, 3, 6]))
    assert boxes.extras["crowd"].tolist() == [True] + [False] * 5 and boxes.image_ids.tolist() == ["0", "a", "0"]
    corners, faults = boxes.place(np.array([[HEIGHT, WIDTH], [1, 1], [HEIGHT, WIDTH]]), np.ones(3, int))
    assert np.allclose(corners[:2], corners[4:]) and list(faults) == [1] and "XML" in faults[1]
    with pytest.raises(pf.DataError, match="only numbers"):
        pf.open([parts[0], pf.open(tmp_path / "lst/train.lst")])
    with pytest.raises(pf.DataError, match="background"):
        pf.open([parts[0], pf.open(tmp_path / "voc/JPEGImages", labels=["cat"] * 3)])


def test_the_fingerprint_follows_the_boxes(tmp_path):
    path = sets.voc(tmp_path)
    before = pf.open(tmp_path).fingerprint()
    assert pf.open(tmp_path).fingerprint() == before
    write(path, path.read_text().replace("<xmin>10", "<xmin>11"))
    assert pf.open(tmp_path).fingerprint() != before


def test_boxes_are_not_placed_by_the_header_of_a_replaced_file(tmp_path):
    path = sets.rec(tmp_path)
    sample = next(sample for sample in pf.open(path) if len(sample.label))
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(pf.DataError, match="has changed since it was opened"):
        sample.boxes  # noqa: B018


def test_faults_are_listed_and_checked(tmp_path, capsys):
    boxes = [(1, 1, 9, 9), (1, 1, 9, 9), (5, 5, 5, 9), (80, 0, 90, 9), (70, 0, 90, 9), (0, 0, 80.5, 40)]
    path = write(sets.voc(tmp_path), sets.xml([("cat", *box) for box in boxes]))
    write(tmp_path / "Annotations/c.xml", sets.xml(OBJECTS["c"], 7, 7))
    write(tmp_path / "Annotations/z.xml", sets.xml([]))
    data = pf.open(tmp_path)
    faults = [*data.label_faults, *faults_among(data, np.arange(len(data)))]
    kinds = ["labels without a photo", "wrong size", "duplicate", "no area", "outside the image"]
    assert [kind for _, kind in faults] == [*kinds, "partly outside the image"]
    assert faults[3][0].endswith("a.jpg, box 2 (5, 5, 5, 9)")
    assert main(["check", str(tmp_path), "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert sorted((found["key"], found["reason"]) for found in report["boxes"]["examples"]) == sorted(faults)
    assert (report["classes"], report["unlabelled"]) == ({"cat": 7}, 1)
    write(path, "<annotation>")
    assert main(["check", str(tmp_path)]) != 0
    assert "line 1" in capsys.readouterr().err


def test_packing_does_not_lose_boxes(tmp_path):
    with pytest.raises(ValueError, match="would lose"):
        pf.pack(sets.yolo(tmp_path / "set"), tmp_path / "out.rec")
    pf.pack(sets.rec(tmp_path / "records"), tmp_path / "out.rec")
    assert objects_of(pf.open(tmp_path / "out.rec", classes=CLASSES)) == EXPECTED
