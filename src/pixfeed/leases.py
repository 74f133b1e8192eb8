"""Makes writers wait while a file is mapped. Touching a mapping whose file was cut short kills the process."""

import ctypes
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def lease(file: int) -> Iterator[bool]:
    """Whoever opens the file for writing waits until the block ends. Linux grants that to the file's owner."""
    if sys.platform != "linux":
        yield False
        return
    from fcntl import F_RDLCK, F_SETLEASE, F_SETSIG, F_UNLCK

    fcntl = _libc().fcntl
    # A waiting writer is announced by a signal, and the usual one would end the process.
    is_leased = fcntl(file, F_SETSIG, signal.SIGURG) == 0 and fcntl(file, F_SETLEASE, F_RDLCK) == 0
    try:
        yield is_leased
    finally:
        fcntl(file, F_SETLEASE, F_UNLCK)  # Closing is not enough, since a forked child may have the descriptor too.


@cache
def _libc() -> ctypes.CDLL:
    """Its calls keep the GIL, which can take 5 ms to get back."""
    return ctypes.PyDLL(None)
