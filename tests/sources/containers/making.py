"""Containers written without pixfeed, and what a loader makes of them."""

import io
import struct
import tarfile
import zipfile
from functools import cache

import lmdb
import numpy as np
from PIL import Image
from support import SHARED, encode, texture

import pixfeed as pf

GOLDEN = SHARED / "reference" / "golden"
MAGIC = bytes.fromhex("0a23d7ce")
AS_STORED = pf.Recipe(dtype="uint8", layout="HWC")


@cache
def photo(number):
    return encode(texture(24, 32, seed=number), quality=90)


def pixels(data, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(data)).convert(mode))


def load(data, recipe=AS_STORED, **options):
    """Each sample's image and label, and those that were skipped."""
    loader = pf.Loader(data if isinstance(data, pf.Source) else pf.open(data), recipe, 1, threads=2, **options)
    try:
        batches = list(loader)
        return [b.images[0] for b in batches], [b.labels[0].tolist() for b in batches], loader.skipped
    finally:
        loader.close()


def holds(data, numbers, labels=None, **options):
    """Assert that exactly these photos arrive, by default labelled with their numbers. Return the skipped samples."""
    images, found, skipped = load(data, **options)
    assert found == list(numbers if labels is None else labels)
    np.testing.assert_array_equal(images, [pixels(photo(number)) for number in numbers])
    return skipped


def record(image, label=0, identity=0):
    """In one part, so the payload must hold no aligned magic."""
    vector = np.ravel(label) if np.ndim(label) else []
    header = struct.pack("<IfQQ", len(vector), 0 if len(vector) else label, identity, 0)
    payload = header + np.asarray(vector, "<f4").tobytes() + image
    return MAGIC + struct.pack("<I", len(payload)) + payload + bytes(-len(payload) % 4)


def write_rec(path, records=None, keys=None):
    """With an index. Returns the records' offsets."""
    records = records or [record(photo(n), n, n) for n in range(6)]
    offsets = np.cumsum([0, *map(len, records)]).tolist()[:-1]
    path.write_bytes(b"".join(records))
    lines = zip(keys or range(len(records)), offsets, strict=True)
    path.with_suffix(".idx").write_text("".join(f"{key}\t{offset}\n" for key, offset in lines))
    return offsets


def samples(numbers=range(6)):
    return [member for n in numbers for member in ((f"{n:04}.jpg", photo(n)), (f"{n:04}.cls", b"%d" % n))]


def write_tar(path, members=None, format=tarfile.PAX_FORMAT, mode="w"):
    """A member is a name and its bytes, None for a folder, or a kind of link and its target."""
    with tarfile.open(path, mode, format=format) as archive:
        for name, data in samples() if members is None else members:
            info = tarfile.TarInfo(name)
            info.mtime = 1.5 if format == tarfile.PAX_FORMAT else 1  # A fraction needs a PAX header.
            if isinstance(data, bytes):
                info.size = len(data)
            else:
                info.type, info.linkname = data or (tarfile.DIRTYPE, "")
            archive.addfile(info, io.BytesIO(data) if info.size else None)
    return path


def write_zip(path, members=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in samples() if members is None else members:
            archive.writestr(name if data is not None else f"{name}/", data or b"")
    return path


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def datum(image, label):
    """Of an image file, or of (C, H, W) planes."""
    is_file = isinstance(image, bytes)
    shape = b"" if is_file else b"".join(bytes([8 * i + 8]) + varint(n) for i, n in enumerate(image.shape))
    if not is_file and image.dtype == np.float32:
        return shape + b"\x28" + varint(label) + b"".join(b"\x35" + value.tobytes() for value in image.ravel())
    data = image if is_file else image.tobytes()
    return shape + b"\x22" + varint(len(data)) + data + b"\x28" + varint(label) + bytes([0x38, is_file])


def planes(number):
    return pixels(photo(number)).transpose(2, 0, 1)[::-1]


def write_lmdb(path, values=None):
    with lmdb.open(str(path), map_size=1 << 28, sync=False, lock=False) as database, database.begin(write=True) as txn:
        for number, value in enumerate(values or [datum(photo(n), n) for n in range(6)]):
            txn.put(b"%08d" % number, value)
    return path


def edit(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def cut(path, size):
    with path.open("r+b") as file:
        file.truncate(size)
