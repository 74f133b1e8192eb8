"""Random numbers as a function of (seed, epoch, position, step), so that no order of work can change them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

_GOLDEN = 0x9E3779B97F4A7C15
_MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_STEP_STRIDE = 1 << 32  # draws that one step may make
VIEW_MASK = 0xFF  # The last bits of a view's key are its number.
AUGMENT, SHUFFLE = range(2)  # separate streams


def mix(counters: Keys) -> Keys:
    """SplitMix64's output function. It overwrites its argument."""
    counters ^= counters >> 30
    counters *= _MULTIPLIERS[0]
    counters ^= counters >> 27
    counters *= _MULTIPLIERS[1]
    counters ^= counters >> 31
    return counters


def stream(seed: int, epoch: int, purpose: int) -> int:
    state = np.zeros(1, np.uint64)
    for part in (seed, epoch, purpose):
        state = mix(state + (part + 1) * _GOLDEN % 2**64)
    return int(state[0])


def keys_of(stream: int, positions: NDArray[np.int64]) -> Keys:
    return mix(positions.astype(np.uint64) * _GOLDEN + stream)


def keys_of_views(keys: Keys, views: int) -> Keys:
    """Sample by sample, a key for each of its views."""
    numbers = np.arange(views, dtype=np.uint64)
    return ((mix(keys[:, None] + numbers * _GOLDEN) | VIEW_MASK) - VIEW_MASK + numbers).ravel()


def between(limits: Any, draw: NDArray[np.float64]) -> NDArray[np.float64]:
    spread: NDArray[np.float64] = limits[0] + (limits[1] - limits[0]) * draw
    return spread


def whole_between(low: Any, high: Any, draw: NDArray[np.float64]) -> NDArray[np.int64]:
    """Both ends included."""
    spread: NDArray[np.int64] = low + (draw * (high - low + 1)).astype(np.int64)
    return spread


class Draws:
    """One step's random numbers for several samples."""

    def __init__(self, keys: Keys, step: int) -> None:
        self._keys, self._next = keys, step * _STEP_STRIDE + 1
        self._end = (step + 1) * _STEP_STRIDE

    @property
    def keys(self) -> Keys:
        return self._keys

    @property
    def views(self) -> NDArray[np.int64]:
        """For `keys_of_views`: which view each is."""
        return (self._keys & VIEW_MASK).astype(np.int64)

    def nested(self, number: int) -> Draws:
        """For a step inside this one. Its keys come from the far end of this step's counters."""
        return Draws(mix(self._keys + (self._end - number) * _GOLDEN % 2**64), 0)

    def uniform(self, count: int, rows: NDArray[np.int64] | slice = slice(None)) -> NDArray[np.float64]:
        """`(samples, count)` numbers in [0, 1), or these `rows` of them."""
        counters = np.arange(self._next, self._next + count, dtype=np.uint64) * _GOLDEN
        self._next += count
        return (mix(self._keys[rows, None] + counters) >> 11) * 2.0**-53
