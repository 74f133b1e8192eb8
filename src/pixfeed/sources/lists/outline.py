"""What the first lines of a list say about the rest: its dialect, its header and its column of paths."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pixfeed.errors import DataError
from pixfeed.sources.lists.cells import is_number, looks_numeric
from pixfeed.sources.lists.text import EXTENSION, PATH_AND_REST, Dialect, first_lines
from pixfeed.sources.names import has_image_extension
from pixfeed.sources.remote.urls import is_url
from pixfeed.sources.split_column import tells_splits
from pixfeed.sources.wording import some

Column = str | int

_LINES_LOOKED_AT = 200
_IMAGE_MENTION = re.compile(rf"""{EXTENSION}(?=["'\s,;|]|$)""")
_FILE_NAME = re.compile(r"\S+\.[A-Za-z]\w{1,3}|\S+/\S+")
_PATH_TITLE = re.compile(r"(image|img|file|photo|picture|path|f(?=name))s?(file)?(name|path|id)?s?")
_ID_TITLE = re.compile(r"id(code)?|name")
_INDEX_TITLE = re.compile(r"|unnamed\d+|index|idx|row|no")
_LABEL_TITLE = re.compile(r"(label|class|classe|target|category)s?(name|id|idx|index)?")
_BOX_TITLE = re.compile(r"xmin|x1|bbox|predictionstring|encodedpixels")


@dataclass(frozen=True, slots=True)
class Outline:
    path: Path
    dialect: Dialect
    start: int  # the line of the first sample
    header: list[str] | None
    rows: list[list[str]]  # the first few of full width
    path_column: int
    ids: bool  # whether the paths lack their extensions

    @property
    def is_mxnet(self) -> bool:
        """Whether rows are an id, labels and a path."""
        return (
            self.header is None
            and self.path_column >= 2
            and not any(any(row[self.path_column + 1 :]) for row in self.rows)
            and _mostly(row[0].isdigit() and is_number(row[1]) for row in self.rows)
        )

    @property
    def split_column(self) -> int | None:
        for column, title in enumerate(self.header or ()):
            if tells_splits(title, (row[column] for row in self.rows)):
                return column
        return None

    def title(self, column: int) -> str:
        return self.header[column] if self.header else str(column)

    def label_columns(self, labels: object) -> list[int]:
        """The columns that the caller names, or else those that can only be meant as labels."""
        if labels is False:
            return []
        if labels is not None:
            named = [labels] if isinstance(labels, str | int) or not isinstance(labels, Iterable) else list(labels)
            return [_find_column(self.path, self.header, self.dialect.width, name, "labels") for name in named]
        others = [column for column in range(self.dialect.width) if column != self.path_column]
        if self.is_mxnet:
            return list(range(1, self.path_column))
        others = [column for column in others if not _mostly(_is_image(row[column]) for row in self.rows)]
        if self.header is None:
            others = [column for column in others if any(row[column] for row in self.rows)]
            clear = not others or not others[0] < self.path_column < others[-1]
        else:
            others = [
                c
                for c in others
                if not _is(self.header[c], _INDEX_TITLE, _PATH_TITLE) and _bare(self.header[c]) != "id"
            ]
            if any(_is(self.header[column], _BOX_TITLE) for column in others):
                raise DataError(f"{self.path} has boxes or masks, not one label an image. Name a column in labels=.")
            others = [c for c in others if c != self.split_column]
            likely = [column for column in others if _is(self.header[column], _LABEL_TITLE)]
            others = likely or others
            clear = len(likely) < 2 and not any("://" in self.rows[0][column] for column in others)
        if clear and (len(others) < 2 or all(_mostly(looks_numeric(row[c]) for row in self.rows) for c in others)):
            return others
        titles = [self.header[column] if self.header else column for column in others]
        raise DataError(
            f"{self.path}: the labels may be in the columns {some(titles, 12)}. "
            f"Name one or several, as in labels={titles[0]!r}, or pass labels=False."
        )


def find_outline(path: Path, path_column: Column | None, titles_given: bool) -> Outline:
    lines = first_lines(path, _LINES_LOOKED_AT)
    # Titles, headers and comments come first, so the later lines show best what a sample looks like.
    body = [line for line in lines.values() if _IMAGE_MENTION.search(line)] or list(lines.values())[len(lines) // 2 :]
    if not body:
        raise DataError(f"{path} is no data set: it holds only empty lines.")
    dialect = _delimited(path, list(lines.values()), body) or _blank_separated(body)
    rows = {number: _cells(line, dialect) for number, line in lines.items()}
    full = {number: row for number, row in rows.items() if len(row) == dialect.width}
    if not full:
        raise DataError(f"{path}, line {min(lines)}: cannot tell the columns apart. Check its quotation marks.")
    with_images = [
        column
        for column in range(dialect.width)
        if _mostly(_is_image(row[column]) for n, row in full.items() if _IMAGE_MENTION.search(lines[n]))
    ]
    with_images = with_images or _columns_of_urls(rows, full, dialect, path_column)
    if with_images:
        start, header = _start_of_paths(rows, dialect, with_images[0])
    else:
        start, header = _start_of_ids(full, dialect, titles_given or isinstance(path_column, str))
    samples = [row for number, row in full.items() if number >= start]
    if not samples:
        raise DataError(f"{path} is no data set: it has a header and no rows.")
    if path_column is not None:
        column = _find_column(path, header, dialect.width, path_column, "path_column")
    else:
        column = _likely_path_column(path, header, with_images)
    return Outline(path, dialect, start, header, samples, column, ids=column not in with_images)


def _columns_of_urls(
    rows: dict[int, list[str]], full: dict[int, list[str]], dialect: Dialect, path_column: Column | None
) -> list[int]:
    """Beside a column of ids, URLs only say where the images on disk came from, unless the caller names them."""
    urls = [column for column in range(dialect.width) if _mostly(is_url(row[column]) for row in full.values())]
    header = _start_of_paths(rows, dialect, urls[0])[1] if urls else None
    if isinstance(path_column, int):
        return [column for column in urls if column == path_column % dialect.width]
    if header and isinstance(path_column, str):
        return [column for column in urls if _bare(header[column]) == _bare(path_column)]
    others = [title for column, title in enumerate(header or []) if column not in urls]
    return [] if any(_is(title, _PATH_TITLE, _ID_TITLE) for title in others) else urls


def _delimited(path: Path, lines: list[str], body: list[str]) -> Dialect | None:
    best, most = None, 0
    for delimiter in "\t,;|":
        rows = [_cells(line, Dialect(delimiter, 0)) for line in body]
        width = Counter(map(len, rows)).most_common(1)[0][0]
        if width < 2 or not any(delimiter in line.strip() for line in lines):  # Tabs may only pad the lines.
            continue
        agreeing = [line for line in lines if len(_cells(line, Dialect(delimiter, 0))) == width]
        if _IMAGE_MENTION.search(body[0]):
            if not _mostly(any(map(has_image_extension, row)) for row in rows):
                continue
            # "Smith, Jo/1.jpg" is one path, unless a header or the file's name says that this is a table.
            whole_paths = delimiter != "\t" and _mostly(has_image_extension(line.rstrip()) for line in body)
            if whole_paths and _IMAGE_MENTION.search(agreeing[0]) and path.suffix.lower() not in (".csv", ".lst"):
                continue
        if len(agreeing) > most:
            best, most = Dialect(delimiter, width), len(agreeing)
    return best


def _blank_separated(body: list[str]) -> Dialect:
    rests = [(match[2] or "").split() for line in body if (match := PATH_AND_REST.match(line))]
    if not _mostly(all(map(is_number, rest)) for rest in rests) and rests:
        return Dialect(None, 2, named=True)
    rests = rests or [[word for word in line.split()[1:] if is_number(word)] for line in body]
    return Dialect(None, 1 + Counter(map(len, rests)).most_common(1)[0][0])


def _cells(line: str, dialect: Dialect) -> list[str]:
    try:
        cells = [cell.strip() for cell in next(dialect.cut([line]), [])]
    except csv.Error:  # The row may go on in the next line. The full reading will tell.
        cells = [cell.strip(' "') for cell in line.split(dialect.delimiter)]
    if dialect.delimiter and dialect.width and not any(cells[dialect.width :]):
        return cells[: dialect.width]
    return cells


def _start_of_paths(rows: dict[int, list[str]], dialect: Dialect, column: int) -> tuple[int, list[str] | None]:
    """The first line with a sample, even a faulty one, and the header above it."""
    header = None
    for number, row in rows.items():
        if any(map(_IMAGE_MENTION.search, row)) and not row[0].startswith("# "):
            return number, header
        cell = row[column] if column < len(row) else ""
        if _FILE_NAME.fullmatch(cell) and not _is(cell, _PATH_TITLE) and not row[0].startswith("#"):
            return number, header
        if dialect.delimiter is None:
            if len(row) == dialect.width > 1 and all(map(is_number, row[1:])) and len(row[0].split()) == 1:
                return number, header
        elif _may_be_header(row, dialect):
            if header and _is(header[column], _PATH_TITLE, _ID_TITLE) and not _is(cell, _PATH_TITLE):
                return number, header
            header = row + [""] * (dialect.width - len(row))
        elif header and _is(header[column], _PATH_TITLE, _ID_TITLE):
            return number, header
    return min(rows), None


def _start_of_ids(rows: dict[int, list[str]], dialect: Dialect, titled: bool) -> tuple[int, list[str] | None]:
    for number, row in islice(rows.items(), 10):
        if _may_be_header(row, dialect) and any(_is(cell, _PATH_TITLE, _ID_TITLE) for cell in row):
            return number + 1, row
    number, row = next(((n, row) for n, row in rows.items() if _may_be_header(row, dialect)), min(rows.items()))
    words_above_numbers = not any(map(is_number, row)) and any(map(is_number, rows[max(rows)]))
    return (number + 1, row) if titled or words_above_numbers else (min(rows), None)


def _may_be_header(row: list[str], dialect: Dialect) -> bool:
    """A title that a spreadsheet has padded with empty cells may not."""
    titles = [cell for cell in row if cell]
    return len(row) <= dialect.width and (len(titles) > 1 or any(_is(t, _PATH_TITLE, _ID_TITLE) for t in titles))


def _likely_path_column(path: Path, header: list[str] | None, with_images: list[int]) -> int:
    if header is None:
        candidates = with_images or [0]
    else:
        columns = with_images or [column for column, title in enumerate(header) if not _is(title, _INDEX_TITLE)]
        candidates = (
            [column for column in columns if _is(header[column], _PATH_TITLE)]
            or with_images
            or [column for column in columns if _is(header[column], _ID_TITLE)][:1]
            or columns[:1]
            or [0]
        )
    if len(candidates) > 1:
        titles = [header[column] if header else column for column in candidates]
        raise DataError(f"{path}: the images may be in the columns {some(titles)}. Name one in path_column=.")
    return candidates[0]


def _find_column(path: Path, header: list[str] | None, width: int, name: object, option: str) -> int:
    if isinstance(name, bool) or not isinstance(name, str | int):
        raise TypeError(f"For a list file, {option} takes the name or position of a column, got {name!r:.80}")
    if isinstance(name, int):
        found = [name % width] if -width <= name < width else []
    else:
        titles = list(enumerate(header or []))
        found = [c for c, title in titles if title == name] or [c for c, title in titles if _bare(title) == _bare(name)]
    if len(found) != 1:
        columns = f"are {some(header, 20)}" if header else f"have no header: use positions from 0 to {width - 1}"
        raise ValueError(
            f"{option}: {path} has {'more than one' if found else 'no'} column {name!r}. Its columns {columns}."
        )
    return found[0]


def _bare(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def _is(title: str, *kinds: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(_bare(title)) for kind in kinds)


def _is_image(cell: str) -> bool:
    return has_image_extension(cell.rstrip("\"'")) and "://" not in cell


def _mostly(answers: Iterable[bool]) -> bool:
    counts = Counter(answers)
    return counts[True] >= max(counts[False], 1)
