"""`open(..., masks=)`: finds each image's mask."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.errors import DataError
from pixfeed.formats.text_files import read_bytes
from pixfeed.sources import folders, globs
from pixfeed.sources.base import Source
from pixfeed.sources.detection import common, voc
from pixfeed.sources.files import spread
from pixfeed.sources.masks import IGNORE, MAX_VALUE, Masks, array_fault
from pixfeed.sources.paths import PathTable, absolute
from pixfeed.sources.remote.urls import is_url
from pixfeed.sources.splitting import checked_split, choose_split

OPTIONS = ("masks", "ignore", "mask_dtype")
DTYPES = ("int64", "int32", "int16", "uint8")
_MASKS_LOOKED_AT = 8
_KINDS = "a folder, a glob, a list of paths, a function from an image's path to its mask's, arrays, or True for VOC"
Open = Callable[[Any, dict[str, Any]], Source]


def open_with_masks(open_images: Open, value: Any, options: dict[str, Any]) -> Source:
    if (given := options.pop("masks", None)) is None:
        raise TypeError("ignore= and mask_dtype= are for segmentation masks. Pass masks= too, or leave them out")
    is_ignore_chosen = "ignore" in options
    ignore, dtype = checked_form(options.pop("ignore", IGNORE), options.pop("mask_dtype", DTYPES[0]))
    if given is True:
        value, given = _voc(value, options.pop("split", None))
        options.setdefault("labels", False)
    source = copy.copy(open_images(value, options))
    source.masks = Masks.of(_items(source, given), ignore, dtype)
    if not is_ignore_chosen and _are_black_and_white(source.masks):
        raise DataError(
            f"The masks of {source.origin} hold only 0 and 255, and by default 255 marks padding and what is to be "
            "ignored. If it marks the objects, pass another value, as in ignore=-1. Else pass ignore=255."
        )
    return source


def _are_black_and_white(masks: Masks) -> bool:
    """Judged by a few. Most masks of classes show otherwise at the first."""
    from pixfeed.decoding.masks import decode_mask

    has_white = False
    for index in spread(len(masks.order), _MASKS_LOOKED_AT):
        with suppress(DataError):  # A bad mask is the loader's to report or skip.
            mask = item if isinstance(item := masks[index], np.ndarray) else decode_mask(read_bytes(item))[0]
            if ((mask != 0) & (mask != IGNORE)).any():
                return False
            has_white = has_white or bool(mask.any())
    return has_white


def checked_form(ignore: Any, dtype: Any) -> tuple[int, str]:
    if (name := np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype) not in DTYPES:
        raise ValueError(f"mask_dtype must be one of {', '.join(map(repr, DTYPES))}, got {dtype!r:.80}")
    least, most = max(np.iinfo(name).min, -MAX_VALUE), min(np.iinfo(name).max, MAX_VALUE)
    if isinstance(ignore, bool) or not isinstance(ignore, int | np.integer) or not least <= ignore <= most:
        raise ValueError(f"ignore must be a whole number from {least:,} to {most:,} for {name}, got {ignore!r:.80}")
    return int(ignore), name


def _voc(value: Any, split: Any) -> tuple[list[str], Path]:
    """The photos of a segmentation set, and the folder of their masks."""
    root = absolute(value) if isinstance(value, str | os.PathLike) else None
    if root is None or not (root / "SegmentationClass").is_dir():
        raise DataError(f"masks=True needs VOC's folder, with SegmentationClass in it. Else pass {_KINDS}.")
    checked_split(split)
    masks, lists = root / "SegmentationClass", root / "ImageSets" / "Segmentation"
    sets = [name[:-4] for name in common.entries(lists) if name.endswith(".txt")] if lists.is_dir() else []
    stems = {os.path.splitext(os.path.relpath(path, masks))[0]: path for path in _files_in(masks)}
    if split != "all" and (sets or split):
        stems = voc.listed_in(lists / f"{choose_split(sets, split, root)}.txt", stems, masks, ".png")
    photos = {os.path.splitext(path)[0]: path for path in _files_in(root / "JPEGImages")}
    places = (str(root / "JPEGImages" / stem) for stem in stems)
    return [photos.get(place, f"{place}.jpg") for place in places], masks


def _items(source: Source, given: Any) -> Any:
    if isinstance(given, str | os.PathLike):
        return _matched(source, _listed(os.fsdecode(given)), str(given))
    if callable(given):
        paths = [str(absolute(given(source.key(index)))) for index in range(len(source))]
        if not any(map(os.path.isfile, paths)):
            raise DataError(f"There is no file {paths[0]}, the mask of {source.key(0)}. Correct the function.")
        return PathTable.from_names("/", paths)
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype.kind not in "OUT":
        if array.ndim != 3:
            raise ValueError(f"The masks have the shape {array.shape}, and must be (N, H, W)")
        return _counted(source, array, array[:1])
    if not isinstance(given, Iterable) or isinstance(given, Mapping | bytes):
        raise TypeError(f"masks must be {_KINDS}, got {given!r:.80}")
    items = list(given)
    if all(isinstance(item, str | os.PathLike) for item in items):
        return _matched(source, [str(absolute(item)) for item in items], "the list of masks")
    arrays = list(map(np.asarray, items))
    return _counted(source, arrays, arrays)


def _counted(source: Source, masks: Any, checked: Any) -> Any:
    if len(masks) != len(source):
        raise ValueError(f"There are {len(masks):,} masks for {len(source):,} images. Give one for each")
    for number, mask in enumerate(checked):
        if fault := array_fault(mask):
            raise ValueError(f"Mask {number} {fault}")
    return masks


def _files_in(folder: Path) -> list[str]:
    return [os.path.join(folder, listing.folder, name) for listing in folders.walk(folder) for name in listing.images]


def _listed(name: str) -> list[str]:
    if is_url(name):
        raise DataError("Masks are read from local files only. Copy them to a folder.")
    if (place := absolute(name)).is_dir():
        return _files_in(place)
    if place.suffix.lower() in (".npy", ".npz"):
        raise DataError(f"Mask files must be images. For {name}, pass the arrays that np.load gives as masks=.")
    if not (matches := globs.expand(place)):
        raise FileNotFoundError(f"There are no masks at {place}")
    return matches


def _matched(source: Source, masks: list[str], origin: str) -> PathTable:
    images = list(map(source.key, range(len(source))))
    masks = sorted(set(masks).difference(images))  # They may lie beside the images.
    wanted, offered = _stems(images), _stems(masks)
    for ours, theirs in (
        (wanted, offered),
        (wanted, _unsuffixed(offered)),
        (_unsuffixed(wanted), _unsuffixed(offered)),
    ):
        if not set(ours).isdisjoint(theirs):
            wanted, offered = ours, theirs
            break
    # Where names repeat, as frames do, the folders above them decide.
    by_name: dict[str, list[str]] = {}
    for name, mask in zip(offered, masks, strict=True):
        by_name.setdefault(name, []).append(mask)
    by_place: dict[tuple[str, ...], list[str]] = {}
    for name, namesakes in by_name.items():
        for mask in namesakes if len(namesakes) > 1 else ():
            for place in _places(mask, name):
                by_place.setdefault(place, []).append(mask)
    owners: dict[str, str] = {}  # by mask
    found = []
    for image, name in zip(images, wanted, strict=True):
        if len(best := by_name.get(name, [])) > 1:
            best = next(by_place[place] for place in _places(image, name) if place in by_place)
        if not best:
            raise DataError(
                f"{image} has no mask of its name in {origin}. Open only the images that have one, "
                "or pass a function from an image's path to its mask's as masks=."
            )
        if len(best) > 1 or owners.setdefault(best[0], image) != image:
            clash = f"{best[0]} and {best[1]} both fit" if best[1:] else f"{best[0]} fits both {owners[best[0]]} and"
            raise DataError(f"{clash} {image}. Pass a function from an image's path to its mask's as masks=.")
        found.append(best[0])
    return PathTable.from_names("/", found)


def _stems(paths: list[str]) -> list[str]:
    return [os.path.basename(path).rsplit(".", 1)[0] for path in paths]


def _unsuffixed(stems: list[str]) -> list[str]:
    """Without an ending that all share, such as `_mask` or `_gtFine_labelIds`."""
    shared = stems[0] if len(set(stems)) > 1 else ""
    for stem in stems:
        while not stem.endswith(shared):
            shared = shared[1:]
    ending = re.search(r"[-_. ]\D.*", shared)
    return [stem.removesuffix(ending[0]) for stem in stems] if ending else stems


def _places(path: str, name: str) -> list[tuple[str, ...]]:
    """The name after ever fewer of the three folders above it."""
    above = path.replace(os.sep, "/").split("/")[-4:-1]
    return [(*above[first:], name) for first in range(len(above) + 1)]
