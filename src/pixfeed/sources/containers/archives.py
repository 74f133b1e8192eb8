"""Tar and zip files as a source: WebDataset samples, or class folders."""

import os
import posixpath
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats import zip as zip_format
from pixfeed.sources.containers import labelling
from pixfeed.sources.containers.base import DAMAGED, PLAIN, Container, Names, Ranges
from pixfeed.sources.containers.index_cache import Index, cached_index
from pixfeed.sources.containers.member_folders import label_folders, training_classes, wrapper
from pixfeed.sources.containers.member_index import Choice, Walk, index_members
from pixfeed.sources.labels import NO_LABEL, Labelling, given_labels, number_classes, refuse_respellings
from pixfeed.sources.names import is_split
from pixfeed.sources.storage import Files, Numbers
from pixfeed.sources.wording import counted, some

OPTIONS = ("root", "classes", "labels", "image")


class Archives(Container):
    def __init__(self, files: Files, indexes: list[Index], root: str) -> None:
        super().__init__(files, Ranges.join([Ranges.of(file, index) for file, index in enumerate(indexes)]))
        self._root, self.names = root, Names(_column(indexes, "names"))
        self._inflated, self._checksums = _column(indexes, "inflated"), _column(indexes, "checksums")
        for name, (_, notes) in zip(files.names, indexes, strict=True):
            count, others = notes["ignored"]
            self.ignored = self.ignored.plus(count, (f"{name}/{root}{other}" for other in others))

    def key(self, index: int) -> str:
        """Like the path that the member would have if the archive were a folder."""
        return f"{self.files.names[self.ranges.files[index]]}/{self._root}{self.names[index]}"

    def unwrap(self, index: int, data: bytes) -> memoryview:
        return memoryview(zip_format.inflate(data, int(self._inflated[index]), int(self._checksums[index])))

    def unwrapped_lengths(self, indices: Numbers) -> NDArray[Any]:
        return self._inflated[indices]

    def has_checksum(self, index: int) -> bool:
        return bool(self._checksums[index] >= 0 and self.ranges.forms[index] == PLAIN)

    def verify(self, index: int, data: bytes) -> None:
        if self.has_checksum(index):
            zip_format.verify(data, int(self._checksums[index]))

    def keep(self, order: list[int]) -> None:
        self._set_ranges(self.ranges.taken(np.array(order, np.int64)))
        self.names = self.names.taken(order)
        self._inflated, self._checksums = self._inflated[order], self._checksums[order]


def read_archives(
    files: Files,
    walk: Walk,
    *,
    root: str | os.PathLike[str] = "",
    classes: list[str] | None = None,
    labels: Any = None,
    image: str | None = None,
) -> Archives:
    if not isinstance(image, str | None) or image == "":
        raise TypeError(f'image must be the ending of the members to take, such as "jpg" or "left.png", got {image!r}')
    folder = posixpath.normpath(f"/{os.fspath(root)}").strip("/")
    choice = Choice(
        folder and f"{folder}/",
        image and f".{image.lower().lstrip('.')}",
        labels if isinstance(labels, str) else labels is None,
    )

    def index_of(file: int) -> Index:
        build = partial(index_members, files, file, walk, choice)
        return cached_index(files, file, build, kind=(walk.__module__, choice))

    indexes = files.each(index_of, range(len(files)))
    data, notes, gaps = Archives(files, indexes, choice.root), [notes for _, notes in indexes], _column(indexes, "gaps")
    if len(data.ranges.faults) == len(gaps):
        raise DataError(_no_images(data, choice))
    if any(own["labels"] for own in notes):
        data.classes, data.labels = _member_labels(data, notes, classes)
    elif isinstance(labels, str):
        raise DataError(f"No image in {data.origin} has a label {labels!r}. Name a member's ending, or json.FIELD.")
    else:
        data.classes, data.labels = _folder_labels(data, notes, gaps, choice.root, classes, labels)
    return data


def _column(indexes: list[Index], name: str) -> NDArray[Any]:
    return np.concatenate([arrays[name] for arrays, _ in indexes])


def _no_images(data: Archives, choice: Choice) -> str:
    if data.ranges.faults:
        return f"{data.origin} holds no image that can be read. {data.key(0)} {data.ranges.faults[0]}."
    examples = [path.rpartition("/")[2] for path in data.ignored.paths[:3]]
    seen = f" It holds {counted(data.ignored.count, 'other file')}, such as {some(examples)}." if examples else ""
    ending = choice.image or ".jpg, .png or another image extension"
    return (
        f"{data.origin} holds no images{choice.root and f' in {choice.root}'}: looked for members that are not hidden "
        f"and end in {ending}.{seen}"
    )


