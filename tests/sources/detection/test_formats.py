import json
import shutil

import numpy as np
import pytest
from sources.detection import sets
from sources.detection.sets import CLASSES, EXPECTED, OBJECTS, objects_of, write
from support import SAMPLES, SHARED, needs_shared

import pixfeed as pf


def everything(data):
    return data.annotations(np.arange(len(data)))


@pytest.mark.parametrize("inner", ["", "data.yaml", "images/train", "labels/train"])
@pytest.mark.parametrize("has_yaml", [True, False])
def test_yolo_opens_from_any_of_its_parts(tmp_path, inner, has_yaml):
    config = sets.yolo(tmp_path)
    if not has_yaml and inner != "data.yaml":
        config.unlink()
        write(tmp_path / "classes.txt", "cat\ndog\n")
    assert objects_of(pf.open(tmp_path / inner)) == EXPECTED


def test_yolo_splits_lists_and_roots(tmp_path):
    sets.yolo(tmp_path / "set")
    sets.yolo(tmp_path / "set", "val")
    (tmp_path / "set/images/val/a.jpg").unlink()
    assert objects_of(pf.open(tmp_path / "set", split="val")) == EXPECTED[1:]
    with pytest.raises(ValueError, match="Its splits are 'train', 'val'"):
        pf.open(tmp_path / "set", split="test")
    listing = write(tmp_path / "set/some.txt", "./images/val/c.jpg\r\n\r\n")
    config = write(tmp_path / "far/x.yaml", "path: /gone\ntrain: [some.txt, images/train]\nnames: [cat, dog]")
    with pytest.raises(pf.DataError, match=r"x.yaml, line 2: there is no 'some.txt'"):
        pf.open(config)
    assert objects_of(pf.open(config, root=tmp_path / "set")) == [*EXPECTED, EXPECTED[2]]
    assert objects_of(pf.open(listing, format="yolo")) == EXPECTED[2:]


def test_roboflow_layouts(tmp_path):
    for split in ("train", "valid"):
        sets.photos(tmp_path / "yolo" / split / "images")
        write(tmp_path / "yolo" / split / "labels/c.txt", sets.rows(OBJECTS["c" if split == "train" else "a"]))
        sets.photos(tmp_path / "voc" / split)
        write(tmp_path / "voc" / split / "a.xml", sets.xml(OBJECTS["a"][: 2 if split == "train" else 1]))
        sets.photos(tmp_path / "coco" / split)
        write(tmp_path / "coco" / split / "_annotations.coco.json", json.dumps(sets.instances()))
    write(tmp_path / "yolo/data.yaml", "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['cat', 'dog']")
    assert objects_of(pf.open(tmp_path / "yolo", split="val"))[2] == OBJECTS["a"]
    assert objects_of(pf.open(tmp_path / "yolo/valid"))[2] == OBJECTS["a"]
    assert pf.open(tmp_path / "voc", split="val")[0].label.tolist() == [1]
    assert pf.open(tmp_path / "coco", split="val")[0].key == str(tmp_path / "coco/valid/a.jpg")


def test_yolo_polygons_keypoints_and_repeats(tmp_path):
    config = sets.yolo(tmp_path)
    label = write(tmp_path / "labels/train/b.txt", "1 .25 .5 .5 .25 .75 1\n0 .5 .5 1 1\n0 0.50 .5 1 1\n")
    data = pf.open(tmp_path)
    assert objects_of(data)[1] == [("dog", 20, 10, 60, 40), ("cat", 0, 0, 80, 40)]
    assert list(data.label_faults) == [(f"{label}, line 3", "duplicate")]
    write(label, "1 .5 .5 .5 .5 .1 .1 2 .9 .9 2")
    write(config, config.read_text() + "kpt_shape: [2, 3]")
    assert objects_of(pf.open(tmp_path))[1] == [("dog", 20, 10, 60, 30)]


def test_yaml_is_only_text(tmp_path):
    config, trace = sets.yolo(tmp_path), tmp_path / "ran"
    code = f"open({str(trace)!r}, 'w')"
    write(config, f'train: images/train\nval: gone\nnames: [no, 007]\ndownload: "{code}"\n')
    write(config, config.read_text() + f'x: !!python/object/apply:exec ["{code}"]')
    assert pf.open(config).classes == ["no", "007"]
    with pytest.raises(pf.DataError, match="Nothing is downloaded"):
        pf.open(config, split="val")
    assert not trace.exists()


