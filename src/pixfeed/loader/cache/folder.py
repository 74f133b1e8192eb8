"""A cache in a folder, which lasts from run to run. All the cache files in the folder count against the budget."""

import fcntl
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from pixfeed.atomic import NO_ROOM
from pixfeed.loader.cache.store import is_sound, start_file

SUFFIX = ".pixfeed-cache"
USERS = ".pixfeed-users"  # an empty file, whose lock a cache's users share. The cache's own is for whoever writes.
RESERVE, MOST_RESERVED = 0.05, 4 << 30  # of the disk, so that a checkpoint still fits
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CREATE = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK


class Folder:
    """`is_spent` is given the descriptor of an existing file that nobody uses, and says whether to start anew."""

    is_disk = True

    def __init__(self, folder: Path, key: str, count: int, budget: int | None, is_spent: Callable[[int], bool]) -> None:
        self.name, self._path, self.is_contended = str(folder), folder / f"{key}{SUFFIX}", False
        self.path = str(self._path)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with _turn(folder), _users(self._path) as users:
                self.file = self._open(count, is_spent if _is_unused(users) else None)
                fcntl.flock(users, fcntl.LOCK_SH)
                weakref.finalize(self, os.close, os.dup(users)).atexit = False
        except OSError as error:
            if error.errno in NO_ROOM:
                raise
            raise OSError(f"Cannot keep a cache in {folder}: {error.strerror}. Give a folder to write in") from None
        disk, held = shutil.disk_usage(folder), sum(status.st_size for _, status in self._files())
        self._budget = budget or (disk.free + held) // 2
        self.capacity = min(2 * self._budget, disk.total)

    def _open(self, count: int, is_spent: Callable[[int], bool] | None) -> int:
        """It is made in place, not renamed: what a kill leaves of it is found unsound, and replaced."""
        with suppress(FileNotFoundError), _opened(self._path, _READ) as file:
            if is_sound(file, count, self.path) and not (is_spent and is_spent(file)):
                os.utime(file)
                return os.dup(file)
            self._path.unlink()  # Never cut it short, since a process may be reading it.
        with _opened(self._path, _CREATE | os.O_EXCL) as file:
            start_file(file, count)
        return os.open(self._path, _READ)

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


def _users(path: Path) -> AbstractContextManager[int]:
    return _opened(path.with_suffix(USERS), _CREATE)


def _is_unused(users: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(users, fcntl.LOCK_UN)
        return True
    return False


def _removed_if_unused(path: Path) -> bool:
    with suppress(OSError), _turn(path.parent), _users(path) as users:
        if _is_unused(users):
            path.with_suffix(USERS).unlink()
            path.unlink()
            return True
    return False
