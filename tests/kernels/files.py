"""Image files of kinds that Pillow reads but cannot write."""

import re
import struct
import zlib

import numpy as np
from support import encode, texture

PNG_KINDS = [(0, 1), (0, 2), (0, 4), (0, 8), (0, 16), (2, 8), (2, 16), (3, 1), (3, 2), (3, 4), (3, 8)]
PNG_KINDS += [(4, 8), (4, 16), (6, 8), (6, 16)]  # colour type and depth
STRATEGIES = [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED]


def png_of(chunks):
    framed = (len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4) for name, body in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def chunks_of(data):
    at, chunks = 8, []
    while not chunks or chunks[-1][0] != b"IEND":
        size = int.from_bytes(data[at : at + 4])
        chunks.append((data[at + 4 : at + 8], data[at + 8 : at + 8 + size]))
        at += size + 12
    return chunks


def random_png(rng, kind, depth, height, width):
    """Any bytes are valid filtered rows. These mix rare values, runs and repeats from near and far."""
    stride = 1 + -(-width * depth * [1, 0, 3, 1, 2, 0, 4][kind] // 8)
    rows = np.minimum(rng.geometric(rng.choice([0.01, 0.1, 0.5]), height * stride), 255).astype(np.uint8)
    for _ in range(rng.integers(1 + len(rows) // 20)):
        at, length = rng.integers(len(rows)), int(2 ** rng.uniform(1, 9))
        pattern = rows[max(at - int(2 ** rng.uniform(0, 15)), 0) : at + 1][:length]
        rows[at : at + length] = np.resize(pattern, len(rows[at : at + length]))
    rows[::stride] = rng.integers(*[(0, 5), (2, 5), (0, 5), (0, 1)][rng.integers(4)], height)
    packer = zlib.compressobj(rng.choice([0, 1, 6, 6, 9]), memLevel=rng.choice([1, 8]), strategy=rng.choice(STRATEGIES))
    split = rng.integers(len(rows))
    stream = packer.compress(rows[:split]) + packer.flush(zlib.Z_SYNC_FLUSH) + packer.compress(rows[split:])
    stream, step = stream + packer.flush(), int(rng.choice([7, 333, 1 << 20]))
    palette = [(b"PLTE", rng.bytes(3 * rng.integers(1, 1 + (1 << depth))))] if kind == 3 else []
    data = [(b"IDAT", stream[at : at + step]) for at in range(0, len(stream), step)]
    header = struct.pack(">IIBB3x", width, height, depth, kind)
    return png_of([(b"IHDR", header), *palette, *data, (b"IEND", b"")])


def spliced_jpeg(height, width, samplings, transform=None, **options):
    """One component from each of several grey files, so that none shares a scan with another."""
    scans, most = b"", np.max(samplings, axis=0)
    for c, (across, down) in enumerate(samplings):
        grey = encode(texture(-(-height * down // most[1]), -(-width * across // most[0]), 1, seed=c), **options)
        frame = re.search(rb"\xff[\xc0\xc2]\0\x0b", grey).start()
        scans += grey[frame + 13 : -2].replace(b"\xff\xda\0\x08\1\1", b"\xff\xda\0\x08\1" + bytes([c + 1]))
    components = b"".join(bytes([c + 1, 16 * across + down, 0]) for c, (across, down) in enumerate(samplings))
    header = struct.pack(">HBHHB", 8 + len(components), 8, height, width, len(samplings)) + components
    adobe = b"" if transform is None else b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0" + bytes([transform])
    return grey[:frame] + adobe + grey[frame : frame + 2] + header + scans + b"\xff\xd9"