def test_captions_and_notes_make_no_detection_set(tmp_path):
    sets.photos(tmp_path / "flat")
    write(tmp_path / "flat/a.txt", "2 cats on 1 sofa")
    write(tmp_path / "flat/a.xml", "<metadata/>")
    write(tmp_path / "flat/captions.json", '{"images": [], "annotations": [{"image_id": 1, "caption": "x"}]}')
    assert not pf.open(tmp_path / "flat").has_boxes
    for name in ("bus", "car", "train"):
        sets.photos(tmp_path / "classes" / name)
        write(tmp_path / "classes" / name / "a.xml", sets.xml(OBJECTS["a"]))
    write(tmp_path / "classes/data.yaml", "train: train\nnames: [bus, car, train]")
    assert pf.open(tmp_path / "classes").labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_coco_ids_and_crowds(tmp_path):
    content = sets.instances()
    content["annotations"].append({"image_id": 5, "category_id": 3, "bbox": [0, 0, 1, 1]})
    path = sets.coco(tmp_path, content)
    data = pf.open(tmp_path)
    assert objects_of(data) == objects_of(pf.open(path)) == EXPECTED
    boxes = everything(data)
    assert (boxes.image_ids.tolist(), boxes.labels.tolist()) == ([0, 10, 20], [1, 0, 0])
    assert boxes.extras["category_ids"].tolist() == [90, 3, 3]
    assert boxes.extras["crowd"].tolist() == [True, False, False]
    assert list(data.label_faults) == [(f"{path}, annotations[3]", "labels without a photo")]
    assert objects_of(pf.open(path, crowd=False)) == [OBJECTS["a"][1:], *EXPECTED[1:]]


def test_coco_with_quoted_ids(tmp_path):
    content = sets.instances()
    for annotation in content["annotations"]:
        annotation["image_id"] = str(annotation["image_id"])
    assert objects_of(pf.open(sets.coco(tmp_path, content))) == EXPECTED


def test_coco_finds_its_own_split_of_photos(tmp_path):
    sets.coco(tmp_path / "set")
    path = sets.coco(tmp_path / "set", split="val2017")
    assert "train2017" in pf.open(tmp_path / "set")[0].key
    assert pf.open(tmp_path / "set", split="val")[0].key == str(tmp_path / "set/val2017/a.jpg")
    shutil.move(tmp_path / "set/val2017", tmp_path / "elsewhere")
    with pytest.raises(pf.DataError, match="root="):
        pf.open(path)
    assert objects_of(pf.open(path, root=tmp_path / "elsewhere")) == EXPECTED


def test_voc_flags_parts_and_strays(tmp_path):
    path = sets.voc(tmp_path)
    part = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    write(path, sets.xml(OBJECTS["a"], 0, 0, "<filename>c.jpg</filename>").replace("<object>", "<object>" + part))
    orphan = write(tmp_path / "Annotations/z.xml", sets.xml(OBJECTS["c"]))
    unlabelled = sets.photo(tmp_path / "JPEGImages/d.jpg")
    data = pf.open(tmp_path)
    assert objects_of(data) == EXPECTED and data[0].key.endswith("a.jpg")
    assert data.ignored.paths == (str(orphan), str(unlabelled))
    assert everything(data).extras["difficult"].tolist() == [True, False, False]
    assert everything(data).image_ids.tolist() == ["a", "b", "c"]
    assert objects_of(pf.open(tmp_path, difficult=False))[0] == OBJECTS["a"][1:]


