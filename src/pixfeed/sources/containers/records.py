"""MXNet RecordIO files as a source."""

import io
import os
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats import recordio
from pixfeed.sources.annotations import starts_of
from pixfeed.sources.containers import labelling
from pixfeed.sources.containers.base import Container, Ranges
from pixfeed.sources.containers.index_cache import Index, cached_index
from pixfeed.sources.containers.record_index import index_records
from pixfeed.sources.detection import mxnet
from pixfeed.sources.labels import given_labels, unlabelled
from pixfeed.sources.storage import Files

OPTIONS = ("classes", "labels", "index")


class Records(Container):
    """The image records, in the order of their files."""

    ids: NDArray[np.uint64]
    """Each record's id: the first column of the list that it was packed from."""

    label_values: NDArray[np.float32]
    """The labels as they are stored: sample `i` has those from `label_bounds[i]` up to `label_bounds[i + 1]`."""

    label_bounds: NDArray[np.int64]

    is_ragged = False
    """Whether `labels` is blank only because the records have different numbers of them."""

    def __init__(self, files: Files, indexes: list[Index]) -> None:
        super().__init__(files, Ranges.join([Ranges.of(file, index) for file, index in enumerate(indexes)]))

        def column(name: str) -> NDArray[Any]:
            parts = [arrays.pop(name) for arrays, _ in indexes]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        self._keys, self.ids, self.label_values = column("keys"), column("ids").astype(np.uint64), column("values")
        self.label_bounds = starts_of(column("counts"))

    def key(self, index: int) -> str:
        place = f"record {self._keys[index]}" if self._keys[index] >= 0 else f"byte {self.ranges.offsets[index]:,}"
        return f"{self.files.names[self.ranges.files[index]]}, {place}"

    def label_vector(self, index: int) -> NDArray[np.float32]:
        """A record's labels, however many it has. A damaged record has none."""
        return self.label_values[self.label_bounds[index] : self.label_bounds[index + 1]]

    def unwrap(self, index: int, data: bytes) -> bytes:
        return recordio.unpack_image(recordio.read_record(io.BytesIO(data)))[2]

    def stored_labels(self) -> NDArray[Any] | None:
        """A row for each sample, unless the records have different numbers of labels, as for detection."""
        width = max(int(np.diff(self.label_bounds).max()), 1)
        if len(self.label_values) != width * (len(self.ids) - len(self.ranges.faults)):
            return None
        values = self.label_values.reshape(-1, width) if width > 1 else labelling.numeric(self.label_values)
        if not self.ranges.faults:
            return values
        labels = labelling.blank((len(self.ids), *values.shape[1:]), values.dtype)
        labels[np.diff(self.label_bounds) > 0] = values
        return labels


def read_records(
    files: Files, *, classes: list[str] | None = None, labels: Any = None, index: str | os.PathLike[str] | bool = True
) -> Records:
    """`index` is the path of the `.idx`, if that is not beside the file, or False to do without it."""
    if not isinstance(index, bool) and len(files) > 1:
        raise TypeError("index= names the index of one file. Put each .idx beside its .rec, under the same name.")

    def index_of(file: int) -> Index:
        listing = _listing(files, files.names[file], index)
        build, also = partial(index_records, files, file, listing), listing and (listing.names, listing.stamps)
        return cached_index(files, file, build, kind=("rec", listing is None), also=also)

    indexes = files.each(index_of, range(len(files)))
    data = Records(files, indexes)
    if not len(data.ids):
        raise DataError(f"{data.origin} holds no images.")
    if labels is not None:
        data.classes, data.labels = given_labels(labels, classes, len(data.ids), data.key)
    elif mxnet.are_boxes(data.label_values, data.label_bounds):
        ids = data.ids.astype(np.int64)
        data.set_boxes(*mxnet.boxes_of(data.label_values, data.label_bounds, ids, classes, data.key))
        data.is_ragged = True
    elif (stored := data.stored_labels()) is None:
        data.classes, data.labels = unlabelled(len(data.ids), classes)
        data.is_ragged = True
    else:
        names = [_class_names(files, file) for file in range(len(files))]
        data.classes, data.labels = labelling.named(data, stored, names, classes)
    return data


def _listing(files: Files, name: str, index: str | os.PathLike[str] | bool) -> Files | None:
    if isinstance(index, bool):
        return files.companion(os.path.splitext(name)[0] + ".idx") if index and not name.endswith(".idx") else None
    path = os.fspath(index)
    if listing := files.companion(path if "://" in path else os.path.abspath(os.path.expanduser(path))):
        return listing
    raise FileNotFoundError(f"There is no index {path}")


def _class_names(files: Files, file: int) -> list[str]:
    """Those that `pack` left beside the file, unless another file has taken its place."""
    beside = files.companion(os.path.splitext(files.names[file])[0] + labelling.SUFFIX)
    if beside is None:
        return []
    stored = labelling.read_classes(beside.read(0, 0, labelling.MAX_BYTES), beside.names[0])
    return list(stored["classes"]) if stored.get("bytes") == files.sizes[file] else []
