"""Which files of a folder are Parquet files."""

import os

from pixfeed.sources.names import is_clutter
from pixfeed.sources.reader import Target
from pixfeed.sources.remote.files import RemoteFiles
from pixfeed.sources.storage import Files, LocalFiles

_EXTENSIONS = (".parquet", ".parq", ".pq")


def has_extension(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS)


def split_of(name: str) -> str:
    """`train` for `train-00000-of-00002.parquet`."""
    return name.partition("-")[0].partition(".")[0]


def files_in(folder: Target, split: str | None = None) -> Files:
    """The Parquet files directly in a folder, or those of one split, by name."""

    def is_part(name: str) -> bool:
        return has_extension(name) and not is_clutter(name) and split in (None, split_of(name))

    if folder.remote:
        return RemoteFiles([entry for entry in folder.children if not entry.is_folder and is_part(entry.base)])
    return LocalFiles([folder.path / name for name in sorted(filter(is_part, os.listdir(folder.path)))])
