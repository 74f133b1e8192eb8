"""Text files, which are UTF-8 with or without a byte-order mark. Only JSON and XML parsers decode their own."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pixfeed.errors import DataError
from pixfeed.formats.spelling import why_missing

MAX_BYTES, MAX_LIST_BYTES = 64 << 20, 2 << 30


def read_bytes(path: str | os.PathLike[str], limit: int = MAX_BYTES, *, cut: bool = False) -> bytes:
    """With `cut`, a file above the limit gives its start and is not refused."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # Reading a pipe would hang.
            raise DataError(f"{path} is not a regular file. Replace or remove it.")
        if status.st_size > limit and not cut:
            raise DataError(f"{path} has {status.st_size:,} bytes, above the limit of {limit >> 20:,} MiB. Split it.")
        with open(path, "rb", buffering=0) as file:
            return file.read(limit) if status.st_size > limit else file.read()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.{why_missing(path)}") from None


def read_text(path: str | os.PathLike[str], limit: int = MAX_BYTES) -> str:
    return text_of(read_bytes(path, limit), path)


def text_of(data: bytes, name: str | os.PathLike[str]) -> str:
    """With every line ended by a line feed alone."""
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        flaw = error.start
    else:
        if (flaw := data.find(0)) < 0:
            return text
    raise _not_utf8(name, data.count(b"\n", 0, flaw) + 1)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """For a file that is too large to read whole."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        with path.open(encoding="utf-8", errors="surrogateescape") as file:  # Only to count the lines.
            line = next((n for n, text in enumerate(file, 1) if re.search("[\udc80-\udcff]", text)), 1)
        raise _not_utf8(path, line) from None


def _not_utf8(name: str | os.PathLike[str], line: int) -> DataError:
    return DataError(f"{name}, line {line}: the text is not UTF-8. Save the file as UTF-8.")


def read_lines(path: str | os.PathLike[str], limit: int = MAX_BYTES) -> list[tuple[int, str]]:
    """The lines that are not empty, stripped, each with its number."""
    lines = enumerate(map(str.strip, read_text(path, limit).split("\n")), 1)
    return [(number, line) for number, line in lines if line]
