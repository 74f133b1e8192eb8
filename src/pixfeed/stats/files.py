"""Loading and saving statistics, in our own format and in other programs' mean files."""

import logging
import reprlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats import caffe_blob, mxnet_ndarray, npy, torch7
from pixfeed.formats.binary import FilePath, read_file
from pixfeed.stats import archive
from pixfeed.stats.conventions import Conventions, from_stats, to_stats
from pixfeed.stats.values import Stats

_log = logging.getLogger(__name__)


class Format(NamedTuple):
    extensions: tuple[str, ...]
    first_bytes: bytes | tuple[bytes, ...]
    conventions: Conventions = Conventions()


# Recognised in this order: Caffe's files have the weakest mark.
FORMATS = {
    "pixfeed": Format((".npz",), archive.MAGIC),
    "npy": Format((".npy",), npy.MAGIC),
    "mxnet": Format((".nd", ".bin"), mxnet_ndarray.MAGIC, Conventions("RGB", "CHW", "0-255")),
    "torch7": Format((".t7",), torch7.FIRST_BYTES, Conventions("RGB", "CHW", "0-1")),
    "caffe": Format((".binaryproto",), caffe_blob.FIRST_BYTES, Conventions("BGR", "CHW", "0-255")),
}
_LISTED = ", ".join(f"{name} ({', '.join(format.extensions)})" for name, format in FORMATS.items())


def load_stats(
    path: FilePath, *, order: str | None = None, layout: str | None = None, units: str | None = None
) -> Stats:
    """Read a mean file of ours, MXNet, Caffe, Torch7 or NumPy, whatever its name, and convert it to RGB and 0–1.

    `order` ("RGB", "BGR"), `layout` ("CHW", "HWC", "HW") and `units` ("0-255", "0-1", "raw") describe the file.
    A `.npy` needs them; for the other programs' files they replace the format's usual ones.
    """
    stated = Conventions(order, layout, units)
    format = format_of_content(path)
    if format == "pixfeed":
        _refuse_conventions(path, stated)
        return archive.read_archive(path).stats
    if format == "torch7":
        mean, std = _read_torch7(path)
    else:
        read = {"mxnet": mxnet_ndarray.read_mean, "caffe": caffe_blob.read_blob, "npy": npy.read_npy}[format]
        mean, std = read(path), None
    return to_stats(path, mean, std, stated, FORMATS[format].conventions)


def save_stats(
    stats: Stats,
    path: FilePath,
    *,
    format: str | None = None,
    order: str | None = None,
    layout: str | None = None,
    units: str | None = None,
) -> None:
    """See `Stats.save`."""
    stated = Conventions(order, layout, units)
    format = format_to_write(path, format)
    if format == "pixfeed":
        _refuse_conventions(path, stated)
        archive.write_archive(path, stats)
        return

    def convert(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return from_stats(path, values, stats.scale, stated, FORMATS[format].conventions)

    if format == "torch7":
        if stats.std is None:
            raise ValueError(f"Cannot write {path}: a Torch7 file needs a std, and there is none. Use fit_stats.")
        torch7.write_t7(path, {"mean": convert(stats.mean), "std": convert(stats.std)})
    elif format == "npy":
        npy.write_npy(path, convert(stats.mean if stats.mean_image is None else stats.mean_image))
    elif stats.mean_image is None:
        # Not a C×1×1 image: Caffe refuses one, and MXNet reads beyond its end.
        raise ValueError(
            f"Cannot write {path}: the {format} format holds a mean image, and there is none. "
            "Use fit_stats(..., mean_image=True), or save as .npz."
        )
    elif format == "mxnet":
        mxnet_ndarray.write_ndarrays(path, {"mean_img": _single_precision(path, convert(stats.mean_image))})
    else:
        caffe_blob.write_blob(path, _single_precision(path, convert(stats.mean_image)))

    left_out = "mean_image" if format == "torch7" else "std"
    if getattr(stats, left_out) is not None:
        _log.warning("%s was written without the %s, which its format cannot hold. A .npz keeps all.", path, left_out)


def format_of_content(path: FilePath) -> str:
    """The key in `FORMATS` of an existing file."""
    start = read_file(path, first=16)
    for name, format in FORMATS.items():
        if start.startswith(format.first_bytes):
            return name
    problem = f"starts with {start!r}" if start else "is empty"
    raise DataError(f"{path} {problem}, so it is no mean file. Give one of these formats: {_LISTED}.")


def format_to_write(path: FilePath, format: str | None = None) -> str:
    """The key in `FORMATS` that `format` names, or else the extension of `path`."""
    if format is not None:
        if format not in FORMATS:
            raise ValueError(f"format must be one of {_LISTED}, got {format!r}")
        return format
    for name, candidate in FORMATS.items():
        if Path(path).suffix.lower() in candidate.extensions:
            return name
    raise ValueError(f"The extension of {path} names no format. Change it, or pass format= one of {_LISTED}.")


def _refuse_conventions(path: FilePath, stated: Conventions) -> None:
    if stated != Conventions():
        raise ValueError(f"{path} is in pixfeed's own format, which has one order, layout and units. Leave them out.")


def _read_torch7(path: FilePath) -> tuple[NDArray[Any], NDArray[Any] | None]:
    table = torch7.read_t7(path)
    if not isinstance(table, dict) or "mean" not in table:
        found = f"a table with the keys {reprlib.repr(list(table))}" if isinstance(table, dict) else "no such table"
        raise DataError(f"{path} should hold a table with the keys mean and std, but has {found}. Check the path.")

    def numbers(key: str) -> NDArray[Any]:
        value = table[key]
        is_lua_array = isinstance(value, list) and all(isinstance(item, float) for item in value)
        if not (is_lua_array or isinstance(value, float | np.ndarray)):
            raise DataError(f"{path} has a {key} that is no number, array of numbers or tensor. Compute it again.")
        return np.asarray(value)

    return numbers("mean"), numbers("std") if "std" in table else None


def _single_precision(path: FilePath, image: NDArray[np.float64]) -> NDArray[np.float32]:
    if np.abs(image).max() > np.finfo(np.float32).max:
        raise ValueError(f"Cannot write {path}: the mean image is too large for float32. Save it as .npz.")
    return image.astype(np.float32)
