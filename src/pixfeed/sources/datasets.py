"""PyTorch data sets whose items are paths or encoded images."""

import os
import sys
import threading
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.base import Sample, Source
from pixfeed.sources.files import read_path_list, spread
from pixfeed.sources.labels import Labelling, are_class_numbers, given_labels, number_classes
from pixfeed.sources.reader import Target
from pixfeed.sources.stored import Encoded

OPTIONS = ("root", "classes", "labels", "storage_options", "thread_safe")


def is_dataset(value: Any) -> bool:
    data = sys.modules.get("torch.utils.data")  # Whoever has a data set has imported it.
    return data is not None and isinstance(value, getattr(data, "Dataset", ()))


class EncodedItems(Source):
    """Asks the data set for an image's bytes whenever they are due."""

    def __init__(self, dataset: Any, thread_safe: bool) -> None:
        self._dataset, self._thread_safe, self.origin = dataset, thread_safe, type(dataset).__name__
        self._lock = threading.Lock()
        self.expected: NDArray[Any] | None = None  # the labels that items must have, if they were not read from them

    def key(self, index: int) -> str:
        return f"{self.origin}[{index}]"

    def locate(self, indices: NDArray[np.int64]) -> Encoded:
        # Data sets are written for processes, and many share one open file between their calls.
        with nullcontext() if self._thread_safe else self._lock:
            return Encoded([self._read(index) for index in indices.tolist()])

    def _read(self, index: int) -> bytes | Exception:
        try:
            image, label = _item(self._dataset, index, bytes)
        except OSError as error:
            return error.with_traceback(None)
        if self.expected is not None and label != self.expected[index]:
            raise DataError(
                f"{self.key(index)} has the label {label!r}, and its targets say {self.expected[index]}. "
                "Pass the right ones as labels=."
            )
        return bytes(image)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def read_dataset(
    dataset: Any, *, classes: list[str] | None = None, labels: Any = None, thread_safe: bool = False, **places: Any
) -> Source:
    name = type(dataset).__name__
    if isinstance(dataset, sys.modules["torch.utils.data"].IterableDataset) or not hasattr(dataset, "__len__"):
        raise TypeError(f"{name} cannot be indexed up to a length, as a source must. Open its files or shards instead.")
    if not (count := len(dataset)):
        raise DataError(f"{name} has no items.")
    source: Source
    found: Any = None
    if isinstance(_item(dataset, 0)[0], str):
        paths, found = zip(*(_item(dataset, index, str) for index in range(count)), strict=True)
        source = read_path_list(Target(list(paths)), **places)
        source.origin = name
    elif places:
        raise TypeError(f"{min(places)}= does not apply to {name}, whose items are bytes.")
    else:
        source = EncodedItems(dataset, thread_safe)
        if labels is None:
            source.expected = _targets(dataset)
            unread = source.expected is None and _item(dataset, 0)[1] is not None
            found = [_item(dataset, index, bytes)[1] for index in range(count)] if unread else source.expected
    if labels is None:
        source.classes, source.labels = _own_labels(dataset, found, classes, source)
    else:
        source.classes, source.labels = given_labels(labels, classes, count, source.key)
    return source


def _targets(dataset: Any) -> NDArray[Any] | None:
    """Class numbers as torchvision's data sets list them, which saves reading every image for its label."""
    targets = np.asarray(getattr(dataset, "targets", ()), object)
    if targets.shape != (len(dataset),) or getattr(dataset, "target_transform", None):
        return None
    agree = all(type(label := _item(dataset, i)[1]) is int and label == targets[i] for i in spread(len(dataset), 8))
    return targets.astype(np.int64) if agree else None


def _own_labels(dataset: Any, found: Any, classes: list[str] | None, source: Source) -> Labelling:
    found = None if found is None or all(label is None for label in found) else found
    labelling = given_labels(found, None, len(dataset), source.key)
    names, labels = labelling[0] or getattr(dataset, "classes", None), labelling[1]
    are_named = (
        isinstance(names, list | tuple)
        and all(isinstance(name, str) for name in names)
        and (labelling[0] or not getattr(dataset, "target_transform", None))
        and are_class_numbers(labels)
        and -1 <= labels.min() <= labels.max() < len(names)
    )
    if are_named and names:
        return number_classes(names, labels, classes or list(names), source.key)
    return given_labels(found, classes, len(dataset), source.key)


def _item(dataset: Any, index: int, kind: Any = str | bytes) -> tuple[Any, Any]:
    """A path or bytes, and its label or None."""
    item, label = dataset[index], None
    image = item
    if isinstance(item, tuple | list) and len(item) == 2:
        image, label = item[0], item[1].tolist() if hasattr(item[1], "tolist") else item[1]
    if isinstance(image, os.PathLike):
        image = os.fsdecode(image)
    elif isinstance(image, bytearray | memoryview):
        image = bytes(image)
    elif getattr(image, "ndim", None) == 1 and str(image.dtype).endswith("uint8"):  # as torchvision's read_file gives
        image = np.asarray(image).tobytes()
    if isinstance(image, kind):
        return image, label
    place = f"{type(dataset).__name__}[{index}]"
    if isinstance(image, str | bytes):
        raise DataError(f"{place} gives {type(image).__name__}, unlike item 0. Give only paths, or only bytes.")
    remedy = "Let it return those, and leave decoding and transforms to the recipe"
    if isinstance(image, Sample):
        remedy = "Divide or join the source itself: data[indices], data.split(0.2) or pf.open([a, b])"
    elif hasattr(dataset, "samples") and hasattr(dataset, "root"):
        remedy = f"Open its folder instead: pf.open({os.fspath(dataset.root)!r})"
    elif getattr(getattr(dataset, "data", None), "ndim", 0) >= 3 and hasattr(dataset, "targets"):
        remedy = "Open its pixels instead: pf.open(dataset.data, labels=dataset.targets)"
    raise TypeError(
        f"{place} gives {type(image).__name__}, not a path or an image file's bytes, alone or with a label. {remedy}."
    )
