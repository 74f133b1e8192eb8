"""The WindowData layer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixfeed as pf
from pixfeed.compat.caffe.layer import Layer, batches_in_a_pass, listed_files
from pixfeed.compat.caffe.settings import normalizing, read_mean, read_settings
from pixfeed.formats.caffe_windows import WindowFile, read_windows
from pixfeed.sources.base import Subset
from pixfeed.sources.contents import contents
from pixfeed.sources.labels import unlabelled
from pixfeed.sources.stored import Encoded
from pixfeed.sources.windows import Thresholds, Windows

_NAMES = ("fg_threshold", "bg_threshold", "fg_fraction", "context_pad", "crop_mode", "cache_images", "root_folder")


class WindowData(Layer):
    """Batches of windows drawn from a window file: background first, with label 0, and then foreground."""

    def __init__(
        self,
        window_data_param: Mapping[str, Any],
        transform_param: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        ignored = ("force_color", "force_gray")
        settings = read_settings("window_data_param", window_data_param, transform_param, _NAMES, ignored)
        size, context, batch_size = settings["crop_size"], settings["context_pad"], settings["batch_size"]
        if 2 * context >= size:
            raise ValueError(f"WindowData needs a crop_size above twice context_pad, got {size} and {context}")
        crop = pf.CropWindow(size, context, settings["crop_mode"], flip=0.5 * settings["mirror"])
        steps = normalizing(_centre(read_mean(settings, 3), size, settings["mean_file"]), settings["scale"])
        recipe = pf.Recipe(crop, *steps, *[pf.FillPadding()] * len(steps), channels="BGR")

        thresholds = Thresholds(settings["fg_threshold"], settings["bg_threshold"])
        file = read_windows(settings["source"], thresholds.foreground)
        images = listed_files(settings["source"], settings["root_folder"], file.paths, unlabelled(len(file.paths)))
        data = Windows.of_file(_InMemory(images, file) if settings["cache_images"] else images, file, thresholds)
        sampler = pf.WindowSampler(
            data, batch_size, settings["fg_fraction"], batches=batches_in_a_pass(batch_size), seed=seed, rank=0
        )
        if not crop.grows:
            is_drawn = (data.labels > 0) & (sampler.foreground_per_batch > 0)
            _refuse_overhang(data, file, is_drawn | (data.labels == 0) & (sampler.foreground_per_batch < batch_size))
        super().__init__(data, recipe, batch_size, sampler, seed, threads)


def _centre(mean: NDArray[Any], size: int, path: str) -> NDArray[Any]:
    if mean.ndim == 1:
        return mean
    height, width = mean.shape[1:]
    if min(height, width) < size:
        raise pf.DataError(f"{path} is {height} high and {width} wide, less than crop_size, {size}. Use a larger mean.")
    return mean[:, (height - size) // 2 :, (width - size) // 2 :][:, :size, :size]


def _refuse_overhang(data: Windows, file: WindowFile, is_drawn: NDArray[np.bool_]) -> None:
    """The declared sizes say where to look, and the images decide. A window that this misses fails when it is drawn."""
    is_beyond = (data.corners[:, 2:] > file.sizes.astype(np.float32)[:, ::-1].repeat(file.counts, axis=0)).any(axis=1)
    suspects = np.flatnonzero(is_drawn & (is_beyond | (data.corners[:, :2] < 0).any(axis=1)))
    for own in np.split(suspects, np.flatnonzero(np.diff(data.indices[suspects])) + 1) if len(suspects) else ():
        try:
            height, width, _ = data.frame(int(own[0]))
        except pf.DecodeError as error:
            raise pf.DecodeError(f"{data.key(int(own[0]))} {error}. Replace the file.") from None
        if len(wrong := own[((data.corners[own] < 0) | (data.corners[own] > (width, height) * 2)).any(axis=1)]):
            raise pf.DataError(
                f"{data.origin}: {data.key(int(wrong[0]))} crosses the border of the image, which is {height} high "
                f'and {width} wide. Clip the window, or set context_pad or crop_mode "square".'
            )


class _InMemory(Subset):
    """Holds the files that have windows, still encoded."""

    def __init__(self, images: pf.Source, file: WindowFile) -> None:
        super().__init__(images, np.arange(len(images), dtype=np.int64))
        used, self._files = np.flatnonzero(file.counts), dict[int, Any]()
        for row, content in contents(images.locate(used), len(used)):
            if isinstance(content, pf.DecodeError):
                raise pf.DecodeError(f"{images.key(int(used[row]))} {content}. Replace the file.")
            self._files[int(used[row])] = content

    def locate(self, indices: NDArray[np.int64]) -> Encoded:
        return Encoded([self._files[index] for index in indices.tolist()])
