"""`pack`."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError, checked_on_error
from pixfeed.loader.batch import Skipped
from pixfeed.loader.cpus import checked_threads
from pixfeed.loader.sweep import Chunk, sweep
from pixfeed.packing import writers
from pixfeed.packing.images import Prepared, Preparer
from pixfeed.recipe import arguments
from pixfeed.recipe.arguments import whole_number
from pixfeed.rendering.files import read_files
from pixfeed.rendering.preparing import load_kernels
from pixfeed.rendering.request import Failure
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import NO_LABEL, Source
from pixfeed.sources import open as open_source
from pixfeed.sources.base import Subset
from pixfeed.sources.containers.base import Container
from pixfeed.sources.containers.records import Records
from pixfeed.sources.contents import contents
from pixfeed.sources.owners import owner_of
from pixfeed.sources.paths import absolute
from pixfeed.sources.stored import Encoded, FileRanges, Parts, parts_of
from pixfeed.sources.windows import Windows

SHARD_BYTES = 1 << 30
QUALITY = 95
_MAX_JPEG_SIDE = 65_500
_OTHER_FORMATS = (".zip", ".gz", ".tgz", ".xz", ".zst", ".bz2", ".mdb", ".lmdb", ".parquet", ".idx", ".tfrecord")


@dataclass(slots=True)
class Packed:
    """What `pack` wrote."""

    files: list[Path] = field(default_factory=list)
    count: int = 0
    shrunk: int = 0
    too_deep: int = 0  # images above `max_side` that kept their size, since they have more than 8 bits a sample
    skipped: list[Skipped] = field(default_factory=list)


def pack(
    data: Any,
    out: str | os.PathLike[str],
    *,
    max_side: int | None = None,
    quality: int | None = None,
    shard_bytes: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    on_error: str = "raise",
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Packed:
    """Write a data set as RecordIO (`out` ends in `.rec`), as one WebDataset tar (`.tar`), or as a folder of shards.

    Args:
        data: A source, or anything that `pixfeed.open` takes.
        max_side: Shrink images whose longer side is above this. The others are stored byte for byte.
        quality: Of the JPEGs that shrinking makes (95).
        shard_bytes: The size that a shard stays within, unless one sample is larger (1 GiB).
        shuffle: Store the samples in a random order, fixed by `seed`, for readers that only stream.
        progress: Called with the number of samples done and their total.
    """
    path, preparer = _checked_path(out), _preparer(max_side, quality)
    on_error = checked_on_error(on_error)
    if shard_bytes is not None and not writers.is_folder_name(path):
        raise ValueError(f"{path.name} is one file, so a size of shards does not apply. Name a folder for the shards.")
    if arguments.seed(seed) and not shuffle:
        raise ValueError("A seed applies only to shuffling. Ask for that too.")
    shard_bytes = whole_number("shard_bytes", SHARD_BYTES if shard_bytes is None else shard_bytes, 1, 1 << 50)
    threads = checked_threads(threads)
    writers.refuse_to_replace(path, overwrite)
    source, is_recordio = open_source(data), path.suffix.lower() == ".rec"
    label_of, ids = _labels(source, is_recordio), _ids(source) if is_recordio else np.arange(len(source))
    if max_side:
        load_kernels(preparer.recipes["RGB"], source)
    else:
        Workspace().compile(files=True, levels=False, floats=False)
    order, packed = np.random.default_rng(seed).permutation(len(source)) if shuffle else None, Packed()
    on_failure = packed.skipped.append if on_error == "skip" else None

    def items() -> Iterator[writers.Item]:
        work = partial(_prepare, source, preparer)
        with closing(
            sweep(source, work, indices=order, threads=threads, on_failure=on_failure, progress=progress)
        ) as chunks:
            for chunk in chunks:
                for index, image in chunk:
                    packed.count += 1
                    packed.shrunk += image.is_shrunk
                    packed.too_deep += image.is_too_deep
                    yield writers.Item(source.key(index), image, label_of(index), int(ids[index]))
        if not packed.count:
            raise DataError("There is nothing to pack." + "".join(f" {first}." for first in packed.skipped[:1]))

    write = writers.write_records if is_recordio else writers.write_tar
    if writers.is_folder_name(path):
        write = partial(writers.write_shards, shard_bytes=shard_bytes)
    with closing(items()) as stream:  # type: ignore[type-var]
        packed.files = write(stream, path, source.classes, overwrite)
    return packed


def _checked_path(out: str | os.PathLike[str]) -> Path:
    name = os.fspath(out)
    path = absolute(name)
    if not name or "://" in name or path.suffix.lower() in _OTHER_FORMATS or any(mark in path.name for mark in "%{*"):
        raise ValueError(f"Cannot pack to {name!r}. Name a local .rec file, a .tar file, or a folder for tar shards.")
    return path


def _preparer(max_side: int | None, quality: int | None) -> Preparer:
    if max_side is None and quality is not None:
        raise ValueError("A quality applies only to images that are shrunk. Give their largest side too.")
    return Preparer(
        None if max_side is None else whole_number("max_side", max_side, 1, _MAX_JPEG_SIDE),
        whole_number("quality", QUALITY if quality is None else quality, 1, 100),
    )


def _prepare(source: Source, preparer: Preparer, chunk: Chunk) -> list[tuple[int, Prepared]]:
    images, count = {}, len(chunk.indices)
    parts = [  # The kernels time their reads, which tells whether to read ahead.
        (rows, Encoded(read_files(part, chunk.workspace)) if isinstance(part, FileRanges) else part)
        for rows, part in parts_of(chunk.stored, count)
    ]
    for row, content in contents(Parts(parts), count):
        if chunk.is_cancelled():
            break
        try:
            if isinstance(content, DecodeError):
                raise content
            owner, own = owner_of(source, int(chunk.indices[row]))
            if isinstance(owner, Container) and isinstance(content, bytes):
                owner.verify(own, content)
            images[row] = preparer(content)
        except DecodeError as error:
            chunk.failures[row] = Failure(str(error))
    return [(int(chunk.indices[row]), images[row]) for row in sorted(images)]


def _labels(source: Source, is_recordio: bool) -> Callable[[int], Any]:
    labels = source.labels
    if isinstance(source, Windows):
        raise ValueError("Windows cannot be packed, since each would hold its whole image. Pack their .images.")
    if source.masks:
        raise ValueError(f"{source.origin} has masks, which packing would lose. For its photos, leave out masks=.")
    if labels.ndim > 2:
        raise ValueError(f"A label must be a number or a vector to be packed, got the shape {labels.shape[1:]}")
    if is_recordio and labels.dtype.kind == "i" and (labels.astype(np.float32) != labels).any():
        raise ValueError("RecordIO stores labels as float32, which cannot hold these exactly. Pack to tar shards.")
    if labels.ndim > 1 or (labels != NO_LABEL).any():
        return labels.__getitem__

    def ragged_vector(index: int) -> NDArray[np.float32] | None:
        owner, own = owner_of(source, index)
        if owner.has_boxes and not isinstance(owner, Records):
            raise ValueError(f"{owner.origin} has boxes, which packing would lose. For its photos, pass labels=False.")
        if not isinstance(owner, Records) or not owner.is_ragged:
            return None
        if not is_recordio:
            raise ValueError(f"{owner.origin} has labels of varying length. Pack it to a .rec, or pass labels=False.")
        return owner.label_vector(own)

    return ragged_vector


def _ids(source: Source) -> NDArray[Any]:
    """The ids of the records or of the `.lst` that the samples come from, if they can serve as keys; else positions."""
    whole, rows = (source.whole, source.indices) if isinstance(source, Subset) else (source, slice(None))
    ids = whole.ids if isinstance(whole, Records) else np.zeros(0, np.uint64)
    if whole.origin.lower().endswith(".lst"):
        with suppress(OSError, ValueError), open(whole.origin, encoding="utf-8-sig", errors="replace") as lines:
            ids = np.array([int(line.split(None, 1)[0]) for line in lines if line.strip()], object)
    is_usable = len(ids) == len(whole) > 0 and 0 <= ids.min() <= ids.max() < 10**18
    return (
        ids[rows] if is_usable and len(np.unique(ids[rows].astype(np.int64))) == len(source) else np.arange(len(source))
    )
