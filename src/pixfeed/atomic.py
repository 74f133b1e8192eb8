"""Files that appear whole or not at all."""

import errno
import io
import os
import shutil
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pixfeed.scratch import scratch_in

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STRETCH = 8 << 20  # bytes


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write that takes the place of `path` only when the block ends without an error."""
    target = file_target(path)
    with scratch_beside(target) as scratch:
        with write_durably(scratch / "new") as file:
            yield file
        put_in_place(scratch / "new", target)


def file_target(path: str | os.PathLike[str]) -> Path:
    """The file that writing to `path` is to replace, through any links."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    return target


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A folder in which to prepare `target`. A full or read-only disk is reported under that name."""
    scratch = None
    try:
        with scratch_in(target.parent) as scratch:
            yield scratch
    except OSError as error:
        if scratch and (error.errno not in NO_ROOM or not error.strerror):  # The latter has been named already.
            raise
        remedy = "Make room, or write" if error.errno in NO_ROOM else "Write"
        named = type(error)(f"Cannot write {target}: {error.strerror or error}. {remedy} elsewhere.")
        named.errno = error.errno
        raise named from None


class _Eager(io.FileIO):
    """Makes Linux start on the disk early, so that little is left to wait for when the file is closed."""

    def write(self, data: Buffer, /) -> int:
        count = super().write(data)
        if (end := self.tell()) % _STRETCH < count and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(self.fileno(), max(end - count - _STRETCH, 0), 0, os.POSIX_FADV_DONTNEED)
        return count


@contextmanager
def write_durably(path: Path) -> Iterator[BinaryIO]:
    """A new file that is on the disk when the block ends."""
    with io.BufferedWriter(_Eager(path, "x")) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def put_in_place(new: Path, target: Path) -> None:
    """Whoever could not read the old file cannot read the new one."""
    with suppress(OSError):
        shutil.copymode(target, new)
    new.replace(target)
