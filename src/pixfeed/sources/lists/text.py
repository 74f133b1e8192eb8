"""The lines of a list file, cut into cells a few at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.text_files import open_text
from pixfeed.sources.names import IMAGE_EXTENSIONS
from pixfeed.sources.remote.urls import public

LONGEST_LINE = 1 << 20
_BLOCK_CHARACTERS = 1 << 15

EXTENSION = "(?i:{})".format("|".join(map(re.escape, IMAGE_EXTENSIONS)))
PATH_AND_REST = re.compile(rf"""\s*(.*{EXTENSION}["']?)(?:\s+(.*?))?\s*$""")


@dataclass(slots=True)
class Faults:
    """What becomes of lines that cannot be read."""

    path: Path
    skip: bool = False
    skipped: dict[int, str] = field(default_factory=dict)

    def place(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def report(self, line: int, fault: str) -> None:
        message = f"{self.place(line)}: {public(fault)}"
        if not self.skip:
            raise DataError(f'{message} Correct the line, or pass on_error="skip" to open.')
        self.skipped.setdefault(int(line), message)


@dataclass(frozen=True, slots=True)
class Dialect:
    delimiter: str | None  # None where blanks separate a path from its labels
    width: int  # cells in a row
    named: bool = False  # without a delimiter: the label is a name, which may hold blanks

    def cut(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.delimiter:
            return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        if self.named:
            return (list(m.groups("")) if (m := PATH_AND_REST.match(line)) else [line] for line in lines)
        splits = self.width - 1
        return (line.rsplit(None, splits) for line in lines)


def _lines(file: TextIO, path: Path, first: int) -> Iterator[str]:
    """The rest of the file, which starts within line number `first`."""
    for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), first):
        if len(line) > LONGEST_LINE:
            raise DataError(f"{path}, line {number}: longer than {LONGEST_LINE:,} characters, so this is no list.")
        yield line


def first_lines(path: Path, count: int) -> dict[int, str]:
    """The first lines that are not empty, by number."""
    lines: dict[int, str] = {}
    with open_text(path) as file:
        for number, line in enumerate(_lines(file, path, 1), 1):
            if line.strip(' \t\n,;|"'):
                lines[number] = line.rstrip("\n")
            if len(lines) == count:
                break
    return lines


@dataclass(frozen=True, slots=True)
class Block:
    """Some rows of a file. Those of a regular block all have the dialect's width, and are kept as one list."""

    lines: NDArray[np.int64]  # on which each row begins
    width: int
    cells: list[str] | None = None
    irregular: list[list[str]] | None = None

    @property
    def is_full(self) -> bool:
        return self.cells is not None or set(map(len, self.rows)) == {self.width}

    @property
    def rows(self) -> list[list[str]]:
        if self.cells is None:
            return self.irregular or []
        return [self.cells[start : start + self.width] for start in range(0, len(self.cells), self.width)]

    def column(self, position: int) -> str:
        """The cells at a position that every row has, joined by zero bytes."""
        cells = (
            self.cells[position % self.width :: self.width]
            if self.cells
            else list(map(itemgetter(position), self.rows))
        )
        text = "\0".join(cells)
        return text if text.isascii() and " " not in text and "\t" not in text else "\0".join(map(str.strip, cells))


def read_blocks(path: Path, dialect: Dialect, start: int) -> Iterator[Block]:
    """The rows from line `start` on."""
    delimiter = dialect.delimiter or " "
    marks = f'{delimiter}\n"' if dialect.delimiter else " \t\n"
    unmarked = bytes(set(range(256)) - set(marks.encode()))
    skeleton = (delimiter * (dialect.width - 1) + "\n").encode()
    with open_text(path) as file:
        for _ in range(start - 1):
            file.readline()
        line = start
        while text := file.read(_BLOCK_CHARACTERS):
            text = (text + next(_lines(file, path, line + text.count("\n")), "")).removesuffix("\n")
            found = (text + "\n").encode().translate(None, unmarked)
            count = found.count(b"\n")
            # Most blocks have no quotes and as many delimiters in every line. One split is then twice as fast.
            if found == skeleton * count and not dialect.named:
                cells = text.replace("\n", delimiter).split(delimiter)
                if dialect.delimiter or all(cells):
                    yield Block(np.arange(line, line + count), dialect.width, cells)
                    line += count
                    continue
            rows: list[list[str]] = []
            # A quoted cell may run on past the block.
            cut = dialect.cut(chain(io.StringIO(text + "\n"), _lines(file, path, line + count)))
            try:
                while (read := getattr(cut, "line_num", len(rows))) < count:
                    rows.extend(islice(cut, count - read))
            except csv.Error as error:
                place = f"{path}, line {line + sum(map(_height, rows))}"
                raise DataError(f"{place}: {error}. Look for a quotation mark that is not closed.") from None
            lines = np.arange(line, line + read) if read == len(rows) else np.cumsum([line, *map(_height, rows[:-1])])
            yield Block(lines, dialect.width, irregular=rows)
            line += read


def _height(row: Sequence[str]) -> int:
    return 1 + sum(cell.count("\n") for cell in row)
