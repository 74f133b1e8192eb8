"""Keeps fitted statistics under a key of everything that they depend on."""

import logging
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pixfeed.caching import cache_folder
from pixfeed.errors import DataError
from pixfeed.stats.archive import Archive, read_archive, write_archive
from pixfeed.stats.files import FORMATS
from pixfeed.stats.values import Stats

# A name that ends like this was meant as a file, and should not become a folder.
FILE_SUFFIXES = {".json", ".yaml", ".txt", ".pkl", ".pt", ".pth"}.union(*(f.extensions for f in FORMATS.values()))
_log = logging.getLogger(__name__)


def checked_place(cache: bool | str | os.PathLike[str] | None) -> Path | None:
    """The folder or `.npz` file that the argument `cache` names."""
    if cache is None or isinstance(cache, bool):
        return cache_folder("stats") if cache else None
    if not isinstance(cache, str | os.PathLike) or not os.fspath(cache):
        raise TypeError(f"cache must be True, False, a folder or a .npz file, got {cache!r:.80}")
    place = Path(cache).expanduser()
    if _is_one_file(place):
        if _is_the_users(place):
            raise FileExistsError(f"{place} is no cache of fit_stats, which would overwrite it. Choose another name.")
    elif os.path.isfile(place) or (not os.path.isdir(place) and place.suffix.lower() in FILE_SUFFIXES):
        raise ValueError(f"cache must be a folder or a .npz file, got {place}. For a mean file, use Stats.save")
    return place


def _is_one_file(place: Path) -> bool:
    return place.suffix.lower() == ".npz" and not os.path.isdir(place)


def _is_the_users(file: Path) -> bool:
    """Whether the file is whole and no cache wrote it."""
    with suppress(DataError, OSError):
        return read_archive(file).key is None
    with suppress(zipfile.BadZipFile, OSError, ValueError, RuntimeError), zipfile.ZipFile(file) as archive:
        return "stats.json" not in archive.namelist() and archive.testzip() is None
    return False


class Entry:
    """A cache never stops a job: what cannot be read is a miss, and what cannot be written is a warning."""

    def __init__(self, place: Path, key: str) -> None:
        self.path, self._key = place if _is_one_file(place) else place / f"{key}.npz", key

    def read(self) -> Archive | None:
        with suppress(DataError, OSError):
            if (archive := read_archive(self.path)).key == self._key:
                return archive
        return None

    def write(self, stats: Stats, skipped: Sequence[int]) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_archive(self.path, stats, key=self._key, skipped=skipped)
        except (OSError, ValueError) as error:
            _log.warning("The statistics were not cached in %s: %s", self.path.parent, error)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait until no other process computes this entry. The system frees the lock of one that is killed."""
        from filelock import FileLock

        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(self.path.with_name(f".{self.path.name}.lock")))
            yield
