"""COCO JSON as a source."""

import mmap
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.leases import lease
from pixfeed.sources.annotations import UNDECLARED, Annotations, starts_of
from pixfeed.sources.detection import common
from pixfeed.sources.detection.common import Leftovers, Wishes
from pixfeed.sources.files import Files
from pixfeed.sources.layout import inherit_classes
from pixfeed.sources.paths import PathTable
from pixfeed.sources.splitting import choose_split

_LISTS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_OWN_KEYS = re.compile(rb'"(file_name|image_id|supercategory)"\s*:')  # Other JSON has lists of images too.
_HEAD_BYTES = 1 << 16
_FILES_LOOKED_AT = 64  # More than these are no annotation files, but one for each image.


def is_file(path: Path, head: bytes) -> bool:
    return path.suffix.lower() == ".json" and not head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")


def is_folder(folder: Path, names: list[str]) -> bool:
    return bool(_files(folder, names))


def _files(folder: Path, names: list[str]) -> dict[str, Path]:
    """The files with boxes, by their stems. COCO's own keypoints and stuff have boxes too, and give way."""
    paths = [folder / name for name in names if name.lower().endswith(".json")]
    for inner in common.subfolders(folder, ["annotations"]):
        paths += [inner / name for name in common.entries(inner) if name.lower().endswith(".json")]
    # Where the layout is COCO's own, a damaged file is to be reported and not passed over.
    if own := {path.stem: path for path in paths if path.match("annotations/instances_*")}:
        return own
    for chosen in ([path for path in paths if path.name.startswith("instances")], paths):
        if found := {path.stem: path for path in chosen[:_FILES_LOOKED_AT] if _has_boxes(path)}:
            return found
    return {path.stem: path for path in paths[:_FILES_LOOKED_AT] if _is_cut_short(path)}


def _is_cut_short(path: Path) -> bool:
    """What a failed export leaves must not turn the set into plain images."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        is_beside_photos = common.subfolder(path.parent, common.PHOTO_FOLDERS) is not None
        return is_beside_photos or "annotations" in f"{path.parent.name}/{path.name}".lower()
    from pixfeed.formats.coco import is_damaged

    return bool(_LISTS.search(head) and _OWN_KEYS.search(head)) and is_damaged(path)


def _has_boxes(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK) or not path.stat().st_size:
        return False
    with path.open("rb") as file, lease(file.fileno()), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        head = data[:_HEAD_BYTES]
        # Without its zeros UTF-16 matches too, and is then refused instead of passed over.
        is_boxed = b"\0" in head or (data.find(b'"bbox"') >= 0 and data.find(b'"image_id"') >= 0)
        return bool(_LISTS.search(head.replace(b"\0", b""))) and is_boxed


def read(path: Path, wishes: Wishes) -> Files:
    from pixfeed.formats.coco import read_instances

    if path.is_dir():
        files = _files(path, common.entries(path))
        path = files[choose_split(files, wishes.split, path)]
    elif wishes.split:
        choose_split([path.stem], wishes.split, path)
    instances = read_instances(path)
    images, objects, categories = instances.images, instances.annotations, instances.categories
    if not images:
        raise DataError(f"{path} lists no images.")

    ids, owner_ids = common.id_array([image.id for image in images]), common.id_array([o.image_id for o in objects])
    if ids.dtype != owner_ids.dtype:  # Some tools quote only one of the two.
        ids, owner_ids = ids.astype("T"), owner_ids.astype("T")
    order, category_ids = _sorted(ids, f"{path}, images"), _column(categories, "id", np.int64)
    category_order = _sorted(category_ids, f"{path}, categories")
    ids, category_ids = ids[order], category_ids[category_order]
    names = _names(categories)

    owners, has_image = _look_up(ids, owner_ids)
    if objects and not has_image.any():
        raise DataError(f"{path}, annotations[0]: no image has the id {objects[0].image_id!r:.40}. Correct the ids.")
    own_categories = _column(objects, "category_id", np.int64)
    labels, is_known = _look_up(category_ids, own_categories)
    if len(strays := np.flatnonzero(has_image & ~is_known)):
        raise DataError(
            f"{path}, annotations[{strays[0]}]: no category has the id {own_categories[strays[0]]}. "
            "Add it to the categories, or correct the id."
        )
    rows = np.flatnonzero(has_image)
    rows = rows[np.argsort(owners[rows], kind="stable")]
    declared = np.array([(image.height or 0, image.width or 0) for image in images], np.int64)[order]
    declared[(declared == 0).any(axis=1)] = UNDECLARED
    starts = starts_of(np.bincount(owners[rows], minlength=len(ids)))
    extras = {"category_ids": own_categories[rows], "crowd": _column(objects, "iscrowd", bool)[rows]}
    boxes = Annotations(starts, labels[rows], _corners(objects)[rows], declared, ids, extras, (str(path),))
    common.refuse_fractions(boxes, path)
    classes = wishes.classes or inherit_classes(names, _training_classes(path), path)
    boxes, classes = common.numbered(boxes, names, classes, lambda box: f"{path}, annotations[{rows[box]}]")

    files_named = [images[row].file_name.replace("\\", "/") for row in order.tolist()]
    if flawed := [row for row, name in zip(order, files_named, strict=True) if not name or "\0" in name]:
        raise DataError(f"{path}, images[{flawed[0]}]: file_name is no path. Correct it.")
    paths = PathTable.from_names(common.find_photos(path, files_named, wishes.root), files_named)
    orphans = [(f"{path}, annotations[{row}]", common.NO_PHOTO) for row in np.flatnonzero(~has_image).tolist()]
    return common.detection_set(paths, boxes, classes, str(path), Leftovers([], orphans))


def _names(categories: Sequence[Any]) -> list[str]:
    rising = sorted(categories, key=attrgetter("id"))
    return common.distinct([str(one.name).strip() for one in rising], [one.id for one in rising])


def _training_classes(path: Path) -> list[str]:
    """Converters list only the categories that a split has, or number them as they come."""
    from pixfeed.formats.coco import read_categories

    if training := common.training_twin(path):
        with suppress(DataError, OSError):  # It is reported when that split is opened.
            return _names(read_categories(training))
    return []


def _column(items: Sequence[Any], name: str, dtype: Any) -> NDArray[Any]:
    get: Callable[[Any], Any] = attrgetter(name)
    return np.fromiter(map(get, items), dtype, len(items))


def _corners(objects: Sequence[Any]) -> NDArray[np.float32]:
    values = chain.from_iterable(map(attrgetter("bbox"), objects))
    corners = np.fromiter(values, np.float64, 4 * len(objects)).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return corners.astype(np.float32)


def _sorted(ids: NDArray[Any], place: str) -> NDArray[np.int64]:
    order = np.argsort(ids, kind="stable")
    if len(repeats := np.flatnonzero(ids[order[1:]] == ids[order[:-1]])):
        first, second = order[repeats[0] : repeats[0] + 2]
        raise DataError(f"{place}[{second}]: entry {first} has the id {ids[first]!s:.40} too. Give each its own.")
    return order


def _look_up(known: NDArray[Any], wanted: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Where each of `wanted` is among the sorted `known`, and whether it is."""
    if known.dtype.kind == "i" and len(known):
        places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        return places, known[places] == wanted
    numbers = {id: place for place, id in enumerate(known.tolist())}
    places = np.array([numbers.get(id, -1) for id in wanted.tolist()], np.int64)
    return places, places >= 0
