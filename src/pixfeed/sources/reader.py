"""What a kind of data set tells `open` about itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from pixfeed.sources.base import Source
from pixfeed.sources.remote.store import Entry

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


def checked_options(options: dict[str, Any], known: Sequence[str], name: str, what: str) -> dict[str, Any]:
    if unknown := [option for option in options if option not in known]:
        if unknown[0] in ("transform", "transforms"):
            raise TypeError(f"{unknown[0]}= does not apply to a source. Give the loader a pf.Recipe.")
        nearest = get_close_matches(unknown[0], [*known, "masks"], n=1, cutoff=0.7)
        takes = ", ".join(f"{option}=" for option in known) or "no options"
        guess = f". Did you mean {nearest[0]}=?" if nearest else ""
        raise TypeError(f"{unknown[0]}= does not apply to {name or 'this'}: {what} takes {takes}{guess}")
    return options


@dataclass(frozen=True, slots=True)
class Reader:
    what: str  # reads like "a folder of images"
    recognises: Callable[[Target], bool]
    read: Callable[..., Source]  # takes the target, and those of the `options` that the caller gave
    options: tuple[str, ...] = ()
    is_listed: bool = True  # as something that was looked for; one that only refuses is not
