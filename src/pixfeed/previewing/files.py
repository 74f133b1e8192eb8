"""Where a sheet may be written: never over a user's image, nor where it would become a sample."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

from PIL import Image
from PIL.PngImagePlugin import PngInfo

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
MARK, MARK_WITHIN = "pixfeed preview", 128  # Both formats put a comment among their first bytes.


def write_sheet(sheet: Image.Image, file: BinaryIO, format: str) -> None:
    if format == "JPEG":
        sheet.save(file, format, comment=MARK, quality=92, subsampling=0)
    else:
        text = PngInfo()
        text.add_text("Software", MARK)
        sheet.save(file, format, pnginfo=text, compress_level=3)


def checked_format(path: str | os.PathLike[str], origins: Iterable[str], overwrite: bool) -> str:
    """The format that `path` asks for, if a sheet of data from `origins` may go there."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in FORMATS:
        raise ValueError(f"Cannot write {path}: the name of a preview must end in .png or .jpg.")
    if target.is_file() and target.stat().st_size:
        with target.open("rb") as file:
            if MARK.encode() not in file.read(MARK_WITHIN):
                raise FileExistsError(f"{path} exists and is no preview, so it is never replaced. Choose another name.")
    if target.is_file() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True to replace it.")
    refuse_among_samples(target, origins)
    return FORMATS[target.suffix.lower()]


def refuse_among_samples(path: Path, origins: Iterable[str]) -> None:
    if would_be_a_sample(path.expanduser(), origins):
        raise ValueError(f"{path} lies among the data, where it would become a sample. Write it somewhere else.")


def would_be_a_sample(path: Path, origins: Iterable[str]) -> bool:
    """Whether one of these folders holds `path`, or one of these patterns matches it."""
    places = Path(os.path.abspath(path)), path.resolve()
    for origin in (Path(origin).expanduser() for origin in origins if origin):
        if os.path.isdir(origin):
            if any(place.is_relative_to(folder) for place in places for folder in (origin, origin.resolve())):
                return True
        elif _matches(places[0], os.path.abspath(origin)):
            return True
    return False


def _matches(path: Path, pattern: str) -> bool:
    if "**" in pattern:
        return fnmatchcase(str(path), pattern.replace("**/", "*"))
    return any(place.match(pattern) for place in (path, *path.parents))
