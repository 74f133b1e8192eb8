import numpy as np
import pytest
from formats.assemble import i32, t7_number, t7_object, t7_string, t7_table, t7_tensor
from support import SHARED, needs_shared

from pixfeed.errors import DataError
from pixfeed.formats.torch7 import read_t7, write_t7

SIX = np.arange(6.0)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "cache.t7").write_bytes(data)
        return read_t7(tmp_path / "cache.t7")

    return read


def test_plain_values_and_shared_tables(read):
    array = t7_table(2, t7_number(0.5), t7_string("x"), i32(5, 1))
    # The helper writes pairs last first.
    data = t7_table(1, again=i32(3, 2), array=array, nothing=i32(0), empty=t7_table(3))
    assert read(data) == {"array": [0.5, "x", True], "again": [0.5, "x", True], "nothing": None, "empty": {}}


@pytest.mark.parametrize(
    ("kind", "dtype"),
    {
        "Float": "f4",
        "Half": "f2",
        "Long": "i8",
        "Int": "i4",
        "Short": "i2",
        "Char": "i1",
        "Byte": "u1",
        "Cuda": "f4",
    }.items(),
)
def test_element_types(read, kind, dtype):
    np.testing.assert_array_equal(read(t7_tensor(1, SIX.astype(dtype), kind=kind)), SIX.astype(dtype), strict=True)


@pytest.mark.parametrize("versioned", [True, False])
@pytest.mark.parametrize("long", ["q", "i"])
def test_strided_views_from_any_machine_and_age(read, long, versioned):
    data = t7_tensor(1, SIX, (2, 2), (1, 3), offset=2, long=long, versioned=versioned)
    assert read(data).tolist() == [[1, 4], [2, 5]]


def test_expanded_and_empty_tensors(read):
    assert read(t7_tensor(1, [0.5], (3,), (0,))).tolist() == [0.5] * 3
    assert read(t7_object(1, "DoubleTensor", i32(0, 1, 0, 0))).shape == (0,)


def test_written_table_reads_back(tmp_path):
    write_t7(tmp_path / "a.t7", {"mean": SIX[:3], "std": SIX[3:]})
    assert (tmp_path / "a.t7").stat().st_size == 305
    assert {key: value.tolist() for key, value in read_t7(tmp_path / "a.t7").items()} == {
        "mean": [0, 1, 2],
        "std": [3, 4, 5],
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        *[(t7_table(1, mean=i32(tag, 2, 4) + b"\x1bLua"), "Lua function") for tag in (6, 7, 8)],
        (t7_table(1, mean=i32(3, 1)), "cycle"),
        (b"".join(i32(3, n, 1) + t7_number(1) for n in range(1, 5000)), "nested more than"),
        (i32(3, 1, 1 << 30) + b"".join(t7_number(n) + i32(0) for n in range(50_001)), "more than 100,000 objects"),
        (t7_object(1, "DiskFile"), "class 'torch.DiskFile'"),
        (t7_tensor(1, SIX, (7,)), "storage of 6"),
        (t7_tensor(1, SIX, offset=0), "storage of 6"),
        (t7_tensor(1, SIX, (2,), (-1,)), "storage of 6"),
        (t7_tensor(1, SIX, (1 << 20, 1 << 20), (0, 0)), "storage of 6"),
        (t7_tensor(1, SIX, (-1,)), "impossible shape"),
        (t7_tensor(1, SIX).replace(b"DoubleTensor", b"DoubleTensoR"), "class"),
        (t7_object(1, "DoubleTensor", i32(1, 1, 0, 1, 0, 1, 0) + t7_number(1)), "without a storage"),
        (t7_object(1, "DoubleStorage", i32(0, 1 << 8)), "ends after"),
        (i32(2, -5), "negative length"),
        (i32(3, 1, 1) + t7_table(2) + i32(0), "table key"),
        (i32(3, 1, 2) + 2 * (t7_string("a") + i32(0)), "twice"),
        (b"3\n1\n2\n2\n4\nmean\n", "ASCII mode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(read, data, message):
    with pytest.raises(DataError, match=rf"cache\.t7.*{message}"):
        read(data)


@needs_shared
def test_files_of_torch7():
    folder = SHARED / "reference/golden/public"
    assert read_t7(folder / "doubletensor.t7").tolist() == [[1, 2, 3], [4, 5, 6.9]]
    floats = read_t7(folder / "floattensor.t7")
    assert (floats.shape, floats.dtype) == ((2, 3, 4), np.float32)
    assert (floats.flat[0], floats.flat[-1]) == (np.float32(0.8635312), np.float32(0.13664843))
    with pytest.raises(DataError, match="cycle"):
        read_t7(folder / "recursive_kv_table.t7")
