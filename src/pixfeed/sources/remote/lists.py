"""Lists that lie at a URL, or name images that do."""

import io
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.base import Source
from pixfeed.sources.labels import Labelling, given_labels
from pixfeed.sources.names import has_image_extension
from pixfeed.sources.paths import PathTable
from pixfeed.sources.remote.files import RemoteFiles
from pixfeed.sources.remote.objects import Objects, Places
from pixfeed.sources.remote.store import Entry, Store, concurrently
from pixfeed.sources.remote.urls import WEB, is_url, public, scheme_of
from pixfeed.sources.wording import some

LARGEST_LIST = 2 << 30


class ListAtUrl:
    """As much of a `Path` as the reader of lists uses."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.stem, self.suffix = posixpath.splitext(entry.base)

    def __str__(self) -> str:
        return self.entry.name

    @cached_property
    def _content(self) -> bytes:
        entry = self.entry
        if (entry.size or 0) <= LARGEST_LIST:
            data = RemoteFiles([entry]).read(0, 0, entry.size) if entry.size else entry.store.read_whole(entry, 1 << 32)
            if len(data) <= LARGEST_LIST:
                return data
        raise DataError(f"{self} is above the limit of {LARGEST_LIST >> 30} GiB for a list. Download it first.")

    def open(self, **options: Any) -> TextIO:
        return io.TextIOWrapper(io.BytesIO(self._content), **options)

    @property
    def parent(self) -> ListAtUrl:
        return ListAtUrl(self.entry.parent)

    def iterdir(self) -> Iterator[ListAtUrl]:
        return map(ListAtUrl, [] if self.entry.store.scheme in WEB else self.entry.store.children(self.entry))

    def with_stem(self, stem: str) -> ListAtUrl:
        return ListAtUrl(self.entry.parent.below(stem + self.suffix))


def places_of(first: str, root: Any, listing: Entry | None, options: Mapping[str, Any] | None) -> Places | None:
    """Where a list's images are, or None if they are on disk. `first` is the first that it names."""
    options = listing.store.options if listing else options
    if is_url(root):
        same = listing is None or scheme_of(root) == listing.store.scheme
        return Places(root, options if same else None, Store(root, options if same else None).entry(root))
    if listing and root is None:
        return Places(listing.name, options, listing.parent)
    if is_url(first):
        if root is not None:
            raise TypeError("root= does not apply to a list of URLs.")
        return Places(first, options)
    if options and not listing:
        raise TypeError("storage_options= does not apply: neither the list nor its images are at a URL.")
    return None


class RemoteImages:
    """Gathers a list's paths and URLs, and gives ids the extensions of their objects."""

    def __init__(self, places: Places, ids: bool, report: Callable[[int, str], None]) -> None:
        self._places, self._ids, self._report = places, ids, report
        self._text = io.BytesIO()
        self._files: dict[str, dict[str, list[str]]] = {}  # by folder and id

    def add(self, names: str, lines: NDArray[np.int64]) -> None:
        paths = [self._path(name, line) for name, line in zip(names.split("\0"), lines.tolist(), strict=True)]
        self._text.write(os.fsencode("\0".join([*paths, ""])))

    def _path(self, name: str, line: int) -> str:
        name = name.strip("\"'") if name[:1] == name[-1:] else name
        if is_url(name):
            if not self._places.allows(name):
                self._report(line, f"a list cannot name {public(name)!r:.200}. Give its folder as root=.")
            return name
        name, root = name.replace("\\", "/"), self._places.root
        if root is None:
            self._report(line, f"{name!r:.200} is no URL, but the first image's is.")
        elif has_image_extension(name):
            pass
        elif not self._ids or root.store.scheme in WEB:
            self._report(line, f"{name!r:.200} is not the path of an image.")
        else:
            folder, stem = posixpath.split(name)
            found = self._listed(folder, root).get(stem, [f"{stem}.jpg"])  # A missing image is the loader's to report.
            if len(found) > 1:
                self._report(line, f"{name!r} may be any of {some(found)}.")
            return posixpath.join(folder, found[0])
        return name

    def _listed(self, folder: str, root: Entry) -> dict[str, list[str]]:
        if folder not in self._files:
            files = self._files[folder] = {}
            for entry in root.store.children(self._places.entry(folder) if folder else root):
                if has_image_extension(entry.base):
                    files.setdefault(posixpath.splitext(entry.base)[0], []).append(entry.base)
        return self._files[folder]

    def table(self) -> PathTable:
        return PathTable.from_text("", self._text.getvalue())

    def source(self, labelling: Labelling, origin: str) -> Source:
        places, paths = self._places, self.table()
        spread = np.unique(np.linspace(0, len(paths) - 1, 8).astype(np.int64)).tolist()
        probes = [places.entry(paths[index]) for index in spread if places.root and not is_url(paths[index])]
        # One missing image is the loader's to report or skip. When a spread of them is missing, the root is wrong.
        if probes and not any(concurrently(lambda entry: entry.store.look(entry), probes)):
            raise DataError(
                f"{origin}: found neither {probes[0].name} nor the next images. "
                "Pass the URL or the folder in which the paths start as root=."
            )
        return Objects(places, paths, labelling, origin)


def read_urls(places: Places, names: list[str], classes: list[str] | None, labels: Any) -> Source:
    """A Python list of URLs, or of paths below one."""

    def refuse(position: int, fault: str) -> None:
        raise DataError(f"Entry {position} of the list: {fault}")

    images = RemoteImages(places, False, refuse)
    images.add("\0".join(names), np.arange(len(names)))
    return images.source(given_labels(labels, classes, len(names), lambda i: places.name(names[i])), "a list of URLs")


def read_entries(entries: list[Entry], origin: str, classes: list[str] | None, labels: Any) -> Source:
    """Images in one store, whose sizes and versions are known."""
    labelling = given_labels(labels, classes, len(entries), lambda index: entries[index].name)
    if entries[0].store.scheme in WEB:
        url, options = entries[0].path, entries[0].store.options
        return Objects(Places(url, options), PathTable.from_names("", [e.path for e in entries]), labelling, origin)
    root = entries[0].parent
    while not all(entry.name.startswith(f"{root.name}/") for entry in entries):
        root = root.parent
    paths = PathTable.from_names("", [entry.name[len(root.name) + 1 :] for entry in entries])
    listed = np.array([(entry.size or 0, entry.version) for entry in entries], np.int64)
    return Objects(Places(root.name, None, root), paths, labelling, origin, listed)
