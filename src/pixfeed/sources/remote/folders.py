"""Folders and patterns in a store, under the same rules as on disk."""

import fnmatch
import glob
from collections.abc import Iterator
from typing import Any

import numpy as np

from pixfeed.sources.base import Source
from pixfeed.sources.folders import Listing, label_tree
from pixfeed.sources.names import image_names, is_clutter, is_image_path, training_sibling
from pixfeed.sources.paths import PathTable
from pixfeed.sources.reader import Target
from pixfeed.sources.remote.objects import Objects, Places
from pixfeed.sources.remote.store import Entry, concurrently

_FOLDERS_AT_ONCE = 64  # An entry takes far more memory than a sample does afterwards.


def read_folder(target: Target, *, classes: list[str] | None = None, labels: Any = None) -> Source:
    root = target.entry
    states: dict[str, Any] = {}  # the sizes and versions of each folder's images

    def listings() -> Iterator[Listing]:
        for folder, files, closed in _walk(root, target.children):
            images = sorted(image_names(list(files))) if files else []
            states[folder] = np.array([(files[n].size or 0, files[n].version) for n in images], np.int64).reshape(-1, 2)
            yield Listing(folder, images, sorted([*files.keys() - set(images), *closed]))

    paths, labelling, ignored = label_tree(root.name, listings(), lambda: _training_classes(root), classes, labels)
    listed = np.concatenate([states[folder] for folder in sorted(states, key=lambda f: (f.partition("/")[0], f))])
    places, relative = Places(root.name, None, root), PathTable(b"", paths.text, paths.bounds)
    # Loose images come first, and may have been left out.
    return Objects(places, relative, labelling, root.name, listed[len(listed) - len(paths) :], ignored)


def _walk(root: Entry, children: list[Entry]) -> Iterator[tuple[str, dict[str, Entry], set[str]]]:
    """Each folder with its files by name and the folders in it that are not entered.

    The pages of one listing come one after another, so each top folder is listed on its own.
    """
    tops = [child for child in children if child.is_folder and not is_clutter(child.base)]
    closed = {child.base for child in children if child.is_folder and is_clutter(child.base)}
    yield "", {child.base: child for child in children if not child.is_folder}, closed
    for start in range(0, len(tops), _FOLDERS_AT_ONCE):
        some = tops[start : start + _FOLDERS_AT_ONCE]
        for top, entries in zip(some, concurrently(root.store.descendants, some), strict=True):
            folders: dict[str, tuple[dict[str, Entry], set[str]]] = {top.base: ({}, set())}
            for entry in entries:
                *parts, name = entry.name[len(root.name) + 1 :].split("/")
                depth = next((depth for depth, part in enumerate(parts) if is_clutter(part)), len(parts))
                files, hidden = folders.setdefault("/".join(parts[:depth]), ({}, set()))
                if depth < len(parts):
                    hidden.add(parts[depth])
                elif not entry.is_folder:
                    files[name] = entry
            yield from ((folder, *content) for folder, content in folders.items())


def _training_classes(folder: Entry) -> list[str]:
    """The classes of the training folder beside this one."""
    if training_sibling(folder.base, ["train"]) is None or "/" not in folder.path:
        return []
    try:
        sibling = training_sibling(folder.base, [entry.base for entry in _subfolders(folder.parent)])
        candidates = _subfolders(folder.parent.below(sibling)) if sibling else []
    except PermissionError:
        return []
    return [entry.base for entry, real in zip(candidates, concurrently(_is_class, candidates), strict=True) if real]


def _subfolders(folder: Entry) -> list[Entry]:
    return [entry for entry in folder.store.children(folder) if entry.is_folder and not is_clutter(entry.base)]


def _is_class(folder: Entry) -> bool:
    paths = [entry.name[len(folder.name) + 1 :] for entry in folder.store.descendants(folder) if not entry.is_folder]
    return any(map(is_image_path, paths)) or all(any(map(is_clutter, path.split("/"))) for path in paths)


def expand(pattern: Entry) -> list[Entry]:
    """The matches of a pattern, by name. Only the folders that can hold one are listed."""
    parts: list[str] = []
    while glob.has_magic(pattern.path) and "/" in pattern.path:
        parts.insert(0, pattern.base)
        pattern = pattern.parent
    store, matches = pattern.store, [pattern] if parts else []
    for position, part in enumerate(parts):
        folders = [match for match in matches if match.is_folder]
        if part == "**":
            rest = parts[position:] if position + 1 < len(parts) else ["**", "*"]
            return [
                entry
                for folder, entries in zip(folders, concurrently(store.descendants, folders), strict=True)
                for entry in entries
                if _matches(entry.name[len(folder.name) + 1 :].split("/"), rest)
            ]
        children = concurrently(store.children, folders)
        matches = [entry for entries in children for entry in entries if _matches([entry.base], [part])]
    return sorted(matches, key=lambda entry: entry.name)


def _matches(names: list[str], parts: list[str]) -> bool:
    if not names or not parts:
        return not names and not parts
    if names[0] == parts[0]:
        return _matches(names[1:], parts[1:])
    if parts[0] == "**":
        return _matches(names, parts[1:]) or (not is_clutter(names[0]) and _matches(names[1:], parts))
    return not is_clutter(names[0]) and fnmatch.fnmatchcase(names[0], parts[0]) and _matches(names[1:], parts[1:])
