"""Batches written as one NumPy array, without holding it."""

import os
import zipfile
from pathlib import Path
from typing import IO, TYPE_CHECKING

from numpy.lib.format import header_data_from_array_1_0, write_array_header_1_0

from pixfeed.atomic import write_atomically
from pixfeed.errors import DataError

if TYPE_CHECKING:
    from pixfeed.calibration.batches import Calibration, Progress

SUFFIXES = (".npy", ".npz")


def save_batches(calibration: Calibration, path: str | os.PathLike[str], progress: Progress | None) -> None:
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise ValueError(f"Cannot write {path}: the name must end in {' or '.join(SUFFIXES)}")
    with write_atomically(path) as file:
        if suffix == ".npy":
            _write(calibration, file, progress)
            return
        with (
            zipfile.ZipFile(file, "w") as archive,
            archive.open(f"{calibration.input_name}.npy", "w", force_zip64=True) as member,
        ):
            _write(calibration, member, progress)


def _write(calibration: Calibration, file: IO[bytes], progress: Progress | None) -> None:
    shape = None
    for number, images in enumerate(calibration.arrays()):
        if shape is None:
            shape = images.shape[1:]
            write_array_header_1_0(file, header_data_from_array_1_0(images) | {"shape": (calibration.count, *shape)})
        elif images.shape[1:] != shape:
            first, other = (calibration.data.key(calibration.indices.item(n * len(images))) for n in (0, number))
            raise DataError(
                f"{first} gives the shape {shape} and {other} gives {images.shape[1:]}, so they cannot share an array. "
                "Add a crop, Resize((h, w)) or Letterbox"
            )
        file.write(images.reshape(-1).view("u1").data)
        if progress:
            progress(len(images))
