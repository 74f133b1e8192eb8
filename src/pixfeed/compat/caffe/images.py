"""The Data and ImageData layers."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.compat.caffe.layer import Layer, batches_in_a_pass, listed_files
from pixfeed.compat.caffe.settings import checked_phase, normalizing, read_mean, read_settings
from pixfeed.compat.luma import Luma
from pixfeed.formats.caffe_text import read_image_list
from pixfeed.recipe.arguments import whole_number
from pixfeed.recipe.step import Step
from pixfeed.rendering.preparing import holds_floats
from pixfeed.sources.containers.datums import Datums
from pixfeed.sources.contents import contents
from pixfeed.sources.files import spread
from pixfeed.sources.mapped import mapped

_BGRA = [2, 1, 0, 3]  # of RGBA, and the other way round
_CHANNELS = {1: "gray", 3: "BGR", 4: "RGBA"}
_DATA_NAMES = ("backend", "prefetch", "rand_skip", "force_encoded_color")
_IMAGE_DATA_NAMES = ("root_folder", "shuffle", "rand_skip", "new_height", "new_width", "is_color")


class _Laps:
    """A sampler that goes round the samples without end, from `position` on."""

    def __init__(self, samples: int, batch_size: int, shuffle: bool, seed: int, position: int) -> None:
        self._samples, self._shuffle, self._seed = samples, shuffle, seed
        self._length, self.position = batch_size * batches_in_a_pass(batch_size), position
        if shuffle:  # Each lap has to be shuffled before the first batch.
            self._length = min(self._length, batch_size * -(-64 * samples // batch_size))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.int64]:
        samples = self._samples
        lap, start = divmod(self.position, samples)
        if not self._shuffle:
            return np.arange(start, start + self._length, dtype=np.int64) % samples
        laps = range(lap, lap + math.ceil((start + self._length) / samples))
        orders = [np.random.default_rng((self._seed, number)).permutation(samples) for number in laps]
        return np.concatenate(orders)[start : start + self._length]


class _Transformed(Layer):
    """Whole images, in turn, through `transform_param`."""

    def _start(
        self,
        data: pf.Source,
        steps: list[Step],
        count: int,
        settings: dict[str, Any],
        phase: str,
        seed: int,
        threads: int | None,
        skip: int = 0,
        exif: bool = True,
    ) -> None:
        mean, floats = read_mean(settings, count), holds_floats(data)
        channels = "RGB" if floats and count > 1 else _CHANNELS.get(count, "RGB")  # "RGB" keeps the stored order.
        data = Luma(data, np.arange(len(data))) if count == 1 and not data.image_shape else data
        self._swaps = channels == "RGBA"  # A recipe has no BGRA.
        steps += normalizing(mean[_BGRA] if self._swaps else mean, settings["scale"])
        if size := settings["crop_size"]:
            steps.append(
                pf.RandomCrop(size) if phase == "TRAIN" else pf.CenterCrop(size, rounding="floor", pad_if_needed=False)
            )
        steps += [pf.RandomHorizontalFlip()] * settings["mirror"]
        self._laps = _Laps(len(data), settings["batch_size"], settings.get("shuffle", False), seed, skip)
        recipe = pf.Recipe(*steps, channels=channels, exif=exif)
        try:
            super().__init__(data, recipe, settings["batch_size"], self._laps, seed, threads)
        except ValueError as error:
            if not str(error).startswith("Every image"):
                raise
            raise pf.DataError(f"{data.origin}: {self._reworded(str(error))}.") from None

    def _reworded(self, message: str) -> str:
        for native, own in (
            (
                r"at Normalize, whose mean image is (.*? wide)\..*?=True",
                r"but mean_file is \1. Compute this data's mean",
            ),
            (r"at \w+Crop\(\((\d+).*=True", r"which is less than crop_size, \1. Lower that, or resize the images"),
            (r"Add a crop, .*=True", "Set crop_size, or resize the images"),
        ):
            message = re.sub(native, own, message)
        return super()._reworded(message)

    def _delivered(self, images: NDArray[np.float32]) -> NDArray[np.float32]:
        self._laps.position += len(images)
        return images.take(_BGRA, axis=1) if self._swaps else images


class Data(_Transformed):
    """The Datums of an LMDB in the order of their keys, round and round."""

    def __init__(
        self,
        data_param: Mapping[str, Any],
        transform_param: Mapping[str, Any] | None = None,
        phase: str | int = "TRAIN",
        *,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        ignored = ("rand_skip", "force_encoded_color")
        settings = read_settings("data_param", data_param, transform_param, _DATA_NAMES, ignored)
        if settings["force_color"] and settings["force_gray"]:
            raise ValueError("Give force_color or force_gray, not both")
        phase, forced = checked_phase(phase), 3 if settings["force_color"] else int(settings["force_gray"])
        data = _open_database(settings["source"])
        count = data.image_shape[2] if data.image_shape else _channel_count(data, forced)
        # OpenCV turns a photo upright only when it is told which channels to make.
        self._start(data, [], count, settings, phase, seed, threads, exif=bool(forced))


def _open_database(source: str) -> pf.Source:
    if os.path.isfile(os.path.join(source, "CURRENT")):
        raise pf.DataError(
            f"{source} is a LevelDB, and only LMDB can be read. Write it again with convert_imageset --backend=lmdb."
        )
    if not isinstance(data := pf.open(source), Datums):
        raise pf.DataError(f"{source} is no LMDB of Caffe Datums. For a list of images, use ImageData.")
    return mapped(data)


def _channel_count(data: pf.Source, forced: int) -> int:
    """The most channels that a spread of the records has. `forced` replaces those of encoded ones."""
    from pixfeed.decoding.headers import header_of

    counts, chosen = [], np.array(spread(len(data)), np.int64)
    for _, content in contents(data.locate(chosen), len(chosen)):
        if isinstance(content, np.ndarray):
            counts.append(content.shape[2])
        elif isinstance(content, bytes):
            with suppress(pf.DecodeError):  # It is reported when its turn comes.
                header = header_of(content)
                counts.append(forced or (4 if header.has_alpha else 1 if header.mode[0] in "1LIF" else 3))
    return max(counts, default=forced or 3)


class ImageData(_Transformed):
    """The images of a list of `path label` lines, round and round. With `shuffle`, each round has a new order."""

    def __init__(
        self,
        image_data_param: Mapping[str, Any],
        transform_param: Mapping[str, Any] | None = None,
        phase: str | int = "TRAIN",
        *,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        ignored = ("force_color", "force_gray")
        settings = read_settings(
            "image_data_param", image_data_param, transform_param, _IMAGE_DATA_NAMES, ignored, batch_size=1
        )
        phase, size = checked_phase(phase), (settings["new_height"], settings["new_width"])
        if any(size) and not all(size):
            raise ValueError(f"Give both new_height and new_width, or neither, got {size[0]} and {size[1]}")
        names, labels = read_image_list(settings["source"])
        data = listed_files(settings["source"], settings["root_folder"], names, ([], np.array(labels, np.int64)))
        skip = int(np.random.default_rng(whole_number("seed", seed, 0)).integers(max(settings["rand_skip"], 1)))
        steps: list[Step] = [pf.Resize(size, antialias=False)] if all(size) else []
        self._start(data, steps, 3 if settings["is_color"] else 1, settings, phase, seed, threads, skip)
