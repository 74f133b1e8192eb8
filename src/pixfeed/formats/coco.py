"""COCO's JSON. Masks, keypoints and whatever else boxes do not need are passed over without being built."""

import codecs
import mmap
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from pixfeed.errors import DataError
from pixfeed.formats.text_files import text_of
from pixfeed.leases import lease

_TAIL_BYTES = 1 << 20
_Id = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
_Side = Annotated[int, msgspec.Meta(ge=0, le=1 << 31)]
_Pixels = Annotated[float, msgspec.Meta(ge=-(1 << 31), le=1 << 31)]


class Image(msgspec.Struct, gc=False):
    id: _Id | str
    file_name: str
    height: _Side | None = None
    width: _Side | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: _Id | str
    category_id: _Id
    bbox: tuple[_Pixels, _Pixels, _Pixels, _Pixels]  # x, y, width, height
    iscrowd: int | bool | None = 0


class Category(msgspec.Struct, gc=False):
    id: _Id
    name: str | int


class _Anything(msgspec.Struct):
    pass


class Instances(msgspec.Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] = []  # A test set has none.


class _Categories(msgspec.Struct):
    categories: list[Category] = []


def read_instances(path: Path) -> Instances:
    return _read(path, Instances)


def read_categories(path: Path) -> list[Category]:
    """Most programs write them last, and a training set's other 400 MB need not be read."""
    with path.open("rb") as file, suppress(msgspec.DecodeError, ValueError, RecursionError):
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read()
        return msgspec.json.decode(b"{" + tail[tail.rindex(b'"categories"') :], type=_Categories).categories
    return _read(path, _Categories).categories


def is_damaged(path: Path) -> bool:
    """Whether this is not even JSON."""
    try:
        _read(path, _Anything)
    except DataError:
        return True
    return False


def _read[Form](path: Path, form: type[Form]) -> Form:
    if not path.stat().st_size:
        raise DataError(f"{path} is empty. Export it again.")
    with path.open("rb") as file, lease(file.fileno()), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
        try:
            with memoryview(data) as whole, whole[start:] as text:
                return msgspec.json.decode(text, type=form, strict=False)
        except msgspec.ValidationError as error:
            what, _, place = str(error).partition(" - at `$")
            flaw = f"{place.strip('.`') or 'top level'}: this is not COCO's form for boxes ({what:.200})"
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            text_of(data[:], path)  # It raises if the encoding is the cause.
            byte = re.search(r"\(byte (\d+)\)", str(error))
            flaw = f"line {_line(data, start + int(byte[1]) if byte else len(data))}: {error}"
        except RecursionError:
            flaw = "top level: it is nested too deeply"
    raise DataError(f"{path}, {flaw}. Correct the file.")


def _line(data: mmap.mmap, end: int, step: int = 1 << 24) -> int:
    return 1 + sum(data[start : min(start + step, end)].count(b"\n") for start in range(0, end, step))
