"""Columns of text turned into labels."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.labels import NO_LABEL, Labelling, name_numbers, number_classes, refuse_respellings
from pixfeed.sources.lists.text import Faults
from pixfeed.sources.wording import some

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
_LARGEST = 2**53  # Beyond this a float64 skips whole numbers, and a label is an id.
_LOCAL_NUMBER = re.compile(r"[-+−$€£]?\s?\d[\d.,'’\s]*[%$€£]?")
_MOST_TAG_VALUES = 1 << 31


def is_number(cell: str) -> bool:
    try:
        return "_" not in cell and abs(float(cell)) < _LARGEST
    except ValueError:
        return False


def looks_numeric(cell: str) -> bool:
    """Whether a cell belongs in a column of numbers, even if it is empty or spelled like `0,5`."""
    return cell.lower() in _MISSING or is_number(cell) or _LOCAL_NUMBER.fullmatch(cell) is not None


@dataclass(slots=True)
class Cells:
    """A column, kept as a few long strings: a Python object for each cell would cost 60 bytes."""

    title: str
    pieces: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(piece.split("\0") for piece in self.pieces)

    def numbers(self) -> NDArray[np.float64]:
        """Each cell's value: NaN where it is missing, infinity where it is no number."""
        return np.concatenate([_numbers(piece) for piece in self.pieces])

    def codes(self, known: dict[str, int]) -> NDArray[np.int32]:
        """Each cell's number in `known`, to which new names are added."""
        for name in dict.fromkeys(self):
            known.setdefault(name, len(known))
        return np.fromiter(map(known.__getitem__, self), np.int32)


def _numbers(piece: str) -> NDArray[np.float64]:
    cells = piece.split("\0")
    try:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
        if "_" not in piece and (np.abs(values) < _LARGEST).all():
            return values
    except ValueError:
        pass
    meanings = {c: float(c) if is_number(c) else math.nan if c.lower() in _MISSING else math.inf for c in set(cells)}
    return np.fromiter(map(meanings.__getitem__, cells), np.float64, len(cells))


def to_labels(
    columns: list[Cells], lines: NDArray[np.int64], faults: Faults, classes: list[str] | None, *, titled: bool
) -> Labelling:
    """Class numbers from one column of whole numbers or from columns of names; float32 from other numbers."""

    def where(sample: int) -> str:
        return faults.place(lines[sample])

    if classes and _are_names_in(columns, classes, titled):
        return _from_names(columns, classes, where)
    named = [column for column in columns if _holds_names(column)]
    if classes is None:
        _refuse_odd_numbers(named, where)
    if len(named) == len(columns):
        return _from_names(columns, classes, where)
    if named:
        raise DataError(
            f"{faults.path}: the column {named[0].title!r} holds names and others hold numbers. Choose in labels=."
        )

    if len(columns) == 1:
        values = _checked_numbers(columns[0], lines, faults)
        missing = np.isnan(values)
        if not ((values == np.rint(values)) | missing).all():
            return name_numbers(values.astype(np.float32), classes, where)
        values[missing] = NO_LABEL
        return name_numbers(values.astype(np.int64), classes, where)
    titles = [column.title for column in columns]
    if titled and classes:
        if sorted(classes) != sorted(titles):
            raise ValueError(f"classes must name the label columns {some(titles)}, got {some(classes)}")
        columns = [columns[titles.index(name)] for name in classes]
    vectors = np.empty((len(lines), len(columns)), np.float32)
    for position, column in enumerate(columns):
        vectors[:, position] = _checked_numbers(column, lines, faults)
    return name_numbers(vectors, classes or (titles if titled else None), where)


def to_tags(column: Cells, separator: str, classes: list[str] | None, where: Callable[[int], str]) -> Labelling:
    """A 0 or 1 for each class, from cells that name any number of them."""
    known: dict[str, int] = {}
    samples, codes, count = [], [], 0
    for count, cell in enumerate(column, 1):
        for tag in filter(None, map(str.strip, cell.split(separator))):
            samples.append(count - 1)
            codes.append(known.setdefault(tag, len(known)))
    if classes is None and all(tag.isdecimal() for tag in known):
        classes = sorted(known, key=int)
    classes, numbers = number_classes(list(known), np.array(codes, np.int64), classes, lambda i: where(samples[i]))
    if count * len(classes) > _MOST_TAG_VALUES:
        raise DataError(f"{where(0)}: {count:,} samples × {len(classes):,} tags exceed 8 GiB. Check label_separator=.")
    vectors = np.zeros((count, len(classes)), np.float32)
    vectors[samples, numbers] = 1
    return classes, vectors


def _holds_names(column: Cells) -> bool:
    balance = 0
    for piece in column.pieces[:: len(column.pieces) // 64 + 1]:
        values = _numbers(piece)
        balance += int(np.isinf(values).sum()) - int(np.isfinite(values).sum())
    return balance > 0


def _are_names_in(columns: list[Cells], classes: list[str], titled: bool) -> bool:
    """Whether cells are names although they may look like numbers, as those of the class folders 1, 10, 2 do."""
    if len(columns) > 1 or not any(map(is_number, classes)):
        return False
    return titled or {"", *classes}.issuperset(columns[0])


def _from_names(columns: list[Cells], classes: list[str] | None, where: Callable[[int], str]) -> Labelling:
    known = {"": 0}
    codes = np.stack([column.codes(known) for column in columns], axis=1) - 1
    names = list(known)[1:]
    if classes is None and len(columns) == 1:
        refuse_respellings(names, lambda code: where(int(np.argmax(codes == code))))
    return number_classes(names, codes if len(columns) > 1 else codes[:, 0], classes, where)


def _refuse_odd_numbers(columns: list[Cells], where: Callable[[int], str]) -> None:
    """Numbers in a local spelling, and lists of numbers, would each become a class."""
    for column in columns:
        cells = column.pieces[0].split("\0")
        odd = [n for n, cell in enumerate(cells) if _LOCAL_NUMBER.fullmatch(cell) and not cell.isdigit()]
        if 2 * len(odd) > len(cells):
            first = next((n for n in odd if not is_number(cells[n])), odd[0])
            raise DataError(
                f"{where(first)}: the label {cells[first]!r} is no plain number. Write numbers like 1234.5; "
                "or pass label_separator= if a cell holds several labels, or classes= if these are names."
            )


def _checked_numbers(column: Cells, lines: NDArray[np.int64], faults: Faults) -> NDArray[np.float64]:
    values = column.numbers()
    if (words := np.isinf(values)).any():
        for line, cell in compress(zip(lines, column, strict=True), words):
            faults.report(
                line,
                f"the label {cell!r:.80} is no number like 1234.5, as the others are (if all are names, give classes=; "
                "if a cell holds several, label_separator=).",
            )
        values[words] = np.nan
    return values
