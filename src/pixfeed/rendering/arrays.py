"""Resizes, crops and flips float32 arrays in one call, where planning a recipe would cost more than the pixels do."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.rendering.memory import aligned_bytes
from pixfeed.rendering.sinks import STREAM_BYTES

Floats = NDArray[np.float32]
THREAD_BYTES = 2 << 20  # of results: less is done before a thread has started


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

    def draw(part: Any) -> None:
        scratch = aligned_bytes(size).view(np.float32)
        scratch.fill(0)  # Lanes past a row's end are computed too, and stray denormals would be slow.
        crop_arrays(images[part], *scaled, places[part], gain, out[part], stream, scratch)

    if (threads := min(threads, len(out), out.nbytes // THREAD_BYTES)) < 2:
        draw(slice(None))
        return
    first, *parts = (slice(len(out) * i // threads, len(out) * (i + 1) // threads) for i in range(threads))
    with ThreadPoolExecutor(len(parts)) as pool:
        others = pool.map(draw, parts)
        draw(first)
        list(others)
