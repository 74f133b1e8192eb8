"""A cache in memory that has no name in any file system, so that it ends with the last process that holds it.

Each holder says where its descriptor is through the name of an abstract socket, which ends with the process too.
Nothing is ever sent through those sockets. Only Linux has all this: see `temporary.py` for other systems.
"""

import ctypes
import os
import re
import socket
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pixfeed.loader.cache.store import VERSION, start_file
from pixfeed.loader.cpus import control_groups

RESERVE = 0.1  # of the machine's or the container's memory, which the cache never takes
TURN_SECONDS = 5.0  # A process that waits longer for another to open the cache goes on without.
_LIMIT_FILES = {"memory.max": ("anon", "shmem"), "memory.limit_in_bytes": ("total_rss", "total_shmem")}


def can_share_memory() -> bool:
    return hasattr(ctypes.CDLL(None), "memfd_create") and os.path.exists("/proc/net/unix")


class Memory:
    name, is_disk, is_contended = "memory", False, False

    def __init__(self, key: str, count: int, budget: int | None) -> None:
        label = f"pixfeed-cache-{VERSION}-{key}"
        with _turn(label):
            if (file := _borrow(label)) is None:
                start_file(file := _nameless_file(label), count)
                os.fchmod(file, 0o600)
            self.file, self.path, notice = file, f"/proc/self/fd/{file}", socket.socket(socket.AF_UNIX)
            weakref.finalize(self, notice.close)
            with suppress(OSError):  # A loader that had this descriptor has not been collected whole.
                notice.bind(f"\0{label}@{os.getpid()}/{file}")
        total, free = memory_now()
        self._budget = budget or (free + os.fstat(file).st_size) // 2
        self.capacity = min(2 * self._budget, total)  # Ranks that start later find less free.

    def limit(self, size: int, wanted: int) -> int:
        total, free = memory_now()
        return min(self._budget, size + free - int(RESERVE * total))


def memory_now(root: Path = Path("/")) -> tuple[int, int]:
    """The bytes that there are and that are available, on the machine or within a container's limit."""
    machine = psutil.virtual_memory()
    total, free = machine.total, machine.available
    for folder in control_groups("memory", root):
        for name, kinds in _LIMIT_FILES.items():
            with suppress(OSError, ValueError, KeyError):  # No limit is written as "max".
                limit = int((folder / name).read_text())
                used = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                total, free = min(total, limit), min(free, limit - sum(int(used[kind]) for kind in kinds))
    return total, max(free, 0)


def _nameless_file(label: str) -> int:
    """Through libc, since Pythons that are built for any Linux, as uv's are, lack `os.memfd_create`."""
    close_on_exec = 1
    if (file := int(ctypes.CDLL(None, use_errno=True).memfd_create(label.encode(), close_on_exec))) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return file


@contextmanager
def _turn(label: str) -> Iterator[None]:
    """One process at a time can bind a name, so two that start together do not each make a cache."""
    deadline = time.monotonic() + TURN_SECONDS
    with socket.socket(socket.AF_UNIX) as lock:
        while time.monotonic() < deadline:
            with suppress(OSError):
                lock.bind(f"\0{label}")
                break
            time.sleep(0.002)
        yield


def _borrow(label: str) -> int | None:
    """Open the cache of another loader."""
    notices = Path("/proc/net/unix").read_text(errors="replace")
    for process, number in re.findall(rf"@{label}@(\d+)/(\d+)$", notices, re.MULTILINE):
        path, expected = f"/proc/{process}/fd/{number}", f"/memfd:{label} (deleted)"
        with suppress(OSError):  # It has just ended.
            if os.readlink(path) == expected:
                file = os.open(path, os.O_RDWR)
                if os.readlink(f"/proc/self/fd/{file}") == expected and os.fstat(file).st_uid == os.geteuid():
                    return file
                os.close(file)
    return None
