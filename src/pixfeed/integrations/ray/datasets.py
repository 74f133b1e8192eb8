"""A source and a recipe as a Ray data set."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import ray
from ray.data import Dataset, Datasource, ReadTask
from ray.data.block import BlockAccessor, BlockMetadata

from pixfeed import sources
from pixfeed.loader import Batch, Loader
from pixfeed.loader.stretches import Stretch, stretches
from pixfeed.recipe.arguments import whole_number
from pixfeed.rendering.preparing import result_shape
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Source

BLOCK_BYTES = 24 << 20  # It has to be copied into Ray's store, which is quicker while it is still in a cache.
BLOCK_ROWS = 4096  # at most
UNKNOWN_SIZE_ROWS = 16
TASK_BLOCKS = 8  # at least, if that leaves no CPU idle: a task's start costs as much as a block
SHUFFLE_MEMORY = 128 << 20  # for each task
_log = logging.getLogger(__name__)


def dataset(
    data: Any,
    recipe: Recipe,
    *,
    shuffle: bool = False,
    weights: Any = None,
    epoch_size: int | None = None,
    seed: int = 0,
    epoch: int = 0,
    on_error: str = "raise",
    shuffle_memory: int = SHUFFLE_MEMORY,
) -> Dataset:
    """One row for each sample: `image`, `label`, `index`, and `boxes` or `mask` where the data has them.

    The rows are those that one `Loader` with these options gives. The data set's first run is `epoch`, and each further
    run the next one. `data` is a source, or anything that `pf.open` takes.
    """
    order = {"shuffle": shuffle, "weights": weights, "epoch_size": epoch_size, "shuffle_memory": shuffle_memory}
    options = {"seed": seed, "on_error": on_error, "rank": 0, "world_size": 1}
    rows: Dataset = ray.data.read_datasource(
        _Samples(sources.open(data), recipe, whole_number("epoch", epoch, 0), order, options)
    )
    return rows


class _Samples(Datasource):
    def __init__(
        self, data: Source, recipe: Recipe, epoch: int, order: dict[str, Any], options: dict[str, Any]
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        Loader(data, recipe, 1, **order, **options)  # Bad arguments are refused here, and not on the cluster.
        recipe.check_unmixed()
        shape = result_shape(recipe, data)
        self._image_bytes = shape and math.prod(shape) * np.dtype(recipe.dtype).itemsize
        self._rows = UNKNOWN_SIZE_ROWS
        if self._image_bytes:
            self._rows = min(max(BLOCK_BYTES // self._image_bytes, 1), BLOCK_ROWS)
        self._options: dict[str, Any] = options | {"batch_size": self._rows if shape else 1}
        self._order = Loader(data, recipe, **order, **self._options).order
        self._job, self._epoch = ray.put((data, recipe)), epoch - 1
        self._running: Any = None  # the context of the run that has begun to read

    def get_name(self) -> str:
        return "Pixfeed"

    def estimate_inmemory_data_size(self) -> int | None:
        return self._image_bytes and self._image_bytes * len(self._order)

    def _epoch_of(self, context: Any) -> int:
        """Ray plans each run by asking for sizes, with no context. The run may then read this more than once.

        Its own count of runs is private, and starts anew in each derived data set.
        """
        if context is None:
            self._running = None
            return self._epoch + 1
        if context is not self._running:
            self._epoch, self._running = self._epoch + 1, context
        return self._epoch

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        epoch, count = self._epoch_of(data_context), len(self._order)
        cpus = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        size = max(-(-count // parallelism), min(TASK_BLOCKS * self._rows, -(-count // cpus)))
        return [
            ReadTask(
                partial(_blocks, self._job, self._options, epoch, stretch, self._rows),
                BlockMetadata(
                    num_rows=len(stretch) if self._options["on_error"] == "raise" else None,
                    size_bytes=self._image_bytes and self._image_bytes * len(stretch),
                    exec_stats=None,
                ),
                per_task_row_limit=per_task_row_limit,
            )
            for stretch in stretches(self._order, epoch, size)
        ]


def _blocks(job: Any, options: dict[str, Any], epoch: int, stretch: Stretch, rows: int) -> Iterator[Any]:
    data, recipe = ray.get(job)
    with Loader(data, recipe, sampler=stretch, threads=1, seek_memory=0, **options) as loader:
        loader.set_epoch(epoch)
        batches = iter(loader)
        while group := list(islice(batches, rows // loader.batch_size)):
            yield BlockAccessor.batch_to_block(_columns(group))
        for sample in loader.skipped:
            _log.warning("Skipped %s", sample)


def _columns(batches: list[Batch]) -> dict[str, Any]:
    """Images of unknown size come one a batch, since they may differ."""
    names = {"image": "images", "label": "labels", "index": "indices", "boxes": "boxes", "mask": "masks"}
    parts = {column: [getattr(batch, name) for batch in batches] for column, name in names.items()}
    return {
        column: values[0] if len(values) == 1 else [row for value in values for row in value]
        for column, values in parts.items()
        if values[0] is not None
    }
