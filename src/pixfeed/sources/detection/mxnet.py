"""MXNet's detection labels, in records or a `.lst` file.

A label is `A, B`, A − 2 further header values, then for each object `class, x1, y1, x2, y2` and B − 5 further values.
"""

from array import array
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.text_files import MAX_LIST_BYTES, open_text, read_lines
from pixfeed.sources.annotations import FRACTIONS, Annotations, starts_of
from pixfeed.sources.detection import common
from pixfeed.sources.detection.common import Leftovers, Wishes
from pixfeed.sources.files import Files
from pixfeed.sources.paths import PathTable
from pixfeed.sources.splitting import choose_split

Values = NDArray[np.float32]
Numbers = NDArray[np.int64]
_LABELS_LOOKED_AT = 1000
_MAX_WIDTH = 1 << 12  # of a header or an object
_REACH = 1.5  # A corner further than this from the image's centre is no fraction.


def are_boxes(values: Values, bounds: Numbers) -> bool:
    """Whether label `i`, from `bounds[i]` up to `bounds[i + 1]`, holds boxes and is not just a vector."""
    bounds = bounds[: _LABELS_LOOKED_AT + 1]
    lengths = np.diff(bounds)
    headers, _, is_sound = _layouts(values, bounds)
    firsts = (bounds[:-1] + headers)[is_sound & (lengths > headers)]
    corners = values[firsts[:, None] + np.arange(1, 5)]
    are_fractions = (np.abs(corners - 0.5) <= _REACH).all(axis=1) & (corners[:, 2:] > corners[:, :2]).all(axis=1)
    return bool(2 * is_sound.sum() >= np.count_nonzero(lengths) and 2 * are_fractions.sum() >= len(firsts) > 0)


def _layouts(values: Values, bounds: Numbers) -> tuple[Numbers, Numbers, NDArray[np.bool_]]:
    """Each label's A and B, and whether they fit its length."""
    lengths = np.diff(bounds)
    pairs = np.zeros((len(lengths), 2), np.float32)
    pairs[lengths > 1] = values[bounds[:-1][lengths > 1, None] + np.arange(2)]
    is_sound = ((pairs == np.trunc(pairs)) & (pairs >= (2, 5)) & (pairs <= _MAX_WIDTH)).all(axis=1)
    headers, widths = np.where(is_sound[:, None], pairs, (2, 5)).astype(np.int64).T
    return headers, widths, is_sound & (lengths >= headers) & ((lengths - headers) % widths == 0)


def boxes_of(
    values: Values, bounds: Numbers, ids: NDArray[Any], classes: list[str] | None, where: Callable[[int], str]
) -> tuple[Annotations, list[str], list[tuple[str, str]]]:
    """The boxes, the classes, and the faults that were left out. An empty label is a damaged record's."""
    lengths = np.diff(bounds)
    headers, widths, is_sound = _layouts(values, bounds)
    if len(flawed := np.flatnonzero(~is_sound & (lengths > 0))):
        raise DataError(
            f"{where(int(flawed[0]))}: the {lengths[flawed[0]]} label values are not a header (its length from 2, then "
            "an object's length from 5) followed by whole objects. Correct them."
        )
    counts = np.where(is_sound, (lengths - headers) // widths, 0)
    if len(found := np.unique(widths[counts > 0])) > 1:
        other = int(np.flatnonzero((counts > 0) & (widths != widths[counts > 0][0]))[0])
        raise DataError(f"{where(other)}: objects have {widths[other]} values here, unlike earlier ones. Correct them.")
    width, starts = int(found.max(initial=5)), starts_of(counts)
    owners = np.arange(len(counts)).repeat(counts)
    firsts = (bounds[:-1] + headers - starts[:-1] * width)[owners] + np.arange(starts[-1]) * width
    objects = np.stack([values[firsts + column] for column in range(width)], axis=1)
    labels, corners = objects[:, 0], objects[:, 1:5]
    is_padding = labels < 0
    is_valid = (labels == np.trunc(labels)) & (labels < 1 << 24) & (np.abs(corners - 0.5) <= _REACH).all(axis=1)
    if len(flawed := np.flatnonzero(~is_valid & ~is_padding)):
        raise DataError(
            f"{where(int(owners[flawed[0]]))}: expected a class number and corners as fractions of the image, got "
            f"{' '.join(f'{value:g}' for value in objects[flawed[0], :5])}. Correct them."
        )
    numbers = np.where(is_padding, -1, labels).astype(np.int64)
    extras: dict[str, NDArray[Any]] = {"category_ids": numbers, **({"values": objects[:, 5:]} if width > 5 else {})}
    boxes = Annotations(starts, numbers, corners, np.full((len(counts), 2), FRACTIONS, np.int64), ids, extras)
    is_flat = ~is_padding & (corners[:, 2:] <= corners[:, :2]).any(axis=1)  # MXNet always drops these.
    kept = boxes.keep(~is_padding & ~is_flat)
    faults = [(where(owner), "no area") for owner in owners[is_flat].tolist()]
    return *common.numbered(kept, [], classes, lambda box: where(int(kept.owners[box]))), faults


def is_file(path: Path, head: bytes) -> bool:
    if b"\t" not in head or b"\0" in head:
        return False
    values, counts = array("f"), []
    with open_text(path) as file:
        for line in file.read(1 << 16).split("\n"):
            with suppress(ValueError):
                _, label, _ = _cut(line.strip())
                values.extend(label)
                counts.append(len(label))
    return are_boxes(np.array(values, np.float32), starts_of(counts))


def _cut(line: str) -> tuple[int, list[float], str]:
    id, *label, name = line.split("\t")
    if not label or abs(int(id)) >= 1 << 63:
        raise ValueError
    return int(id), list(map(float, label)), name.strip().replace("\\", "/")


def read(path: Path, wishes: Wishes) -> Files:
    """A `.lst` file: an id, the label's values and a path on each line, with tabs between them."""
    if wishes.split:
        choose_split([path.stem], wishes.split, path)
    lines, ids, names, counts, values = read_lines(path, MAX_LIST_BYTES), [], [], [], array("f")
    for number, line in lines:
        try:
            id, label, name = _cut(line)
        except ValueError:
            raise DataError(
                f"{path}, line {number}: expected an id, numbers with decimal points and a path, with tabs between "
                f"them, got {line!r:.100}. Correct the line."
            ) from None
        ids.append(id)
        names.append(name)
        counts.append(len(label))
        values.extend(label)
    if not names:
        raise DataError(f"{path} is empty.")

    def where(row: int) -> str:
        return f"{path}, line {lines[row][0]}"

    flat = np.array(values, np.float32)
    boxes, classes, faults = boxes_of(flat, starts_of(counts), common.id_array(ids), wishes.classes, where)
    paths = PathTable.from_names(common.find_photos(path, names, wishes.root), names)
    return common.detection_set(paths, boxes, classes, str(path), Leftovers([], faults))
