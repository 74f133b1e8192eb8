"""Where the images that a list names are."""

import io
import os
import re
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.spelling import why_missing
from pixfeed.sources.files import spread
from pixfeed.sources.lists.outline import Outline
from pixfeed.sources.lists.text import Faults
from pixfeed.sources.names import (
    IMAGE_EXTENSIONS,
    has_image_extension,
    image_names,
    is_clutter,
    share_an_extension,
    split_kinds,
)
from pixfeed.sources.paths import PathTable
from pixfeed.sources.wording import some

_ENTRIES_LOOKED_AT = 200
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|count):?", re.IGNORECASE)  # a spreadsheet's last row
_SPACED_RECORD = re.compile(r"\d+ +-?[\d.]+ +\S")
_ENDINGS = ("", *IMAGE_EXTENSIONS, *(extension.upper() for extension in IMAGE_EXTENSIONS))


class Images:
    """Gathers a list's paths, and gives ids the extensions of their files."""

    def __init__(self, outline: Outline, root: Path | None, faults: Faults) -> None:
        self._outline, self._faults = outline, faults
        self._root = _find_root(outline, root)
        self._text = io.BytesIO()
        self._listed: set[str] = set()
        self._extensions: dict[str, str] = {}  # by id, for the images in the listed folders
        self._clashes: dict[str, list[str]] = {}  # the ids with more than one
        self._usual = ".jpg"

    def add(self, names: str, lines: NDArray[np.int64]) -> None:
        names = _as_on_disk(names)
        text = names + "\0"
        if "\\" in text or not share_an_extension(text, len(lines)):
            cells = names.split("\0")
            if "\\" in text or '"' in text or "'" in text:
                cells = [_tidy(cell) for cell in cells]
            endings = list(map(self._extensions.get, cells))
            if endings[0] and len(set(endings)) == 1:
                text = f"{endings[0]}\0".join([*cells, ""])
            else:
                rows = zip(cells, endings, lines.tolist(), strict=True)
                text = "".join([f"{name}{end or self._missing_extension(name, line)}\0" for name, end, line in rows])
        self._text.write(os.fsencode(text))

    def table(self) -> PathTable:
        return PathTable.from_text(self._root, self._text.getvalue())

    def _missing_extension(self, name: str, line: int) -> str:
        if has_image_extension(name):
            return ""
        self._list(name[: name.rfind("/") + 1])
        if name in self._extensions:
            self._usual = self._extensions[name]
            return self._usual
        if os.path.isfile(os.path.join(self._root, name)):
            return ""
        if name in self._clashes:
            self._faults.report(line, f"{name!r} may be any of {some(sorted(self._clashes[name]))}.")
        elif not self._outline.ids or _SUMMARY.fullmatch(name):
            self._faults.report(line, f"{name!r:.200} is not the path of an image.")
        elif self._outline.header is None and line == self._outline.start:
            self._faults.report(line, f"there is no image {name!r:.200} (if this is a header, pass path_column=).")
        return self._usual  # A missing image is the loader's to report or skip.

    def _list(self, folder: str) -> None:
        if folder in self._listed:
            return
        self._listed.add(folder)
        with suppress(OSError):
            for name in image_names(os.listdir(self._root / folder)):
                stem, extension = os.path.splitext(folder + name)
                if stem in self._extensions:
                    self._clashes[stem] = [stem + self._extensions.pop(stem)]
                if stem in self._clashes:
                    self._clashes[stem].append(stem + extension)
                elif not has_image_extension(stem):  # `a.jpg` never means `a.jpg.png`
                    self._extensions[stem] = sys.intern(extension)


def _as_on_disk(text: str) -> str:
    """The list's own bytes name the file, whatever the locale."""
    return os.fsdecode(text.encode())


def _tidy(name: str) -> str:
    """A path without the quotation marks and backslashes that Windows gives it."""
    if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'":
        name = name[1:-1]
    return name.replace("\\", "/")


def _find_root(outline: Outline, root: Path | None) -> Path:
    """Paths that are complete are taken on trust, so that a list opens while its images are still being copied."""
    names = [_tidy(_as_on_disk(outline.rows[index][outline.path_column])) for index in spread(len(outline.rows), 16)]
    if not outline.ids and (root or all(map(os.path.isabs, names))):
        return root or outline.path.parent
    folder = root or _search_root(outline.path, names, outline.ids)
    if folder and _count_present(folder, names, outline.ids):
        return folder
    place = f"in {root}" if root else "beside the list, in the folders near it or in the working folder"
    why = why_missing((root or outline.path.parent) / names[0])
    if _SPACED_RECORD.match(names[0]):
        why = " If the line is an id, labels and a path, put tabs between them."
    if outline.ids:
        raise DataError(
            f"{outline.path} is no data set, or its images are elsewhere. Looked for lines with the path of an image, "
            f"and for images called {names[0]!r:.80} and so on {place}. If it lists ids, pass their folder as root= "
            "and their column as path_column=."
        )
    raise DataError(
        f"{outline.path}, line {outline.start}: found neither {names[0]!r:.200} nor the next images {place}. "
        f"Pass the folder in which the paths start as root=.{why}"
    )


def _count_present(root: Path, names: list[str], ids: bool) -> int:
    endings = _ENDINGS if ids else ("",)
    return sum(
        bool(name) and any(os.path.isfile(os.path.join(root, name) + ending) for ending in endings) for name in names
    )


def _search_root(path: Path, names: list[str], ids: bool) -> Path | None:
    """The folder in which most of these relative `names` are: the list's own, or the only likely one near it."""
    home = path.parent
    at_home = _count_present(home, names, ids)
    if 2 * at_home > len(names):
        return home
    below = _subfolders(home)
    below += islice((inner for folder in below for inner in _subfolders(folder)), _ENTRIES_LOOKED_AT)
    # Ids often repeat between splits, so `test.csv` must never get the images in `train`.
    splits = split_kinds(path.stem)
    mentioned = {folder: split_kinds(str(folder.relative_to(home))) for folder in below}
    agreeing = [folder for folder in below if splits & mentioned[folder]]
    neutral = [folder for folder in below if not splits or not mentioned[folder]]
    for folders in agreeing, [*neutral, home.parent], [Path.cwd()]:
        counts = {folder: _count_present(folder, names, ids) for folder in folders}
        if (most := max(counts.values(), default=0)) > at_home:
            best = list({folder.resolve(): folder for folder in counts if counts[folder] == most}.values())
            if len(best) > 1:
                raise DataError(f"{path}: its images may be in {some(sorted(map(str, best)))}. Name one in root=.")
            return best[0]
    return home if at_home else None


def _subfolders(folder: Path) -> list[Path]:
    """Those among its first entries: a folder with more is full of images or classes."""
    try:
        with os.scandir(folder) as entries:
            first = islice(entries, _ENTRIES_LOOKED_AT)
            return sorted(Path(entry) for entry in first if entry.is_dir() and not is_clutter(entry.name))
    except OSError:
        return []
