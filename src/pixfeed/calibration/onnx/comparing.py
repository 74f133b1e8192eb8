"""A quantised model beside its float original: outputs, sizes and speeds."""

import statistics
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.calibration.batches import Calibration, Progress
from pixfeed.calibration.onnx.closeness import Closeness, Tally
from pixfeed.calibration.onnx.model import model_input, stored_bytes
from pixfeed.calibration.onnx.runtime import explained, open_session, session_options
from pixfeed.formats.binary import FilePath

FEWEST_TIMINGS = 5


@dataclass(frozen=True, slots=True)
class Cost:
    bytes: int
    ms_per_image: float
    """The median, in ONNX Runtime on this CPU."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """How close each output of the quantised model is to the float model's, and what each model costs."""

    images: int
    outputs: list[Closeness]
    float: Cost
    quantized: Cost


class _Runner:
    def __init__(self, path: FilePath, images: Calibration, threads: int | None) -> None:
        self._path, self._input = path, model_input(path)
        self._input.check(images)
        self.seconds: list[float] = []
        with explained(path):
            self._session = open_session(path, session_options(threads))
        self.outputs = [entry.name for entry in self._session.get_outputs() if entry.type.startswith("tensor(")]

    def run(self, names: list[str], images: Any) -> list[Any]:
        start = time.perf_counter()
        with explained(self._path):
            results: list[Any] = self._session.run(names, {self._input.name: images})
        self.seconds.append((time.perf_counter() - start) / len(images))
        return results

    def cost(self) -> Cost:
        return Cost(stored_bytes(self._path), 1000 * statistics.median(self.seconds))


def compare(
    model: FilePath,
    quantized: FilePath,
    images: Calibration,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run both ONNX files in turn on `images`, which are best `calibration.held_out()`."""
    runners = _Runner(model, images, threads), _Runner(quantized, images, threads)
    names = runners[0].outputs
    tallies = [Tally(name) for name in names]
    for batch in images.arrays():
        for tally, expected, found in zip(tallies, *(runner.run(names, batch) for runner in runners), strict=False):
            if np.issubdtype(expected.dtype, np.number) or expected.dtype == bool:
                tally.add(expected, found)
        if progress:
            progress(len(batch))
    for _ in range(FEWEST_TIMINGS - len(images)):
        for runner in runners:
            runner.run(names, batch)
    outputs = [closeness for tally in tallies for closeness in tally.results()]
    return Comparison(images.count, outputs, runners[0].cost(), runners[1].cost())
