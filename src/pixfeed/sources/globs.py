"""Patterns such as `photos/**/*.jpg`."""

import glob
import os
from pathlib import Path

from pixfeed.sources.folders import walk
from pixfeed.sources.names import is_clutter
from pixfeed.sources.reader import Target


def is_pattern(target: Target) -> bool:
    return target.local is None and isinstance(target.value, str) and glob.has_magic(target.value)


def expand(pattern: Path) -> list[str]:
    """The sorted matches of an absolute pattern.

    Unlike `glob`, it does not go round a loop of links, skips clutter, and takes `photos [old]` as written.
    """
    matches = [pattern.anchor]
    parts = pattern.parts[1:]
    for part in (*parts, "*") if parts[-1] == "**" else parts:
        matches = [match for folder in matches if os.path.isdir(folder) for match in _step(folder, part)]
    return sorted(set(matches))


def _step(folder: str, part: str) -> list[str]:
    if part == "**":
        return [os.path.join(folder, listing.folder) for listing in walk(folder)]
    prefix = os.path.join(folder, "")
    if os.path.lexists(prefix + part):
        return [prefix + part]
    return [prefix + name for name in glob.glob(part, root_dir=folder) if not is_clutter(name)]
