"""Window files, and WindowData's geometry written out with OpenCV."""

import math

import cv2
import numpy as np


def window_text(blocks):
    """`blocks` has a path, the picture and rows of (class, overlap, x1, y1, x2, y2)."""
    return "".join(
        f"# {number}\n{path}\n3\n{pixels.shape[0]}\n{pixels.shape[1]}\n{len(rows)}\n"
        + "".join(" ".join(map(str, row)) + "\n" for row in rows)
        for number, (path, pixels, rows) in enumerate(blocks)
    )


def random_boxes(rng, pixels, count):
    """Inclusive corners within the picture."""
    return np.sort(rng.integers(pixels.shape[1::-1], size=(count, 2, 2)), axis=1).reshape(-1, 4).tolist()


def _round(value):
    return int(math.copysign(math.floor(abs(float(value)) + 0.5), value))


def expected_window(pixels, box, size, context=0, mode="warp", flip=False, mean=0.0, scale=1.0):
    """(C, size, size), and where it is picture. `box` is inclusive, and `mean` broadcasts to the result."""
    single, regions, places = np.float32, [], []
    halves = [single(box[i + 2] - box[i] + 1) / 2 for i in (1, 0)]
    for axis, (low, high) in enumerate(((box[1], box[3]), (box[0], box[2]))):
        if context or mode == "square":
            reach = (max(halves) if mode == "square" else halves[axis]) * (single(size) / single(size - 2 * context))
            low, high = (_round(single(low) + halves[axis] + sign * reach) for sign in (-1, 1))
        before, after = max(0, -low), max(0, high - pixels.shape[axis] + 1)
        zoom = single(size) / single(high - low + 1)
        offset = _round((after if flip and axis else before) * zoom)
        regions.append(slice(low + before, high - after + 1))
        places.append(slice(offset, min(offset + _round((high - after + 1 - low - before) * zoom), size)))
    part = cv2.resize(pixels[tuple(regions)], [place.stop - place.start for place in places[::-1]])
    result, shown = np.zeros((size, size, 3), np.float32), np.zeros((size, size), bool)
    result[tuple(places)], shown[tuple(places)] = part[:, :: -1 if flip else 1], True
    return (result.transpose(2, 0, 1) - mean) * scale * shown, shown
