"""Writes one small detection set in each format."""

import json
import struct

import numpy as np
from PIL import Image
from support import encode, texture

HEIGHT, WIDTH = 40, 80
CLASSES = ["cat", "dog"]
OBJECTS = {"a": [("dog", 10, 5, 30, 25), ("cat", 0, 0, 80, 40)], "b": [], "c": [("cat", 40, 10, 60, 30)]}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def photo(path, orientation=1, pixels=None, format="JPEG"):
    exif = Image.Exif()
    exif[274] = orientation
    return write(path, encode(texture(HEIGHT, WIDTH) if pixels is None else pixels, format, exif=exif))


def photos(folder):
    for stem in OBJECTS:
        photo(folder / f"{stem}.jpg")


def rows(objects):
    return "".join(
        f"{CLASSES.index(name)} {(a + c) / 2 / WIDTH} {(b + d) / 2 / HEIGHT} {(c - a) / WIDTH} {(d - b) / HEIGHT}\n"
        for name, a, b, c, d in objects
    )


def yolo(folder, split="train"):
    photos(folder / "images" / split)
    for stem in ("a", "c"):
        write(folder / "labels" / split / f"{stem}.txt", rows(OBJECTS[stem]))
    return write(folder / "data.yaml", "train: images/train\nval: images/val\nnames:\n  0: cat\n  1: dog\n")


def xml(objects, height=HEIGHT, width=WIDTH, more=""):
    listed = "".join(
        f"<object><name>{name}</name><difficult>{int(name == 'dog')}</difficult>\n"
        f"<bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>\n"
        for name, a, b, c, d in objects
    )
    return f"<annotation>{more}\n<size><width>{width}</width><height>{height}</height></size>\n{listed}</annotation>\n"


def voc(folder):
    photos(folder / "JPEGImages")
    for stem, objects in OBJECTS.items():
        write(folder / "Annotations" / f"{stem}.xml", xml(objects))
    return folder / "Annotations" / "a.xml"


def instances():
    """Ids have gaps, and nothing is in order."""
    images = [{"id": 10 * n, "file_name": f"{s}.jpg", "height": HEIGHT, "width": WIDTH} for n, s in enumerate(OBJECTS)]
    ids = {"cat": 3, "dog": 90}
    annotations = [
        {"image_id": 10 * n, "category_id": ids[name], "bbox": [a, b, c - a, d - b], "iscrowd": int(name == "dog")}
        for n, objects in reversed(list(enumerate(OBJECTS.values())))
        for name, a, b, c, d in objects
    ]
    categories = [{"id": ids[name], "name": name} for name in CLASSES[::-1]]
    return {"images": images[::-1], "annotations": annotations, "categories": categories}


def coco(folder, content=None, split="train2017"):
    photos(folder / split)
    return write(folder / "annotations" / f"instances_{split}.json", json.dumps(content or instances(), indent=1))


def mxnet_labels():
    for objects in OBJECTS.values():
        boxes = [(CLASSES.index(name), a / WIDTH, b / HEIGHT, c / WIDTH, d / HEIGHT, 7) for name, a, b, c, d in objects]
        yield [3, 6, 99, *np.ravel(boxes).tolist()]


def lst(folder):
    photos(folder)
    lines = [
        "\t".join(map(str, [n, *label, f"{stem}.jpg\n"]))
        for n, (stem, label) in enumerate(zip(OBJECTS, mxnet_labels(), strict=True))
    ]
    return write(folder / "train.lst", "".join(lines))


def rec(folder):
    photos(folder)
    records = b""
    for id, (stem, label) in enumerate(zip(OBJECTS, mxnet_labels(), strict=True)):
        payload = (
            struct.pack(f"<IfQQ{len(label)}f", len(label), 0, id, 0, *label) + (folder / f"{stem}.jpg").read_bytes()
        )
        records += struct.pack("<II", 0xCED7230A, len(payload)) + payload + bytes(-len(payload) % 4)
    return write(folder / "train.rec", records)


def objects_of(data):
    return [
        [(data.classes[label], *box) for label, box in zip(sample.label, sample.boxes.round(3).tolist(), strict=True)]
        for sample in data
    ]


EXPECTED = list(OBJECTS.values())
