"""What a URL given to `open` stands for."""

import glob
import posixpath
from collections.abc import Mapping
from typing import Any

from pixfeed.errors import DataError
from pixfeed.sources import lists
from pixfeed.sources.base import Ignored, Source
from pixfeed.sources.containers.kinds import LMDB, Kind, kind_of
from pixfeed.sources.containers.local import shards_among
from pixfeed.sources.globs import expand_braces
from pixfeed.sources.joined import Joined
from pixfeed.sources.names import has_image_extension, is_clutter
from pixfeed.sources.parquet import opening as parquet
from pixfeed.sources.reader import Target, checked_options
from pixfeed.sources.remote import folders
from pixfeed.sources.remote.files import RemoteFiles
from pixfeed.sources.remote.lists import read_entries
from pixfeed.sources.remote.store import Entry, Store, concurrently
from pixfeed.sources.remote.urls import WEB, public, scheme_of

_LABELLING = ("classes", "labels")
_DATA_SET_ENDINGS = (".parquet", ".parq", ".pq", ".tar", ".zip", ".rec", ".csv", ".tsv", ".txt", ".lst", "/")
_PARQUET = Kind("a Parquet file", (), lambda head: False, parquet.read_files, parquet.OPTIONS, has_shards=True)


def names_data_set(url: str) -> bool:
    """Whether an entry of a list is a data set and not an image. A request for each would be slow, so names decide."""
    name = public(url).lower()
    if name.endswith(_DATA_SET_ENDINGS):
        return True
    return scheme_of(url) not in WEB and not has_image_extension(name) and not posixpath.splitext(name)[1]


def open_urls(urls: list[str], options: Mapping[str, Any]) -> Source:
    """The data sets at these URLs, patterns among them, as one."""
    own = {name: value for name, value in options.items() if name != "storage_options"}
    names = [name for url in urls for name in expand_braces(url) or [url]]
    found = concurrently(lambda url: _find(url, options.get("storage_options")), names)
    entries = [entry for matches in found for entry in matches]
    origin = public(urls[0]) if len(urls) == 1 else f"{len(urls):,} URLs"
    if images := [entry for entry in entries if not entry.is_folder and has_image_extension(entry.name)]:
        checked_options(own, _LABELLING, origin, "a list of images")
        source = read_entries(images, origin, own.get("classes"), own.get("labels"))
        others = [entry.name for entry in entries if not entry.is_folder and not has_image_extension(entry.name)]
        source.ignored = Ignored().plus(len(others), others)
        return source
    source = _open_entries(entries, own)
    if len(entries) > 1:
        source.origin = origin
    return source


def _find(url: str, options: Mapping[str, Any] | None) -> list[Entry]:
    store = Store(url, options)
    is_pattern = store.scheme not in WEB and glob.has_magic(url)
    try:
        if entry := store.look(store.entry(url)):
            return [entry]
    except PermissionError:
        if not is_pattern:
            raise
    if is_pattern and (entries := folders.expand(store.entry(url))):
        return entries
    raise FileNotFoundError(f"{'Nothing matches' if is_pattern else 'There is no file or folder'} {public(url)}")


def _open_entries(entries: list[Entry], options: dict[str, Any]) -> Source:
    target = Target(entries[0].name, remote=entries[0])
    kind = None if entries[0].is_folder else _kind(target)
    # The first shard tells the kind of those that are named like it.
    alike = len({(entry.is_folder, posixpath.splitext(entry.name)[1]) for entry in entries}) == 1
    if kind is LMDB:
        raise DataError(f"{target.name} is an LMDB, which can be read only from a disk. Download it first.")
    if kind and (len(entries) == 1 or (alike and kind.has_shards)):
        return kind.read(RemoteFiles(entries), **checked_options(options, kind.options, target.name, kind.what))
    if len(entries) > 1:
        return Joined([_open_entries([entry], options) for entry in entries], options.get("classes"))
    if entries[0].is_folder:
        return _open_folder(target, options)
    if lists.is_list(target):
        known = [name for name in lists.OPTIONS if name != "storage_options"]
        return lists.read_list(target, **checked_options(options, known, target.name, "a list"))
    raise DataError(
        f"{target.name} is {'no data set' if target.head else 'empty'}. Looked for a RecordIO, tar, zip or Parquet "
        "file, a folder, an image or a list of images in UTF-8. Other kinds must be downloaded first."
    )


def _kind(target: Target) -> Kind | None:
    return _PARQUET if parquet.is_parquet(target) else kind_of(target.head, target.name)


def _open_folder(target: Target, options: dict[str, Any]) -> Source:
    if parquet.is_folder(target):
        return parquet.read_folder(target, **checked_options(options, parquet.OPTIONS, target.name, _PARQUET.what))
    children = {entry.base: entry for entry in target.children if not is_clutter(entry.base)}
    only_files = not any(entry.is_folder or has_image_extension(name) for name, entry in children.items())
    if only_files and (shards := shards_among(target.name, list(children))):
        source = _open_entries([children[name] for name in shards], options)
        source.origin = target.name
        return source
    return folders.read_folder(target, **checked_options(options, _LABELLING, target.name, "a folder of images"))
