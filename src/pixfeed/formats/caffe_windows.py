"""Caffe's window files. Each image has `# index`, its path, channels, height, width, a count and that many windows."""

import io
import math
import os
import re
from array import array
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath
from pixfeed.formats.text_files import read_bytes

MAX_BYTES = 4 << 30  # about 150 million windows
MAX_NUMBER = 1 << 23  # Single precision holds every coordinate up to this, and its halves.
COLUMNS = ("class", "overlap", "x1", "y1", "x2", "y2")

_HEAD = ("image index", "path", "channels", "height", "width", "number of windows")
_START = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n])[ \t]*#\s*\d+(?:[ \t]+\S+|\s+\S.*[\r\n])\s*\d+\s+\d+\s")
_NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8"
_TOKEN = re.compile(rb"\S+")
_HASH = re.compile(rb"\s*#")


@dataclass(frozen=True, slots=True)
class WindowFile:
    paths: list[str]
    sizes: NDArray[np.int64]  # (images, 2): the heights and widths that are declared, which Caffe never uses
    counts: NDArray[np.int64]  # (images,)
    classes: NDArray[np.int32]  # (windows,)
    overlaps: NDArray[np.float32]
    corners: NDArray[np.float32]  # (windows, 4), continuous: x2 and y2 are one more than the file's


def is_window_file(head: bytes) -> bool:
    return b"\0" not in head and _START.search(head) is not None


def read_windows(path: FilePath, foreground: float = math.inf) -> WindowFile:
    """A window whose overlap is at least `foreground` must have a class above 0."""
    text = _Text(read_bytes(path, MAX_BYTES), path)
    paths, numbers = list[str](), array("q")
    classes, overlaps, corners = array("i"), array("f"), array("f")
    while _TOKEN.search(text.data, text.at) or not paths:
        name, height, width, count = text.head()
        paths.append(name)
        numbers.extend((height, width, count))
        rows = text.windows(count, foreground)
        for column, values in (classes, rows[:, 0]), (overlaps, rows[:, 1]), (corners, rows[:, 2:] + (0, 0, 1, 1)):
            column.frombytes(values.astype(column.typecode).tobytes())
    heads = np.asarray(numbers).reshape(-1, 3)
    return WindowFile(
        paths, heads[:, :2], heads[:, 2], np.asarray(classes), np.asarray(overlaps), np.asarray(corners).reshape(-1, 4)
    )


class _Text:
    def __init__(self, data: bytes, path: FilePath) -> None:
        self.data, self._path = data, path
        self.at = 3 * data.startswith(b"\xef\xbb\xbf")
        if (zero := data.find(0)) >= 0:
            raise self._error(zero, _NOT_UTF8)

    def _error(self, at: int, problem: str) -> DataError:
        feeds, returns, both = (self.data.count(end, 0, at) for end in (b"\n", b"\r", b"\r\n"))
        return DataError(f"{self._path}, line {feeds + returns - both + 1}: {problem}.")

    def _token(self, what: str) -> re.Match[bytes]:
        if not (token := _TOKEN.search(self.data, self.at)):
            raise self._error(self.at, f"the file ends where {what} should come. Write it again")
        self.at = token.end()
        return token

    def head(self) -> tuple[str, int, int, int]:
        if not (mark := _HASH.match(self.data, self.at)):
            token = self._token('"# 0"')
            raise self._error(
                token.start(),
                f'expected "#" and the index of an image, got {_shown(token)}. '
                "Remove it, or correct the number of windows above",
            )
        self.at = mark.end()
        tokens = [self._token(f"the {what}") for what in _HEAD]
        for what, token in zip(_HEAD, tokens, strict=True):
            if what != "path" and not (token[0].isdigit() and len(token[0]) < 12):
                remedy = "A path cannot hold spaces" if what == "channels" else "Correct it"
                raise self._error(token.start(), f"the {what} must be a whole number, got {_shown(token)}. {remedy}")
        try:
            tokens[1][0].decode()
        except UnicodeDecodeError:
            raise self._error(tokens[1].start(), _NOT_UTF8) from None
        return os.fsdecode(tokens[1][0]).replace("\\", "/"), int(tokens[3][0]), int(tokens[4][0]), int(tokens[5][0])

    def windows(self, count: int, foreground: float) -> NDArray[np.float64]:
        """(count, 6). The usual file, with a sound window on each line, is left to NumPy."""
        stop = found if (found := self.data.find(b"#", self.at)) >= 0 else len(self.data)
        if count and _TOKEN.search(self.data, self.at, stop):
            with suppress(ValueError):
                rows = np.loadtxt(io.BytesIO(self.data[self.at : stop]), comments=None, ndmin=2, encoding="ascii")
                if rows.shape == (count, len(COLUMNS)) and not _fault(rows, foreground):
                    self.at = stop
                    return rows
        return self._token_by_token(count, foreground)

    def _token_by_token(self, count: int, foreground: float) -> NDArray[np.float64]:
        values, places, counted_at = array("d"), array("q"), self.at
        for number in range(count * len(COLUMNS)):
            what = COLUMNS[number % len(COLUMNS)]
            token = self._token(f"the {what} of window {number // len(COLUMNS) + 1:,} of {count:,}")
            if token[0].startswith(b"#"):
                raise self._error(
                    counted_at,
                    f"{count:,} windows are announced, but {number:,} numbers follow, and each window has six. "
                    "Correct the count or the windows",
                )
            try:
                values.append(float(token[0].replace(b"_", b"?")))
            except ValueError:
                raise self._error(token.start(), f"{what} must be a number, got {_shown(token)}. Correct it") from None
            places.append(token.start())
        rows = np.asarray(values).reshape(count, len(COLUMNS))
        if fault := _fault(rows, foreground):
            raise self._error(places[fault[0] * len(COLUMNS)], fault[1])
        return rows


def _fault(rows: NDArray[np.float64], foreground: float) -> tuple[int, str] | None:
    """The first window that is wrong, and why."""
    columns: Any = np.ascontiguousarray(rows.T)
    is_odd = ~(np.abs(columns) <= MAX_NUMBER)
    columns = np.where(is_odd, 0, columns)
    checks = {
        f"a number is not finite, or is beyond {MAX_NUMBER:,}": is_odd.any(axis=0),
        "only the overlap may have a fraction": np.delete(columns != np.rint(columns), 1, axis=0).any(axis=0),
        "the window ends before it starts": (columns[4:] < columns[2:4]).any(axis=0),
        "a foreground window needs a class above 0": (columns[1].astype(np.float32) >= foreground) & (columns[0] < 1),
    }
    faults = [(int(is_wrong.argmax()), why) for why, is_wrong in checks.items() if is_wrong.any()]
    if not faults:
        return None
    row, why = min(faults, key=lambda fault: fault[0])
    return row, f"{why}, in {' '.join(f'{value:g}' for value in rows[row])!r}. A window is {' '.join(COLUMNS)!r}"


def _shown(token: re.Match[bytes]) -> str:
    return repr(token[0][:80].decode(errors="replace"))
