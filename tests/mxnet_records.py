"""Small record files for the tests of MXNet's iterators, and ways to read the iterators out."""

import struct

import numpy as np
from support import encode, texture

MAGIC = bytes.fromhex("0a23d7ce")
BOX = [2, 5, 1, 0.25, 0.125, 0.5, 0.75]


def pictures(count=7, size=(12, 16), channels=3):
    return np.stack([texture(*size, channels, seed) for seed in range(count)])


def planes(images):
    return np.moveaxis(images, -1, -3).astype(np.float32)


def write(path, images, labels=None):
    """Records with the ids 100, 101, … and by default the labels 0, 1, …, with an index beside them."""
    records = []
    for number, image in enumerate(images):
        label = number if labels is None else labels[number]
        vector = np.asarray(label if np.ndim(label) else [], "<f4")
        header = struct.pack("<IfQQ", len(vector), 0 if len(vector) else label, 100 + number, 0)
        payload = header + vector.tobytes() + (image if isinstance(image, bytes) else encode(image, "PNG"))
        records.append(MAGIC + struct.pack("<I", len(payload)) + payload + bytes(-len(payload) % 4))
    path.write_bytes(b"".join(records))
    offsets = np.cumsum([0, *map(len, records)])[:-1]
    path.with_suffix(".idx").write_text("".join(f"{100 + n}\t{offset}\n" for n, offset in enumerate(offsets)))
    return path


def epoch(iterator):
    """The data and the labels of one epoch, after which the iterator is reset."""
    batches = [(batch.data[0].asnumpy(), batch.label[0].asnumpy()) for batch in iterator]
    iterator.reset()
    return tuple(map(np.concatenate, zip(*batches, strict=True)))


def order(iterator, epochs=1):
    """Such as "012 345 601+2" for each epoch: the labels, and any `pad`."""
    found = []
    for _ in range(epochs):
        words = ["".join(f"{n:.0f}" for n in b.label[0].asnumpy()) + f"+{b.pad}" * bool(b.pad) for b in iterator]
        found.append(" ".join(words))
        iterator.reset()
    return found
