"""What a kind of data set tells `open` about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pixfeed.sources.base import Source

HEAD_BYTES = 4096


@dataclass(frozen=True)
class Target:
    """What the caller wants opened."""

    value: Any  # as given, but a path as a `str`
    local: Path | None = None  # absolute, when `value` names a file or folder that exists

    @property
    def path(self) -> Path:
        """`local`, for a reader that has recognised a file or folder."""
        if self.local is None:
            raise TypeError(f"{self.value!r:.80} is no local path")
        return self.local

    @property
    def is_folder(self) -> bool:
        return self.local is not None and self.local.is_dir()

    @cached_property
    def head(self) -> bytes:
        """The first bytes of a file. Empty for anything else."""
        if self.local is None or not self.local.is_file():
            return b""
        with self.local.open("rb") as file:
            return file.read(HEAD_BYTES)


@dataclass(frozen=True, slots=True)
class Reader:
    what: str  # reads like "a folder of images"
    recognises: Callable[[Target], bool]
    read: Callable[..., Source]  # takes the target, and those of the `options` that the caller gave
    options: tuple[str, ...] = ()
