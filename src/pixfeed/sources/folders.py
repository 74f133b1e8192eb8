"""Folders of images: flat, or one for each class, in the order of torchvision's `ImageFolder`."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.errors import DataError
from pixfeed.sources.base import Ignored, Source
from pixfeed.sources.files import Files
from pixfeed.sources.labels import Labelling, given_labels, number_classes
from pixfeed.sources.layout import inherit_classes, names_no_class, refuse_unclear_classes
from pixfeed.sources.names import image_names, is_clutter, split_kinds, training_sibling
from pixfeed.sources.paths import PathTable
from pixfeed.sources.reader import Target
from pixfeed.sources.splitting import checked_split, choose_split
from pixfeed.sources.wording import counted, some


@dataclass(frozen=True, slots=True)
class Listing:
    """One folder's entries, each kind sorted."""

    folder: str  # relative to where the walk began, which is ""
    images: list[str]
    others: list[str]  # files that are no images, and folders that are not entered


def walk(root: str | os.PathLike[str]) -> Iterator[Listing]:
    """Every folder at or below `root`, parents first. Links are followed, unless they lead back up."""
    real = Path(root).resolve()
    start = os.path.join(root, "")
    pending = [("", frozenset(_identity(os.stat(folder)) for folder in (real, *real.parents)))]
    while pending:
        folder, ancestors = pending.pop()
        files: list[str] = []
        others: list[str] = []
        with _scan(start + folder) as entries:
            for entry in entries:
                try:
                    if entry.is_file():
                        files.append(entry.name)
                    elif not entry.is_dir():
                        # A broken link is a missing sample, to be reported. Reading a pipe would hang.
                        (others if os.path.exists(os.path.join(start, folder, entry.name)) else files).append(
                            entry.name
                        )
                    elif is_clutter(entry.name) or (identity := _identity(entry.stat())) in ancestors:
                        others.append(entry.name)
                    else:
                        pending.append((os.path.join(folder, entry.name), ancestors | {identity}))
                except OSError:  # A link to itself, or to somewhere forbidden.
                    files.append(entry.name)
        images = image_names(files)
        if len(images) < len(files):
            others += set(files).difference(images)
        images.sort()
        yield Listing(folder, images, sorted(others))


@contextmanager
def _scan(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """`os.scandir`, by descriptor where it can: entries then get no path of their own, which is faster."""
    with ExitStack() as stack:
        handle: int | str = folder
        if os.scandir in os.supports_fd:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, handle)
        yield stack.enter_context(os.scandir(handle))


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def is_folder(target: Target) -> bool:
    return target.is_folder


def read_folder(
    target: Target, *, classes: list[str] | None = None, labels: Any = None, split: str | None = None
) -> Source:
    root = target.path
    checked_split(split)
    if split:
        root /= choose_split([name for name in _subfolders(root) if split_kinds(name)], split, root)
    paths, labelling, ignored = label_tree(str(root), walk(root), lambda: _training_classes(root), classes, labels)
    return Files(paths, labelling, str(root), ignored)


def label_tree(
    root: str,
    listings: Iterable[Listing],
    training_classes: Callable[[], list[str]],
    classes: list[str] | None,
    labels: Any,
) -> tuple[PathTable, Labelling, Ignored]:
    """The samples of a tree of folders, on disk or in a store."""
    ignored = Ignored()
    loose: list[str] = []
    found: list[tuple[str, str, int, bytes]] = []  # top folder, folder, number of images, their paths
    tops, tops_with_files = set(), set()
    for listing in listings:
        top = listing.folder.partition(os.sep)[0]
        tops.add(top)
        if listing.others:
            ignored = ignored.plus(len(listing.others), (os.path.join(root, listing.folder, n) for n in listing.others))
            if not all(map(is_clutter, listing.others)):
                tops_with_files.add(top)
        if listing.images:
            prefix = os.path.join(listing.folder, "")
            text = os.fsencode(prefix + f"\0{prefix}".join(listing.images) + "\0")
            found.append((top, listing.folder, len(listing.images), text))
            if not top:
                loose = listing.images
    if not found:
        raise DataError(_no_images(root, ignored))
    found.sort()
    filled = sorted({top for top, *_ in found if top})

    training = []
    if labels is None and filled and classes is None:
        training = training_classes()
        if loose or not set(training).issuperset(filled):
            holders = [folder.replace(os.sep, "/") for _, folder, *_ in found if folder]
            refuse_unclear_classes(root, holders, loose)
    by_folder = labels is None and filled and not (names_no_class(filled) and filled[0] not in (classes or ()))
    if by_folder and loose:
        ignored = ignored.plus(len(loose), (os.path.join(root, name) for name in loose))
        del found[0]
    paths = PathTable.from_text(root, b"".join(text for *_, text in found))
    if not by_folder:
        return paths, given_labels(labels, classes, len(paths), paths.__getitem__), ignored

    if classes is None:
        # An empty folder keeps its number. One with only other files, such as `annotations`, is no class.
        classes = inherit_classes(sorted((tops - tops_with_files - {""}).union(filled)), training, root)
    codes = np.repeat(np.arange(len(found)), [count for _, _, count, _ in found])
    return paths, number_classes([top for top, *_ in found], codes, classes, paths.__getitem__), ignored


def _training_classes(folder: Path) -> list[str]:
    """The classes of the training folder beside `folder`, without listing all its images."""
    if training_sibling(folder.name, ["train"]) is None or not os.access(folder.parent, os.R_OK):
        return []
    sibling = training_sibling(folder.name, _subfolders(folder.parent))
    if sibling is None:
        return []
    return [name for name in _subfolders(folder.parent / sibling) if _is_class(folder.parent / sibling / name)]


def _subfolders(folder: Path) -> list[str]:
    above = {folder.resolve(), *folder.resolve().parents}
    with os.scandir(folder) as entries:
        return sorted(
            entry.name
            for entry in entries
            if not is_clutter(entry.name)
            and (os.path.isdir(entry) and Path(entry).resolve() not in above if entry.is_symlink() else entry.is_dir())
        )


def _is_class(folder: Path) -> bool:
    with os.scandir(folder) as entries:
        if any(image_names([entry.name]) and os.path.isfile(entry) for entry in entries):
            return True
    empty = True
    for listing in walk(folder):
        if listing.images:
            return True
        empty = empty and all(map(is_clutter, listing.others))
    return empty


def _no_images(root: str, ignored: Ignored) -> str:
    names = [os.path.relpath(path, root) for path in ignored.paths[:3]]
    seen = f"It holds {counted(ignored.count, 'other file')}, such as {some(names)}." if names else "It holds no files."
    return (
        f"{root} holds no images: looked in it and in all its folders for files that are not hidden and end in .jpg, "
        f".png or another image extension. {seen} To open a list or a container, give the path of that file."
    )
