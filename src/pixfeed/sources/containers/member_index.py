"""Sorts the members of a tar or zip file into images, their labels and the rest."""

import json
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from pixfeed.errors import DecodeError
from pixfeed.formats.members import FILE, FOLDER, LINK, NOT_DEFLATED, OTHER, Member
from pixfeed.formats.zip import inflate
from pixfeed.sources.base import Ignored
from pixfeed.sources.containers import labelling
from pixfeed.sources.containers.base import DAMAGED, PLAIN, WRAPPED
from pixfeed.sources.containers.index_cache import Index
from pixfeed.sources.names import has_image_extension, is_clutter
from pixfeed.sources.storage import Files

Walk = Callable[[BinaryIO, int], Iterator[Member]]
_MAX_LABEL_BYTES = 1 << 20
_MAX_LINKS = 8  # in a row


@dataclass(frozen=True, slots=True)
class Choice:
    """What the caller wants of an archive."""

    root: str  # a folder in it with a closing slash, or ""
    image: str | None  # the ending of the members that are samples
    label: str | bool  # "cls", "json.label" or the like; True for either of these, False for none

    @property
    def fields(self) -> list[tuple[str, str]]:
        """The endings of the members that may hold a label, each with the field in its JSON, if any."""
        if isinstance(self.label, bool):
            return [(".cls", ""), (".json", "label")] if self.label else []
        ending, mark, field = f".{self.label.lstrip('.')}".partition(".json.")
        return [(ending + mark[:-1], field)]


def index_members(files: Files, file: int, walk: Walk, choice: Choice) -> Index:
    with files.open(file) as stream:
        found = _Found(stream, choice, files.names[file])
        for member in walk(stream, files.sizes[file]):
            found.add(member)
        return found.index()


class _Found:
    def __init__(self, stream: BinaryIO, choice: Choice, origin: str) -> None:
        self.stream, self.choice, self.origin, self.fields = stream, choice, origin, choice.fields
        self.samples: list[Member] = []  # images and gaps
        self.others: list[str] = []
        self.by_name: dict[str, Member] = {}  # for links
        self.labels = [defaultdict[str, list[Any]](list) for _ in self.fields]  # by the name before the ending
        self.folders: dict[str, bool] = {}  # and whether each holds files
        self.outside: set[str] = set()  # the folders beside `root` that hold images
        self.classes: list[str] | None = []
        self._is_hidden: dict[str, bool] = {}

    def add(self, member: Member) -> None:
        name = _normal(member.name)
        if member.kind == FILE or member.kind == LINK:
            self.by_name[name] = member
        if member.is_gap:
            self.classes = self.classes or None
            self.samples.append(member._replace(name=name.removeprefix(self.choice.root)))
            return
        folder, _, base = (f"{name}/" if member.kind == FOLDER else name).rpartition("/")
        if folder not in self._is_hidden:
            self._is_hidden[folder] = any(is_clutter(part) for part in folder.split("/") if part != "..")
        is_hidden = self._is_hidden[folder] or is_clutter(base)
        if name == labelling.TAR_MEMBER and member.kind == FILE and member.inflated_length == NOT_DEFLATED:
            self.stream.seek(member.offset)
            data = self.stream.read(min(member.length, labelling.MAX_BYTES))
            self.classes = labelling.read_classes(data, f"{self.origin}, {name}")["classes"]
        elif not name.startswith(self.choice.root):
            if not is_hidden and (member.kind == FOLDER or has_image_extension(name)):
                self.outside.add(folder)
        else:
            name, folder = name[len(self.choice.root) :], folder[len(self.choice.root) :]
            if not is_hidden:
                self.folders[folder] = self.folders.get(folder, False) or member.kind != FOLDER
            if member.kind != FOLDER:
                self._add_file(name, member, is_usable=not is_hidden and member.kind != OTHER)

    def _add_file(self, name: str, member: Member, is_usable: bool) -> None:
        lower, wanted = name.lower(), self.choice.image
        if is_usable and (lower.endswith(wanted) if wanted else has_image_extension(name)):
            self.samples.append(member if name == member.name else member._replace(name=name))
            return
        for (ending, field), labels in zip(self.fields, self.labels, strict=True):
            if is_usable and lower.endswith(ending.lower()):
                label = self._read_label(self._followed(member), field)
                if label is not None:
                    labels[name[: -len(ending)]].append(label)
                    return
        self.others.append(name)

    def _followed(self, member: Member) -> Member:
        target = member
        for _ in range(_MAX_LINKS):
            if target.kind != LINK:
                return target if target is member else target._replace(name=member.name)
            target = self.by_name.get(_normal(target.target), target)
        return member._replace(fault=f"is a link to {_normal(member.target)!r}, which is not in the archive")

    def _read_label(self, member: Member, field: str) -> Any:
        """A number, a name or a list of numbers; an error if it cannot be read; None if JSON has no such field."""
        try:
            if member.fault:
                raise DecodeError(member.fault)
            if max(member.length, member.inflated_length) > _MAX_LABEL_BYTES:
                return None if field else DecodeError(f"has a label, {member.name}, of over 1 MiB")
            self.stream.seek(member.offset)
            data = self.stream.read(member.length)
            if member.inflated_length != NOT_DEFLATED:
                data = bytes(inflate(data, member.inflated_length, member.checksum))
            return int(data) if data.isdigit() and len(data) < 19 and not field else _parsed(data, field)
        except (DecodeError, ValueError, RecursionError, OverflowError) as error:
            if field and self.choice.label is True:  # Nothing says that this JSON was meant as a label.
                return None
            return DecodeError(f"has a label that cannot be read: {member.name} ({error})")

    def _match_labels(self) -> tuple[list[Any], int]:
        """Each sample's label, and the field that they come from; -1 if no sample has any."""
        for number, labels in enumerate(self.labels):
            if not labels:
                continue
            matched, seen, used = [], Counter[str](), set()
            for member in self.samples:
                stem = member.name.rpartition(".")[0]
                stem = stem if stem in labels else _webdataset_key(member.name)
                own = labels.get(stem, ())  # A key may come round again, with another label.
                matched.append(own[seen[member.name]] if seen[member.name] < len(own) else None)
                seen[member.name] += 1
                used.add(stem)
            if used.isdisjoint(labels):
                continue
            if not self.fields[number][1] and self.classes is not None:
                for stem in sorted(labels.keys() - used):
                    self.samples.append(Member(stem, FILE, 0, 0, fault="has a label and no image"))
                    matched.append(None)
            for stem in used.intersection(labels):
                del labels[stem]
            return matched, number
        return [], -1

    def index(self) -> Index:
        labels, field = self._match_labels()
        self.others += [
            stem + ending for (ending, _), left in zip(self.fields, self.labels, strict=True) for stem in left
        ]
        samples = [self._followed(member) for member in self.samples]
        faults = {row: member.fault for row, member in enumerate(samples) if member.fault}
        for row, label in enumerate(labels):
            if isinstance(label, DecodeError):
                faults.setdefault(row, str(label))
                labels[row] = None
        columns = np.array([(m.offset, m.length, m.inflated_length, m.checksum, m.is_gap) for m in samples], np.int64)
        offsets, lengths, inflated, checksums, gaps = columns.reshape(-1, 5).T.copy()
        forms = np.where(inflated == NOT_DEFLATED, PLAIN, WRAPPED).astype(np.uint8)
        forms[list(faults)] = DAMAGED
        names = "".join(f"{member.name}\0" for member in samples).encode(errors="surrogateescape")
        keys = [_webdataset_key(member.name) for member in samples if not member.is_gap]
        arrays: dict[str, Any] = {
            "offsets": offsets,
            "lengths": lengths,
            "forms": forms,
            "names": np.frombuffer(names, np.uint8),
        }
        arrays |= {"inflated": inflated.astype(np.int32), "checksums": checksums, "gaps": gaps.astype(bool)}
        return arrays, {
            "faults": list(faults.items()),
            "labels": labels,
            "field": "".join(f"{part}." for part in self.fields[field] if part).strip(".") if labels else "",
            "classes": self.classes,
            "folders": self.folders,
            "outside": sorted(self.outside),
            "ignored": [len(self.others), self.others[: Ignored.KEPT]],
            "is_grouped": bool(labels) or not set(keys).isdisjoint(map(_webdataset_key, self.others)),
            "rivals": _rivals(samples) if labels else [],
        }


