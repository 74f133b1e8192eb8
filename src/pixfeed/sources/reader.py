"""What a kind of data set tells `open` about itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pixfeed.errors import DataError
from pixfeed.sources.base import Source
from pixfeed.sources.remote.files import RemoteFiles
from pixfeed.sources.remote.store import Entry
from pixfeed.sources.storage import Files, LocalFiles

HEAD_BYTES = 4096


@dataclass(frozen=True)
class Target:
    """What the caller wants opened."""

    value: Any = field(repr=False)  # as given, but a path as a `str`
    local: Path | None = None  # absolute, when `value` names a file or folder that exists
    remote: Entry | None = None  # when `value` is the URL of a file or folder that exists

    @property
    def path(self) -> Path:
        """`local`, for a reader that has recognised a file or folder."""
        if self.remote:
            raise DataError(f"{self.name} is of a kind that can be read only from a disk. Download it first.")
        if self.local is None:
            raise TypeError(f"{self.value!r:.80} is no local path")
        return self.local

    @property
    def entry(self) -> Entry:
        """`remote`, for a reader that has recognised a URL."""
        if self.remote is None:
            raise TypeError(f"{self.value!r:.80} is no URL")
        return self.remote

    @property
    def name(self) -> str:
        """The path or URL, as it may be shown. Empty for anything else."""
        return self.remote.name if self.remote else str(self.local or "")

    @property
    def files(self) -> Files:
        """The file, for a reader that has recognised one and reads it wherever it is."""
        return files_of([self])

    @property
    def is_file(self) -> bool:
        return not self.remote.is_folder if self.remote else self.local is not None and self.local.is_file()

    @cached_property
    def children(self) -> list[Entry]:
        """What is in a folder at a URL."""
        return self.entry.store.children(self.entry)

    @property
    def is_folder(self) -> bool:
        return self.local is not None and self.local.is_dir()

    @cached_property
    def head(self) -> bytes:
        """The first bytes of a file. Empty for anything else."""
        if (entry := self.remote) and not entry.is_folder:
            if entry.size is None:
                return entry.store.read_whole(entry, HEAD_BYTES)[:HEAD_BYTES]
            return entry.store.read(entry, 0, HEAD_BYTES)
        if self.local is None or not self.local.is_file():
            return b""
        with self.local.open("rb") as file:
            return file.read(HEAD_BYTES)


def files_of(targets: Sequence[Target]) -> Files:
    """Files that are all on disk or all at URLs."""
    if targets[0].remote:
        return RemoteFiles([target.entry for target in targets])
    return LocalFiles([target.path for target in targets])


@dataclass(frozen=True, slots=True)
class Reader:
    what: str  # reads like "a folder of images"
    recognises: Callable[[Target], bool]
    read: Callable[..., Source]  # takes the target, and those of the `options` that the caller gave
    options: tuple[str, ...] = ()
    read_files: Callable[..., Source] | None = None  # takes the `Files` of several such targets, to make one source
    is_listed: bool = True  # as something that was looked for; one that only refuses is not
