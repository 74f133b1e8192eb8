"""The rows of a list that are samples, gathered by column."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.lists.cells import Cells
from pixfeed.sources.lists.outline import Outline
from pixfeed.sources.lists.text import Block, Faults, read_blocks
from pixfeed.sources.names import has_image_extension
from pixfeed.sources.split_column import SplitColumn
from pixfeed.sources.wording import counted, some

TakeNames = Callable[[str, NDArray[np.int64]], None]
"""Receives some rows' paths, joined by zero bytes, and their lines."""


@dataclass(frozen=True, slots=True)
class Table:
    lines: NDArray[np.int64]
    labels: list[Cells]
    splits: SplitColumn | None


def read_table(outline: Outline, columns: list[int], faults: Faults, take_names: TakeNames) -> Table:
    ragged = outline.is_mxnet and not columns  # A detection list's rows differ in length, but all end in the path.
    gathered = columns if outline.split_column is None else [*columns, outline.split_column]
    wanted = [-1 if ragged else outline.path_column, *gathered]
    cells = [Cells(outline.title(column)) for column in gathered]
    lines = []
    for block in read_blocks(outline.path, outline.dialect, outline.start):
        pieces = [block.column(column) for column in wanted] if block.is_full else None
        if pieces is None or not _is_plain(pieces, outline, len(block.lines)):
            rows = block.rows
            usable = [_is_usable(*row, outline, wanted, faults) for row in zip(rows, block.lines, strict=True)]
            if not any(usable):
                continue
            block = Block(block.lines[usable], block.width, irregular=list(compress(rows, usable)))
            pieces = [block.column(column) for column in wanted]
        lines.append(block.lines)
        take_names(pieces[0], block.lines)
        for column, piece in zip(cells, pieces[1:], strict=True):
            column.pieces.append(piece)
    if not lines:
        raise DataError(f"{outline.path} is no data set: none of its lines names an image.")
    splits = None if outline.split_column is None else _coded(cells.pop())
    return Table(np.concatenate(lines), cells, splits)


def _coded(cells: Cells) -> SplitColumn:
    spellings: dict[str, int] = {}
    codes = cells.codes(spellings)
    return SplitColumn(cells.title, list(spellings), codes)


def _is_plain(pieces: list[str], outline: Outline, count: int) -> bool:
    """Whether `_is_usable` would pass every one of these rows, which have the right width."""
    names = f"\0{pieces[0]}\0"
    repeated_header = outline.header is not None and f"\0{outline.header[outline.path_column]}\0" in names
    return not (
        repeated_header
        or "\0\0" in names
        or ("#" in names and "\0#" in names)
        or any("\n" in piece or piece.count("\0") != count - 1 for piece in pieces)
    )


def _is_usable(row: list[str], line: int, outline: Outline, wanted: list[int], faults: Faults) -> bool:
    """Whether a row is a sample. Empty rows, comments and a repeated header are not, and are no fault."""
    cells = [cell.strip() for cell in row]
    if not any(cells) or cells == outline.header:
        return False
    if cells[0].startswith("#") and (cells[0][1:2].isspace() or not any(map(has_image_extension, cells))):
        return False
    width = outline.dialect.width
    if wanted[0] != -1 and (len(cells) <= max(wanted) or any(cells[width:]) or _lacks_cells(cells, outline)):
        fault = f"{counted(len(cells), 'field')} where the others have {width}: {some(cells, 4)}."
        if outline.is_mxnet:
            fault += " For only the images of a detection list, pass labels=False."
    elif not cells[wanted[0]]:
        fault = "no image is named."
    elif any("\n" in cells[column] or "\0" in cells[column] for column in wanted):
        fault = "a field holds a line break or a zero byte. Look for a stray quotation mark."
    else:
        return True
    faults.report(line, fault)
    return False


def _lacks_cells(cells: list[str], outline: Outline) -> bool:
    """Some programs leave out empty cells at the end of a row; under a header without a title they are not missed."""
    return len(cells) < outline.dialect.width and (outline.header is None or any(outline.header[len(cells) :]))
