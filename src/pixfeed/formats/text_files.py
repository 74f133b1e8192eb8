"""Small files that are read whole."""

import os
import stat

from pixfeed.errors import DataError

MAX_BYTES = 64 << 20


def read_bytes(path: str | os.PathLike[str], limit: int = MAX_BYTES) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # Reading a pipe would hang.
            raise DataError(f"{path} is not a regular file. Replace or remove it.")
        if status.st_size > limit:
            raise DataError(f"{path} has {status.st_size:,} bytes, above the limit of {limit >> 20:,} MiB. Split it.")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: str | os.PathLike[str], limit: int = MAX_BYTES) -> str:
    """UTF-8 text, with every line ended by a line feed alone."""
    data = read_bytes(path, limit).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        flaw = error.start
    else:
        if (flaw := data.find(0)) < 0:
            return text
    line = data.count(b"\n", 0, flaw) + 1
    raise DataError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.")


def read_lines(path: str | os.PathLike[str], limit: int = MAX_BYTES) -> list[tuple[int, str]]:
    """The lines that are not empty, stripped, each with its number."""
    lines = enumerate(map(str.strip, read_text(path, limit).split("\n")), 1)
    return [(number, line) for number, line in lines if line]
