"""The labels that records or a list hold, and those that batches carry."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.compat.mxnet.files import local_copy
from pixfeed.compat.mxnet.parameters import Common, Detection
from pixfeed.formats.text_files import MAX_LIST_BYTES, read_lines
from pixfeed.sources.annotations import FRACTIONS, Annotations, runs, starts_of
from pixfeed.sources.containers.records import Records
from pixfeed.sources.detection.mxnet import boxes_of
from pixfeed.sources.remote.urls import public

Values = NDArray[np.float32]
Numbers = NDArray[np.int64]
LEAD = 4  # values before a detection label: channels, height, width and its length


@dataclass(frozen=True, slots=True)
class Stored:
    """Record `i` has the values from `bounds[i]` up to `bounds[i + 1]`. A damaged one may have none."""

    values: Values
    bounds: Numbers
    where: Callable[[int], str]


def stored_labels(given: Common, records: Records) -> Stored:
    width = given.label_width
    if given.path_imglist:
        stored = _listed(given.path_imglist, width, records)
    else:
        stored = Stored(records.label_values, records.label_bounds, records.key)
    counts = np.diff(stored.bounds)
    if width > 0 and len(others := np.flatnonzero((counts != width) & (counts > 0))):
        raise pf.DataError(
            f"{stored.where(int(others[0]))}: label_width is {width}, and the number of labels here is "
            f"{counts[others[0]]}. Set label_width to that."
        )
    return stored


def _listed(name: str, width: int, records: Records) -> Stored:
    """The first `width` labels, or all, of the last line that has each record's id."""
    values, places = array("f"), {}
    with local_copy(name) as path:
        for number, line in read_lines(path, MAX_LIST_BYTES):
            try:
                id, label = _cut(line, width)
            except ValueError:
                raise pf.DataError(
                    f"{path}, line {number}: expected an id, numbers with decimal points and a path, with tabs "
                    f"between them, got {line!r:.100}. Correct the line."
                ) from None
            places[id] = len(values), len(label), number
            values.extend(label)
        found = [places.get(id, (0, 0, 0)) for id in records.ids.tolist()]
        firsts, counts, lines = np.array(found, np.int64).T
        if missing := [row for row in np.flatnonzero(lines == 0).tolist() if row not in records.ranges.faults]:
            raise pf.DataError(
                f"{path} has no line for the id {records.ids[missing[0]]} of {records.key(missing[0])}. "
                "Give the list that the records were packed from."
            )
    bounds = starts_of(counts)
    return Stored(np.array(values)[runs(firsts, counts)], bounds, lambda row: f"{public(name)}, line {lines[row]}")


def _cut(line: str, width: int) -> tuple[int, list[float]]:
    id, *fields = line.split("\t" if "\t" in line else None)
    if fields and fields[-1].strip("+-.0123456789 "):  # the path, which a list may leave out
        fields.pop()
    if not (label := fields[:width] if width > 0 else fields):
        raise ValueError
    return int(id), list(map(float, label))


def label_rows(stored: Stored, width: int) -> Values:
    rows = np.zeros((len(stored.bounds) - 1, width), np.float32)
    rows[np.diff(stored.bounds) > 0] = stored.values.reshape(-1, width)
    return rows[:, 0] if width == 1 else rows


class DetectionLabels:
    """Gives the records their boxes, and writes labels from what became of those."""

    def __init__(self, given: Detection, stored: Stored, records: Records) -> None:
        values, bounds, lengths = stored.values, stored.bounds, np.diff(stored.bounds)
        ids = records.ids.astype(np.int64)
        boxes_of(values, bounds, ids, None, stored.where)  # For its checks. It would leave out negative classes.
        if 0 < given.label_pad_width < lengths.max():
            raise pf.DataError(
                f"{stored.where(int(lengths.argmax()))}: the label has {lengths.max()} values, and label_pad_width is "
                f"{given.label_pad_width}. Raise that, or leave it out."
            )
        self.width = LEAD + max(given.label_pad_width, int(lengths.max()))
        self._given, self._values, self._firsts = given, values, bounds[:-1]
        self._headers, widths = np.zeros((2, len(lengths)), np.int64)
        self._headers[lengths > 0], widths[lengths > 0] = (values[bounds[:-1][lengths > 0] + i] for i in (0, 1))
        width = int(widths[lengths > self._headers].max(initial=5))
        self._objects = values[runs(self._firsts + self._headers, lengths - self._headers)].reshape(-1, width)
        corners, sizes = self._objects[:, 1:5], np.full((len(ids), 2), FRACTIONS, np.int64)
        # In place of a class each box has its row in `_objects`, by which the rest of it is found again.
        boxes = Annotations(starts_of((lengths - self._headers) // width), np.arange(len(corners)), corners, sizes, ids)
        records.set_boxes(boxes.keep((corners[:, 2:] > corners[:, :2]).min(axis=1)), [], ())

    def of(self, batch: pf.Batch, rows: Numbers) -> Values:
        """`rows` are the batch's records."""
        counts, sizes = np.array(list(map(len, batch.labels))), batch.content[:, 2:]
        objects = self._objects[np.concatenate(batch.labels)]
        # From the stored fractions and not the batch's pixels, so that a box that stays in place keeps every bit.
        matrices = batch.matrices
        gain = np.round(matrices[:, (0, 1), (0, 1)] * batch.source_sizes[:, ::-1] / sizes, 12).repeat(counts, axis=0)
        shift = np.round(matrices[:, :2, 2] / sizes, 12).repeat(counts, axis=0)
        corners = np.sort(objects[:, 1:5].reshape(-1, 2, 2) * gain[:, None] + shift[:, None], axis=1).reshape(-1, 4)
        objects[:, 1:5] = np.where((np.abs(gain) != 1).any(axis=1, keepdims=True), corners.clip(0, 1), corners)

        labels = np.full((len(rows), self.width), self._given.label_pad_value, np.float32)
        headers, used = self._headers[rows], counts * objects.shape[1]
        labels[:, 0], labels[:, 1:3], labels[:, 3] = self._given.data_shape[0], sizes[:, ::-1], headers + used
        starts = np.arange(len(rows)) * self.width + LEAD
        labels.put(runs(starts, headers), self._values[runs(self._firsts[rows], headers)])
        labels.put(runs(starts + headers, used), objects)
        return labels
