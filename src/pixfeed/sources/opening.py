"""`open`, and its table of the kinds of data set."""

import glob
import os
from collections.abc import Iterable, Mapping, Set
from itertools import islice
from typing import Any

import numpy as np

from pixfeed.errors import DataError
from pixfeed.formats.spelling import why_missing
from pixfeed.sources import arrays, datasets, files, folders, globs, lists, mask_matching, mistakes, windows
from pixfeed.sources.base import Ignored, Source
from pixfeed.sources.containers import local as containers
from pixfeed.sources.detection import opening as detection
from pixfeed.sources.joined import Joined
from pixfeed.sources.labels import checked_classes
from pixfeed.sources.names import has_image_extension
from pixfeed.sources.parquet import opening as parquet
from pixfeed.sources.paths import absolute
from pixfeed.sources.reader import Reader, Target, checked_options
from pixfeed.sources.remote.opening import names_data_set, open_urls
from pixfeed.sources.remote.urls import is_url, local_path, public

_LABELLING = ("classes", "labels")
_ERRORS = (DataError, FileNotFoundError, OSError, TypeError, ValueError)

# The first reader that recognises a target reads it. So a kind of folder goes above the plain folder,
# and a kind of text file above the list file.
READERS = (
    Reader("an array", arrays.is_array, arrays.read_array, _LABELLING),
    *containers.READERS,
    Reader("a Parquet file", parquet.is_parquet, parquet.read_parquet, parquet.OPTIONS),
    Reader("a folder of Parquet files", parquet.is_folder, parquet.read_folder, parquet.OPTIONS, is_listed=False),
    Reader("a list of paths", files.is_path_list, files.read_path_list, ("root", *_LABELLING, "storage_options")),
    Reader("a .npy file", arrays.is_npy, arrays.read_npy, _LABELLING),
    Reader("an image", files.is_image, files.read_image, _LABELLING),
    windows.READER,
    detection.READER,
    Reader("a folder of images", folders.is_folder, folders.read_folder, (*_LABELLING, "split")),
    Reader("a list or table of images in UTF-8", lists.is_list, lists.read_list, lists.OPTIONS),
)


def open(
    path: Any,
    *,
    root: str | os.PathLike[str] | None = None,
    classes: Iterable[str] | Mapping[str, int] | None = None,
    labels: Any = None,
    **options: Any,
) -> Source:
    """Open a data set. Its kind is found from its content.

    Args:
        path: A folder, a list file, an image, a glob, a list of image paths, or an (N, H, W, C) array or its `.npy`
            file. A list of data sets, opened or not, is joined by class name. A path may be a URL such as
            `s3://bucket/train`, with fsspec's settings for it in `storage_options=`.
        root: The folder in which a list's relative paths start.
        classes: The class names in the order of their numbers. A sample of any other class is an error.
        labels: A number, name or vector for each sample, or a function from a sample's key to one. For a table,
            the name of a column or a list of them. `False` for no labels.
        options: What only some kinds of data set take. One that does not apply is an error. Any takes `masks=`
            for segmentation: a folder, a glob or paths, matched by name; a function of an image's path; or arrays.
    """
    options |= {"root": root, "classes": None if classes is None else checked_classes(classes) or None}
    options |= {"labels": labels}
    try:
        return _open(path, {name: value for name, value in options.items() if value is not None})
    except _ERRORS as error:
        if (message := public(str(error))) == str(error):
            raise
        kind = next(kind for kind in _ERRORS if isinstance(error, kind))
    raise kind(message)  # It quoted a URL's secret, which a chained traceback would still show.


