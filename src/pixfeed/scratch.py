"""Hidden folders for work in progress. One that a killed process left is removed when the next is made beside it."""

import os
import platform
import re
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

IDLE_SECONDS = 86_400  # after which a folder counts as left behind, where its lock cannot tell
_NAME = re.compile(r"\.pixfeed-[0-9a-f]{8}-\w+\.partial")
_MANY = 256  # names. A folder with more is listed once, or filling it would take quadratic time.
_crowded: set[Path] = set()


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A new folder that only its owner can enter, and that is gone when the block ends."""
    prefix = f".pixfeed-{zlib.crc32(os.fsencode(platform.node())):08x}-"
    with suppress(OSError):
        _sweep(folder, prefix)
    scratch = Path(tempfile.mkdtemp(".partial", prefix, folder))
    with ExitStack() as stack:
        stack.callback(_remove, scratch, os.getpid())
        with suppress(OSError):  # Some file systems have no locks.
            stack.enter_context(_locked(scratch, wait=True))
        yield scratch


def _remove(scratch: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves it to its parent.
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    if sys.platform == "win32":
        raise OSError("Folders cannot be locked")
    import fcntl

    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(lock)


def _sweep(folder: Path, prefix: str) -> None:
    if folder in _crowded:
        return
    if len(names := os.listdir(folder)) > _MANY:
        _crowded.add(folder)
    for name in filter(_NAME.fullmatch, names):
        with suppress(OSError):
            if _is_left_behind(folder / name, name.startswith(prefix)):
                shutil.rmtree(folder / name)


def _is_left_behind(scratch: Path, is_of_this_machine: bool) -> bool:
    """Another machine's lock may not show here, and a folder that is still empty may not be locked yet."""
    contents = list(scratch.rglob("*"))
    try:
        with _locked(scratch):
            if contents and is_of_this_machine:
                return True
    except BlockingIOError:
        return False
    except OSError:
        pass
    return time.time() - max(path.lstat().st_mtime for path in (scratch, *contents)) > IDLE_SECONDS
