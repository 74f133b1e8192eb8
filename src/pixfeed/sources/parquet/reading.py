"""Parquet files as a source."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.sources import files as image_files
from pixfeed.sources.base import Source
from pixfeed.sources.containers.base import DAMAGED, PLAIN, Container, Ranges
from pixfeed.sources.containers.index_cache import Index, cached_index
from pixfeed.sources.fetching import Blocks, Fetched
from pixfeed.sources.joined import Joined
from pixfeed.sources.labels import Labelling, given_labels
from pixfeed.sources.layout import inherit_classes
from pixfeed.sources.names import split_kinds
from pixfeed.sources.parquet import pages
from pixfeed.sources.parquet.columns import Columns, choose_columns
from pixfeed.sources.parquet.footer import Footer, Group
from pixfeed.sources.parquet.groups import RowGroups
from pixfeed.sources.parquet.labels import names_in, to_labelling
from pixfeed.sources.parquet.listing import files_in
from pixfeed.sources.reader import Target
from pixfeed.sources.remote.files import RemoteFiles
from pixfeed.sources.split_column import SplitColumn, rows_of_split, tells_splits
from pixfeed.sources.splitting import checked_split
from pixfeed.sources.storage import Files, LocalFiles
from pixfeed.sources.stored import Encoded

LARGEST_GROUP = 4 << 30


class InGroups(Fetched):
    """Images that pyarrow has to unpack, a row group at a time."""

    def __init__(self, rows: RowGroups, labelling: Labelling, faults: dict[int, str]) -> None:
        self.rows, self.faults = rows, faults
        self.classes, self.labels = labelling
        self._blocks = Blocks(rows.firsts, np.array([group.size for group in rows.groups], np.int64), rows.images)
        self.fetch_in(self._blocks)

    def key(self, index: int) -> str:
        return self.rows.key(index)

    def locate(self, indices: NDArray[np.int64]) -> Encoded:
        found = self._blocks.locate(indices)
        if not self.faults:
            return found
        items = zip(map(self.faults.get, indices.tolist()), found.items, strict=True)
        return Encoded([DecodeError(fault) if fault else item for fault, item in items])

    def release(self, indices: NDArray[np.int64]) -> None:
        super().release(indices)
        pa.default_memory_pool().release_unused()  # Or it keeps what it had at its peak, once nothing is allocated.

    def digest(self, indices: NDArray[np.int64]) -> bytes:
        rows = self.rows
        groups = np.unique(rows.firsts.searchsorted(indices, side="right") - 1).tolist()
        used = sorted({rows.groups[group].file for group in groups})
        places = [(rows.groups[group].file, rows.groups[group].number, int(rows.firsts[group])) for group in groups]
        state = [rows.files.names[file] for file in used], rows.files.stamps_now(used), rows.columns.image, places
        return hashlib.sha256(ascii(state).encode() + indices.tobytes()).digest()


class InPlace(Container):
    """Images that lie in a local file as they are."""

    def __init__(self, rows: RowGroups, labelling: Labelling, ranges: Ranges) -> None:
        super().__init__(rows.files, ranges)
        self._rows = RowGroups(rows.files, {}, rows.groups, rows.columns)
        self.classes, self.labels = labelling

    def key(self, index: int) -> str:
        return self._rows.key(index)


@dataclass(frozen=True, slots=True)
class _File:
    number: int
    groups: list[Group]
    footer: Any = None
    columns: Columns | None = None


def read(
    files: Files,
    *,
    classes: list[str] | None = None,
    labels: Any = None,
    image_column: str | None = None,
    root: str | os.PathLike[str] | None = None,
    split: str | None = None,
) -> Source:
    checked_split(split)
    if not isinstance(image_column, str | None):
        raise TypeError(f"image_column must be the name of a column, got {image_column!r:.80}")
    opened = files.each(partial(_open_file, files, image_column, _label_columns(labels)), range(len(files)), 32)
    columns = next((file.columns for file in opened if file.columns), None)
    if columns is None:
        raise DataError(f"{files.names[0]} {opened[0].groups[0].fault}. Download or write it again.")
    # Files that agree are one source. A damaged one goes with the first.
    runs = [(own, list(run)) for own, run in groupby(opened, lambda file: file.columns or columns)]
    tables = [
        RowGroups(files, {file.number: file.footer for file in run}, groups, own)
        for own, run in runs
        if (groups := [group for file in run for group in file.groups])
    ]
    if not tables:
        raise DataError(f"{files.names[0]} has no rows.")
    from_columns = any(rows.columns.labels for rows in tables)
    faults: list[dict[int, str]] = [{} for _ in tables]
    column = None if split is None and labels is False else _split_column(tables, faults)
    is_label = column is not None and column.title in columns.labels
    origin = files.names[0] + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
    kept = None if split is None and is_label else rows_of_split(column, split, origin)
    if kept is not None:  # A row whose split cannot be read stays, to be reported.
        kept |= np.concatenate(
            [np.isin(np.arange(len(rows)), list(own)) for rows, own in zip(tables, faults, strict=True)]
        )
    parts = [
        _source(rows, classes if from_columns else None, root, own) for rows, own in zip(tables, faults, strict=True)
    ]
    source = parts[0] if len(parts) == 1 else Joined(parts, classes if from_columns else None)
    if not from_columns:
        source.classes, source.labels = given_labels(labels, classes, len(source), source.key)
    source.origin = origin
    return source if kept is None else source[kept]


def _label_columns(labels: Any) -> list[str] | None:
    if labels is None or isinstance(labels, str):
        return labels if labels is None else [labels]
    named = isinstance(labels, list | tuple) and all(isinstance(label, str) for label in labels)
    return list(labels) if named else []


def _open_file(files: Files, image_column: str | None, label_columns: list[str] | None, file: int) -> _File:
    try:
        footer = Footer(files, file)
        columns = choose_columns(files.names[file], footer.schema, image_column, label_columns)
        return _File(file, footer.groups(columns), footer.metadata, columns)
    except DecodeError as error:
        if files.read(file, 0, 23) == b"version https://git-lfs":
            fault = "is a Git LFS pointer, not the data (`git lfs pull` fetches that)"
        else:
            fault = f"is cut short, damaged or no Parquet file ({error})"
        return _File(file, [Group(file, 0, 0, 1, fault=fault)])


def _split_column(tables: list[RowGroups], faults: list[dict[int, str]]) -> SplitColumn | None:
    """That of all the files. The rows of a file that has none belong to no split."""
    title, spellings, codes = None, {"": 0}, []
    for rows, own_faults in zip(tables, faults, strict=True):
        codes.append(np.zeros(len(rows), np.int32))
        for column, names in rows.columns.splits:
            cells = _read_columns(rows, [column], own_faults).column(0).cast(pa.large_string()).fill_null("")
            coded, named = cells.combine_chunks().dictionary_encode(), {str(i): name for i, name in enumerate(names)}
            if tells_splits(column, own := [named.get(cell, cell) for cell in coded.dictionary.to_pylist()]):
                numbers = np.array([spellings.setdefault(name, len(spellings)) for name in own], np.int32)
                title, codes[-1] = column, numbers[np.asarray(coded.indices)]
                break
    return None if title is None else SplitColumn(title, list(spellings), np.concatenate(codes))


def _source(
    rows: RowGroups, classes: list[str] | None, root: str | os.PathLike[str] | None, faults: dict[int, str]
) -> Source:
    labelling = _labelling(rows, classes, faults)
    if rows.columns.path_leaf and all(group.is_empty or group.fault for group in rows.groups):
        return _named_files(rows, labelling, faults, root)
    if root is not None:
        raise TypeError(f"root= does not apply to {rows.files.names[0]}, which holds its images.")
    if ranges := _ranges(rows, faults):
        return InPlace(rows, labelling, ranges)
    if (largest := max(rows.groups, key=lambda group: group.size)).size > LARGEST_GROUP:
        raise DataError(
            f"{rows.files.names[largest.file]}: row group {largest.number} holds {largest.size / 2**30:.1f} GiB of "
            f"images, above the limit of {LARGEST_GROUP >> 30} GiB. Write it again with a smaller row_group_size."
        )
    return InGroups(rows, labelling, faults)


def _read_columns(rows: RowGroups, leaves: Sequence[str], faults: dict[int, str]) -> Any:
    """Small columns of all rows, with nulls for the rows that are added to `faults`."""
    by_file = [list(groups) for _, groups in groupby(rows.groups, lambda group: group.file)]
    tables = list(chain.from_iterable(rows.files.each(partial(_read_file, rows, leaves), by_file)))
    sound = next((table for table in tables if not isinstance(table, str)), None)
    if sound is None:
        raise DataError(f"{rows.key(0)} {tables[0]}. Download or write the file again.")
    for position, (group, table) in enumerate(zip(rows.groups, tables, strict=True)):
        if isinstance(table, str):
            faults.update(dict.fromkeys(range(rows.firsts[position], rows.firsts[position + 1]), table))
            tables[position] = pa.table({field.name: pa.nulls(group.rows, field.type) for field in sound.schema})
    return pa.concat_tables(tables, promote_options="permissive")


def _read_file(rows: RowGroups, leaves: Sequence[str], groups: list[Group]) -> list[Any]:
    """For each row group, a table or its fault. From a store they are cached, since each takes a request."""

    def read_group(group: Group) -> Any:
        try:
            return group.fault or rows.read(group, leaves)
        except DecodeError as error:
            return f"is in a damaged row group ({error})"

    def build() -> Index:
        tables, sink = rows.files.each(read_group, groups), pa.BufferOutputStream()
        if sound := [table for table in tables if not isinstance(table, str)]:
            with pa.ipc.new_stream(sink, sound[0].schema) as writer:
                writer.write_table(pa.concat_tables(sound))
        faults = [table if isinstance(table, str) else "" for table in tables]
        return {"stream": np.frombuffer(sink.getvalue(), np.uint8)}, {"faults": faults}

    if isinstance(rows.files, LocalFiles):
        return list(map(read_group, groups))
    arrays, notes = cached_index(rows.files, groups[0].file, build, kind=("parquet columns", *leaves))
    rest = None if all(notes["faults"]) else pa.ipc.open_stream(pa.py_buffer(arrays["stream"])).read_all()
    tables, start = [], 0
    for group, fault in zip(groups, notes["faults"], strict=True):
        tables.append(fault or (rest and rest.slice(start, group.rows)))
        start += 0 if fault else group.rows
    return tables


def _labelling(rows: RowGroups, classes: list[str] | None, faults: dict[int, str]) -> Labelling:
    if not rows.columns.labels:
        return given_labels(None, classes, len(rows), rows.key)
    table = _read_columns(rows, rows.columns.labels, faults)
    if classes is None and (own := names_in(table.column(0))):
        classes = inherit_classes(own, _training_names(rows), rows.files.names[0])
    return to_labelling(table, rows.columns, classes, rows.key, faults)


def _training_names(rows: RowGroups) -> list[str]:
    """The class names in the training files beside validation or test files, which may lack some of them."""
    files, columns = rows.files, rows.columns
    if not split_kinds(os.path.basename(files.names[0])) - {"tra"}:
        return []
    names: set[str] = set()
    # A neighbour that cannot be read in the same way says nothing about these files.
    with suppress(DataError, FileNotFoundError, PermissionError):
        if isinstance(files, RemoteFiles):
            beside = files_in(Target(None, remote=files.entries[0].parent))
        else:
            beside = files_in(Target(None, Path(files.names[0]).parent))
        for number, name in enumerate(beside.names):
            if split_kinds(os.path.basename(name)) == {"tra"}:
                file = _open_file(beside, columns.image, list(columns.labels), number)
                training = RowGroups(beside, {number: file.footer}, file.groups, columns)
                names.update(names_in(_read_columns(training, columns.labels, {}).column(0)) if file.groups else ())
    return sorted(names)


def _named_files(rows: RowGroups, labelling: Labelling, faults: dict[int, str], root: Any) -> Source:
    """`Dataset.to_parquet` writes only the paths of images that were loaded from files."""
    column = _read_columns(rows, [rows.columns.path_leaf or ""], faults).flatten().column(0)
    names = column.to_pylist()
    unnamed = (index for index, name in enumerate(names) if not name or "\0" in name)
    faults = dict.fromkeys(unnamed, "has neither an image nor its path") | faults
    if faults:
        raise DataError(f"{rows.key(min(faults))} {faults[min(faults)]}. Write the file again.")
    if root is None and not any("://" in name for name in names[:1]):
        root = os.path.dirname(rows.files.names[0])
    options = rows.files.entries[0].store.options if isinstance(rows.files, RemoteFiles) else None
    given = {"root": root, "storage_options": options if root is None or "://" in str(root) else None}
    try:
        source = image_files.read_path_list(Target(names), **{key: value for key, value in given.items() if value})
    except DataError as error:
        raise DataError(f"{rows.files.names[0]} holds only the paths of its images. {error}") from None
    source.classes, source.labels = labelling
    return source


def _ranges(rows: RowGroups, faults: dict[int, str]) -> Ranges | None:
    """Where every image lies, if all can be read in place. In a store, finding that out would take a download."""
    if not isinstance(rows.files, LocalFiles) or not all(group.is_plain or group.fault for group in rows.groups):
        return None
    parts, faults = (
        [],
        faults | {int(rows.firsts[i]): group.fault for i, group in enumerate(rows.groups) if group.fault},
    )
    for file, members in groupby(rows.groups, lambda group: group.file):
        groups = list(members)
        if groups[0].fault:
            parts.append(np.zeros((1, 2), np.int64))
            continue
        kind = "parquet", rows.columns.bytes_leaf
        arrays, _ = cached_index(rows.files, file, partial(_index, rows.files, groups), kind=kind)
        if not arrays:
            return None
        parts.append(arrays["ranges"])
    offsets, lengths = np.concatenate(parts).T.copy()
    numbers = np.repeat(np.array([group.file for group in rows.groups], np.int32), np.diff(rows.firsts))
    forms = np.full(len(rows), PLAIN, np.uint8)
    forms[list(faults)] = DAMAGED
    return Ranges(numbers, offsets, lengths, forms, faults)


def _index(files: Files, groups: list[Group]) -> Index:
    try:
        with files.open(groups[0].file) as stream:
            found = [np.array(pages.find_values(stream, g), np.int64) for g in groups]
    except DecodeError:
        return {}, {}
    return {"ranges": np.concatenate(found)}, {}
