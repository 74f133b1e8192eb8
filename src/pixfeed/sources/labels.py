"""Labels, and the numbering of classes."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.spelling import composed
from pixfeed.sources.wording import counted, some

NO_LABEL = -1

Labelling = tuple[list[str], NDArray[Any]]
"""A source's `classes` and `labels`. Whole-number labels index `classes`; of float vectors, it names the columns."""


def are_class_numbers(labels: NDArray[Any]) -> bool:
    return labels.ndim == 1 and labels.dtype.kind == "i"


def unlabelled(count: int, classes: list[str] | None = None) -> Labelling:
    return classes or [], np.full(count, NO_LABEL, np.int64)


def checked_classes(classes: Iterable[str] | Mapping[str, int]) -> list[str]:
    """The caller's `classes=`: names in order, or a mapping such as torchvision's `class_to_idx`."""
    if isinstance(classes, str | bytes | Set) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list of names in the order of their numbers, got {classes!r:.80}")
    names = list(classes)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"classes must be names (str), got {some(names)}")
    if isinstance(classes, Mapping):
        if set(classes.values()) != set(range(len(names))):
            raise ValueError(f"classes must number its {len(names)} names from 0 without a gap or a repeat")
        names.sort(key=classes.__getitem__)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"classes holds {some(repeated)} more than once")
    return [str(name) for name in names]


def number_classes(
    names: Sequence[str], codes: NDArray[Any], classes: list[str] | None, where: Callable[[int], str]
) -> Labelling:
    """Number samples whose class is `names[code]`, or none for a code of -1: as in `classes`, else in sorted order.

    `where(sample)` names the place of a sample whose class is unknown.
    """
    if classes is None:
        classes = sorted(set(map(composed, names)))
    numbers = {name: number for number, name in enumerate(classes)}
    numbers = {composed(name): number for name, number in numbers.items()} | numbers
    unknown = NO_LABEL - 1
    found = [numbers[name] if name in numbers else numbers.get(composed(name), unknown) for name in names]
    labels = np.array([*found, NO_LABEL], np.int64)[codes]
    if (strays := np.argwhere(labels == unknown)).size:
        raise DataError(
            f"{where(int(strays[0, 0]))}: the class {names[codes[tuple(strays[0])]]!r} is not among the classes given "
            f"({some(classes) or 'none'}). Add it to classes=, or correct the name."
        )
    return list(classes), labels


def refuse_respellings(names: Sequence[str], where: Callable[[int], str], settled: Iterable[str] = ()) -> None:
    """`Pug` beside `pug` would be one more class. `where(i)` is the place of `names[i]`. `settled` names may differ."""
    exempt = set(map(composed, settled))
    spellings = {plain_name(name): name for name in sorted(exempt)}
    for code, name in enumerate(map(composed, names)):
        if name not in exempt and (other := spellings.setdefault(plain_name(name), name)) != name:
            raise DataError(
                f"{where(code)}: the class {name!r} looks like another spelling of {other!r}. "
                "Spell them alike, or list both in classes= if they differ."
            )


def plain_name(name: str) -> str:
    """Single letters keep their case: it tells classes apart in handwriting."""
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".") if len(name) > 1 else name


def name_numbers(labels: NDArray[Any], classes: list[str] | None, where: Callable[[int], str]) -> Labelling:
    """Labels that are numbers already. `classes` names the class numbers, or the columns of label vectors."""
    if not classes:
        return [], labels
    if labels.ndim > 1:
        if labels.shape[1:] != (len(classes),):
            raise ValueError(f"classes has {counted(len(classes), 'name')} for labels of shape {labels.shape[1:]}")
        return classes, labels if labels.dtype.kind == "f" else labels.astype(np.float32)
    if (strays := np.flatnonzero(~np.isin(labels, np.arange(NO_LABEL, len(classes))))).size:
        raise DataError(
            f"{where(int(strays[0]))}: the label {labels[strays[0]]} is not the number of one of the "
            f"{counted(len(classes), 'class', 'classes')} given, which count from 0. Correct it, or classes=."
        )
    return classes, labels.astype(np.int64, copy=False)


def given_labels(labels: Any, classes: list[str] | None, count: int, key: Callable[[int], str]) -> Labelling:
    """The caller's `labels=`: a number, name or vector for each sample, or a function of the sample's key."""
    if labels is None or labels is False:
        return unlabelled(count, classes)
    if callable(labels):
        labels = [labels(key(index)) for index in range(count)]
    # A list is taken as objects, since NumPy would turn a NaN or a number among names into one more name.
    values = np.asarray(labels, dtype=None if hasattr(labels, "dtype") else object)
    if values.ndim == 0:
        raise TypeError(f"labels must hold one label for each image, or be a function or False, got {labels!r:.80}")
    if len(values) != count:
        raise ValueError(f"labels has {counted(len(values), 'entry', 'entries')} for {counted(count, 'image')}")
    if values.dtype.kind in "OUT":
        items = values.tolist()
        if all(isinstance(item, str) for item in items):
            codes = {name: code for code, name in enumerate(dict.fromkeys(items))}
            return number_classes([str(name) for name in codes], np.array([codes[n] for n in items]), classes, key)
        try:
            values = np.array(items)
        except ValueError:
            raise ValueError("labels must have the same shape for every image") from None
    if values.dtype.kind not in "biuf":
        raise TypeError("labels must be all numbers or all names (str), with none missing")
    return name_numbers(values.astype(values.dtype if values.dtype.kind == "f" else np.int64), classes, key)