def _member_labels(data: Archives, notes: list[dict[str, Any]], classes: list[str] | None) -> Labelling:
    if rivals := next((own["rivals"] for own in notes if own["rivals"]), None):
        raise DataError(f"{data.origin} has samples with several images ({some(rivals)}). Name an ending in image=.")
    counts = np.bincount(data.ranges.files, minlength=len(notes)).tolist()
    values = [value for own, count in zip(notes, counts, strict=True) for value in own["labels"] or [None] * count]
    shapes = np.fromiter(map(_shape, values), np.int64, len(values))
    kinds, frequencies = np.unique(shapes[shapes != _MISSING], return_counts=True)
    usual = int(kinds[frequencies.argmax()]) if len(kinds) else _NUMBER
    field = next(own["field"] for own in notes if own["labels"])
    for row in np.flatnonzero(shapes != usual).tolist():
        lacking = f"has no {field} label" + ", or its file is not valid JSON in UTF-8" * field.startswith("json.")
        why = lacking if values[row] is None else f"has the label {values[row]!r:.40}, unlike the others"
        data.ranges.faults.setdefault(row, why)
        data.ranges.forms[row] = DAMAGED
    sound = data.ranges.forms != DAMAGED
    values = [values[row] for row in np.flatnonzero(sound).tolist()]
    if usual == _NAME:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(values))}
        codes = np.full(len(sound), NO_LABEL)
        codes[sound] = [numbers[name] for name in values]
        if classes is None:
            refuse_respellings(list(numbers), lambda code: data.key(int(np.argmax(codes == code))))
        return number_classes(list(numbers), codes, classes, data.key)
    with np.errstate(over="ignore"):
        found = labelling.numeric(np.array(values, np.float64).reshape((-1, usual) if usual else -1))
    labels = labelling.blank((len(sound), *found.shape[1:]), found.dtype)
    labels[sound] = found
    return labelling.named(data, labels, [own["classes"] for own in notes], classes)


_MISSING, _NAME, _NUMBER = -2, -1, 0


def _shape(label: Any) -> int:
    """One of the three above, or the length of a vector."""
    return (
        len(label) if type(label) is list else _NAME if type(label) is str else _MISSING if label is None else _NUMBER
    )


def _folder_labels(
    data: Archives,
    notes: list[dict[str, Any]],
    gaps: NDArray[np.bool_],
    root: str,
    classes: list[str] | None,
    labels: Any,
) -> Labelling:
    """This also puts the samples in the order that a folder gives, with the gaps last."""
    names, owners = data.names.all(), data.ranges.files.tolist()
    is_grouped = any(own["is_grouped"] for own in notes)
    rows = np.flatnonzero(~gaps).tolist()
    if not is_grouped:  # A member that was appended again replaces the first.
        rows = sorted({(owners[row], names[row]): row for row in rows}.values())
    places = [(owner, name.rpartition("/")[0]) for owner, name in zip(owners, names, strict=True)]
    used = {places[row] for row in rows}
    prefixes = _wrappers(used, len(notes), classes or ())
    holders: dict[str, list[int]] = {}
    for row in rows:
        holders.setdefault(places[row][1].removeprefix(prefixes[owners[row]]), []).append(row)
    # A lone `val2017` is the archive's own name, and no class.
    is_flat = len(holders) == 1 and all(
        not name or (is_split(name) and name not in (classes or ())) for name in holders
    )
    by_folder = labels is None and not is_flat
    if by_folder or (len(notes) == 1 and not is_grouped):
        order = sorted(holders, key=lambda name: (name.partition("/")[0], name))
        rows = [row for name in order for row in sorted(holders[name], key=lambda row: names[row].rpartition("/")[2])]
    if by_folder:
        folders: dict[str, bool] = {}
        for prefix, own in zip(prefixes, notes, strict=True):
            for folder, has_files in own["folders"].items():
                if folder.startswith(prefix):
                    folders[folder[len(prefix) :]] = has_files or folders.get(folder[len(prefix) :], False)
        images = {
            folder: sorted(names[row].rpartition("/")[2] for row in members) for folder, members in holders.items()
        }
        training = training_classes(root, [folder for own in notes for folder in own["outside"]])
        classes, found = label_folders(data.origin, images, folders, training, classes)
        loose, rows = rows[: len(rows) - len(found)], rows[len(rows) - len(found) :]
        data.ignored = data.ignored.plus(len(loose), map(data.key, loose))
    else:
        classes = classes or (notes[0]["classes"] if labels is None else None)
        classes, found = given_labels(labels, classes, len(rows), lambda index: data.key(rows[index]))
    lost = np.flatnonzero(gaps).tolist()
    data.keep(rows + lost)
    return classes, np.concatenate([found, labelling.blank((len(lost), *found.shape[1:]), found.dtype)])


def _wrappers(places: set[tuple[int, str]], count: int, classes: Any) -> list[str]:
    """What to take off the folders of each archive: their common wrapper, or else its own if each has one."""
    holders: list[set[str]] = [set() for _ in range(count)]
    for file, folder in places:
        holders[file].add(folder)
    own, common = [wrapper(folders, classes) for folders in holders], wrapper(set().union(*holders), classes)
    return own if all(own) and not common else [common] * count
