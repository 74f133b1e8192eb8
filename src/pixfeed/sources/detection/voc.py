"""PASCAL VOC as a source: XML files in `Annotations`, or beside their photos."""

import os
import re
from array import array
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pixfeed.errors import DataError
from pixfeed.formats.spelling import folded, why_missing
from pixfeed.formats.text_files import read_lines
from pixfeed.formats.voc import Annotation, read_annotation
from pixfeed.sources.annotations import UNDECLARED, Annotations, starts_of
from pixfeed.sources.detection import common
from pixfeed.sources.detection.common import Leftovers, Wishes
from pixfeed.sources.files import Files
from pixfeed.sources.labels import refuse_respellings
from pixfeed.sources.layout import inherit_classes
from pixfeed.sources.names import has_image_extension, image_names, training_sibling
from pixfeed.sources.paths import PathTable
from pixfeed.sources.splitting import choose_split

_ANNOTATION = re.compile(rb"<annotation[\s>]", re.IGNORECASE)
_CLASS_SET = re.compile(r".+_(train|val|trainval|test)")  # such as `cat_train`, which lists every image with a mark


def is_file(path: Path, head: bytes) -> bool:
    """Whether this is an image set, such as `ImageSets/Main/val.txt`."""
    return path.suffix.lower() == ".txt" and _set_owner(path) is not None


def is_folder(folder: Path, names: list[str]) -> bool:
    return _xml_folder(folder, names) is not None


def _set_owner(path: Path) -> Path | None:
    above = (folder.parent for folder in path.parents[:2] if folder.name.lower() == "imagesets")
    return next((folder for folder in above if common.subfolder(folder, ["annotations"])), None)


def _xml_folder(folder: Path, names: list[str]) -> Path | None:
    inner = [(place, common.entries(place)) for place in common.subfolders(folder, ["annotations"])]
    for place, own in [*inner, (folder, names)]:
        for name in [name for name in own if name.lower().endswith(".xml")][:8]:
            with suppress(DataError):
                # Where the layout is VOC's own, a damaged file is to be reported and not passed over.
                if common.subfolder(folder, ["jpegimages"]) or _ANNOTATION.search(common.glimpse(place / name)):
                    return place
    return None


def read(path: Path, wishes: Wishes) -> Files:
    folder = path if path.is_dir() else _set_owner(path)
    place = folder and _xml_folder(folder, common.entries(folder))
    if folder is None or place is None:
        raise DataError(f"{path} is neither a folder with VOC's XML files nor an image set of one.")
    image_set = _image_set(path, wishes.split)
    files = _xml_files(place)
    photos = _Photos(folder, place, wishes.root)
    left, found = Leftovers(), _Found()
    chosen = listed_in(image_set, files, place, ".xml") if image_set else files
    for stem, file in chosen.items():
        try:
            annotation = read_annotation(file)
        except DataError as error:
            left.malformed(error, wishes)
            continue
        photo = photos.find(stem, annotation.filename, files)
        if photo is None and image_set is None:
            left.orphan(file)
            continue
        found.add(stem, photo or f"{stem}.jpg", annotation)  # A set's missing photo is the loader's to report or skip.
    if (
        chosen
        and not set(found.photos) & photos.names
        and (found.photos or common.NO_PHOTO in dict(left.faults).values())
    ):
        raise DataError(f"The photos of {place} are not in {photos.folder}. Pass their folder as root=.")
    if image_set is None:
        left.files += [str(photos.folder / name) for name in sorted(photos.names.difference(found.photos))]

    classes = wishes.classes
    if classes is None:  # Every split is numbered alike.
        names = found.names_in(files) | _class_names([files[stem] for stem in sorted(files.keys() - found.stems)])
        refuse_respellings(list(names), lambda code: list(names.values())[code])
        classes = inherit_classes(sorted(names), _training_classes(folder), folder)
    boxes = found.annotations(f"its XML file in {place}")
    common.refuse_fractions(boxes, place)
    boxes, classes = common.numbered(
        boxes,
        list(found.names),
        classes,
        lambda box: f"{files[found.stems[boxes.owners[box]]]}, line {found.lines[box]}",
    )
    boxes = replace(boxes, extras={"category_ids": boxes.labels, **boxes.extras})  # VOC has no ids of its own.
    paths = PathTable.from_names(photos.folder, found.photos)
    return common.detection_set(paths, boxes, classes, str(image_set or folder), left)


