"""YOLO as a source: a text file of labels for each photo, found as Ultralytics finds it."""

import codecs
import os
import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.errors import DataError
from pixfeed.formats.spelling import folded, why_missing
from pixfeed.formats.text_files import MAX_LIST_BYTES, read_lines
from pixfeed.formats.yolo import read_labels, read_names
from pixfeed.sources.annotations import FRACTIONS, Annotations, starts_of
from pixfeed.sources.detection import common
from pixfeed.sources.detection.common import PHOTO_FOLDERS, Leftovers, Wishes
from pixfeed.sources.files import Files
from pixfeed.sources.folders import walk
from pixfeed.sources.layout import inherit_classes
from pixfeed.sources.names import has_image_extension, is_split
from pixfeed.sources.paths import PathTable, absolute
from pixfeed.sources.splitting import choose_split

if TYPE_CHECKING:
    from pixfeed.formats.yolo_config import Config

_LABEL_FOLDERS = ("labels", "yolo")
_NO_LABELS = ("classes.txt", "readme.txt")
_LINE_START = rb"(^|[\r\n])[\x80-\xff]{0,3}[ \t]*"
_ROW = re.compile(_LINE_START + rb"\d+(\.0*)?([ \t]+-?[\d.][\d.,e+-]*){4}")
_MISSPELT_ROW = re.compile(_LINE_START + rb"[\w-]+([ \t,;]+[01]?\.\d+){4}")  # with commas, or a name for its class
_CONFIG_KEYS = re.compile(rb"(^|[\r\n])[\x80-\xff]{0,3}[\"']?(names|nc)[\"']? *:", re.IGNORECASE)
_HEAD_BYTES = 256


def is_file(path: Path, head: bytes) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_folder(folder: Path, names: list[str]) -> bool:
    """Text files beside photos may be captions, so some are looked into."""
    if _holds_labels(folder, names, 0):
        return True
    if common.subfolder(folder, PHOTO_FOLDERS):
        places = [common.subfolder(folder, [name]) for name in (*_LABEL_FOLDERS, *PHOTO_FOLDERS)]
    else:
        places = [common.subfolder(folder, ["obj_train_data"]), _mirror(folder, ("images",), ("labels",))]
    if any(_holds_labels(place, common.entries(place), 1) for place in places if place):
        return True
    with suppress(DataError):
        # A classification set may have a YAML file with names too, but no labels.
        if (file := _config_file(folder, names)) and (config := _config(file)).splits:
            photos = (_resolve(file, config, entry, None) for items in config.splits.values() for _, entry in items)
            return any(path.is_file() or _mirror(path, PHOTO_FOLDERS, _LABEL_FOLDERS) for path in photos if path)
    return False


def _holds_labels(folder: Path, names: list[str], depth: int) -> bool:
    for name in [name for name in names if name.endswith(".txt")][:64]:
        with suppress(DataError):
            # Also under a header or misspelt, which is then refused instead of passed over.
            head = common.glimpse(folder / name, 4 * _HEAD_BYTES)[:_HEAD_BYTES]
            if (_ROW.search(head) or _MISSPELT_ROW.search(head)) and _is_placed_like_labels(folder, name, names):
                return True
            if _ROW.match(head) and not any(os.path.isdir(folder / other) for other in names if "." not in other):
                return True
    inner = [folder / name for name in names if "." not in name][:16] if depth else []
    return any(_holds_labels(place, common.entries(place), depth - 1) for place in inner)


def _is_placed_like_labels(folder: Path, name: str, names: list[str]) -> bool:
    """A table of scores beside the class folders is not."""
    has_photo = any(other.startswith(name[:-3]) and has_image_extension(other) for other in names)
    return has_photo or any(part.lower() in _LABEL_FOLDERS for part in folder.parts[-2:])


def _mirror(folder: Path, olds: tuple[str, ...], news: tuple[str, ...]) -> Path | None:
    """`labels/train` for `images/train`, if it exists: the last folder with one of the old names takes a new one."""
    turn = next((above for above in (folder, *folder.parents) if above.name.lower() in olds), None)
    for name in news if turn else ():
        if turn and (other := common.subfolder(turn.parent, [name])) and (other / folder.relative_to(turn)).is_dir():
            return other / folder.relative_to(turn)
    return None


def _config(path: Path) -> Config:
    from pixfeed.formats.yolo_config import read_config

    return read_config(path)


