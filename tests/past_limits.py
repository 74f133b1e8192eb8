"""Gives pixfeed input past its limits, with little memory to spare, and prints what is not refused as it should be."""

import io
import os
import re
import resource
import struct
import time
import zipfile
import zlib
from pathlib import Path

import psutil
from PIL import Image

import pixfeed as pf
from pixfeed.compat import caffe

SPARE_BYTES, CPU_SECONDS = 200 << 20, 30
HUGE = 5 << 30
PLAIN = pf.Recipe()


def huge(name, start=b"", end=b""):
    """It takes no room on the disk."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(HUGE)
        file.seek(HUGE)
        file.write(end)
    return name


def small(format):
    Image.new("RGB", (16, 16)).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def written(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return name


def wide_jpeg():
    return small("JPEG").replace(b"\x08\0\x10\0\x10", struct.pack(">BHH", 8, 60_000, 60_000), 1)


def wide_png():
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + (data := small("PNG"))[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def bomb():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", small("JPEG"))
        archive.filelist[0].file_size = 1 << 30
    return "a.zip"


def yolo(folder):
    written(f"{folder}/images/a.jpg", small("JPEG"))
    written(f"{folder}/labels/a.txt", b"0 .5 .5 .1 .1")
    return folder


def load(path, recipe=PLAIN, **options):
    with pf.Loader(pf.open([path], labels=[0]), recipe, 1, threads=1, **options) as loader:
        list(loader)


PHOTO = written("photo.jpg", small("JPEG"))
WINDOWS = b"# 0\nphoto.jpg\n3\n16\n16\n2\n1 1 0 0 5 5\n0 0 0 0 5 5\n"
CASES = [
    ("250,000,000", lambda: pf.decode(wide_jpeg())),
    ("250,000,000", lambda: load(written("wide.jpg", wide_jpeg()))),
    ("250,000,000", lambda: load(written("wide.png", wide_png()), cache="memory")),
    ("250,000,000", lambda: load(PHOTO, pf.Recipe(pf.Resize(60_000)))),
    ("250,000,000", lambda: load(PHOTO, pf.Recipe(pf.Resize((60_000, 60_000))))),
    ("250,000,000", lambda: load(PHOTO, pf.Recipe(pf.Pad(60_000)))),
    ("250,000,000", lambda: load(PHOTO, pf.Recipe(pf.Views([[pf.Resize((8, 8))], [pf.Resize((60_000, 60_000))]])))),
    ("250,000,000", lambda: pf.Recipe(pf.CenterCrop(60_000))(PHOTO)),
    ("1 GiB", lambda: pf.decode(huge("long.jpg", small("JPEG")))),
    ("1 GiB", lambda: load("long.jpg")),
    ("1 GiB", lambda: pf.pack(pf.open(["long.jpg"], labels=[0]), "a.rec")),
    ("65,536", lambda: pf.Resize(10**9)),
    ("1,024", lambda: pf.Loader(pf.open([PHOTO]), PLAIN, 1, threads=10**6)),
    ("1,073,741,824", lambda: pf.Loader(pf.open([PHOTO]), PLAIN, 1, weights=[1], epoch_size=10**12)),
    ("250,000,000", lambda: pf.WindowSampler(pf.open(written("few.txt", WINDOWS)), 2, batches=10**12)),
    ("1,000,000", lambda: pf.open("{0..999999999999}-{0..999999}.tar")),
    ("1,048,576", lambda: pf.open(huge("list.txt", b"photo.jpg 0\n" * 10_000))),
    ("1,048,576", lambda: pf.open(huge("list.csv", b"path,label\n" + b"photo.jpg,0\n" * 10_000))),
    ("4 GiB|4,096 MiB", lambda: pf.open(huge("windows.txt", WINDOWS * 2000))),
    ("64 MiB", lambda: (yolo("y"), huge("y/labels/a.txt", b"0 .5 .5 .1 .1\n" * 9), pf.open("y"))),
    ("4 MiB", lambda: pf.open(huge(f"{yolo('z')}/data.yaml", b"train: images\nnames: [a]\n" + b"#\n" * 50_000))),
    ("zip bomb", lambda: pf.open(bomb())),
    ("64 MiB", lambda: pf.open(huge("a.parquet", b"PAR1", struct.pack("<I", 1 << 31) + b"PAR1"))),
    ("256 MiB", lambda: pf.Recipe.load(huge("recipe.json", b"{"))),
    ("64 MiB", lambda: pf.Recipe.from_pretrained(os.path.dirname(huge("model/preprocessor_config.json", b"{")))),
    ("16 MiB", lambda: caffe.from_prototxt(huge("a.prototxt"), "TRAIN")),
    ("512 MiB", lambda: pf.load_stats(huge("mean.binaryproto"))),
    ("512 MiB", lambda: pf.load_stats(huge("mean.npz", b"PK\3\4"))),
]


def main():
    import pyarrow.parquet  # noqa: F401

    for cache in (None, "memory"):  # Compiling and loading libraries are no part of a refusal.
        load(written("small.png", small("PNG")), cache=cache)
    load(PHOTO, pf.Recipe(pf.Resize(8), pf.Pad(1)))
    pf.decode(small("JPEG"))
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + CPU_SECONDS,) * 2)
    for number, (limit, case) in enumerate(CASES):
        try:
            case()
            print(number, "was not refused")
        except Exception as error:
            if not (isinstance(error, pf.DataError | ValueError) and re.search(limit, str(error))):
                print(number, repr(error))


if __name__ == "__main__":
    main()
