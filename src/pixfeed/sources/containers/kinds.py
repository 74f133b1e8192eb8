"""The kinds of container, and how each is told from its first bytes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from pixfeed.errors import DataError
from pixfeed.formats import lmdb, recordio, tar
from pixfeed.formats import zip as zip_format
from pixfeed.sources.base import Source
from pixfeed.sources.containers import archives, datums, records
from pixfeed.sources.storage import Files

_COMPRESSORS = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}


@dataclass(frozen=True, slots=True)
class Kind:
    what: str  # reads like "a RecordIO file"
    extensions: tuple[str, ...]
    matches: Callable[[bytes], bool]
    read: Callable[..., Source]  # takes `Files`, and those of the `options` that the caller gave
    options: tuple[str, ...]
    has_shards: bool = False  # whether `read` takes several files as one data set


def _compressor(head: bytes) -> str | None:
    return next((name for name, magic in _COMPRESSORS.items() if re.match(magic, head)), None)


def _refuse_compressed(files: Files, **_: Any) -> NoReturn:
    program = _compressor(files.read(0, 0, 16)) or "gzip"
    raise DataError(
        f"{files.names[0]} is compressed with {program}, so its samples cannot be read in place. Decompress it once, "
        f"with `{program} -dk`, and open the result: images hardly grow."
    )


RECORDIO = Kind(
    "a RecordIO file",
    (".rec",),
    lambda head: head.startswith(recordio.MAGIC),
    records.read_records,
    records.OPTIONS,
    True,
)
LMDB = Kind("a Caffe LMDB", (".mdb",), lmdb.is_lmdb, datums.read_datums, datums.OPTIONS)
TAR = Kind(
    "a tar file",
    (".tar",),
    lambda head: tar.is_header(head[: tar.BLOCK]),
    partial(archives.read_archives, walk=tar.members),
    archives.OPTIONS,
    has_shards=True,
)
ZIP = Kind(
    "a zip file",
    (".zip",),
    lambda head: head.startswith((zip_format.MAGIC, zip_format.EMPTY_MAGIC)),
    partial(archives.read_archives, walk=zip_format.members),
    archives.OPTIONS,
    has_shards=True,
)
COMPRESSED = Kind(
    "a compressed file",
    (),
    lambda head: bool(_compressor(head)),
    _refuse_compressed,
    (*archives.OPTIONS, "index"),
    True,
)
KINDS = (RECORDIO, LMDB, TAR, ZIP, COMPRESSED)


def kind_of(head: bytes, name: str = "") -> Kind | None:
    """By the first 512 bytes or more. Where those are damaged, and are not text, by the name."""
    if kind := next((kind for kind in KINDS if kind.matches(head)), None):
        return kind
    return next((kind for kind in KINDS if name.lower().endswith(kind.extensions) and b"\0" in head), None)
