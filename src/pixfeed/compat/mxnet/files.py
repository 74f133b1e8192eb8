"""The mean file and the list of labels, on a disk or at a URL."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.compat.mxnet.parameters import Common
from pixfeed.formats import mxnet_ndarray
from pixfeed.formats.binary import MAX_FILE_BYTES
from pixfeed.sources.remote.store import Store
from pixfeed.sources.remote.urls import WEB, is_url, local_path, public, scheme_of, scrubbed

PROGRESS_STEP = 10_000  # images between lines


@contextmanager
def local_copy(name: str) -> Iterator[Path]:
    """A path with the file's content, at which there is nothing if the file is missing. Errors name the original."""
    if not is_url(name):
        yield Path(local_path(name)).expanduser()
        return
    store = Store(name)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        if entry := store.look(store.entry(name)):
            if entry.is_folder or (entry.size or 0) > MAX_FILE_BYTES:
                raise pf.DataError(
                    f"{entry.name} is a folder, or larger than {MAX_FILE_BYTES >> 20} MiB. Check the URL."
                )
            copy.write_bytes(store.read_whole(entry, MAX_FILE_BYTES))
        try:
            yield copy
        except pf.DataError as error:
            raise pf.DataError(str(error).replace(str(copy), public(name))) from None


def mean_image(given: Common, data: pf.Source, threads: int, recipe: pf.Recipe) -> NDArray[np.float32]:
    """The (C, H, W) or (C, 1, 1) array in `mean_img`. A missing file is made from what `recipe` gives on `data`."""
    with local_copy(given.mean_img) as path:
        if not path.exists():
            _create(given, path, data, threads, recipe)
        stored = mxnet_ndarray.read_mean(path)
    name, shapes = public(given.mean_img), (given.data_shape, (given.data_shape[0], 1, 1))
    mean: NDArray[Any] = stored[0] if stored.ndim == 4 and len(stored) == 1 else stored
    if mean.shape not in shapes:
        raise pf.DataError(
            f"{name} holds a mean of the shape {stored.shape}, and data_shape is {given.data_shape}. "
            "Give a mean of that shape, or name a file that does not exist yet to have one made."
        )
    if not (np.abs(mean.astype(np.float64)) <= np.finfo(np.float32).max).all():
        raise pf.DataError(f"{name} holds values that are not finite. Delete it to have it made again.")
    return mean.astype(np.float32)


def _create(given: Common, path: Path, data: pf.Source, threads: int, recipe: pf.Recipe) -> None:
    name, shown = public(given.mean_img), 0
    if scheme_of(given.mean_img) in WEB:
        raise FileNotFoundError(f"There is no mean file {name}, and none can be saved there. Check the URL.")
    if not os.access(path.parent, os.W_OK):  # Now, and not after a pass over the data.
        raise OSError(f"Cannot save the mean image as {name}: its folder is missing or read-only. Give another path.")

    def say(text: str) -> None:
        if given.verbose:
            print(text, file=sys.stderr, flush=True)

    def show(done: int, total: int) -> None:
        nonlocal shown
        if done - shown >= PROGRESS_STEP or shown < done == total:
            shown = done
            say(f"{done:,} of {total:,} images averaged")

    say(f"There is no {name}, so the mean image is made from {len(data):,} images")
    stats = pf.fit_stats(data, recipe, mean_image=True, threads=threads, progress=show)
    pf.Stats(mean_image=stats.mean_image).save(path, format="mxnet")
    if is_url(given.mean_img):
        _upload(path, given.mean_img)
    say(f"Saved the mean image as {name}")


def _upload(path: Path, url: str) -> None:
    store = Store(url)
    try:
        with store.fs.open(store.entry(url).path, "wb") as file:  # A store shows an object only once it is whole.
            file.write(path.read_bytes())
        return
    except Exception as error:
        reason = scrubbed(str(error) or type(error).__name__, url, {})
    raise OSError(f"Cannot save the mean image as {public(url)}: {reason.rstrip('.')}. Give another path.")
