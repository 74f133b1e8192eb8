"""What is wrong with a detection set's boxes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.sources.base import Source

SLACK = 1.0  # pixels by which rounding may take a box over the edge
WRONG_SIZE = "wrong size"


def faults_among(source: Source, indices: NDArray[np.int64]) -> Iterator[tuple[str, str]]:
    """The faults of these samples. An image that cannot be read has none: that is another matter."""
    frames = {}
    for index in indices.tolist() if source.has_boxes else ():
        try:
            frames[index] = source.frame(index)
        except DecodeError:
            continue
    if not frames or (boxes := source.annotations(np.array(readable := list(frames), np.int64))) is None:
        return
    sizes, orientations = np.split(np.array(list(frames.values()), np.int64), [2], axis=1)
    corners, misfits = boxes.place(sizes, orientations[:, 0])
    for row, why in misfits.items():
        yield f"{source.key(readable[row])} {why}", WRONG_SIZE
    owners = boxes.owners
    is_repeat = np.ones(len(owners), bool)
    is_repeat[np.unique(np.column_stack([owners, boxes.labels, corners]), axis=0, return_index=True)[1]] = False
    limits = sizes[owners][:, (1, 0, 1, 0)]
    kinds = {
        "no area": (corners[:, 2:] <= corners[:, :2]).any(axis=1),
        "outside the image": (corners[:, :2] >= limits[:, :2]).any(axis=1) | (corners[:, 2:] <= 0).any(axis=1),
        "partly outside the image": ((corners < -SLACK) | (corners > limits + SLACK)).any(axis=1),
        "duplicate": is_repeat,
    }
    found = np.stack(list(kinds.values())) & ~np.isin(owners, list(misfits))
    for box in np.flatnonzero(found.any(axis=0)).tolist():
        row, shown = owners[box], ", ".join(f"{value:g}" for value in corners[box].round(1))
        place = f"{source.key(readable[row])}, box {box - boxes.starts[row]} ({shown})"
        yield place, list(kinds)[found[:, box].argmax()]
