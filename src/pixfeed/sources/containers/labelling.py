"""Labels that are stored in containers, and the class names that `pack` keeps with them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.base import Source
from pixfeed.sources.containers.base import Container
from pixfeed.sources.labels import NO_LABEL, Labelling, name_numbers, number_classes

VERSION = 1
MAX_BYTES = 256 << 20
TAR_MEMBER = "__classes__"  # WebDataset passes over names of this form.
SUFFIX = ".classes.json"  # in place of `.rec`


def write_classes(classes: list[str], **more: Any) -> bytes:
    return json.dumps({"version": VERSION, **more, "classes": classes}).encode()


def read_classes(data: bytes, name: str) -> dict[str, Any]:
    try:
        stored = json.loads(data)
        is_newer, names = stored["version"] > VERSION, stored.get("classes")
        if not is_newer and (not isinstance(names, list) or len({n for n in names if isinstance(n, str)}) < len(names)):
            raise ValueError
    except (UnicodeDecodeError, json.JSONDecodeError) as error:
        raise DataError(f"{name} is damaged: it is not JSON in UTF-8 ({error}). Pack the data again.") from None
    except ValueError, TypeError, KeyError, RecursionError:
        raise DataError(f"{name} is damaged: it should list the class names. Pack the data again.") from None
    if is_newer:
        raise DataError(f"{name} was written by a later pixfeed. Upgrade it.")
    return dict(stored)


def numeric(values: NDArray[Any]) -> NDArray[Any]:
    """Single whole numbers are class numbers, however they are stored."""
    if values.ndim == 1 and ((values == np.trunc(values)) & (np.abs(values) < 2.0**62)).all():
        return values.astype(np.int64)
    return values.astype(np.float32, copy=False)


def named(
    data: Container, labels: NDArray[Any], stored: Sequence[list[str] | None], classes: list[str] | None
) -> Labelling:
    """Number the labels as in `classes`, given each file's `stored` names: empty for none, None if lost."""
    known = {tuple(names) for names in stored if names is not None}
    if not any(known):
        return name_numbers(labels, classes, data.key)
    if len(known) == 1:
        return _renumbered(labels, list(known.pop()), classes, data.key)
    if not all(stored) or labels.ndim > 1:
        raise DataError(f"The files of {data.origin} do not all have class names. Open them one by one, and join them.")
    classes = classes or sorted({name for names in known for name in names})
    for file, names in enumerate(stored):
        own = np.flatnonzero(data.ranges.files == file)
        labels[own] = _renumbered(labels[own], names or [], classes, _keys(data, own))[1]
    return classes, labels


def _keys(data: Source, indices: NDArray[np.int64]) -> Callable[[int], str]:
    return lambda index: data.key(int(indices[index]))


def _renumbered(
    labels: NDArray[Any], names: list[str], classes: list[str] | None, where: Callable[[int], str]
) -> Labelling:
    if labels.ndim > 1:
        if labels.shape[1] != len(names) or sorted(classes or names) != sorted(names):
            raise DataError(f"{where(0)}: the labels' columns are not the {len(classes or names):,} classes named.")
        return classes or names, labels[:, [names.index(name) for name in classes]] if classes else labels
    return number_classes(names, name_numbers(labels, names, where)[1], classes or names, where)


def blank(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Labels for samples that have none."""
    return np.full(shape, NO_LABEL if len(shape) == 1 else np.nan, dtype)