def _config_file(folder: Path, names: list[str]) -> Path | None:
    files = [folder / name for name in names if name.lower().endswith((".yaml", ".yml"))]
    files = [f for f in files if os.path.isfile(f) and _CONFIG_KEYS.search(common.glimpse(f))]
    if len(files) > 1 and len(files := [file for file in files if file.stem == "data"] or files) > 1:
        raise DataError(f"{folder} holds both {files[0].name} and {files[1].name}. Open the one that you mean.")
    return files[0] if files else None


def _resolve(file: Path, config: Config, entry: str, root: Path | None) -> Path | None:
    """`path:` may start in a folder of Ultralytics' settings, or be another machine's, so it is only tried."""
    own, entry = file.parent, entry.replace("\\", "/")
    start = config.path.replace("\\", "/")
    tried = [place / start for place in (own, own.parent / "datasets", own / "datasets")] if start else []
    bases = [root] if root else [*tried, own]
    # Roboflow writes `../train/images` for a folder beside the file.
    paths = (base / name for base in bases for name in (entry, entry.removeprefix("../")))
    return next((absolute(path) for path in paths if os.path.exists(os.path.expanduser(path))), None)


def read(path: Path, wishes: Wishes) -> Files:
    file = _config_file(path, common.entries(path)) if path.is_dir() else path if is_file(path, b"") else None
    config = _config(file) if file else None
    if file and config and (config.splits or file == path):
        if not config.splits:
            raise DataError(f"{file} has neither train: nor val:, so it describes no YOLO data set.")
        split = choose_split(config.splits, wishes.split, file)
        places = []
        for line, entry in config.splits[split]:
            if (place := _resolve(file, config, entry, wishes.root)) is None:
                raise DataError(
                    f"{file}, line {line}: there is no {entry!r:.200} in {wishes.root or file.parent / config.path}. "
                    "Nothing is downloaded. Correct the path, or pass the data set's folder as root=."
                    + why_missing((wishes.root or file.parent / config.path) / entry)
                )
            places.append(place)
        folder = path if path.is_dir() else path.parent
        names = config.names or _description(folder, places[0] if places else path, wishes)[0]
        return _read(places, _label_folder, names, config.keypoint_values, wishes, f"{file} ({split})", wishes.root)
    if not path.is_dir():  # a list of photos
        if wishes.split:
            choose_split([path.stem], wishes.split, path)
        described = _description(path.parent, path.parent, wishes)
        return _read([path], _label_folder, *described, wishes, str(path), wishes.root)
    photos, labels = _folders(path, wishes)

    def label_folder(folder: Path) -> Path:
        return labels / folder.relative_to(photos)

    names, keypoint_values = _description(path, labels, wishes)
    if names and wishes.classes is None and (training := common.training_twin(labels)):
        known: list[str] = []
        with suppress(DataError):  # It is reported when that split is opened.
            known = _description(training, training, wishes)[0]
        own = common.distinct(names, range(len(names)))
        wishes = replace(wishes, classes=inherit_classes(own, common.distinct(known, range(len(known))), labels))
    return _read([photos], label_folder, names, keypoint_values, wishes, str(photos), None)


def _label_folder(photos: Path) -> Path:
    return _mirror(photos, PHOTO_FOLDERS, _LABEL_FOLDERS) or photos


def _folders(folder: Path, wishes: Wishes) -> tuple[Path, Path]:
    """Those of the photos and of the labels."""
    photos = common.subfolder(folder, (*PHOTO_FOLDERS, "obj_train_data")) or folder
    labels = common.subfolder(folder, _LABEL_FOLDERS) or _label_folder(photos)
    if wishes.root:
        photos = common.subfolder(wishes.root, PHOTO_FOLDERS) or wishes.root
    elif photos == labels and not any(map(has_image_extension, common.entries(photos))):
        photos = _mirror(labels, _LABEL_FOLDERS, PHOTO_FOLDERS) or photos
    splits = [name for name in common.entries(photos) if "." not in name and is_split(name)]
    if not splits and not wishes.split:
        return photos, labels
    split = choose_split(splits, wishes.split, folder)
    return photos / split, labels / split


def _description(folder: Path, labels: Path, wishes: Wishes) -> tuple[list[str], int]:
    """The class names and the number of keypoint values, from the nearest file that gives them."""
    places = [labels, folder]
    empty: list[Path] = []
    for place in (labels, *labels.parents[:3]):  # Only as far up as the folders are parts of a data set.
        if not (is_split(place.name) or place.name.lower() in (*_LABEL_FOLDERS, *PHOTO_FOLDERS)):
            break
        places.append(place.parent)
    for place in dict.fromkeys(places):
        names = common.entries(place)
        if (file := _config_file(place, names)) and (config := _config(file)).names:
            return config.names, config.keypoint_values
        listed = [name for name in names if name.lower() == "classes.txt" or name.lower().endswith(".names")]
        if listed and (found := read_names(place / listed[0])):
            return found, 0
        yamls = [place / name for name in names if is_file(place / name, b"") and os.path.isfile(place / name)]
        empty += [place / name for name in listed[:1]] + [path for path in yamls if _is_blank(path)]
    if empty and wishes.classes is None:  # What a failed export leaves must not turn the names into numbers.
        raise DataError(f"{empty[0]} is empty, so the classes have no names. Write it again, or pass classes=.")
    return [], 0


