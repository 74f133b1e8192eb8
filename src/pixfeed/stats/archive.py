"""Our own statistics file, which keeps everything in a `Stats`, bit for bit.

It is an uncompressed zip that `np.load` opens too. `stats.json` holds the version, the single numbers, the cache key
and the names of the arrays, and each array is a `.npy` member. Zip's checksums expose damage, and with nothing
compressed, no member can be larger than the file.
"""

import io
import json
import operator
import reprlib
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath, damaged, read_file, write_file
from pixfeed.formats.npy import parse_npy, serialise_npy
from pixfeed.stats.values import Stats

MAGIC = b"PK\x03\x04"
VERSION = 1
MAX_KEY_LENGTH = 4096

_HEADER = "stats.json"
_MAX_HEADER_BYTES = 1 << 20  # Parsed JSON can take many times its size.
_FORMAT = "pixfeed-stats"
_ARRAYS = ("mean", "std", "mean_image", "histogram")
_NUMBERS = ("count", "pixels", "scale")


class Archive(NamedTuple):
    stats: Stats
    key: str | None
    """What the statistics were computed from, if a cache wrote them."""
    skipped: tuple[int, ...] = ()
    """The samples that could not be measured."""


def write_archive(path: FilePath, stats: Stats, *, key: str | None = None, skipped: Sequence[int] = ()) -> None:
    if key is not None and len(key) > MAX_KEY_LENGTH:
        raise ValueError(f"key has {len(key):,} characters, over the limit of {MAX_KEY_LENGTH:,}. Use its digest.")
    arrays = [name for name in _ARRAYS if getattr(stats, name) is not None]
    numbers = {name: getattr(stats, name) for name in _NUMBERS}
    header = {"format": _FORMAT, "version": VERSION, "key": key, "arrays": arrays, **numbers}
    if stats.sums and stats.histogram is None:  # A histogram implies them.
        header["sums"] = stats.sums
    if skipped:
        header["skipped"] = list(skipped)
    if len(text := json.dumps(header, indent=2)) > _MAX_HEADER_BYTES:
        raise ValueError(f"Cannot write {path}: it lists too many channels or skipped samples")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A ZipInfo has a fixed date, so equal statistics give equal bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name in arrays:
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), serialise_npy(getattr(stats, name)))
    write_file(path, buffer.getvalue())


def read_archive(path: FilePath) -> Archive:
    """The file's content. Any damage is a `DataError`."""
    members = _read_members(path)
    try:
        header = json.loads(members.get(_HEADER, b"{}"))
        if not isinstance(header, dict) or header.get("format") != _FORMAT:
            raise DataError(
                f"{path} is a zip file, but not one that Stats.save wrote. "
                "If it holds statistics, load its arrays and pass them to Stats(mean, std)."
            )
        if header["version"] != VERSION:
            raise DataError(
                f"{path} has format version {reprlib.repr(header['version'])}, and this pixfeed reads {VERSION}. "
                "Upgrade pixfeed."
            )
        values: dict[str, Any] = {name: header[name] for name in _NUMBERS}
        for name in dict.fromkeys(header["arrays"]):
            values[name] = parse_npy(members[f"{name}.npy"], f"{name}.npy in {path}")
        skipped = tuple(map(operator.index, header.get("skipped", ())))
        return Archive(Stats(**values, sums=header.get("sums")), header["key"], skipped)
    except KeyError as error:
        raise damaged(path, f"lacks {reprlib.repr(error.args[0])}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise damaged(path, f"holds no valid statistics ({error!s:.200})") from None


def _read_members(path: FilePath) -> dict[str, bytes]:
    data = read_file(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            wanted = {_HEADER, *(f"{name}.npy" for name in _ARRAYS)}.intersection(archive.namelist())
            if _HEADER not in wanted:
                return {}
            if any(archive.getinfo(name).compress_type != zipfile.ZIP_STORED for name in wanted):
                raise DataError(f"{path} is compressed, which Stats.save never does. Use the file as it was written.")
            if archive.getinfo(_HEADER).file_size > _MAX_HEADER_BYTES:
                raise damaged(path, f"has a {_HEADER} of more than {_MAX_HEADER_BYTES:,} bytes")
            if len({member.header_offset for member in archive.infolist()}) < len(archive.infolist()):
                raise damaged(path, "has members that overlap")  # of which zipfile only warns
            return {name: archive.read(name) for name in sorted(wanted)}
    except (zipfile.BadZipFile, EOFError, ValueError, OverflowError, RuntimeError) as error:
        raise damaged(path, f"is no complete zip file ({error!s:.200})") from None
