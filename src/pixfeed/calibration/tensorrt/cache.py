"""A calibration table with a fingerprint of what made it, so that a stale one is never handed out."""

import hashlib
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.atomic import write_atomically
from pixfeed.calibration.onnx.model import external_files
from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath, read_file, write_file
from pixfeed.formats.tensorrt_table import Table

FORMAT, VERSION, SUFFIX = "pixfeed table fingerprint", 1, ".fingerprint.json"

Batches = Callable[[], Iterable[NDArray[Any]]]
"""Each call starts again from the first batch."""
Weights = FilePath | Sequence[FilePath]

_log = logging.getLogger("pixfeed")


class TableCache:
    """The fingerprint hashes the model's files and the batches' values. So it covers the images and the recipe alike,
    and still holds when the files are copied.
    """

    def __init__(self, path: FilePath, batches: Batches, model: Weights | None) -> None:
        self.path = Path(path).expanduser().absolute()
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"Cannot keep a table at {path}: there is no folder {self.path.parent}.")
        self._beside = self.path.with_name(self.path.name + SUFFIX)
        self._batches, self._weights = batches, None if model is None else _hash_weights(model)
        self._foreign: bytes | None = None

    @cached_property
    def inputs(self) -> dict[str, str | None]:
        """It decodes every image."""
        digest = hashlib.sha256()
        for images in self._batches():
            digest.update(f"{images.dtype.str}{images.shape}".encode())
            digest.update(np.ascontiguousarray(images).data)
        return {"weights": self._weights, "batches": digest.hexdigest()}

    def read(self) -> bytes | None:
        """The table, unless there is none or it is stale."""
        if not self.path.exists() or not (table := read_file(self.path)):
            return None
        noted = self._noted()
        if not _is_of(noted, table):  # A checkout on Windows may only have changed its line ends.
            table = Table.from_bytes(table, self.path).to_bytes()
        if not _is_of(noted, table):
            if table != self._foreign:
                warnings.warn(
                    f"{self.path} has no fingerprint of its own, so it is used without knowing whether it fits "
                    "these weights, images and recipe. Delete it to calibrate again.",
                    stacklevel=4,
                )
            self._foreign = table
            return table
        if noted.get("weights") != self._weights:
            _log.info("%s is not reused: it was made from other weights.", self.path)
        elif noted.get("batches") != self.inputs["batches"]:
            _log.info("%s is not reused: it was made from other images or another recipe.", self.path)
        else:
            return table
        return None

    def write(self, table: bytes) -> None:
        if table == self._foreign:  # Handed back as it was read, so still of unknown origin.
            return
        if self._foreign is not None and self.path.exists():  # TensorRT refused it, but it may be the only copy.
            old = read_file(self.path)
            write_file(self.path.with_name(f"{self.path.name}.{hashlib.sha256(old).hexdigest()[:8]}.old"), old)
        noted = {"format": FORMAT, "version": VERSION, "table": hashlib.sha256(table).hexdigest(), **self.inputs}
        # The table lands first. In the other order, a crash in between would leave a stale table unmarked.
        with write_atomically(self._beside) as file:
            file.write(f"{json.dumps(noted, indent=2)}\n".encode())
            write_file(self.path, table)
        self._foreign = None

    def _noted(self) -> dict[str, Any]:
        if not self._beside.exists():
            return {}
        try:
            noted = json.loads(read_file(self._beside))
        except ValueError, RecursionError:
            noted = None
        if not isinstance(noted, dict) or noted.get("format") != FORMAT or "table" not in noted:
            raise DataError(f"{self._beside} is damaged. Delete it and {self.path.name}, and calibrate again.")
        if noted.get("version") != VERSION:
            raise DataError(f"{self._beside} is not of version {VERSION}, which this pixfeed reads. Upgrade pixfeed.")
        return noted


def _is_of(noted: dict[str, Any], table: bytes) -> bool:
    return noted.get("table") == hashlib.sha256(table).hexdigest()


def _hash_weights(model: Weights) -> str:
    named = [model] if isinstance(model, str | os.PathLike) else model
    if not isinstance(named, list | tuple) or not named or not all(isinstance(n, str | os.PathLike) for n in named):
        raise TypeError(f"model must be the path of the weights, or a list of paths, got {type(model).__name__}")
    digest = hashlib.sha256()
    for name in named:
        path = Path(name).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"model must name the files that hold the weights, and {path} is no file")
        for part in (path, *(external_files(path) if path.suffix.lower() == ".onnx" else ())):
            with part.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
