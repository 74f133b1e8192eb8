import subprocess
import sys

import numpy as np
import pytest
from formats.assemble import blob_axes, blob_shape, packed
from google.protobuf import descriptor_pool
from support import SHARED, needs_shared

from pixfeed.errors import DataError
from pixfeed.formats.caffe_blob import read_blob, write_blob

VALUES = np.arange(6, dtype="<f4")
DATA = packed(5, VALUES.tobytes())
UNPACKED = b"".join(b"\x2d" + value.tobytes() for value in VALUES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mean.binaryproto"


@pytest.mark.parametrize(
    ("data", "shape"),
    [
        (blob_axes(1, 3, 1, 2) + DATA, (1, 3, 1, 2)),
        (DATA + blob_shape(3, 2, 1), (3, 2, 1)),
        (blob_shape(6) + blob_axes(1, 1, 2, 3) + DATA, (1, 1, 2, 3)),
        (UNPACKED + blob_shape(6), (6,)),
        (packed(5, VALUES[:2].tobytes()) + blob_shape(6) + packed(5, VALUES[2:].tobytes()), (6,)),
        (DATA + packed(6, bytes(24)) + packed(99, b"new") + blob_shape(6), (6,)),
    ],
    ids=["legacy", "shape last", "legacy wins", "unpacked", "two runs", "other fields"],
)
def test_every_encoding(path, data, shape):
    path.write_bytes(data)
    np.testing.assert_array_equal(read_blob(path), VALUES.reshape(shape), strict=True)


def test_double_data_wins(path):
    path.write_bytes(DATA + packed(8, np.array([0.1], "<f8").tobytes()) + blob_shape(1))
    assert read_blob(path).tolist() == [0.1]


def test_writes_the_fields_of_compute_image_mean(path):
    write_blob(path, VALUES.reshape(3, 1, 2))
    assert path.read_bytes() == blob_axes(1, 3, 1, 2) + DATA


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (blob_axes(1, 3, 1, 2) + DATA[:-1], "cut short"),
        (DATA, "without a shape"),
        (blob_axes(1, 3, 1 << 30, 1 << 30) + DATA, "holds 6 values"),
        (blob_axes(1, 1, -2, -3) + DATA, "holds 6 values"),
        (blob_shape(*[1] * 1000, 6) + DATA, "holds 6 values"),
        (blob_shape(0, 1 << 62, 1 << 62), "holds 0 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(path, data, message):
    path.write_bytes(data)
    with pytest.raises(DataError, match=rf"mean\.binaryproto.*{message}"):
        read_blob(path)


def test_leaves_the_default_pool_to_pycaffe(path):
    write_blob(path, VALUES.reshape(3, 1, 2))
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("caffe.BlobProto")


def test_names_the_extra_without_protobuf(path):
    path.write_bytes(blob_axes(1, 3, 1, 2) + DATA)
    code = "import sys; sys.modules['google'] = None; import pixfeed.stats.files as f; f.load_stats(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=False)
    assert result.stderr.rstrip().endswith('pip install "pixfeed[caffe]"')


@needs_shared
def test_files_of_caffe():
    folder = SHARED / "reference/golden/caffe"
    with np.load(folder / "blobs.npz") as expected:
        for name in expected:
            np.testing.assert_array_equal(read_blob(folder / name), expected[name], strict=True)