def _open(value: Any, options: dict[str, Any]) -> Source:
    if options.keys() & mask_matching.OPTIONS:
        return mask_matching.open_with_masks(_open, value, options)
    if isinstance(value, Source):
        return _join([value], options) if options else value
    if datasets.is_dataset(value):
        return datasets.read_dataset(value, **checked_options(options, datasets.OPTIONS, "", "a PyTorch data set"))
    target = _target(value)
    if is_url(target.value):
        return open_urls([target.value], options)
    are_shards = isinstance(target.value, list) and (containers.is_shard_list(target) or parquet.is_parquet(target))
    if isinstance(target.value, list) and not are_shards and _holds_data_sets(target.value):
        return _join(target.value, options)
    mistakes.refuse_other_files(target)
    if reader := _reader(target):
        if "format" in options and target.local and reader.read in (folders.read_folder, lists.read_list):
            reader = detection.READER
        return reader.read(target, **checked_options(options, reader.options, target.name, reader.what))
    if target.local is None and isinstance(target.value, str) and (names := globs.expand_braces(target.value)):
        if missing := [name for name in names if not os.path.exists(absolute(name)) and not glob.has_magic(name)]:
            raise FileNotFoundError(f"There is no file or folder {absolute(missing[0])}, which {value} stands for")
        source = _open(names, options)
        source.origin = str(absolute(target.value))
        return source
    if globs.is_pattern(target):
        return _open_matches(target.value, options)
    *kinds, last = (reader.what for reader in READERS if reader.is_listed)
    looked_for = f"{', '.join(kinds)} or {last}"
    if target.is_file and not target.head:
        raise DataError(f"{target.local} is empty. Write or copy it again.")
    if target.local:
        raise DataError(f"{target.local} is no data set. Looked for {looked_for}.")
    if isinstance(target.value, str):
        why = why_missing(absolute(target.value)) or mistakes.similar_name(absolute(target.value))
        raise FileNotFoundError(f"There is no file or folder {absolute(target.value)}{why and '.'}{why}")
    raise TypeError(f"Cannot open {value!r:.80}. Pass {looked_for}.")


def _target(value: Any) -> Target:
    if isinstance(value, str | os.PathLike):
        name = local_path(os.fsdecode(value))
        if is_url(name):
            return Target(name)
        if not name:
            raise ValueError('The path is empty. For the working folder, pass ".".')
        return Target(name, local if os.path.exists(local := absolute(name)) else None)
    mistakes.refuse_other_objects(value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.ndim != 1 or array.dtype.kind not in "OUT":
            return Target(array)
        value = array.tolist()
    if isinstance(value, Set):
        raise TypeError("A set has no fixed order, so samples would change places between runs. Pass sorted(paths).")
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray | Mapping):
        items = [os.fsdecode(item) if isinstance(item, os.PathLike) else item for item in value]
        mistakes.refuse_other_items(items)
        return Target(items)
    return Target(value)


def _reader(target: Target) -> Reader | None:
    return next((reader for reader in READERS if reader.recognises(target)), None)


def _holds_data_sets(items: list[Any]) -> bool:
    """Whether a list is to be joined, and not a list of images. Only a few of its files are looked at."""
    if not all(isinstance(item, str) for item in items):
        return True
    for item in islice((item for item in items if not has_image_extension(item)), 32):
        target = _target(item)
        if is_url(target.value):
            if names_data_set(item):
                return True
        elif globs.is_pattern(target) or (_reader(target) and not files.is_image(target)):
            return True
    return False


def _join(items: list[Any], options: dict[str, Any]) -> Source:
    if all(isinstance(item, Source) for item in items) and (unknown := options.keys() - {"classes"}):
        raise TypeError(f"{min(unknown)}= does not apply to a source that is open already. Pass it when opening.")
    if all(map(is_url, items)):
        return open_urls(items, options)
    local = {name: value for name, value in options.items() if name != "storage_options" or not any(map(is_url, items))}
    parts = [item if isinstance(item, Source) else _open(item, options if is_url(item) else local) for item in items]
    join = windows.Windows.join if any(isinstance(part, windows.Windows) for part in parts) else Joined
    return join(parts, options.get("classes"))


def _open_matches(pattern: str, options: dict[str, Any]) -> Source:
    """The images that match, or else the data sets that do, joined."""
    matches = globs.expand(absolute(pattern))
    if not matches:
        raise FileNotFoundError(f"Nothing matches {absolute(pattern)}")
    images = [path for path in matches if has_image_extension(path) and not os.path.isdir(path)]
    if images and "root" in options:
        raise TypeError("root= does not apply to a pattern of images. Put the folder in the pattern.")
    source = _open(images or matches, options)
    source.origin = str(absolute(pattern))
    if images:
        others = sorted(path for path in set(matches).difference(images) if not os.path.isdir(path))
        source.ignored = Ignored().plus(len(others), others)
    return source
