"""The iterators: a source, a recipe and a loader behind MXNet's methods."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray as Array

import pixfeed as pf
from pixfeed.compat.mxnet import files, labels, recipes
from pixfeed.compat.mxnet.batches import DataBatch, DataDesc, NDArray
from pixfeed.compat.mxnet.order import Epochs, shard_of
from pixfeed.compat.mxnet.parameters import Classification, Common, Detection
from pixfeed.compat.mxnet.records import as_decoded, open_records
from pixfeed.loader.cpus import usable_cpus

Labeller = Callable[[pf.Batch, Array[np.int64]], Array[np.float32]]


class _RecordIter:
    """`recipe` is the native recipe that the parameters stand for."""

    def __init__(self, given: Common, index: str = "") -> None:
        self._given, self._records = given, open_records(given, index)
        self._rows, starts = shard_of(given, self._records, bool(index))
        self._starts = None if index else starts
        self._threads = min(given.preprocess_threads or usable_cpus(), usable_cpus())
        self.batch_size = given.batch_size

    def _mean_image(self, averaged: pf.Recipe) -> Array[np.float32]:
        return files.mean_image(self._given, as_decoded(self._given, self._records), self._threads, averaged)

    def _start(self, recipe: pf.Recipe, labeller: Labeller, label_shape: tuple[int, ...], seed: int) -> None:
        given, shard = self._given, as_decoded(self._given, self._records)[self._rows]
        self.recipe, self._labeller, self._epochs = recipe, labeller, Epochs(given, shard, self._starts)
        self.provide_data = [
            DataDesc(given.data_name, (self.batch_size, *given.data_shape), np.dtype(given.dtype).type)
        ]
        self.provide_label = [DataDesc(given.label_name, (self.batch_size, *label_shape))]
        self._loader = pf.Loader(
            shard,
            recipe,
            self.batch_size,
            sampler=self._epochs,  # type: ignore[arg-type]
            seed=seed % 2**64,
            threads=self._threads,
            rank=given.part_index,  # so that shards are augmented differently
            world_size=given.num_parts,
        )
        self._begin()

    def _begin(self) -> None:
        self._batches: Iterator[pf.Batch] = iter(self._loader)
        self._left = self._epochs.batches
        self._current: DataBatch | None = None

    def reset(self) -> None:
        """Start the next epoch. Only after a finished one does it begin behind the borrowed samples."""
        self._epochs.advance(was_finished=not self._left)
        self._begin()

    def next(self) -> DataBatch:
        if not self._left:
            raise StopIteration
        self._current = None  # Its memory may be used again, unless the caller holds it.
        try:
            batch = next(self._batches, None)
        except pf.DecodeError as error:
            raise pf.DecodeError(str(error).replace(', or pass on_error="skip"', "")) from None
        if batch is None:
            raise RuntimeError("This epoch was ended by an error or by close(). Call reset() to start another")
        self._left -= 1
        rows = self._rows[batch.indices]
        parts = batch.images, self._labeller(batch, rows), self._records.ids[rows]
        if lacking := self.batch_size - len(rows):
            parts = tuple(np.pad(part, [(0, lacking)] + [(0, 0)] * (part.ndim - 1)) for part in parts)  # type: ignore[assignment]
        pad = 0 if self._left else self._epochs.pad
        self._current = DataBatch([parts[0].view(NDArray)], [parts[1].view(NDArray)], pad, parts[2])
        return self._current

    def __next__(self) -> DataBatch:
        return self.next()

    def __iter__(self) -> Self:
        return self

    def iter_next(self) -> bool:
        """Move to the next batch, if there is one, which the `get` methods then describe."""
        return next(self, None) is not None

    @property
    def _batch(self) -> DataBatch:
        if self._current is None:
            raise RuntimeError("There is no batch yet. Call next() or iter_next() first")
        return self._current

    def getdata(self) -> NDArray:
        return self._batch.data[0]

    def getlabel(self) -> NDArray:
        return self._batch.label[0]

    def getindex(self) -> Array[np.uint64]:
        return self._batch.index

    def getpad(self) -> int:
        return self._batch.pad

    def close(self) -> None:
        """Stop the threads, as dropping the iterator also does. `reset` starts them again."""
        self._batches = iter(())
        self._loader.close()


class ImageRecordIter(_RecordIter):
    """Batches for classification. It takes MXNet's parameters, which docs/mxnet.md lists."""

    def __init__(self, **params: Any) -> None:
        given = Classification.of(type(self).__name__, params)
        super().__init__(given, given.path_imgidx)
        if given.path_imgidx and not given.shuffle:
            given.ignore("beside path_imgidx", "shuffle_chunk_size")
        table = labels.label_rows(labels.stored_labels(given, self._records), given.label_width)
        recipe = recipes.for_classification(given, self._mean_image)
        seed = given.seed if given.seed_aug is None else given.seed_aug
        self._start(recipe, lambda _, rows: table[rows], table.shape[1:], seed)


ImageRecordIter_v1 = ImageRecordIter


def _with_dtype(params: dict[str, Any], dtype: str) -> dict[str, Any]:
    if (given := params.get("dtype")) is not None and given not in (dtype, np.dtype(dtype).type, np.dtype(dtype)):
        raise ValueError(
            f"This iterator gives {dtype}, got dtype={given!r:.80}. Leave that out, or use ImageRecordIter"
        )
    return params | {"dtype": dtype}


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype="uint8"`."""

    def __init__(self, **params: Any) -> None:
        super().__init__(**_with_dtype(params, "uint8"))


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype="int8"`."""

    def __init__(self, **params: Any) -> None:
        super().__init__(**_with_dtype(params, "int8"))


class ImageDetRecordIter(_RecordIter):
    """Batches for detection. It takes MXNet's parameters, which docs/mxnet.md lists."""

    def __init__(self, **params: Any) -> None:
        given = Detection.of(type(self).__name__, params)
        super().__init__(given)
        writer = labels.DetectionLabels(given, labels.stored_labels(given, self._records), self._records)
        self._start(recipes.for_detection(given, self._mean_image), writer.of, (writer.width,), given.seed)
