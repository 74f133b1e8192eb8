"""Tells which format a detection set has."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.errors import DataError, checked_on_error
from pixfeed.sources import folders
from pixfeed.sources.base import Source
from pixfeed.sources.detection import coco, common, mxnet, voc, yolo
from pixfeed.sources.detection.common import Wishes
from pixfeed.sources.files import Files, checked_root
from pixfeed.sources.labels import given_labels
from pixfeed.sources.names import is_split
from pixfeed.sources.paths import absolute
from pixfeed.sources.reader import Reader, Target, checked_options
from pixfeed.sources.splitting import checked_split, choose_split

_FORMATS = {"voc": voc, "coco": coco, "yolo": yolo, "mxnet": mxnet}  # The first that is found is read.
_OPTIONS = ("root", "classes", "labels", "format", "split", "crowd", "difficult", "on_error")


def _format_of_folder(folder: Path, names: list[str], among: list[str]) -> str | None:
    return next((name for name in among if name != "mxnet" and _FORMATS[name].is_folder(folder, names)), None)


def _find(target: Target, among: list[str]) -> tuple[str, list[str]] | None:
    """The format, and the folders of the splits where each is a data set of its own."""
    if (path := target.local) is None:
        return None
    if not target.is_folder:
        return next(((name, []) for name in among if target.head and _FORMATS[name].is_file(path, target.head)), None)
    names = common.entries(path)
    if own := _format_of_folder(path, names, among):
        return own, []
    inner_names = [name for name in names if "." not in name and os.path.isdir(path / name)]
    splits = [name for name in inner_names if is_split(name)]
    for split in splits if 2 * len(splits) >= len(inner_names) else ():  # Among classes, `train` is the vehicle.
        if inner := _format_of_folder(path / split, common.entries(path / split), among):
            return inner, splits
    return None


def _found(target: Target) -> tuple[str, list[str]] | None:
    """Kept on the target, since large folders are listed for it."""
    if "detection" not in vars(target):
        vars(target)["detection"] = _find(target, list(_FORMATS))
    return vars(target)["detection"]  # type: ignore[no-any-return]


def is_detection_set(path: str) -> bool:
    return os.path.exists(local := absolute(path)) and _found(Target(path, local)) is not None


def _read(target: Target, *, labels: Any = None, **options: Any) -> Source:
    if labels is None:
        return _read_boxes(target, **options)
    if target.is_folder and not options.keys() - {"classes"}:
        return folders.read_folder(target, labels=labels, **options)
    classes = options.pop("classes", None)
    checked_options(options, ("root", "format", "split", "on_error"), target.name, "with labels=, a detection set")
    source = _read_boxes(target, **options)
    return Files(source.paths, given_labels(labels, classes, len(source), source.key), source.origin, source.ignored)


def _read_boxes(
    target: Target,
    *,
    root: str | os.PathLike[str] | None = None,
    classes: list[str] | None = None,
    format: str | None = None,
    split: str | None = None,
    crowd: bool | None = None,
    difficult: bool | None = None,
    on_error: str = "raise",
) -> Files:
    on_error = checked_on_error(on_error)
    checked_split(split)
    format, splits = _chosen(target, format)
    flags = {name: wish for name, wish in (("crowd", crowd), ("difficult", difficult)) if wish is not None}
    for name, wish in flags.items():
        if not isinstance(wish, bool):
            raise TypeError(f"{name} must be True, to keep such boxes, or False, got {wish!r:.80}")
        if format != (owner := {"crowd": "coco", "difficult": "voc"}[name]):
            raise TypeError(f"{name}= does not apply to {target.name}: only {owner.upper()} has that flag")
    if on_error == "skip" and format not in ("voc", "yolo"):
        raise TypeError(f"on_error= does not apply to {target.name}, whose labels are all in one file")
    path, wishes = target.path, Wishes(None if root is None else checked_root(root), classes, split, on_error == "skip")
    if splits:
        path, wishes = path / choose_split(splits, split, path), replace(wishes, split=None)
    source: Files = _FORMATS[format].read(path, wishes)
    for name in (name for name, wish in flags.items() if not wish):
        if (boxes := source.annotations(np.arange(len(source), dtype=np.int64))) is not None:
            source.set_boxes(boxes.keep(~boxes.extras[name]), source.classes, source.label_faults)
    return source


def _chosen(target: Target, format: str | None) -> tuple[str, list[str]]:
    if format is not None and (not isinstance(format, str) or (format := format.lower()) not in _FORMATS):
        raise ValueError(f"format must be one of {', '.join(map(repr, _FORMATS))}, got {format!r:.80}")
    if found := _found(target) if format is None else _find(target, [format]):
        return found
    if format is None or (target.is_folder and format != "yolo"):
        raise DataError(f"{target.name} holds no annotations in the format {format!r}. Open their file or folder.")
    return format, []


READER = Reader("a detection set (YOLO, COCO, VOC)", lambda target: _found(target) is not None, _read, _OPTIONS)
