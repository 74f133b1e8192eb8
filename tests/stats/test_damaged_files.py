"""Fuzzing of every mean file parser. Set PIXFEED_FUZZ_ROUNDS for a longer run."""

import io
import os
import random
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from formats import assemble as a

from pixfeed.errors import DataError
from pixfeed.formats.caffe_messages import new_message
from pixfeed.stats.files import load_stats

ROUNDS = int(os.environ.get("PIXFEED_FUZZ_ROUNDS", "300"))
IMAGE = np.arange(30, dtype="<f4").reshape(3, 2, 5)
THREE = [0.1, 0.2, 0.3]
EXTREMES = [
    *(struct.pack("<i", n) for n in (-(1 << 31), -1, *range(9), 33, (1 << 31) - 1, 0x7F800001)),
    *(struct.pack("<q", n) for n in (-(1 << 63), 1 << 28, 1 << 40, (1 << 63) - 1)),
    *(struct.pack("<d", x) for x in (1.7e308, -1.7e308, 5e-324, np.inf, np.nan)),
    *(bytes([character]) for character in b"(),'-0OUf\\"),
    a.varint(-1),
]


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


FILES = {
    **{f"nd {v}": a.nd_file(a.nd_array(IMAGE.shape, IMAGE.tobytes(), v), names=[b"m"]) for v in ("legacy", a.V1, a.V3)},
    "blob": a.blob_axes(1, *IMAGE.shape) + a.packed(5, IMAGE.tobytes()),
    "blob of doubles": a.packed(8, IMAGE.astype("<f8").tobytes()) + a.blob_shape(*IMAGE.shape),
    "t7 tensors": a.t7_table(1, mean=a.t7_tensor(2, THREE, (3, 1, 1), (1, 1, 1)), std=a.t7_tensor(4, THREE)),
    "t7 arrays": a.t7_table(1, mean=a.i32(3, 2), std=a.t7_table(2, *map(a.t7_number, THREE))),
    "npy": npy(IMAGE),
    "ours": (Path(__file__).parent / "stored/version_1.npz").read_bytes(),
}


@pytest.fixture(params=FILES)
def sample(request, tmp_path):
    stated = {"order": "RGB", "units": "0-255"} if request.param == "npy" else {}

    def load(data):
        (tmp_path / "mean").write_bytes(data)
        return load_stats(tmp_path / "mean", **stated)

    assert load(FILES[request.param]).channels == "RGB"
    return FILES[request.param], load


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        # Sizes and offsets lie mostly near the two ends.
        at = int(rng.choice([rng.random(), rng.betavariate(0.3, 0.3)]) * len(data))
        other = rng.randrange(len(data))
        new = rng.choice([rng.randbytes(1), rng.choice(EXTREMES), data[other : other + rng.randint(1, 24)]])
        data[at : at + rng.choice([len(new)] * 6 + [0, 8])] = new
    return bytes(data)


def test_every_truncation_is_refused(sample):
    data, load = sample
    for length in range(len(data) - 1, -1, -(1 + len(data) // 400)):
        with pytest.raises(DataError, match="mean"):
            load(data[:length])


def test_mutations_give_statistics_or_a_short_error_in_little_memory(sample):
    data, load = sample
    rng = random.Random(0)
    new_message("BlobProto")  # A mutation can look like a blob, and importing protobuf is not to be counted.
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            try:
                assert np.isfinite(load(mutated(data, rng)).mean).all()
            except DataError as error:
                assert len(str(error)) < 800
                assert str(error).isprintable()
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
