"""Names that macOS or Windows take for the same, and Linux does not."""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

_DRIVE = re.compile(r"(?:^|/)[A-Za-z]:[/\\]")
_BACKSLASH = re.compile(r"[\\\a-\r]")  # or the control character that it has made of the next letter


def composed(name: str) -> str:
    """With each accent as part of its letter. macOS stores them apart."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    return composed(name).casefold()


def why_missing(path: str | os.PathLike[str]) -> str:
    """A sentence with a space before it, if the spelling of `path` is why there is no such file. Else nothing."""
    if os.path.exists(name := os.fspath(path)):
        return ""
    if os.name != "nt" and _DRIVE.search(name):
        return " That is a path on a Windows drive: write the paths without it."
    if os.name != "nt" and _BACKSLASH.search(name):
        return " Write paths with forward slashes."
    found = Path()
    with suppress(OSError, ValueError, StopIteration):
        for part in Path(name).parts:
            is_there = os.path.exists(found / part)
            found /= part if is_there else next(n for n in sorted(os.listdir(found)) if folded(n) == folded(part))
        if found.exists():
            is_accents = composed(str(found)) == composed(str(Path(name)))
            difference = "how its accents are stored (Unicode's NFC and NFD)" if is_accents else "letter case"
            return f" There is {found}, which differs in {difference}: spell both alike."
    return ""
