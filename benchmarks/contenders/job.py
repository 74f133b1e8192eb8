"""What a contender is asked to do."""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    workload: str
    files: list[str]
    variant: str
    batch: int
    threads: int
    seconds: float
    work: str  # the folder for derived data
    started: float | None  # time.monotonic() just before Python was started, if that was for this run
    cold: bool = False  # whether its files must come from the disk
    fewest_batches: int = 8  # that are timed, however slow they are
    is_screening: bool = False


def derived(work: str | Path, name: str, files: Sequence[str], write: Callable[[Path], object]) -> Path:
    """A file or folder made from `files` by `write(path)`, and kept until they change."""
    stamps = [(file, (stat := os.stat(file)).st_size, stat.st_mtime_ns) for file in files]
    path = Path(work, f"{hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]}-{name}")
    if not path.exists():
        partial = path.with_name(f"{path.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial / name)
        (partial / name).rename(path)
        partial.rmdir()
    if files:  # Like them, it is to be read from the page cache.
        for part in filter(Path.is_file, [path, *path.rglob("*")]):
            with part.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
    return path
