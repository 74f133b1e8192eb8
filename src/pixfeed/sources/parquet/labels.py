"""Label columns as a source's classes and labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.labels import NO_LABEL, Labelling, name_numbers, number_classes
from pixfeed.sources.parquet.columns import Columns, is_list, is_text
from pixfeed.sources.wording import counted

Where = Callable[[int], str]


def to_labelling(
    table: Any, columns: Columns, classes: list[str] | None, where: Where, faults: dict[int, str]
) -> Labelling:
    """A row whose label is not one of the file's classes is added to `faults`."""
    if len(columns.labels) > 1:
        if classes is not None and sorted(classes) != sorted(columns.labels):
            raise ValueError(f"classes must name the label columns {list(columns.labels)}, got {classes!r:.200}")
        names = classes or list(columns.labels)
        return names, np.stack([_floats(table[name]) for name in names], axis=1, dtype=np.float32)
    column = table[columns.labels[0]].combine_chunks()
    if is_list(column.type):
        return _of_lists(column, columns, classes, where, faults)
    if pa.types.is_floating(column.type):
        return name_numbers(_floats(column).astype(np.float32), classes, where)
    return _of_classes(column, columns, classes, where, lambda index, fault: faults.setdefault(index, fault))


def names_in(column: Any) -> list[str]:
    """The distinct names in a column of names, or of lists of them."""
    column = column.combine_chunks()
    values = column.flatten() if is_list(column.type) else column
    return sorted(filter(None, values.cast(pa.large_string()).unique().to_pylist())) if is_text(values.type) else []


def _floats(column: Any) -> NDArray[np.float64]:
    return np.asarray(column.cast(pa.float64(), safe=False).fill_null(np.nan))


def _of_classes(
    column: Any, columns: Columns, classes: list[str] | None, where: Where, report: Callable[[int, str], object]
) -> Labelling:
    if is_text(column.type):
        coded = column.cast(pa.large_string()).dictionary_encode()
        names, codes = coded.dictionary.to_pylist(), np.array(coded.indices.fill_null(NO_LABEL), np.int64)
        if "" in names:
            codes[codes == names.index("")] = NO_LABEL
        return number_classes(names, codes, classes or sorted(filter(None, names)), where)
    codes = np.array(column.cast(pa.int64(), safe=False).fill_null(NO_LABEL))
    if not columns.classes:
        return name_numbers(codes, classes, where)
    known = counted(len(columns.classes), "class", "classes")
    for index in np.flatnonzero((codes < NO_LABEL) | (codes >= len(columns.classes))).tolist():
        report(index, f"has the label {codes[index]}, but the file names {known}")
        codes[index] = NO_LABEL
    return number_classes(columns.classes, codes, classes or list(columns.classes), where)


def _of_lists(
    column: Any, columns: Columns, classes: list[str] | None, where: Where, faults: dict[int, str]
) -> Labelling:
    """Lists of classes become vectors of 0 and 1. Lists of numbers are vectors already."""
    lengths, values = np.asarray(column.value_lengths().fill_null(0)), column.flatten()
    rows = np.repeat(np.arange(len(column)), lengths)
    if columns.classes or is_text(values.type):
        names, codes = _of_classes(
            values, columns, classes, lambda i: where(int(rows[i])), lambda i, why: faults.setdefault(int(rows[i]), why)
        )
        vectors = np.zeros((len(column), len(names)), np.float32)
        vectors[rows[codes != NO_LABEL], codes[codes != NO_LABEL]] = 1
        return names, vectors
    present = np.asarray(column.is_valid())
    width = int(lengths[present.argmax()])
    if (uneven := np.flatnonzero(present & (lengths != width))).size:
        raise DataError(
            f"{where(int(uneven[0]))}: {columns.labels[0]!r} has {counted(int(lengths[uneven[0]]), 'number')}, and "
            f"earlier rows have {width:,}. Name another column in labels=, or pass labels=False."
        )
    vectors = np.full((len(column), width), np.nan, np.float32)
    vectors[present] = _floats(values).reshape(int(present.sum()), width)
    return name_numbers(vectors, classes, where)
