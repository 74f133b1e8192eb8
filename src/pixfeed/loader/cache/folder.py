"""A cache in a folder, which lasts from run to run. All the cache files in the folder count against the budget."""

import errno
import fcntl
import os
import shutil
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pixfeed.loader.cache.store import is_sound, start_file

SUFFIX = ".pixfeed-cache"
RESERVE, MOST_RESERVED = 0.05, 4 << 30  # of the disk, so that a checkpoint still fits
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FLAGS = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK


class Folder:
    """`is_spent` is given the descriptor of an existing file that nobody uses, and says whether to start anew."""

    is_disk = True

    def __init__(self, folder: Path, key: str, count: int, budget: int | None, is_spent: Callable[[int], bool]) -> None:
        self.name, self._path, self.is_contended = str(folder), folder / f"{key}{SUFFIX}", False
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with _turn(folder):
                self.file = self._open(count, is_spent)
        except OSError as error:
            if error.errno in NO_ROOM:
                raise
            raise OSError(f"Cannot keep a cache in {folder}: {error.strerror}. Give a folder to write in") from None
        disk, held = shutil.disk_usage(folder), sum(status.st_size for _, status in self._files())
        self._budget = budget or (disk.free + held) // 2
        self.capacity = min(2 * self._budget, disk.total)

    def _open(self, count: int, is_spent: Callable[[int], bool]) -> int:
        """It is made in place, not renamed: what a kill leaves of it is found unsound, and replaced."""
        with suppress(FileNotFoundError), _opened(self._path, _FLAGS) as file:
            if is_sound(file, count, str(self._path)) and not (_is_unused(file) and is_spent(file)):
                return _in_use(file)
            self._path.unlink()  # Never cut it short, since a process may have it mapped.
        with _opened(self._path, _FLAGS | os.O_CREAT | os.O_EXCL) as file:
            start_file(file, count)
            return _in_use(file)

    def limit(self, size: int, wanted: int) -> int:
        others = sorted((f for f in self._files() if f[0] != self._path), key=lambda file: file[1].st_mtime)
        self.is_contended = bool(others)
        limit = self._budget - sum(status.st_size for _, status in others)
        for path, status in others:
            if limit < size + wanted <= self._budget and _removed_if_unused(path):
                limit += status.st_size
        with suppress(OSError):  # The folder may have been deleted, which does no harm.
            disk = shutil.disk_usage(self._path.parent)
            return min(limit, size + disk.free - min(int(RESERVE * disk.total), MOST_RESERVED))
        return size

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._path.parent.glob(f"*{SUFFIX}"):
            with suppress(OSError):
                yield path, path.lstat()


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    file = os.open(path, flags, 0o600)  # It holds pictures that others may not be allowed to see.
    try:
        yield file
    finally:
        os.close(file)


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    with _opened(folder, os.O_RDONLY | os.O_DIRECTORY) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)


def _lock_second_byte(file: int, kind: int) -> None:
    """Its users share this lock. The first byte is for whoever is writing."""
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqq", kind, os.SEEK_SET, 1, 1, 0))


def _is_unused(file: int) -> bool:
    with suppress(BlockingIOError):
        _lock_second_byte(file, fcntl.F_WRLCK)
        return True
    return False


def _in_use(file: int) -> int:
    _lock_second_byte(file, fcntl.F_RDLCK)
    os.utime(file)
    return os.dup(file)


def _removed_if_unused(path: Path) -> bool:
    with suppress(OSError), _turn(path.parent), _opened(path, _FLAGS) as file:
        if _is_unused(file):
            path.unlink()
            return True
    return False
