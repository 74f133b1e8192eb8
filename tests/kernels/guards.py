"""Memory between two pages that kill the process when they are touched."""

import ctypes
import mmap

import numpy as np

from pixfeed.rendering.sinks import IntoOwnArrays
from pixfeed.rendering.workspace import Workspace

PAGE = mmap.PAGESIZE
NO_ACCESS = 0
_libc = ctypes.CDLL(None)


def guarded(size, at_start=False):
    """Exactly `size` bytes that end at a guard page, or start at one. As floats they are NaN, so reading them shows."""
    inner = (size // PAGE + 1) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * PAGE, access=mmap.ACCESS_COPY), np.uint8)
    for offset in (0, PAGE + inner):
        if _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(PAGE), NO_ACCESS):
            raise OSError("mprotect failed")
    usable = memory[PAGE if at_start else PAGE + inner - size :][:size]
    usable[:] = 0xFF
    return usable


def guarded_copy(array, at_start=False):
    copy = guarded(array.nbytes, at_start).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class GuardedWorkspace(Workspace):
    """Its arena and scratch memory start empty for each call, and grow to just what the kernels ask for."""

    at_start = False

    def _allocate(self, size):
        return guarded(size, self.at_start)

    @staticmethod
    def _grown(needed):
        return needed

    def read(self, *arguments):
        self.arena = self._allocate(0)
        return super().read(*arguments)

    def decoding_room(self, size):
        self._decoding = self._allocate(size)
        return self._decoding

    def draw(self, *arguments):
        self._scratch = self._allocate(0)
        return super().draw(*arguments)


class GuardedSink(IntoOwnArrays):
    def __init__(self, recipe, at_start, stream=False):
        super().__init__(recipe)
        self._at_start, self.stream = at_start, stream

    def reserve(self, rows, sizes, channels):
        super().reserve(rows, sizes, channels)
        for row in rows.tolist():
            like = self.images[row]
            self.images[row] = guarded(like.nbytes, self._at_start).view(like.dtype).reshape(like.shape)
        return [self.images[row].ctypes.data for row in rows.tolist()]
