"""An LMDB of Caffe Datums as a source."""

from array import array
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.formats import lmdb
from pixfeed.formats.caffe_datum import BYTES, ENCODED, FLOATS, Datum, find_datum, float_planes
from pixfeed.sources.containers.base import DAMAGED, PLAIN, Container, Names, Ranges
from pixfeed.sources.containers.index_cache import Index, cached_index
from pixfeed.sources.labels import NO_LABEL, given_labels, name_numbers
from pixfeed.sources.storage import Files, Numbers
from pixfeed.sources.stored import Pixels, Stored, combined

OPTIONS = ("classes", "labels")
_LOST = Datum(ENCODED, NO_LABEL, (0, 0, 0), 0, 0)
_ALL_ALIKE = "Datums of floats, or of other than 1, 3 or 4 channels, must all have one shape and type"


class Datums(Container):
    """Planes of bytes are Caffe's BGR or BGRA, and are handed on as RGB. Planes of floats keep their order."""

    def __init__(self, files: Files, index: Index) -> None:
        super().__init__(files, Ranges.of(0, index))
        self._names = Names(index[0]["names"])
        # The kind, channels, height and width that occur, and which of them each sample has.
        self._layouts: list[list[int]] = index[1]["layouts"]
        self._codes: NDArray[np.int32] = index[0]["codes"]
        self._is_raw = np.array([kind != ENCODED for kind, *_ in self._layouts])
        sound = np.flatnonzero(np.bincount(self._codes[self.ranges.forms == PLAIN])).tolist()
        self._shape = None
        if len(sound) == 1 and self._is_raw[sound[0]]:
            _, channels, height, width = self._layouts[sound[0]]
            self._shape = height, width, channels
            return
        for code in sound:
            kind, channels, *_ = self._layouts[code]
            if kind == FLOATS or (kind == BYTES and channels not in (1, 3, 4)):
                odd = self.key(int(np.argmax(self._codes == code)))
                raise DataError(f"{odd} differs from other records. {_ALL_ALIKE}.")

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        return self._shape

    def key(self, index: int) -> str:
        return f"{self.files.names[0]}, record {self._names[index]}"

    def needs_converting(self, indices: Numbers) -> NDArray[np.bool_]:
        return self._is_raw[self._codes[indices]]

    def locate(self, indices: Numbers) -> Stored:
        codes = np.where(self.needs_converting(indices), self._codes[indices], -1)
        parts: list[tuple[Numbers, Stored]] = []
        for code in np.unique(codes).tolist():
            positions = np.flatnonzero(codes == code)
            part = super().locate(indices[positions]) if code < 0 else self._pixels(indices[positions], code)
            if len(positions) == len(indices):
                return part
            parts.append((positions, part))
        return combined(parts)

    def _pixels(self, indices: Numbers, code: int) -> Pixels:
        kind, channels, height, width = self._layouts[code]
        planes: NDArray[Any]
        if kind == FLOATS:
            planes = np.stack([float_planes(self.read(index)) for index in indices.tolist()])
        else:
            rows = self.files.read_rows(0, self.ranges.offsets[indices], channels * height * width)
            planes = rows.reshape(-1, channels, height, width)
            planes = planes[:, ::-1] if channels == 3 else planes[:, [2, 1, 0, 3]] if channels == 4 else planes
        return Pixels(planes.transpose(0, 2, 3, 1), np.arange(len(indices)))


def read_datums(files: Files, *, classes: list[str] | None = None, labels: Any = None) -> Datums:
    index = cached_index(files, 0, partial(_index, files), kind="lmdb")
    data, stored = Datums(files, index), index[0]["labels"]
    if not len(stored):
        raise DataError(f"{data.origin} holds no records.")
    if len(data.ranges.faults) == len(stored):
        raise DataError(f"{data.origin} holds no Caffe Datums. The first: {data.key(0)} {data.ranges.faults[0]}.")
    if labels is None:
        data.classes, data.labels = name_numbers(stored.astype(np.int64), classes, data.key)
    else:
        data.classes, data.labels = given_labels(labels, classes, len(stored), data.key)
    return data


def _index(files: Files) -> Index:
    offsets, lengths, labels, codes = array("q"), array("q"), array("i"), array("i")
    names, faults, layouts = bytearray(), [], {(ENCODED, 0, 0, 0): 0}
    with files.open(0) as stream:
        for entry in lmdb.entries(stream, files.sizes[0], files.names[0]):
            try:
                if entry.fault:
                    raise DecodeError(entry.fault)
                datum = find_datum(stream, entry.offset, entry.length)
            except DecodeError as error:
                datum = _LOST
                faults.append((len(offsets), str(error)))
            names += entry.key.replace(b"\0", b"\\0") + b"\0"
            offsets.append(datum.offset)
            lengths.append(datum.length)
            labels.append(datum.label)
            codes.append(0 if datum.kind == ENCODED else layouts.setdefault((datum.kind, *datum.shape), len(layouts)))
    forms = np.full(len(offsets), PLAIN, np.uint8)
    forms[[row for row, _ in faults]] = DAMAGED
    columns = {"offsets": offsets, "lengths": lengths, "labels": labels, "codes": codes, "names": names, "forms": forms}
    return {name: np.asarray(column) for name, column in columns.items()}, {
        "faults": faults,
        "layouts": [*map(list, layouts)],
    }