def test_voc_image_sets_share_one_numbering(tmp_path):
    sets.voc(tmp_path)
    write(tmp_path / "ImageSets/Main/train.txt", "c\nb\n")
    marked = write(tmp_path / "ImageSets/Main/dog_val.txt", "a  1\nb -1\n")
    val = write(tmp_path / "ImageSets/Main/val.txt", "a\n")
    assert objects_of(pf.open(tmp_path)) == [OBJECTS["c"], []] and pf.open(tmp_path).classes == CLASSES
    assert objects_of(pf.open(val)) == objects_of(pf.open(tmp_path, split="val")) == EXPECTED[:1]
    assert objects_of(pf.open(marked)) == EXPECTED[:2]
    assert objects_of(pf.open(tmp_path, split="all")) == EXPECTED
    with pytest.raises(pf.DataError, match=r"val.txt, line 2: .* has no 'x.xml'"):
        pf.open(write(val, "a\nx\n"))


def test_voc_with_its_photos_elsewhere(tmp_path):
    sets.voc(tmp_path / "set")
    shutil.move(tmp_path / "set/JPEGImages", tmp_path / "far")
    with pytest.raises(pf.DataError, match="root="):
        pf.open(tmp_path / "set")
    assert objects_of(pf.open(tmp_path / "set", root=tmp_path / "far")) == EXPECTED


@pytest.mark.parametrize("make", [sets.lst, sets.rec])
def test_mxnet(tmp_path, make):
    data = pf.open(make(tmp_path), classes=CLASSES)
    assert objects_of(data) == EXPECTED
    assert everything(data).extras["values"].tolist() == [[7]] * 3
    assert everything(data).image_ids.tolist() == [0, 1, 2]


def test_voc_then_coco_then_yolo(tmp_path):
    sets.yolo(tmp_path)
    assert "images" in pf.open(tmp_path)[0].key
    with pytest.raises(pf.DataError, match="no annotations in the format 'voc'"):
        pf.open(tmp_path, format="voc")
    sets.coco(tmp_path)
    assert "train2017" in pf.open(tmp_path)[0].key
    sets.voc(tmp_path)
    assert "JPEGImages" in pf.open(tmp_path)[0].key
    assert "train2017" in pf.open(tmp_path, format="COCO")[0].key


@pytest.mark.parametrize("make", [sets.yolo, sets.coco, sets.voc])
def test_classes_fix_the_numbering(tmp_path, make):
    make(tmp_path)
    data = pf.open(tmp_path, classes=["ant", "dog", "cat"])
    assert objects_of(data) == EXPECTED and data[0].label.tolist() == [1, 2]
    with pytest.raises(pf.DataError, match="'dog' is not among the classes"):
        pf.open(tmp_path, classes=["cat"])
    assert not pf.open(tmp_path, labels=False).has_boxes


