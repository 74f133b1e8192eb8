"""Finds the containers that a path, a folder or a list of paths stands for."""

import os
import re
from functools import partial
from typing import Any

from pixfeed.errors import DataError
from pixfeed.sources.base import Source
from pixfeed.sources.containers.kinds import COMPRESSED, KINDS, Kind, kind_of
from pixfeed.sources.names import has_image_extension, is_clutter
from pixfeed.sources.paths import absolute
from pixfeed.sources.reader import HEAD_BYTES, Reader, Target
from pixfeed.sources.storage import LocalFiles
from pixfeed.sources.wording import some

_EXTENSIONS = (".rec", ".tar", ".zip", ".tar.gz", ".tgz")


def shards_among(folder: str, names: list[str]) -> list[str]:
    """Those of a folder's files that make up its data set, in order. The folder holds no images and no folders."""
    if "data.mdb" in names:
        return ["data.mdb"]
    shards = sorted(name for name in names if name.lower().endswith(_EXTENSIONS) and not is_clutter(name))
    if len({re.sub(r"\d+", "", name) for name in shards}) > 1:
        raise DataError(
            f"{folder} holds containers that may be different data sets ({some(shards)}). Open the one that you mean, "
            "or several with a pattern such as train-*.tar."
        )
    return shards


def is_shard_list(target: Target) -> bool:
    return isinstance(target.value, list) and _kind(target) is not None


def _paths(target: Target) -> list[str]:
    if isinstance(target.value, list):
        if target.value and all(isinstance(item, str) and not has_image_extension(item) for item in target.value):
            return [str(absolute(item)) for item in target.value]
        return []
    if not target.is_folder:
        return [str(target.local)] if target.local else []
    names = []
    with os.scandir(target.path) as entries:
        for entry in entries:
            if not is_clutter(entry.name) and (has_image_extension(entry.name) or os.path.isdir(entry)):
                return [str(path)] if (path := target.path / "data.mdb").is_file() else []
            names.append(entry.name)
    return [str(target.path / name) for name in shards_among(str(target.path), names)]


def _kind(target: Target) -> Kind | None:
    """Kept on the target, since every reader asks."""
    if "container" not in vars(target):
        vars(target)["container"] = _common_kind(_paths(target))
    return vars(target)["container"]  # type: ignore[no-any-return]


def _common_kind(paths: list[str]) -> Kind | None:
    kind = None
    for path in paths:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
        if not head and path.endswith(_EXTENSIONS):
            continue  # An empty shard is damage, to be reported with the samples.
        own = kind_of(head, path)
        if own is None or (kind and (own is not kind or not kind.has_shards)):
            return None
        kind = own
    return kind


def _is_of(kind: Kind, target: Target) -> bool:
    return _kind(target) is kind


def _read(kind: Kind, target: Target, **options: Any) -> Source:
    source = kind.read(LocalFiles(_paths(target)), **options)
    if target.is_folder:
        source.origin = str(target.path)
    return source


READERS = tuple(
    Reader(kind.what, partial(_is_of, kind), partial(_read, kind), kind.options, is_listed=kind is not COMPRESSED)
    for kind in KINDS
)
