"""Writes samples into containers that appear whole or not at all."""

import json
import os
import re
import secrets
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pixfeed.atomic import file_target, put_in_place, scratch_beside, write_atomically, write_durably
from pixfeed.errors import DataError, DecodeError
from pixfeed.formats import recordio
from pixfeed.formats.tar import BLOCK
from pixfeed.packing.images import Prepared
from pixfeed.sources.containers import labelling

_SHARD = re.compile(r"shard-\d{6,}\.tar")
_END = bytes(2 * BLOCK)


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    image: Prepared
    label: Any  # a NumPy number or vector, or None
    id: int


def refuse_to_replace(out: Path, overwrite: bool) -> None:
    """Called before the work, and again before the result takes its place."""
    if is_folder_name(out):
        if os.path.lexists(out) and not out.is_dir():
            raise FileExistsError(f"{out} is no folder, so shards cannot go there. Choose another name.")
        names = os.listdir(out) if out.is_dir() else []
        if others := [name for name in names if not _SHARD.fullmatch(name) or not (out / name).is_file()]:
            raise FileExistsError(f"{out} holds {min(others)!r}, which is no shard. Choose a new or empty folder.")
        taken = [out] if names else []
    else:
        paths = _record_files(out) if out.suffix.lower() == ".rec" else [out]
        taken = [path for path in paths if os.path.lexists(path)]
    if taken and not overwrite:
        raise FileExistsError(f"{taken[0]} exists. Choose another name, or pass overwrite=True to replace it.")
    if not out.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {out}: there is no folder {out.parent}. Create it first.")


def is_folder_name(out: Path) -> bool:
    return out.suffix.lower() not in (".rec", ".tar")


def _record_files(out: Path) -> list[Path]:
    return [out, out.with_suffix(".idx"), out.with_suffix(labelling.SUFFIX)]


def write_records(items: Iterable[Item], out: Path, classes: list[str], overwrite: bool) -> list[Path]:
    paths = _record_files(out)
    targets = [file_target(path) for path in paths]
    with ExitStack() as stack:
        new = [stack.enter_context(scratch_beside(target)) / "new" for target in targets[::-1]][::-1]
        with write_durably(new[0]) as records, write_durably(new[1]) as index:
            for item in items:
                index.write(b"%d\t%d\n" % (item.id, records.tell()))
                try:
                    label = -1 if item.label is None else item.label
                    records.write(recordio.frame(recordio.pack_image(item.image.data, label, item.id)))
                except DecodeError as error:
                    raise DataError(f"{item.key} {error}. Pack to tar shards.") from None
        if classes:
            with write_durably(new[2]) as names:
                names.write(labelling.write_classes(classes, bytes=new[0].stat().st_size))
        refuse_to_replace(out, overwrite)
        # A `.rec` can be read alone, so a kill leaves the old data or the new, and never with the other's companions.
        for companion in targets[1:]:
            companion.unlink(missing_ok=True)
        for file, target in zip(new if classes else new[:2], targets, strict=False):
            put_in_place(file, target)
    return paths if classes else paths[:2]


def write_tar(items: Iterable[Item], out: Path, classes: list[str], overwrite: bool) -> list[Path]:
    with write_atomically(out) as file:
        file.write(_start(classes))
        for sample in _samples(items):
            file.write(sample)
        file.write(_END)
        refuse_to_replace(out, overwrite)
    return [out]


def write_shards(items: Iterable[Item], out: Path, classes: list[str], overwrite: bool, shard_bytes: int) -> list[Path]:
    out, start = out.resolve(), _start(classes)
    names: list[str] = []
    with scratch_beside(out) as scratch:
        (new := scratch / "new").mkdir()
        with ExitStack() as shard:
            file: BinaryIO | None = None
            for sample in _samples(items):
                if file is None or file.tell() + len(sample) + len(_END) > shard_bytes:
                    shard.close()
                    names.append(f"shard-{len(names):06}.tar")
                    file = shard.enter_context(write_durably(new / names[-1]))
                    shard.callback(file.write, _END)
                    file.write(start)
                file.write(sample)
        refuse_to_replace(out, overwrite)
        _swap(new, out, scratch / "old")
    return [out / name for name in names]


def _swap(new: Path, out: Path, discarded: Path) -> None:
    """A folder cannot be replaced in one step. If a kill comes between two, the old shards are in plain sight."""
    if not out.exists():
        new.rename(out)
        return
    shutil.copymode(out, new)
    old = out.rename(out.with_name(f"{out.name}.old-{secrets.token_hex(4)}"))
    try:
        new.rename(out)
    except BaseException:
        old.rename(out)
        raise
    old.rename(discarded)


def _start(classes: list[str]) -> bytes:
    return _member(labelling.TAR_MEMBER, labelling.write_classes(classes)) if classes else b""


def _samples(items: Iterable[Item]) -> Iterator[bytes]:
    for number, item in enumerate(items):
        label = b""
        if item.label is not None and item.label.ndim == 0 and item.label.dtype.kind == "i":
            label = _member(f"{number:09}.cls", b"%d" % item.label)
        elif item.label is not None:
            label = _member(f"{number:09}.json", json.dumps({"label": np.asarray(item.label).tolist()}).encode())
        yield _member(f"{number:09}.{item.image.extension}", item.image.data, label)


def _member(name: str, data: bytes, following: bytes = b"") -> bytes:
    """Without a time or an owner, so that the same data gives the same bytes."""
    header = tarfile.TarInfo(name)
    header.size = len(data)
    return b"".join((header.tobuf(tarfile.USTAR_FORMAT), data, bytes(-len(data) % BLOCK), following))