@pytest.mark.parametrize("options", [{"crowd": False}, {"format": "kitti"}, {"split": 1}, {"on_error": "warn"}])
def test_no_option_is_ignored(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        pf.open(sets.yolo(tmp_path), **options)


@needs_shared
@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_the_voc_sample_is_the_same_in_three_forms(format):
    voc, other = pf.open(SAMPLES / "detection/voc"), pf.open(SAMPLES / "detection/voc", format=format)
    assert (len(everything(voc).labels), everything(voc).extras["difficult"].sum()) == (66, 6)
    found = {sample.key: sorted(objects) for sample, objects in zip(other, objects_of(other), strict=True)}
    assert len(found) == 30
    for sample, objects in zip(voc, objects_of(voc), strict=True):
        assert sorted((name, *np.round(box, 2)) for name, *box in found[sample.key]) == sorted(objects)


@needs_shared
def test_public_samples():
    yolo, coco = pf.open(SAMPLES / "detection/coco128"), pf.open(SAMPLES / "detection/coco_json")
    boxes = everything(yolo)
    assert (len(yolo), len(boxes.labels), boxes.image_ids[boxes.counts == 0].tolist()) == (128, 929, [250, 508])
    assert yolo.ignored.count == 2
    boxes = everything(coco)
    assert (len(boxes.labels), boxes.extras["crowd"].sum()) == (120, 2)
    assert boxes.image_ids[boxes.counts == 0].tolist() == [58636]
    golden = SHARED / "reference/golden/mxnet"
    records, listed = (everything(pf.open(golden / f"det_varied.{kind}")) for kind in ("rec", "lst"))
    assert records.digest() == listed.digest() and len(records.labels) == 13


@pytest.mark.parametrize("categories_first", [True, False])
@pytest.mark.parametrize("name", ["annotations/instances_{}2017.json", "{}/_annotations.coco.json"])
def test_a_coco_validation_set_takes_the_numbering_of_the_training_set(tmp_path, name, categories_first):
    for split, names in ("train", ["cat", "ant", "dog"]), ("val", ["emu", "dog"]):
        sets.photo(photo := tmp_path / split / "a.jpg")
        content = {
            "images": [{"id": 1, "file_name": str(photo), "categories": []}],
            "annotations": [{"image_id": 1, "category_id": id, "bbox": [1, 1, 9, 9]} for id in range(len(names))],
            "categories": [{"id": id, "name": name} for id, name in enumerate(names)],
        }
        write(tmp_path / name.format(split), json.dumps(dict(sorted(content.items())) if categories_first else content))
    data = pf.open(tmp_path, split="val")
    assert data.classes == ["cat", "ant", "dog", "emu"] and data[0].label.tolist() == [3, 2]
    assert everything(data).extras["category_ids"].tolist() == [0, 1]
    assert pf.open(tmp_path, split="val", classes=["dog", "emu"])[0].label.tolist() == [1, 0]


@pytest.mark.parametrize("place", ["{kind}/{split}", "{split}/{kind}", "{split}"])
def test_yolo_splits_with_their_own_class_lists_are_numbered_alike(tmp_path, place):
    for split, names in ("train", "cat\ndog\n"), ("val", "dog\ncat\n"):
        sets.photo(tmp_path / place.format(kind="images", split=split) / "a.jpg")
        write(tmp_path / place.format(kind="labels", split=split) / "a.txt", "0 0.5 0.5 0.5 0.5")
        write(tmp_path / place.format(kind="labels", split=split) / "classes.txt", names)
    data = pf.open(tmp_path, split="val")
    assert data.classes == ["cat", "dog"] and data[0].label.tolist() == [1]
    write(tmp_path / place.format(kind="labels", split="val") / "classes.txt", "Dog\ncat\n")
    with pytest.raises(pf.DataError, match="'Dog' looks like another spelling of 'dog'"):
        pf.open(tmp_path, split="val")


def test_boxes_in_fractions_are_refused_where_the_format_counts_pixels(tmp_path):
    content = sets.instances()
    for annotation in content["annotations"]:
        annotation["bbox"] = [0.25, 0.25, 0.5, 0.5]
    sets.coco(tmp_path / "coco", content)
    sets.photo(tmp_path / "voc/a.jpg")
    write(tmp_path / "voc/a.xml", sets.xml([("cat", 0.25, 0.25, 0.75, 0.75)]))
    for name in "coco", "voc":
        with pytest.raises(pf.DataError, match="fractions of the image"):
            pf.open(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.txt", "epoch loss accuracy val_loss val_accuracy\n1 0.5 0.3 0.6 0.2\n"),
        ("confusion.txt", "5 0 1 0 0\n"),
        ("chats.json", '{"images": ["cat/a.jpg"]}\n{"images": ["dog/a.jpg"]}\n'),
        ("scores.json", '{"images": [{"score": NaN}]}'),
    ],
)
def test_notes_beside_class_folders_are_no_annotations(tmp_path, name, text):
    for folder in "cat", "dog":
        sets.photo(tmp_path / folder / "a.jpg")
    write(tmp_path / name, text)
    data = pf.open(tmp_path)
    assert data.classes == ["cat", "dog"] and not data.has_boxes


@pytest.mark.parametrize("text", ["", "\ufeff\r\n"])
@pytest.mark.parametrize("name", ["classes.txt", "labels/classes.txt", "data.yaml"])
def test_an_empty_list_of_yolo_classes_is_refused(tmp_path, name, text):
    sets.photo(tmp_path / "images/a.jpg")
    write(tmp_path / "labels/a.txt", "0 0.5 0.5 0.5 0.5")
    write(tmp_path / name, text)
    with pytest.raises(pf.DataError, match=f"{name} is empty"):
        pf.open(tmp_path)
    assert pf.open(tmp_path, classes=["cat"]).classes == ["cat"] and len(pf.open(tmp_path, labels=False)) == 1
    write(tmp_path / "other.yaml", "names: [dog]")
    assert pf.open(tmp_path).classes == ["dog"]
