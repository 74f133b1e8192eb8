"""MixUp and CutMix. The thread that renders the last samples of a batch mixes it."""

import threading
from collections import Counter
from collections.abc import Callable, Container
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.kernels.records import DTYPES
from pixfeed.loader.padding import size_axes
from pixfeed.recipe.augmenting.mixing import Mix, drawn_mixes, mixing_steps
from pixfeed.recipe.draws import Draws, Keys
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source
from pixfeed.sources.labels import NO_LABEL, are_class_numbers

Numbers = NDArray[np.int64]


class Mixer:
    """Making one raises if the recipe's results or the source's labels cannot be mixed."""

    def __init__(self, recipe: Recipe, data: Source, shape: tuple[int, ...] | None) -> None:
        step = type(next(mixing_steps(recipe.steps))).__name__
        if data.has_boxes or data.masks:
            raise ValueError(f"{step} mixes class labels, and cannot mix boxes or masks. Leave it out")
        if not shape:
            raise ValueError(f"{step} needs images of one size. Put a crop or Resize((h, w)) before it")
        self._recipe, self._data, self._classes = recipe, data, _class_count(step, recipe, data)
        self._steps = [(number, step) for number, step in enumerate(recipe.steps) if step.mixes]
        self.enabled = True
        self._size: Any = shape[size_axes(recipe.layout)]

    def load_kernel(self) -> None:
        self._apply(Mix(0.5), np.zeros((1, 1), self._recipe.dtype), np.zeros(1, np.int64))

    def mix(self, images: NDArray[Any], rows: Numbers, indices: Numbers, key: Keys) -> NDArray[np.float32]:
        """Mix these rows in place, and return their labels. `indices` are their samples."""
        shares = np.ones(1)  # of the labels that lie 0, 1, 2… places earlier
        for number, step in self._steps if self.enabled and len(rows) > 1 else ():
            for mix in drawn_mixes(step, self._size, Draws(key, number)):
                if mix.own < 1:
                    self._apply(mix, images, rows)
                    shares = np.convolve(shares, (mix.own, 1 - mix.own))
        labels, places = self._data.labels[indices], np.arange(len(rows))
        mixed = np.zeros((len(rows), self._classes), np.float32)
        for distance, share in enumerate(shares.tolist()):
            earlier = labels[(places - distance) % len(rows)]
            if labels.ndim == 1:
                mixed[places, earlier] += share
            else:
                mixed += earlier * share
        return mixed

    def _apply(self, mix: Mix, images: NDArray[Any], rows: Numbers) -> None:
        from pixfeed.kernels.augmenting.mixing import mix_runs

        starts, length, own = np.zeros(1, np.int64), images[0].size, mix.own
        if mix.box:
            (down, across), (height, width), own = mix.box, self._size, 0.0
            channels = length // (height * width)
            planes, step = (channels, 1) if self._recipe.layout == "CHW" else (1, channels)
            lines = np.arange(planes, dtype=np.int64)[:, None] * height + np.arange(down.start, down.stop)
            starts, length = (lines.ravel() * width + across.start) * step, (across.stop - across.start) * step
        addresses, size = address_of(images) + rows * images.strides[0], images.itemsize
        carried = np.empty(len(starts) * length * size, np.uint8)
        mix_runs(addresses, starts, length, DTYPES.index(self._recipe.dtype), size, own, carried)


def _class_count(step: str, recipe: Recipe, data: Source) -> int:
    labels = data.labels
    given = sorted({step.num_classes for step in mixing_steps(recipe.steps) if step.num_classes})
    if len(given) > 1:
        raise ValueError(f"The steps that mix have num_classes={given[0]} and {given[1]}. Give them the same")
    if labels.ndim == 2:
        if given and given[0] != labels.shape[1]:
            raise ValueError(f"num_classes is {given[0]}, but each sample has {labels.shape[1]} labels. Leave it out")
        return int(labels.shape[1])
    if not are_class_numbers(labels):
        raise ValueError(
            f"{step} takes class numbers or a row of values for each sample, and the labels are {labels.dtype} "
            f"{labels.shape}. Open the data with whole numbers, or with labels of shape (samples, values)"
        )
    if labels.min() < 0:
        index = int(labels.argmin())
        fault = "no label" if labels[index] == NO_LABEL else f"the label {labels[index]}"
        raise DataError(f"Sample {index} ({data.key(index)}) has {fault}, and {step} needs a class number for each.")
    if not (count := given[0] if given else len(data.classes)):
        raise ValueError(f"The source does not name its classes, so {step} cannot count them. Give it num_classes")
    if labels.max() >= count:
        index = int(labels.argmax())
        raise DataError(
            f"Sample {index} ({data.key(index)}) has the label {labels[index]}, and {step} has {count} classes. "
            "Give it a larger num_classes."
        )
    return count


class MixedBlock:
    """The batches of one block. `keys` gives the random key of a row, and that of a batch is its first row's."""

    def __init__(
        self, mixer: Mixer, images: NDArray[Any], indices: Numbers, batch_size: int, keys: Callable[[int, int], Keys]
    ) -> None:
        self._mixer, self._images, self._indices, self._size, self._keys = mixer, images, indices, batch_size, keys
        self._rendered, self._lock = [0] * -(-len(indices) // batch_size), threading.Lock()
        self.labels: dict[int, NDArray[np.float32]] = {}
        """By each mixed batch's first row."""

    def note_rendered(self, start: int, stop: int, failed: Container[int], tally: Counter[str]) -> None:
        """Mix the batches that these rows complete, without the rows that have `failed`."""
        for first in range(start - start % self._size, stop, self._size):
            end, batch = min(first + self._size, len(self._indices)), first // self._size
            with self._lock:
                self._rendered[batch] += min(end, stop) - max(first, start)
                if self._rendered[batch] < end - first:
                    continue
            if len(rows := np.array([row for row in range(first, end) if row not in failed], np.int64)):
                began, key = perf_counter_ns(), self._keys(first, first + 1)
                self.labels[first] = self._mixer.mix(self._images, rows, self._indices[rows], key)
                tally["rendering"] += perf_counter_ns() - began
