"""Resizes, crops and flips float32 arrays in one call, where planning a recipe would cost more than the pixels do."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pixfeed.rendering.memory import aligned_bytes
from pixfeed.rendering.sinks import STREAM_BYTES

Floats = NDArray[np.float32]
PART_BYTES = 1 << 20  # of results: less is done before a thread has woken


class _Scratch(threading.local):
    _kept: Floats = np.zeros(0, np.float32)

    def take(self, size: int) -> Floats:
        if self._kept.nbytes != size:
            self._kept = aligned_bytes(size).view(np.float32)
            self._kept.fill(0)  # Lanes past a row's end are computed too, and stray denormals would be slow.
        return self._kept


_scratch = _Scratch()


def draw_crops(
    images: Floats, scaled: tuple[int, int], places: NDArray[np.int64], gain: float, out: Floats, threads: int
) -> None:
    """Fill `out` with crops of the images as OpenCV's bilinear resize to `scaled` would leave them, times `gain`.

    Both arrays are contiguous, and (n, planes, height, width, depth): channels are planes or depth, by the layout.
    `places` is (n, 4): each crop's top and left, and whether to flip its rows and its columns. All must lie inside.
    """
    from pixfeed.kernels.resampling.bilinear import crop_arrays, scratch_size

    images = images.view()
    images.flags.writeable = False  # Kernels are compiled for one type.
    stream, size = out.nbytes > STREAM_BYTES, 4 * scratch_size(images.shape[3], *out.shape[3:])

    def draw(parts: Iterable[slice]) -> None:
        scratch = _scratch.take(size)
        for part in parts:
            crop_arrays(images[part], *scaled, places[part], gain, out[part], stream, scratch)

    step = -(-PART_BYTES * len(out) // out.nbytes)
    if (threads := min(threads, len(out) // step)) < 2:
        crop_arrays(images, *scaled, places, gain, out, stream, _scratch.take(size))
        return
    # All take from one list, so that none waits for a thread that starts late or shares its core.
    parts = iter([slice(start, start + step) for start in range(0, len(out), step)])
    helpers = [_helpers(os.getpid()).submit(draw, parts) for _ in range(threads - 1)]
    try:
        draw(parts)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """They stay, since a new thread spends its first milliseconds on its parent's core. A fork gets its own."""
    return ThreadPoolExecutor(os.cpu_count(), "draw_crops")
