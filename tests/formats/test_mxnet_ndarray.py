import struct

import numpy as np
import pytest
from formats.assemble import V1, V2, V3, nd_array, nd_file
from support import SHARED, needs_shared

from pixfeed.errors import DataError
from pixfeed.formats.mxnet_ndarray import read_ndarrays, write_ndarrays

GOLDEN = SHARED / "reference/golden"
VALUES = np.arange(24, dtype="<f4").reshape(2, 3, 4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mean.nd"


@pytest.mark.parametrize("version", ["legacy", V1, V2, V3])
def test_every_layout(path, version):
    path.write_bytes(nd_file(nd_array((2, 3, 4), VALUES.tobytes(), version), names=[b"m"]))
    [(name, array)] = read_ndarrays(path)
    assert name == "m"
    np.testing.assert_array_equal(array, VALUES, strict=True)


def test_absent_arrays_and_scalars(path):
    absent = [struct.pack("<I", 0), struct.pack("<Iii", V2, -1, 0), struct.pack("<Iii", V3, -1, -1)]
    path.write_bytes(nd_file(*absent, nd_array((), struct.pack("<f", 2.5), V3)))
    assert read_ndarrays(path) == [(None, None)] * 3 + [(None, 2.5)]


@pytest.mark.parametrize("dtype", ["f4", ">f8", "f2", "u1", "i4", "i1", "i8", "?"])
def test_written_arrays_read_back(path, dtype):
    array = VALUES.astype(dtype).T
    write_ndarrays(path, {"é": array})
    [(name, back)] = read_ndarrays(path)
    assert (name, back.dtype.name, back.tolist()) == ("é", array.dtype.name, array.tolist())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (nd_file(nd_array((1 << 20, 1 << 20))), "ends after 72 bytes"),
        (nd_file(nd_array((1 << 62, 0, 1 << 62))), "impossible shape"),
        (nd_file(nd_array((-1, -4), bytes(16))), "impossible shape"),
        (nd_file(struct.pack("<I", 1 << 30)), "dimensions"),
        (nd_file(nd_array((1,), bytes(4), storage=1)), "sparse"),
        (nd_file(nd_array((1,), bytes(4), dtype=-1)), "element type"),
        (nd_file(nd_array((1,), bytes(4)), names=[b"a", b"b"]), "2 names for 1"),
        (nd_file(nd_array((1,), bytes(4))) + b"x", "1 more bytes"),
        (struct.pack("<QQQ", 0x112, 0, 1 << 60), "over the limit"),
        (bytes(32), "does not start like"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(path, data, message):
    path.write_bytes(data)
    with pytest.raises(DataError, match=rf"mean\.nd.*{message}"):
        read_ndarrays(path)


@needs_shared
def test_files_of_mxnet():
    with np.load(GOLDEN / "mxnet/ndarrays.npz") as expected:
        for key in expected:
            file, _, name = key.partition(":")
            arrays = read_ndarrays(GOLDEN / "mxnet" / file)
            np.testing.assert_array_equal(dict(arrays)[name] if name else arrays[0][1], expected[key], strict=True)
    old = read_ndarrays(GOLDEN / "public/legacy_ndarray.v0")
    assert [(name, array.tolist()) for name, array in old] == [(None, list(range(128)))] * 6
