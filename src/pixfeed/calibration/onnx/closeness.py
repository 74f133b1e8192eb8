"""How closely one output of a quantised model follows the float model's, summed batch by batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Closeness:
    """The figures are NaN where there was nothing to compare."""

    output: str
    part: str
    """"all", or for a tensor that holds both, "scores" (the channels that stay within 0 to 1) and "boxes"."""
    cosine: float
    snr_db: float
    """The float output's power over that of the difference."""
    max_error: float
    top1: float | None
    """For an output of (images, classes), the share of images whose highest class is the same."""
    unlike_shapes: int
    """Batches left out because the two outputs differed in shape, as after non-maximum suppression."""


class Tally:
    def __init__(self, output: str) -> None:
        self._output = output
        self._whole = _figures(np.zeros((1, 0)), np.zeros((1, 0)))
        # For an output of three dimensions, the same for each slice along either axis that may hold the channels.
        self._slices: dict[int, NDArray[np.float64]] | None = None
        self._same = self._rows = self._unlike = 0

    def add(self, expected: NDArray[Any], found: NDArray[Any]) -> None:
        if expected.shape != found.shape:
            self._unlike += 1
            return
        if not expected.size:
            return
        has_classes = expected.ndim > 1 and 1 < expected.shape[1] == expected[0].size and expected.dtype.kind == "f"
        if has_classes:
            self._same += int((expected.argmax(1) == found.argmax(1)).sum())
            self._rows += len(expected)
        expected, found = expected.astype(np.float64), found.astype(np.float64)
        self._whole = _merged(np.stack([self._whole, _figures(expected.reshape(1, -1), found.reshape(1, -1))]))
        if expected.ndim == 3:
            new = {
                axis: _figures(*(np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1) for a in (expected, found)))
                for axis in (1, 2)
            }
            old = self._slices
            self._slices = new if old is None else {
                axis: _merged(np.stack([old[axis], new[axis]])) for axis in old if old[axis].shape == new[axis].shape
            }  # fmt: skip

    def results(self) -> list[Closeness]:
        parts = {"all": self._whole}
        for slices in sorted((self._slices or {}).values(), key=len):
            scores = slices[:, _OUTSIDE] == 0
            if scores.any() and not scores.all():
                parts = {"boxes": slices[~scores], "scores": slices[scores]}
                break
        return [self._closeness(part, _merged(figures)) for part, figures in parts.items()]

    def _closeness(self, part: str, figures: NDArray[np.float64]) -> Closeness:
        signal, other, product, noise, _, largest = figures
        with np.errstate(divide="ignore", invalid="ignore"):
            cosine = product / np.sqrt(signal * other) if other or not signal else 0.0
            snr = 10 * np.log10(signal / noise)
        top1 = self._same / self._rows if self._rows else None
        return Closeness(self._output, part, float(cosine), float(snr), float(largest), top1, self._unlike)


_OUTSIDE = 4


def _figures(expected: NDArray[np.float64], found: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each row: both powers, the product, the error's power, how many lie outside 0 to 1, the largest error."""
    with np.errstate(invalid="ignore"):
        error = np.abs(found - expected)
        sums = expected**2, found**2, expected * found, error**2, (expected < 0) | (expected > 1)
    return np.stack([*(values.sum(1) for values in sums), error.max(1, initial=0)], axis=1)


def _merged(figures: NDArray[np.float64]) -> NDArray[np.float64]:
    """Along the first axis."""
    return np.concatenate([figures[..., :-1].sum(0), figures[..., -1:].max(0)], axis=-1)
