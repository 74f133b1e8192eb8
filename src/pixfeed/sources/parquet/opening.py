"""Telling Parquet data sets from others, without loading pyarrow."""

import os
from collections.abc import Iterator
from typing import Any

from pixfeed.errors import DataError
from pixfeed.extras import require
from pixfeed.sources.base import Source
from pixfeed.sources.names import has_image_extension, is_clutter, is_split, split_kinds
from pixfeed.sources.parquet.listing import files_in, has_extension, split_of
from pixfeed.sources.paths import absolute
from pixfeed.sources.reader import Target
from pixfeed.sources.splitting import checked_split, choose_split
from pixfeed.sources.storage import Files, LocalFiles
from pixfeed.sources.wording import some

OPTIONS = ("classes", "labels", "image_column", "root", "split")

_DATA_FOLDER = "data"  # where a repository on Hugging Face's Hub keeps its files


def is_parquet(target: Target) -> bool:
    if isinstance(target.value, list):
        names = target.value
        return bool(names) and all(isinstance(n, str) and has_extension(n) and absolute(n).is_file() for n in names)
    if target.head.startswith(b"PAR1") and b"\0" in target.head:
        return True
    return target.is_file and has_extension(target.name)  # A damaged file gets this reader's message.


def read_parquet(target: Target, **options: Any) -> Source:
    names = target.value if isinstance(target.value, list) else [target.path]
    return read_files(LocalFiles([absolute(name) for name in names]), **options)


def read_files(files: Files, **options: Any) -> Source:
    require("pyarrow", extra="parquet", purpose="Reading Parquet")
    from pixfeed.sources.parquet.reading import read

    return read(files, **options)


def is_folder(target: Target) -> bool:
    return _holder(target) is not None


def read_folder(target: Target, **options: Any) -> Source:
    folder = _holder(target) or target
    files = files_in(folder)
    names = [os.path.basename(name) for name in files.names]
    splits = set(map(split_of, names))
    has_several = len({frozenset(split_kinds(name)) for name in names}) > 1
    if has_several and options.get("split") is not None and len(splits) > 1:
        checked_split(split := options.pop("split"))
        files = files_in(folder, None if split == "all" else choose_split(splits, split, folder.name))
    elif has_several:
        example = min(splits, key=lambda split: (not is_split(split), "tra" not in split_kinds(split), split))
        raise DataError(
            f"{folder.name} holds several splits ({some(sorted(splits))}). "
            f"Open the one that you mean by a pattern, such as {folder.name}/{example}*"
        )
    source = read_files(files, **options)
    source.origin = folder.name
    return source


def _holder(target: Target) -> Target | None:
    """The folder, or its `data` folder, if it has Parquet files and nothing that may be or hold images."""
    if not (target.is_folder or (target.remote and target.remote.is_folder)):
        return None
    has_parts = has_data = False
    for name, is_inner_folder in _entries(target):
        if is_clutter(name):
            continue
        if (is_inner_folder and name != _DATA_FOLDER) or has_image_extension(name):
            return None
        has_parts, has_data = has_parts or has_extension(name), has_data or is_inner_folder
    if not has_data:
        return target if has_parts else None
    if target.remote:
        return _holder(Target(None, remote=next(entry for entry in target.children if entry.base == _DATA_FOLDER)))
    return _holder(Target(None, target.path / _DATA_FOLDER))


def _entries(folder: Target) -> Iterator[tuple[str, bool]]:
    if folder.remote:
        yield from ((entry.base, entry.is_folder) for entry in folder.children)
        return
    with os.scandir(folder.path) as entries:
        yield from ((entry.name, os.path.isdir(entry)) for entry in entries)
