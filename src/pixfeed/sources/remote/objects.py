"""Images that are objects of their own, each fetched by one request."""

import hashlib
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import MAX_FILE_BYTES
from pixfeed.errors import DecodeError
from pixfeed.sources.base import Ignored
from pixfeed.sources.fetching import Blocks, Fetched, Items
from pixfeed.sources.labels import Labelling
from pixfeed.sources.paths import PathTable
from pixfeed.sources.remote.store import Entry, Store, concurrently
from pixfeed.sources.remote.urls import WEB, authority_of, is_url, public, scheme_of

# A list is data, so it may not choose among all of fsspec's protocols, some of which run programs.
_LISTED_SCHEMES = frozenset({*WEB, "s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf"})
_USUAL_BYTES = 256 << 10
UNKNOWN = "-"  # the state of an object that cannot be looked at


class Places:
    """Turns paths and URLs into entries. The caller's options go to one kind of store, and on the web to one host."""

    def __init__(self, home: str, options: Mapping[str, Any] | None, root: Entry | None = None) -> None:
        self.root, self._home = root, (scheme_of(home), authority_of(home))
        self._options, self._stores = Store(home, options).options, dict[tuple[str | None, str], Store]()

    def allows(self, url: str) -> bool:
        scheme = scheme_of(url)
        chained = "::" in url.partition("://")[0] or (scheme not in WEB and "::" in url)
        return not chained and (scheme in _LISTED_SCHEMES or (scheme, authority_of(url)) == self._home)

    def name(self, path: str) -> str:
        return self.entry(path).name if self.root and not is_url(path) else public(path)

    def entry(self, path: str) -> Entry:
        if self.root and not is_url(path):
            folder, relative = self.root, posixpath.normpath(path).lstrip("/")
            while relative.startswith("../"):
                folder, relative = folder.parent, relative[3:]
            return folder.below(relative)
        place = scheme, _ = scheme_of(path), authority_of(path)
        at_home = place == self._home or (scheme == self._home[0] and scheme not in WEB)
        if scheme in WEB and not at_home:
            place = scheme, ""
        if place not in self._stores:
            self._stores[place] = Store(f"{scheme}://{place[1]}/", self._options if at_home else None)
        return self._stores[place].entry(path)


class Objects(Fetched):
    """`listed` holds each object's size and version, where a listing has told them."""

    def __init__(
        self,
        places: Places,
        paths: PathTable,
        labelling: Labelling,
        origin: str,
        listed: NDArray[np.int64] | None = None,
        ignored: Ignored = Fetched.ignored,
    ) -> None:
        self._objects, self.origin, self.ignored = _Objects(places, paths, listed), origin, ignored
        self.classes, self.labels = labelling
        sizes = np.broadcast_to(np.int64(_USUAL_BYTES), len(paths)) if listed is None else listed[:, 0]
        self.fetch_in(Blocks(np.arange(len(paths) + 1), sizes, self._objects.read))

    def key(self, index: int) -> str:
        return self._objects.places.name(self._objects.paths[index])

    def blocks(self) -> None:
        return None

    @property
    def is_listed(self) -> bool:
        """Whether every object's version is known without a request."""
        return self._objects.listed is not None and bool(self._objects.listed[:, 1].all())

    def digest(self, indices: NDArray[np.int64]) -> bytes:
        return hashlib.sha256("".join(self.states(indices)).encode()).digest()

    def states(self, indices: NDArray[np.int64]) -> list[str]:
        objects = self._objects
        known = objects.listed is not None and objects.listed[indices, 1].all()
        if known:
            return list(map(objects.state, indices.tolist()))
        return concurrently(objects.state_now, indices.tolist())


class _Objects:
    def __init__(self, places: Places, paths: PathTable, listed: NDArray[np.int64] | None) -> None:
        self.places, self.paths, self.listed = places, paths, listed

    def entry(self, index: int) -> Entry:
        entry = self.places.entry(self.paths[index])
        if self.listed is None:
            return entry
        size, version = self.listed[index].tolist()
        return replace(entry, size=size, version=version)

    def state(self, index: int) -> str:
        return self.entry(index).stamp()

    def state_now(self, index: int) -> str:
        entry = self.entry(index)
        try:
            now = entry.store.look(entry)
        except OSError:  # Reading the sample will report it.
            now = None
        return now.stamp() if now else UNKNOWN

    def read(self, index: int) -> Items:
        entry = self.entry(index)
        too_large = DecodeError(f"is above the limit of {MAX_FILE_BYTES >> 30} GiB")
        if (entry.size or 0) > MAX_FILE_BYTES:
            raise too_large
        try:
            data = b"" if entry.size == 0 else entry.store.read_whole(entry, MAX_FILE_BYTES + 1)
        except FileNotFoundError:
            raise DecodeError("does not exist") from None
        except OSError as error:
            # Links on the web go dead one by one. When a store fails, skipping would lose sound samples.
            if entry.store.scheme not in WEB:
                raise
            raise DecodeError(
                "cannot be read" + str(error).removeprefix(f"Cannot read {entry.name}").rstrip(".")
            ) from None
        if len(data) > MAX_FILE_BYTES:
            raise too_large
        return [data]
