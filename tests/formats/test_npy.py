import io
import pickle

import numpy as np
import pytest
from formats.assemble import npy_file
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pixfeed.errors import DataError
from pixfeed.formats.npy import parse_npy, serialise_npy

REAL = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.unsigned_integer_dtypes()


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(arrays.arrays(REAL, arrays.array_shapes(min_dims=0, min_side=0)), st.booleans(), st.integers(1, 3))
def test_agrees_with_numpy(array, transposed, version):
    array = array.T if transposed else array
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version=(version, 0))
    np.testing.assert_array_equal(parse_npy(buffer.getvalue(), "a.npy"), array, strict=True)
    np.testing.assert_array_equal(np.load(io.BytesIO(serialise_npy(array))), array, strict=True)


def header(descr, shape):
    return repr({"descr": descr, "fortran_order": False, "shape": shape})


def test_a_pickle_is_not_run(capsys):
    class Loud:
        def __reduce__(self):
            return print, ("ran",)

    with pytest.raises(DataError, match=r"a\.npy holds pickled objects"):
        parse_npy(npy_file(header("|O", (1,)), pickle.dumps(Loud())), "a.npy")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (npy_file(header("<f8", (3, 1 << 20, 1 << 20))), "ends after"),
        (npy_file(header("<f8", (-1, 2)), bytes(16)), "impossible shape"),
        (npy_file(header("<f8", (1,)), bytes(9)), "1 more bytes"),
        (npy_file(header("<c16", (1,)), bytes(16)), "complex128"),
        (npy_file("print('ran')"), "no valid .npy header"),
        (npy_file("(" * 5000), "no valid .npy header"),
        (b"\x93NUMPY\x09\x00", "no valid .npy header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(data, message):
    with pytest.raises(DataError, match=rf"a\.npy.*{message}"):
        parse_npy(data, "a.npy")
