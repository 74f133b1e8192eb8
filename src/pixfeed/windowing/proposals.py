"""`windows`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.recipe.arguments import flag
from pixfeed.recipe.box_formats import corners_of, malformed
from pixfeed.recipe.boxes import Floats
from pixfeed.sources import NO_LABEL, Sample, Source
from pixfeed.sources.windows import BACKGROUND, Thresholds, Windows

CROWD_SHARE = 0.5  # A window with this much of itself inside a crowd is no background.
PAIRS_AT_ONCE = 1 << 16  # of a window and a box. All of a crowded image's would take gigabytes.


def windows(
    data: Source,
    proposals: Sequence[Any] | Callable[[Sample], Any] | None = None,
    *,
    format: str = "xyxy",
    fg_threshold: float = 0.5,
    bg_threshold: float = 0.5,
    ground_truth: bool = True,
) -> Windows:
    """A source with one sample for each box of a detection set, and for each proposal. Load it with `CropWindow`.

    `proposals` has (n, 4) boxes in pixels for each image, or is a function from a sample to them. A window whose best
    IoU with a labelled box is at least `fg_threshold` gets that box's label plus 1. Of the rest, those below
    `bg_threshold` get 0 and the others -1. Without `ground_truth`, the labelled boxes are not windows themselves.
    """
    if not isinstance(data, Source) or isinstance(data, Windows):
        raise TypeError(f"data must be a source of whole images, got {data!r:.200}. Pass pf.open(...) of them")
    thresholds, ground_truth = Thresholds(fg_threshold, bg_threshold), flag("ground_truth", ground_truth)
    if proposals is None and not (ground_truth and data.has_boxes):
        raise ValueError("There would be no windows. Pass proposals, or a detection set with ground_truth=True")
    if isinstance(proposals, Mapping | str):
        raise TypeError("proposals must be a list with each image's boxes, or a function from a sample to them")
    if proposals is not None and not callable(proposals) and len(proposals) != len(data):
        raise ValueError(f"Give proposals for each of the {len(data):,} images, got {len(proposals):,}")
    if not len(data):
        raise ValueError("The source has no images, so there would be no windows")
    found = partial(_windows_of, data, thresholds, ground_truth)
    parts = [found(index, _proposed(data, proposals, index, format)) for index in range(len(data))]
    corners, overlaps, labels = map(np.concatenate, zip(*parts, strict=True))
    owners = np.arange(len(data), dtype=np.int64).repeat([len(part[0]) for part in parts])
    classes = ["background", *data.classes] if data.has_boxes and data.classes else []
    return Windows(data, owners, corners, overlaps, labels, classes)


def _proposed(data: Source, proposals: Any, index: int, format: str) -> Floats:
    given = [] if proposals is None else proposals(data[index]) if callable(proposals) else proposals[index]
    try:
        corners = corners_of(given, format)
    except ValueError as error:
        raise ValueError(f"The proposals for {data.key(index)}: {error}") from None
    if (is_wrong := malformed(corners)).any():
        raise ValueError(
            f"Proposal {is_wrong.argmax()} for {data.key(index)} has the corners {corners[is_wrong][0].tolist()}. "
            "Correct it, or name its format"
        )
    return corners


def _windows_of(
    data: Source, thresholds: Thresholds, ground_truth: bool, index: int, corners: Floats
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]:
    """One image's corners, overlaps and labels."""
    try:
        height, width, orientation = (*data.image_shape[:2], 1) if data.image_shape else data.frame(index)
    except DecodeError as error:
        raise DecodeError(f"{data.key(index)} {error}. Replace the file, or leave it out of the source.") from None
    limits = np.array([width, height, width, height])
    if (annotations := data.annotations(np.array([index], np.int64))) is None:
        corners = _inside(corners, limits)
        return corners.astype(np.float32), np.zeros(len(corners), np.float32), np.full(len(corners), NO_LABEL, np.int64)
    boxes = annotations.place_one((height, width, orientation), data.key(index)).clip(0, limits)
    is_crowd = annotations.extras.get("crowd", np.zeros(len(boxes), bool))
    is_object = ~is_crowd & (_areas(boxes) > 0)
    objects, classes = boxes[is_object], annotations.labels[is_object] + 1
    corners = _inside(np.concatenate([objects, corners]) if ground_truth else corners, limits)
    overlaps, labels = np.zeros(len(corners), np.float32), np.zeros(len(corners), np.int64)
    in_crowd, step = np.zeros(len(corners), bool), max(PAIRS_AT_ONCE // max(len(boxes), 1), 1)
    for start in range(0, len(corners), step):
        some = corners[rows := slice(start, start + step)]
        if len(objects):
            shared = _shared_areas(some, objects)
            ratios = shared / (_areas(some)[:, None] + _areas(objects) - shared)
            overlaps[rows], labels[rows] = ratios.max(axis=1), classes[ratios.argmax(axis=1)]
        if is_crowd.any():
            in_crowd[rows] = _shared_areas(some, boxes[is_crowd]).max(axis=1) >= CROWD_SHARE * _areas(some)
    labels = thresholds.labels(labels, overlaps)
    labels[in_crowd & (labels == BACKGROUND)] = NO_LABEL
    return corners.astype(np.float32), overlaps, labels


def _inside(corners: Floats, limits: NDArray[np.int64]) -> Floats:
    """Clipped, but never to less than a pixel, so that each proposal keeps its place."""
    starts = corners[:, :2].clip(0, limits[:2] - 1)
    return np.concatenate([starts, corners[:, 2:].clip(starts + 1, limits[2:])], axis=1)


def _areas(corners: Floats) -> Floats:
    return (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])


def _shared_areas(ones: Floats, others: Floats) -> Floats:
    """(ones, others)"""
    width, height = (
        np.minimum(ones[:, None, i + 2], others[:, i + 2]) - np.maximum(ones[:, None, i], others[:, i]) for i in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)  # type: ignore[no-any-return]
