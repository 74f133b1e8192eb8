"""Opens the records, as OpenCV would decode them for the channels of `data_shape`."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.compat.luma import Luma
from pixfeed.compat.mxnet.parameters import Common
from pixfeed.decoding.headers import header_of
from pixfeed.formats.jpeg_luma import without_chroma
from pixfeed.sources.containers.records import Records
from pixfeed.sources.contents import contents
from pixfeed.sources.files import spread
from pixfeed.sources.remote.urls import public


def open_records(given: Common, index: str) -> Records:
    names, records = [name for name in given.path_imgrec.split(";") if name], None
    try:
        records = pf.open(names[0] if len(names) == 1 else names, labels=False, index=index or False)
    except TypeError as error:
        if "index= does not apply" not in str(error):  # That is said of every other kind of data set.
            raise
    if not isinstance(records, Records):
        raise pf.DataError(f"{public(given.path_imgrec)} is no RecordIO file. Make one with `pixfeed pack`.")
    if given.data_shape[0] == 4:
        with suppress(pf.DecodeError):  # Loading will name the damage.
            if isinstance(first := _files(records, np.arange(1))[0], bytes) and not header_of(first).has_alpha:
                raise pf.DataError(f"{records.key(0)} has no alpha, and data_shape has 4 channels. Ask for 3.")
    return records


def as_decoded(given: Common, records: Records) -> pf.Source:
    """Editing each file costs time, which a set without colour JPEGs is spared."""
    some = _files(records, np.array(spread(len(records)), np.int64)) if given.data_shape[0] == 1 else []
    has_chroma = any(isinstance(file, bytes) and without_chroma(file) is not file for file in some)
    return Luma(records, np.arange(len(records))) if has_chroma else records


def _files(data: pf.Source, indices: NDArray[np.int64]) -> list[Any]:
    found = dict(contents(data.locate(indices), len(indices)))
    return [found[row] for row in range(len(indices))]