class _Found:
    def __init__(self) -> None:
        self.stems: list[str] = []
        self.photos: list[str] = []
        self.names: dict[str, int] = {}
        self.counts, self.sizes, self.codes, self.lines = array("q"), array("q"), array("q"), array("q")
        self.corners, self.difficult = array("f"), array("b")

    def add(self, stem: str, photo: str, annotation: Annotation) -> None:
        self.stems.append(stem)
        self.photos.append(photo)
        self.counts.append(len(annotation.objects))
        self.sizes.extend(annotation.size or (UNDECLARED, UNDECLARED))
        for item in annotation.objects:
            self.codes.append(self.names.setdefault(item.name, len(self.names)))
            self.corners.extend(item.corners)
            self.difficult.append(item.difficult)
            self.lines.append(item.line)

    def names_in(self, files: dict[str, str]) -> dict[str, str]:
        """Each class, with the first file that has it."""
        firsts = np.unique(self.codes, return_index=True)[1]
        owners = np.searchsorted(np.cumsum(self.counts), firsts, side="right")
        return {name: files[self.stems[owner]] for name, owner in zip(self.names, owners.tolist(), strict=True)}

    def annotations(self, declarer: str) -> Annotations:
        return Annotations(
            starts_of(self.counts),
            np.array(self.codes, np.int64),
            np.array(self.corners, np.float32).reshape(-1, 4),
            np.array(self.sizes, np.int64).reshape(-1, 2),
            common.id_array(self.stems),
            {"difficult": np.array(self.difficult, bool)},
            (declarer,),
        )


class _Photos:
    def __init__(self, folder: Path, xml_folder: Path, root: Path | None) -> None:
        base = root or folder
        near = [base, common.subfolder(base, common.PHOTO_FOLDERS[::-1])]
        if root is None:
            near.reverse()
            if xml_folder == folder:
                near.append(common.subfolder(folder.parent, common.PHOTO_FOLDERS[::-1]))
        listed = ((place, image_names(names)) for place in near if place and (names := common.entries(place)))
        self.folder, names = next(((place, names) for place, names in listed if names), (base, []))
        self.names = set(names)
        # Of two photos with one stem, the development kit reads the `.jpg`.
        self._by_stem = {os.path.splitext(name)[0]: name for name in sorted(names, key=lambda n: n.endswith(".jpg"))}

    def find(self, stem: str, filename: str, labelled: dict[str, str]) -> str | None:
        """By the XML file's own name. `<filename>` is often stale, so it never takes another file's photo."""
        name = filename.replace("\\", "/").rpartition("/")[2]
        named = os.path.splitext(name)[0]
        if name in self.names and named == stem:
            return name
        if photo := self._by_stem.get(stem) or (name if name in self.names and named not in labelled else None):
            return photo
        twin = self._folded_stems.get(folded(stem))  # On Windows and macOS it would be found.
        return None if twin is None or twin in labelled else self._by_stem[twin]

    @cached_property
    def _folded_stems(self) -> dict[str, str]:
        return {folded(stem): stem for stem in self._by_stem}


def _xml_files(place: Path) -> dict[str, str]:
    return {name[:-4]: os.path.join(place, name) for name in common.entries(place) if name.lower().endswith(".xml")}


def _image_set(path: Path, split: str | None) -> Path | None:
    if not path.is_dir():
        if split:
            choose_split([path.stem], split, path)
        return path
    folder = common.subfolder(path, ["imagesets"])
    folder = folder and (common.subfolder(folder, ["main"]) or folder)
    sets = {name[:-4]: folder / name for name in common.entries(folder) if name.endswith(".txt")} if folder else {}
    if split is None:
        return sets.get("train") or sets.get("trainval")
    if split == "all" and split not in sets:
        return None
    return sets.get(split) or sets[choose_split([n for n in sets if not _CLASS_SET.fullmatch(n)], split, path)]


def listed_in(image_set: Path, files: dict[str, str], place: Path, suffix: str) -> dict[str, str]:
    """An image set's `files`. A second column says whether one class is in the image, which its labels tell too."""
    chosen = {}
    for number, line in read_lines(image_set):
        stem = line if line in files else re.sub(r"\s(-1|0|1|\d\d?)$", "", line).rstrip()
        if stem not in files and has_image_extension(stem):
            stem = os.path.splitext(stem)[0]
        if stem not in files:
            raise DataError(
                f"{image_set}, line {number}: {place} has no {stem + suffix!r:.200}. "
                f"Correct the line.{why_missing(place / (stem + suffix))}"
            )
        chosen[stem] = files[stem]
    if not chosen:
        raise DataError(f"{image_set} lists no images. Write it again, or choose another with split=.")
    return chosen


def _class_names(files: list[str]) -> dict[str, str]:
    """Each with a file that has it."""
    names: dict[str, str] = {}
    for file in files:
        with suppress(DataError):  # It is reported when its own split is opened.
            names.update((item.name, file) for item in read_annotation(file).objects)
    return names


def _training_classes(folder: Path) -> list[str]:
    if not training_sibling(folder.name, ["train"]):
        return []
    sibling = training_sibling(folder.name, common.entries(folder.parent))
    place = sibling and _xml_folder(folder.parent / sibling, common.entries(folder.parent / sibling))
    return sorted(_class_names(list(_xml_files(place).values()))) if place else []
