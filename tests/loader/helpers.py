"""Data sets and measures that the loader's tests share."""

import threading
import time

import numpy as np
from support import PATIENCE, encode, texture

import pixfeed as pf

TRAIN = pf.Recipe(pf.RandomResizedCrop(24), pf.RandomHorizontalFlip(), pf.Normalize(0.5, 0.25))
CORNER = pf.Recipe(pf.CenterCrop(16), dtype="uint8", layout="HWC")


def write_photos(folder, count, formats=("JPEG", "JPEG", "JPEG", "PNG")):
    """Files of different sizes. Each one's label is its index."""
    paths = [folder / f"{i:03}.jpg" for i in range(count)]
    for i, path in enumerate(paths):
        path.write_bytes(encode(texture(40 + i % 7 * 6, 48 + i % 5 * 10, seed=i), formats[i % len(formats)]))
    return paths


def open_paths(paths):
    return pf.open([str(path) for path in paths], labels=np.arange(len(paths)))


def numbered(count, side=8):
    return pf.open(np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8), labels=np.arange(count))


def epoch(batches, field="images"):
    return np.concatenate([getattr(batch, field) for batch in batches])


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("pixfeed-")]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()
