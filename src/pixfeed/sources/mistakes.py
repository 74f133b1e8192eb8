"""What people give `open` in place of a data set, with what to give instead."""

import io
import os
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from pixfeed.errors import DataError
from pixfeed.sources.base import Sample
from pixfeed.sources.names import has_image_extension
from pixfeed.sources.reader import Target

_NAMES_LOOKED_AT = 1000
_AS_CSV = "Save it as CSV in UTF-8, and open that"
_OTHER_FILES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), f"is a spreadsheet. {_AS_CSV}"),
    **dict.fromkeys((".jsonl", ".ndjson"), f"is a table in JSON. {_AS_CSV}"),
    ".prototxt": "is a Caffe network. Open the source that it names, or pass it to pixfeed.compat.caffe.from_prototxt",
    ".binaryproto": "is a mean file. Read it with pf.load_stats",
}


def refuse_other_objects(value: Any) -> None:
    """Call this before iterating over `value`, which would run a loader's epoch or read a file."""
    name = type(value).__name__
    if hasattr(value, "dataset") and hasattr(value, "batch_size") and not hasattr(value, "__getitem__"):
        raise TypeError(f"data must be a source, got a {name}, which gives batches. Pass loader.dataset.")
    if hasattr(type(value), "columns") and hasattr(value, "__array__"):
        raise TypeError(f"Cannot open a {name} whole. Pass its columns: pf.open(table['path'], labels=table['label']).")
    if isinstance(value, io.IOBase):
        raise TypeError("Cannot open a file that is open already. Pass its path.")
    if _is_pillow_image(value):
        raise TypeError("Cannot open a Pillow image. Pass its path, or run a recipe on it: recipe(image).")


def refuse_other_items(items: list[Any]) -> None:
    """A list holds paths of images or whole data sets."""
    if not items or isinstance(first := items[0], str):
        return
    shape: tuple[int, ...] = getattr(first, "shape", ())
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4)):
        what, remedy = "single images", "If they have one size, pass np.stack(images). Else pass the paths of files"
    elif _is_pillow_image(first):
        what, remedy = "Pillow images", "Pass their paths, or np.stack(images) if they have one size"
    elif isinstance(first, bytes | bytearray):
        what, remedy = "bytes", "Pass paths as str, or a PyTorch Dataset that returns the images' bytes"
    elif isinstance(first, Sample):
        what, remedy = "samples", "Index their source with a list: data[[0, 5, 7]]"
    elif isinstance(first, tuple | list) and list(map(_names_image, first[:3])) == [True, False]:
        what, remedy = "paths with their labels", "Pass them apart: pf.open(paths, labels=labels)"
    elif len(items) == 2 and len(shape) > 2 and getattr(items[1], "shape", None) == shape[:1]:
        what, remedy = "images and their labels", "Pass them apart: pf.open(images, labels=labels)"
    else:
        return
    raise TypeError(f"Cannot open a list of {what}. {remedy}.")


def refuse_other_files(target: Target) -> None:
    if not target.is_file:
        return
    suffix = target.path.suffix.lower()
    if suffix == ".idx" and (records := target.path.with_suffix(".rec")).is_file():
        raise DataError(f"{target.path} is only an index. Open {records}, which uses it.")
    if suffix == ".data" and b"classes" in target.head and b"=" in target.head:
        raise DataError(
            f'{target.path} holds Darknet\'s settings. Open its folder, or the list that it names with format="yolo".'
        )
    if suffix in _OTHER_FILES:
        raise DataError(f"{target.path} {_OTHER_FILES[suffix]}.")


def similar_name(path: Path) -> str:
    """A sentence with a space before it, if `path` seems to hold a slip of the pen. Else nothing."""
    with suppress(OSError, ValueError, StopIteration):
        missing = next(part for part in (path, *path.parents) if part.parent.is_dir())
        with os.scandir(missing.parent) as entries:
            names = [entry.name for entry in islice(entries, _NAMES_LOOKED_AT)]
        for name in get_close_matches(missing.name[:255], names, cutoff=0.75):
            if (meant := missing.with_name(name) / path.relative_to(missing)).exists():
                return f" Did you mean {meant}?"
    return ""


def _is_pillow_image(value: Any) -> bool:
    return hasattr(value, "getbands")


def _names_image(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and has_image_extension(os.fsdecode(value))