def _is_blank(path: Path) -> bool:
    return not common.glimpse(path).removeprefix(codecs.BOM_UTF8).strip()


def _photos(place: Path, root: Path | None) -> list[str]:
    if place.is_dir():
        return [os.path.join(place, found.folder, name) for found in walk(place) for name in found.images]
    lines = read_lines(place, MAX_LIST_BYTES)
    for number, line in lines:
        if not has_image_extension(line):
            raise DataError(f"{place}, line {number}: {line!r:.200} is not the path of an image. Correct the line.")
    names = [line.replace("\\", "/").removeprefix("./") for _, line in lines]
    start = common.find_photos(place, names, root) if names else place
    return [os.path.join(start, name) for name in names]


def _read(
    places: list[Path],
    label_folder: Callable[[Path], Path],
    names: list[str],
    keypoint_values: int,
    wishes: Wishes,
    origin: str,
    root: Path | None,
) -> Files:
    @cache
    def label_files(folder: str) -> dict[str, str]:
        place = label_folder(Path(folder))
        return {name[:-4]: f"{place}{os.sep}{name}" for name in common.entries(place) if name[-4:].lower() == ".txt"}

    @cache
    def respelled(folder: str) -> dict[str, str]:
        """The label files that no photo has by its exact name. On Windows and macOS they would be found."""
        taken = {os.path.splitext(name)[0] for name in common.entries(Path(folder)) if has_image_extension(name)}
        return {folded(stem): file for stem, file in label_files(folder).items() if stem not in taken}

    all_photos = sorted(chain.from_iterable(_photos(place, root) for place in places))
    if not all_photos:
        raise DataError(f"{origin} holds no photos. Pass their folder as root=.")
    left, photos, stems, used = Leftovers(), [], [], set()
    counts, values = array("q"), array("f")
    for photo in all_photos:
        folder, name = os.path.split(photo)
        stem = name.rpartition(".")[0]
        used.add(file := label_files(folder).get(stem) or respelled(folder).get(folded(stem)))
        try:
            rows, repeats = read_labels(file, len(names or wishes.classes or ()), keypoint_values) if file else ([], [])
        except DataError as error:
            left.malformed(error, wishes)
            continue
        if repeats:
            left.faults += [(f"{file}, line {line}", "duplicate") for line in repeats]
        photos.append(photo)
        stems.append(stem)
        counts.append(len(rows))
        values.extend(chain.from_iterable(rows))
    if used == {None}:
        raise DataError(
            f"None of the photos of {origin} has labels: looked for {Path(all_photos[0]).stem}.txt and its like in "
            f"{label_folder(Path(all_photos[0]).parent)}. For the photos alone, open their folder with labels=False."
        )
    if all(place.is_dir() for place in places):  # A list leaves photos out on purpose.
        for folder in dict.fromkeys(map(os.path.dirname, all_photos)):
            for file in label_files(folder).values():
                if file not in used and os.path.basename(file).lower() not in _NO_LABELS:
                    left.orphan(file)

    table = np.array(values, np.float32).reshape(-1, 5)
    labels, declared = table[:, 0].astype(np.int64), np.full((len(photos), 2), FRACTIONS, np.int64)
    # Ultralytics gives COCO's evaluation a number where the name is one.
    are_numbers = all(stem.isdecimal() and len(stem) < 19 for stem in stems)
    ids = common.id_array(list(map(int, stems)) if are_numbers else stems)
    boxes = Annotations(starts_of(counts), labels, table[:, 1:].copy(), declared, ids, {"category_ids": labels})
    names = common.distinct(names, range(len(names)))
    boxes, classes = common.numbered(boxes, names, wishes.classes, lambda box: photos[boxes.owners[box]])
    start = os.path.join(os.path.commonpath([os.path.dirname(photo) for photo in (all_photos[0], all_photos[-1])]), "")
    paths = PathTable.from_names(start, [photo.removeprefix(start) for photo in photos])
    return common.detection_set(paths, boxes, classes, origin, left)
