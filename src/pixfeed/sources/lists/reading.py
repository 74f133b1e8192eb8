"""A list file as a source."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from pixfeed.errors import DataError, checked_on_error
from pixfeed.sources.base import Ignored, Source
from pixfeed.sources.files import Files, checked_root
from pixfeed.sources.labels import Labelling, number_classes, unlabelled
from pixfeed.sources.layout import inherit_classes
from pixfeed.sources.lists.cells import to_labels, to_tags
from pixfeed.sources.lists.images import Images
from pixfeed.sources.lists.outline import Column, Outline, find_outline
from pixfeed.sources.lists.rows import Table, TakeNames, read_table
from pixfeed.sources.lists.text import Faults
from pixfeed.sources.names import training_sibling
from pixfeed.sources.reader import Target
from pixfeed.sources.remote.lists import ListAtUrl, RemoteImages, places_of
from pixfeed.sources.remote.urls import is_url
from pixfeed.sources.split_column import rows_of_split
from pixfeed.sources.splitting import checked_split

OPTIONS = ("root", "classes", "labels", "path_column", "label_separator", "split", "on_error", "storage_options")

_NO_LIST = re.compile(rb"[\0-\x08]|\A(\xef\xbb\xbf)?\s*(<|\{|\[\s*[\[{\"])")  # binary, XML or JSON
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def is_list(target: Target) -> bool:
    """Whether this is text. UTF-16 and a table with zero bytes count, so that their errors can name the cause."""
    head = target.head.replace(b"\0", b"") if target.name.lower().endswith((".csv", ".tsv")) else target.head
    return head.startswith(_UTF16_MARKS) or (bool(head) and not _NO_LIST.search(head))


def read_list(
    target: Target,
    *,
    root: str | os.PathLike[str] | None = None,
    classes: list[str] | None = None,
    labels: Any = None,
    path_column: Column | None = None,
    label_separator: str | None = None,
    split: str | None = None,
    on_error: str = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Source:
    on_error = checked_on_error(on_error)
    checked_split(split)
    folder = None if root is None or is_url(root) else checked_root(root)
    path = cast(Path, ListAtUrl(target.remote)) if target.remote else target.path
    choice = _Choice(path_column, labels, label_separator)
    faults = Faults(path, skip=on_error == "skip")
    outline = choice.outline(path)
    places = places_of(outline.rows[0][outline.path_column], root, target.remote, storage_options)
    images = RemoteImages(places, outline.ids, faults.report) if places else Images(outline, folder, faults)
    table = choice.read(outline, faults, images.add)
    takes_all = split is None and (labels is False or outline.split_column in outline.label_columns(labels))
    kept = None if takes_all else rows_of_split(table.splits, split, path)
    labelling = choice.labelling(table, outline, faults, classes)
    if isinstance(images, RemoteImages):
        source = images.source(labelling, str(path))
    else:
        source = Files(images.table(), labelling, str(path))
    if classes is None and source.classes:
        source.classes, source.labels = _as_in_training(source, path, choice)
    if skipped := faults.skipped:
        source.ignored = Ignored().plus(len(skipped), (skipped[line] for line in sorted(skipped)))
        kept = ~np.isin(table.lines, list(skipped)) & (True if kept is None else kept)
    return source if kept is None else source[kept]


@dataclass(frozen=True, slots=True)
class _Choice:
    """The columns that the caller wants, and how to read them."""

    path_column: Column | None
    labels: Any
    separator: str | None

    def outline(self, path: Path) -> Outline:
        named = self.labels if isinstance(self.labels, list | tuple) else [self.labels]
        return find_outline(path, self.path_column, titles_given=any(isinstance(name, str) for name in named))

    def read(self, outline: Outline, faults: Faults, take_names: TakeNames) -> Table:
        columns = outline.label_columns(self.labels)
        if self.separator is not None and (len(columns) != 1 or not self.separator):
            raise ValueError("label_separator must not be empty, and needs one label column. Name it in labels=.")
        return read_table(outline, columns, faults, take_names)

    def labelling(self, table: Table, outline: Outline, faults: Faults, classes: list[str] | None) -> Labelling:
        if not table.labels:
            return unlabelled(len(table.lines), classes)
        if self.separator:
            return to_tags(table.labels[0], self.separator, classes, lambda index: faults.place(table.lines[index]))
        return to_labels(table.labels, table.lines, faults, classes, titled=outline.header is not None)


def _as_in_training(source: Source, path: Path, choice: _Choice) -> Labelling:
    """The classes of `val.csv` numbered as those of the `train.csv` beside it, as with folders."""
    training: list[str] = []
    # A neighbour that cannot be read in the same way says nothing about this list.
    with suppress(DataError, OSError, ValueError):
        if training_sibling(path.stem, ["train"]):
            stems = [other.stem for other in path.parent.iterdir() if other.suffix == path.suffix]
            if sibling := training_sibling(path.stem, stems):
                outline = choice.outline(path.with_stem(sibling))
                faults = Faults(outline.path, skip=True)
                table = choice.read(outline, faults, lambda names, lines: None)
                training, _ = choice.labelling(table, outline, faults, None)
    if (classes := inherit_classes(source.classes, training, path)) == source.classes:
        return classes, source.labels
    if source.labels.dtype.kind == "i":
        return number_classes(source.classes, source.labels, classes, source.key)
    vectors = np.full((len(source), len(classes)), 0 if choice.separator else np.nan, np.float32)
    vectors[:, [classes.index(name) for name in source.classes]] = source.labels
    return classes, vectors