def _normal(name: str) -> str:
    if name.startswith((".", "/")) or name.endswith("/") or "/." in name or "//" in name:
        name = posixpath.normpath(name).lstrip("/")
    return "" if name == "." else name


def _webdataset_key(name: str) -> str:
    """Everything before the first dot of the file's own name."""
    dot = name.find(".", name.rfind("/") + 1)
    return name if dot < 0 else name[:dot]


def _rivals(samples: list[Member]) -> list[str]:
    """Two images that belong to one WebDataset sample, such as `1.jpg` and `1.mask.png`."""
    first: dict[str, str] = {}
    for member in samples:
        other = first.setdefault(_webdataset_key(member.name), member.name)
        if other != member.name and not member.fault and not (_is_numbered(other) and _is_numbered(member.name)):
            return [other, member.name]
    return []


def _is_numbered(name: str) -> bool:
    """Whether it is like `cat.17.jpg`, where the dot divides no key from a field."""
    return name[len(_webdataset_key(name)) + 1 :][:1].isdigit()


def _parsed(data: bytes, field: str) -> Any:
    text = data.decode("utf-8-sig").strip()
    if field:
        value = json.loads(text)
        for step in field.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        if value is None or (isinstance(value, str) and value):
            return value
    else:
        try:
            value = json.loads(text if text.startswith("[") else repr(float(text)).replace("nan", "NaN"))
        except ValueError:
            if text.isprintable() and text[:1] not in "[{":
                return text
            raise ValueError(f"{text!r:.40} is no number, list of numbers or name") from None
    numbers = value if isinstance(value, list) else [value]
    if not numbers or not all(isinstance(number, int | float) for number in numbers):
        raise ValueError(f"{value!r:.40} is no number, list of numbers or name")
    return [*map(float, value)] if isinstance(value, list) else float(value)
