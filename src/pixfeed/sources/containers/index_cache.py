"""Keeps the index of a container, which takes a walk over the whole file to build."""

import hashlib
import json
import logging
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.atomic import write_atomically
from pixfeed.caching import cache_folder
from pixfeed.sources.storage import Files

VERSION = 1  # Raise it with any change to what an index holds.

Index = tuple[dict[str, NDArray[Any]], dict[str, Any]]
"""Arrays, and notes that JSON can hold."""


def cached_index(files: Files, file: int, build: Callable[[], Index], *, kind: object, also: object = None) -> Index:
    """The stored index if it is whole and was built from this very file, or else a new one.

    `kind` tells the ways to index a file apart. `also` is any other stamp that the index depends on.
    """

    def built() -> Index:
        index = build()
        files.read(file, 0, 0)  # Raises if the file changed meanwhile.
        return index

    if (folder := cache_folder("indexes")) is None:
        return built()
    name = hashlib.sha256(ascii((VERSION, files.names[file], kind)).encode()).hexdigest()[:32]
    path, stamp = folder / f"{name}.npz", ascii((name, files.stamps[file], files.sizes[file], also))
    try:
        with path.open("rb") as entry, zipfile.ZipFile(entry) as archive:
            stored_stamp, names, notes = json.loads(_read_array(archive, "notes").tobytes())
            if stored_stamp == stamp:
                return {name: _read_array(archive, name) for name in names}, notes
    except Exception:  # Missing, or damaged in any way.
        pass
    arrays, notes = built()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as stream:
            text = json.dumps([stamp, list(arrays), notes]).encode()
            members: dict[str, Any] = {"notes": np.frombuffer(text, np.uint8), **arrays}
            np.savez(stream, **members)
    except OSError as error:
        logging.getLogger("pixfeed").info("The index of %s cannot be kept: %s", files.names[file], error)
    return arrays, notes


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # The checksum is tested only at a member's end.
            raise ValueError(f"{name} is longer than its header says")
    return array
