import pytest
from mxnet_records import BOX, pictures, write

from pixfeed.compat import mxnet


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    write(folder / "plain.rec", pictures())
    write(folder / "boxes.rec", pictures(), [BOX] * 7)
    return folder


def _maker(kind, path):
    defaults = {"path_imgrec": path, "data_shape": (3, 12, 16), "batch_size": 7, "verbose": False}
    return lambda **params: kind(**defaults | params)


@pytest.fixture
def classify(folder):
    """An `ImageRecordIter`, by default over `pictures()` in one batch."""
    return _maker(mxnet.ImageRecordIter, folder / "plain.rec")


@pytest.fixture
def detect(folder):
    """An `ImageDetRecordIter`, by default over `pictures()` with one `BOX` each."""
    return _maker(mxnet.ImageDetRecordIter, folder / "boxes.rec")
