"""A small, clean file of every kind of text that pixfeed reads, with what it means."""

import io
import json
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mxnet_records
import numpy as np
from support import encode, texture

import pixfeed as pf
from pixfeed.compat import caffe, mxnet, tkdnn
from pixfeed.formats.tensorrt_table import Table

STEMS = ("one", "café", "three")
PHOTOS = {f"images/{stem}.jpg": encode(texture(16, 32, seed=seed)) for seed, stem in enumerate(STEMS)}
NAMES = ["zèbre", "cat", "zèbre"]
BOX = [8, 4, 24, 12]


@dataclass(frozen=True)
class Kind:
    file: str
    text: str
    read: Callable[[Path], Any]  # runs in the folder of the data set
    meaning: Any
    beside: dict[str, str | bytes] = field(default_factory=dict)

    def result(self, content):
        """What `content` means, saved as this kind's file in the working folder."""
        for name, data in (PHOTOS | self.beside | {self.file: content}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
        return self.read(Path(self.file))


def opened(name=None, **options):
    """Each sample's stem, label and boxes, once its image has been loaded."""

    def read(path):
        data = pf.open(name or path, **options)
        list(pf.Loader(getattr(data, "images", data), pf.Recipe(pf.Resize((4, 4))), 3, threads=1))
        names = np.array(data.classes) if data.classes else None
        return [
            (
                Path(sample.key.partition(", window")[0]).stem,
                (np.array(sample.label) if names is None else names[sample.label]).tolist(),
                *(sample.boxes.tolist() if data.has_boxes else ()),
            )
            for sample in data
        ]

    return read


def labelled(labels, *boxes, order=(0, 1, 2)):
    return [(STEMS[n], [labels[n]] if boxes else labels[n], *boxes) for n in order]


def lines(form, header=None):
    """`form` for each photo: its stem `s`, path `p`, number `n` and class name `c`."""
    rows = [form.format(s=s, p=f"images/{s}.jpg", n=n, c=NAMES[n]) for n, s in enumerate(STEMS)]
    return "".join(f"{row}\n" for row in filter(None, [header, *rows]))


def pretty(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def voc(name):
    corners = "".join(
        f"   <{tag}>{at}</{tag}>\n" for tag, at in zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True)
    )
    item = f" <object>\n  <name>{name}</name>\n  <bndbox>\n{corners}  </bndbox>\n </object>\n"
    return f'<?xml version="1.0"?>\n<annotation>\n{item}</annotation>\n'


def first_labels(layer):
    with layer:
        return next(layer)[1].tolist()


def streamed(_):
    stream = tkdnn.BatchStream((3, 4, 4), 3, 1, "images.txt", "labels.txt", threads=1)
    return stream.next() and stream.get_labels().tolist()


def with_records(read):
    def write_and_read(path):
        content = path.read_bytes()
        mxnet_records.write(Path("data.rec"), [encode(texture(8, 8), "PNG").ljust(992, b"\0")] * 3)
        path.write_bytes(content)
        return read()

    return write_and_read


def record_labels(**parameters):
    iterator = mxnet.ImageRecordIter(path_imgrec="data.rec", data_shape=(3, 8, 8), batch_size=3, **parameters)
    return mxnet_records.epoch(iterator)[1].tolist()


def in_a_shard(path):
    with tarfile.open("shard.tar", "w") as shard:
        for stem, name in zip(STEMS, NAMES, strict=True):
            label = name if path.suffix == ".cls" else json.dumps({"label": name})
            label = path.read_bytes() if stem == path.stem else label.encode()
            for suffix, data in (".jpg", PHOTOS[f"images/{stem}.jpg"]), (path.suffix, label):
                (member := tarfile.TarInfo(stem + suffix)).size = len(data)
                shard.addfile(member, io.BytesIO(data))
    data = pf.open("shard.tar")
    list(pf.Loader(data, pf.Recipe(pf.Resize((4, 4))), 3, threads=1))
    return [data.classes[label] for label in data.labels]


YOLO = {f"labels/{s}.txt": f"{n % 2} 0.5 0.5 0.5 0.5\n" for n, s in enumerate(STEMS)} | {"classes.txt": "zèbre\ncat\n"}
VOC = {f"Annotations/{stem}.xml": voc(name) for stem, name in zip(STEMS, NAMES, strict=True)}
MASKS = {f"JPEGImages/{stem}.jpg": PHOTOS[f"images/{stem}.jpg"] for stem in STEMS} | {
    f"SegmentationClass/{stem}.png": encode(np.zeros((16, 32), np.uint8), "PNG") for stem in STEMS
}
TKDNN = {f"labels/{s}.txt": f"{n} 0.5 0.5 0.5 0.5\n" for n, s in enumerate(STEMS)}
TKDNN |= {"images.txt": lines("{p}"), "labels.txt": lines("labels/{s}.txt")}
COCO = {
    "images": [{"id": n, "file_name": f"images/{s}.jpg", "height": 16, "width": 32} for n, s in enumerate(STEMS)],
    "annotations": [{"image_id": n, "category_id": n % 2, "bbox": [8, 4, 16, 8]} for n in range(3)],
    "categories": [{"id": 0, "name": "zèbre"}, {"id": 1, "name": "cat"}],
}
NETWORK = """name: "réseau"
layer {
  type: "ImageData"
  image_data_param { source: "lists/train.txt" batch_size: 3 }
  transform_param { scale: 0.5 }
}
"""
RECIPE = pf.Recipe(pf.Resize(8), pf.Normalize(0.5, 0.25))
STEPS = [{"step": "Resize", "size": 8}, {"step": "Normalize", "mean": 0.5, "std": 0.25}]
VIT = {"image_processor_type": "ViTImageProcessor", "size": 8, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
TIMM = {"input_size": [3, 8, 8], "crop_pct": 0.5, "interpolation": "bilinear", "mean": [0.5] * 3, "std": [0.25] * 3}
NORMALIZE = pf.Normalize((0.5,) * 3, (0.25,) * 3)
BY_NUMBER, BY_NAME, BOXED = labelled(range(3)), labelled(NAMES), labelled(NAMES, BOX, order=(1, 0, 2))
WINDOWS = lines("# {n}\n{p}\n3\n16\n32\n1\n1 0.75 8 4 23 11")

KINDS = {
    "Caffe list": Kind("list.txt", lines("{p} {n}"), opened(), BY_NUMBER),
    "list with names": Kind("list.txt", lines("{p} {c}"), opened(), BY_NAME),
    "Darknet list": Kind("list.txt", lines("{p}"), opened(), labelled([-1] * 3)),
    "MXNet list": Kind("list.lst", lines("{n}\t{n}.000000\t{p}"), opened(), BY_NUMBER),
    "CSV": Kind("list.csv", lines("{p},{c}", "file,label"), opened(), BY_NAME),
    "CSV of ids": Kind("list.csv", lines("{s},{n}", "id,label"), opened(), BY_NUMBER),
    "TSV": Kind("list.tsv", lines("{p}\t{c}", "file\tlabel"), opened(), BY_NAME),
    "validation CSV": Kind(
        "val.csv",
        "file,label\nimages/one.jpg,zèbre\nimages/three.jpg,cat\n",
        lambda path: opened()(path) and pf.open(path).labels.tolist(),
        [2, 1],
        {"train.csv": lines("{p},{c}", "file,label") + "images/one.jpg,ant\n"},
    ),
    "CSV with splits": Kind(
        "list.csv",
        "file,label,split\nimages/one.jpg,zèbre,val\nimages/café.jpg,cat,train\nimages/three.jpg,zèbre,val\n",
        opened(split="val"),
        labelled(NAMES, order=(0, 2)),
    ),
    "class names": Kind("classes.txt", YOLO["classes.txt"], opened("."), BOXED, YOLO),
    "YOLO labels": Kind("labels/one.txt", YOLO["labels/one.txt"], opened("."), BOXED, YOLO),
    "YOLO YAML": Kind(
        "data.yaml",
        "path: sets/..\ntrain: sets/../images\nnc: 2\nnames:\n  0: zèbre\n  1: cat\n",
        opened("."),
        BOXED,
        YOLO | {"classes.txt": "a\nb\n", "sets/empty": ""},
    ),
    "YOLO list": Kind("train.txt", lines("{p}"), opened(format="yolo"), BOXED, YOLO),
    "COCO": Kind("boxes.json", pretty(COCO), opened("."), labelled(NAMES, BOX)),
    "VOC": Kind("Annotations/one.xml", VOC["Annotations/one.xml"], opened("."), BOXED, VOC),
    "VOC image set": Kind("ImageSets/Main/train.txt", lines("{s}"), opened("."), labelled(NAMES, BOX), VOC),
    "VOC mask set": Kind(
        "ImageSets/Segmentation/train.txt", lines("{s}"), opened(".", masks=True), labelled([-1] * 3), MASKS
    ),
    "MXNet boxes": Kind(
        "list.lst", lines("{n}\t2\t5\t{n}\t0.25\t0.25\t0.75\t0.75\t{p}"), opened(), labelled(range(3), BOX)
    ),
    "window file": Kind("windows.txt", WINDOWS, opened(), labelled([1] * 3)),
    "RecordIO index": Kind(
        "data.idx",
        "100\t0\n101\t1024\n102\t2048\n",
        with_records(lambda: pf.open("data.rec").labels.tolist()),
        [0, 1, 2],
    ),
    "path_imglist": Kind(
        "data.lst",
        lines("10{n}\t{n}.5\t{p}"),
        with_records(lambda: record_labels(path_imglist="data.lst")),
        [0.5, 1.5, 2.5],
    ),
    "classes beside records": Kind(
        "data.classes.json",
        pretty({"version": 1, "bytes": 3072, "classes": ["zèbre", "cat", "ant"]}),
        with_records(lambda: pf.open("data.rec").classes),
        ["zèbre", "cat", "ant"],
    ),
    "label in a shard": Kind("one.cls", "zèbre\n", in_a_shard, NAMES),
    "JSON in a shard": Kind("one.json", pretty({"label": "zèbre"}), in_a_shard, NAMES),
    "ImageData list": Kind(
        "list.txt",
        lines("{p} {n}"),
        lambda path: first_labels(caffe.ImageData({"source": str(path), "batch_size": 3})),
        [0, 1, 2],
    ),
    "prototxt": Kind(
        "net.prototxt",
        NETWORK,
        lambda path: first_labels(caffe.from_prototxt(path)),
        [0, 1, 2],
        {"lists/train.txt": lines("{p} {n}")},
    ),
    "tkDNN images": Kind("images.txt", TKDNN["images.txt"], streamed, [0, 1, 2], TKDNN),
    "tkDNN label list": Kind("labels.txt", TKDNN["labels.txt"], streamed, [0, 1, 2], TKDNN),
    "tkDNN labels": Kind("labels/one.txt", TKDNN["labels/one.txt"], streamed, [0, 1, 2], TKDNN),
    "recipe": Kind(
        "recipe.json", pretty({"format": "pixfeed recipe", "version": 1, "steps": STEPS}), pf.Recipe.load, RECIPE
    ),
    "transformers": Kind(
        "preprocessor_config.json", pretty(VIT), pf.Recipe.from_pretrained, pf.Recipe(pf.Resize((8, 8)), NORMALIZE)
    ),
    "timm": Kind(
        "config.json",
        pretty({"architecture": "resnet18", "pretrained_cfg": TIMM}),
        pf.Recipe.from_pretrained,
        pf.Recipe(pf.Resize(16), pf.CenterCrop(8), NORMALIZE),
    ),
    "TensorRT table": Kind(
        "net.table",
        "TRT-8600-EntropyCalibration2\ninput: 3f000000\nconv:0: 3e800000\n",
        lambda path: Table.load(path).scales,
        {"input": 0.5, "conv:0": 0.25},
    ),
}
