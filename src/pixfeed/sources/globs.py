"""Patterns such as `photos/**/*.jpg`."""

import glob
import math
import os
import re
from itertools import product
from pathlib import Path

from pixfeed.sources.folders import walk
from pixfeed.sources.names import is_clutter
from pixfeed.sources.reader import Target

MAX_NAMES = 1_000_000
_BRACES = re.compile(r"\{([0-9]{1,18}\.\.[0-9]{1,18}|[^{},]*(?:,[^{},]*)+)\}")


def expand_braces(pattern: str) -> list[str]:
    """The names that `train-{000..127}.tar` or `{a,b}.rec` stands for, as in a shell. None without such braces."""
    pieces, choices = _BRACES.split(pattern), []
    for place, piece in enumerate(pieces):
        if place % 2 == 0 or "," in piece:
            choices.append(piece.split(",") if place % 2 else [piece])
            continue
        ends = piece.split("..")
        width = max(map(len, ends)) if any(end[0] == "0" and len(end) > 1 for end in ends) else 0
        first, last = map(int, ends)
        step = 1 if first <= last else -1
        choices.append([f"{n:0{width}}" for n in range(first, last + step, step)[: MAX_NAMES + 1]])
    if math.prod(map(len, choices)) > MAX_NAMES:
        raise ValueError(f"{pattern} stands for more than {MAX_NAMES:,} names. Check the numbers in its braces.")
    return ["".join(parts) for parts in product(*choices)] if len(pieces) > 1 else []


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
