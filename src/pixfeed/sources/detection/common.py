"""What the formats share: splits, the folders of their photos, class names and ids."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.spelling import composed, why_missing
from pixfeed.formats.text_files import MAX_BYTES, read_bytes
from pixfeed.sources.annotations import Annotations
from pixfeed.sources.base import Ignored
from pixfeed.sources.files import Files, spread
from pixfeed.sources.labels import name_numbers, number_classes, unlabelled
from pixfeed.sources.names import is_clutter, split_kinds, training_sibling
from pixfeed.sources.paths import PathTable

PHOTO_FOLDERS = ("images", "jpegimages")
NO_PHOTO = "labels without a photo"
_SPELLINGS = {"jpegimages": "JPEGImages", "imagesets": "ImageSets"}


@dataclass(frozen=True, slots=True)
class Wishes:
    """The caller's options."""

    root: Path | None = None
    classes: list[str] | None = None
    split: str | None = None
    skip: bool = False  # leave out the images whose label files are malformed


@dataclass(slots=True)
class Leftovers:
    """What was seen and not taken."""

    files: list[str] = field(default_factory=list)
    faults: list[tuple[str, str]] = field(default_factory=list)  # place and kind

    def orphan(self, path: str) -> None:
        self.files.append(path)
        self.faults.append((path, NO_PHOTO))

    def malformed(self, error: DataError, wishes: Wishes) -> None:
        if not wishes.skip:
            raise DataError(f'{error} To leave such images out, pass on_error="skip" to open.') from None
        self.files.append(str(error))
        self.faults.append((str(error), "malformed labels"))


def detection_set(
    paths: PathTable, boxes: Annotations, classes: list[str], origin: str, left: Leftovers | None = None
) -> Files:
    left = left or Leftovers()
    if not len(paths):
        raise DataError(f"{origin} holds no labelled images." + (f" {left.faults[0][0]}" if left.faults else ""))
    source = Files(paths, unlabelled(len(paths)), origin, Ignored().plus(len(left.files), left.files))
    source.set_boxes(boxes, classes, left.faults)
    return source


def numbered(
    boxes: Annotations, names: list[str], classes: list[str] | None, where: Callable[[int], str]
) -> tuple[Annotations, list[str]]:
    """Boxes whose labels count the data set's `names`, if it has any, numbered as in the caller's `classes`."""
    if names:
        classes, labels = number_classes(names, boxes.labels, classes or names, where)
    else:
        classes, labels = name_numbers(boxes.labels, classes, where)
    return replace(boxes, labels=labels), classes


def refuse_fractions(boxes: Annotations, origin: object) -> None:
    """Converters from YOLO often forget to multiply, and every box would lie in the first pixel."""
    if boxes.corners.size and boxes.corners.max() < 2 and (boxes.corners % 1).any():
        raise DataError(
            f"{origin}: every box lies in the top left corner, so they seem to be fractions of the image. "
            "This format counts pixels: multiply them by the width and the height."
        )


def training_twin(path: Path) -> Path | None:
    """The same file or folder of the training split: for `val.json`, `labels/val` or `valid/labels`."""
    for part in (path, *path.parents[:2]):
        if training_sibling(part.stem, ["train"]):
            stems = [Path(name).stem for name in entries(part.parent) if Path(name).suffix == part.suffix]
            stem = training_sibling(part.stem, stems)
            if stem and (twin := part.with_stem(stem) / path.relative_to(part)).exists():
                return twin
    return None


def distinct(names: list[str], ids: Iterable[int]) -> list[str]:
    """Classes are matched by name, so those that share one get their ids added: "crane (134)"."""
    counts = Counter(names := list(map(composed, names)))
    return [name if counts[name] == 1 else f"{name} ({id})" for name, id in zip(names, ids, strict=True)]


def id_array(ids: Sequence[int | str]) -> NDArray[Any]:
    if set(map(type, ids)) <= {int}:
        return np.array(ids, np.int64)
    return np.array([str(id).encode(errors="backslashreplace").decode() for id in ids], "T")


def entries(folder: Path) -> list[str]:
    """The names in a folder, sorted; none if it cannot be listed."""
    try:
        return sorted(name for name in os.listdir(folder) if not is_clutter(name))
    except OSError:
        return []


def glimpse(path: Path, limit: int = MAX_BYTES) -> bytes:
    """For telling a file's format. Without its zeros UTF-16 matches too, and is then refused, not passed over."""
    return read_bytes(path, limit, cut=True).replace(b"\0", b"")


def subfolders(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """The folders with these lower-case names, in their usual spellings. VOC's `Annotations` may lie beside COCO's."""
    for name in names:
        for spelling in dict.fromkeys((_SPELLINGS.get(name, name), name.title(), name)):
            if os.path.isdir(folder / spelling):
                yield folder / spelling


def subfolder(folder: Path, names: Iterable[str]) -> Path | None:
    return next(subfolders(folder, names), None)


def find_photos(listing: Path, names: Sequence[str], root: Path | None) -> Path:
    """The folder in which the paths in `listing` start. One missing photo is the loader's to report or skip."""
    tried = [names[index] for index in spread(len(names))]
    own = listing.parent
    for base in [root] if root else [own, own.parent]:
        holders = [base, *filter(None, (subfolder(base, [name]) for name in (*PHOTO_FOLDERS, "data")))]
        if root and any(os.path.isfile(root / name) for name in tried):
            return root
        # Splits may name their photos alike, so a folder that the file's name mentions comes first.
        kinds, words = split_kinds(listing.stem), {listing.stem, *listing.stem.split("_")}
        inner = [
            holder / name
            for holder in holders
            for name in entries(holder)
            if "." not in name and (name in words or (kinds and split_kinds(name) == kinds))
        ]
        inner.sort(key=lambda folder: folder.name not in words)
        for folder in [*inner, *filter(None, (subfolder(one, PHOTO_FOLDERS) for one in inner)), *holders]:
            if any(os.path.isfile(folder / name) for name in tried):
                return folder
    raise DataError(
        f"{listing} names photos such as {tried[0]!r:.200}, which are not in or near {root or own}. "
        f"Pass their folder as root=.{why_missing((root or own) / tried[0])}"
    )
