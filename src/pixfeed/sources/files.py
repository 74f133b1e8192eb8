"""Images that are files of their own."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.formats.spelling import why_missing
from pixfeed.sources.base import Ignored, Source
from pixfeed.sources.labels import Labelling, given_labels
from pixfeed.sources.names import has_image_extension
from pixfeed.sources.paths import PathTable, absolute
from pixfeed.sources.reader import Target
from pixfeed.sources.remote.lists import places_of, read_urls
from pixfeed.sources.stored import FileRanges


class Files(Source):
    def __init__(self, paths: PathTable, labelling: Labelling, origin: str, ignored: Ignored = Source.ignored) -> None:
        self.paths, self.origin, self.ignored = paths, origin, ignored
        self.classes, self.labels = labelling

    def key(self, index: int) -> str:
        return self.paths[index]

    def locate(self, indices: NDArray[np.int64]) -> FileRanges:
        return self.paths.ranges(indices)


def checked_root(root: str | os.PathLike[str]) -> Path:
    folder = absolute(root)
    if not folder.is_dir():
        raise FileNotFoundError(f"root must be the folder that holds the images, but there is no folder {folder}")
    return folder


def is_image(target: Target) -> bool:
    if target.local is None or not target.local.is_file():
        return False
    if has_image_extension(target.local.name):
        return True
    if b"\0" not in target.head:  # A list may well start with "BM".
        return False
    from pixfeed.decoding.pillow_formats import format_of  # Loads Pillow.

    try:
        return format_of(target.head) != "TGA"  # which has no signature to speak of
    except DecodeError:
        return False


def read_image(target: Target, *, classes: list[str] | None = None, labels: Any = None) -> Source:
    paths = PathTable.from_names(target.path.parent, [target.path.name])
    return Files(paths, given_labels(labels, classes, 1, paths.__getitem__), str(target.path))


def is_path_list(target: Target) -> bool:
    return isinstance(target.value, list) and all(isinstance(item, str) for item in target.value)


def read_path_list(
    target: Target,
    *,
    root: str | os.PathLike[str] | None = None,
    classes: list[str] | None = None,
    labels: Any = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Source:
    names = target.value
    if not names:
        raise DataError("The list of paths is empty. Check the folder or pattern that it was made from.")
    if places := places_of(names[0], root, None, storage_options):
        return read_urls(places, names, classes, labels)
    paths = PathTable.from_names(
        checked_root(root or "."), [os.path.expanduser(n) if n[:1] == "~" else n for n in names]
    )
    # One missing file is the loader's to report or skip. When a spread of them is missing, the root is wrong.
    if not some_exist(paths):
        raise DataError(
            f"There is no file {paths[0]}. Correct the paths, or pass their folder as root=.{why_missing(paths[0])}"
        )
    return Files(paths, given_labels(labels, classes, len(paths), paths.__getitem__), "a list of paths")


def some_exist(paths: PathTable) -> bool:
    return any(os.path.isfile(paths[index]) for index in spread(len(paths)))


def spread(count: int, most: int = 32) -> list[int]:
    """A few indices from first to last, for spot checks."""
    return [int(index) for index in np.linspace(0, count - 1, min(count, most))]
