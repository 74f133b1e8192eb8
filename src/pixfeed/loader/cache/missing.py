"""Keeps a loader from reading what its cache holds."""

import threading
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.cache.store import Numbers, Store
from pixfeed.loader.cache.tags import Tags
from pixfeed.sources import Source
from pixfeed.sources.base import Subset
from pixfeed.sources.stored import Backing, Parts, Stored, combined


class Missing(Subset):
    """The samples of a source, of which `locate` leaves out those that seem to be held.

    A sample's tag is noted before it is read. It is kept only if the tag is the same afterwards.
    """

    def __init__(self, whole: Source, store: Store, tags: Tags) -> None:
        super().__init__(whole, np.arange(len(whole), dtype=np.int64))
        self._store, self._tags = store, tags
        self._is_held = np.zeros(len(whole), bool)
        self._noted, self._reads = np.zeros(len(whole), np.int64), np.zeros(len(whole), np.int32)
        self._announced: Counter[int] = Counter()
        self._lock = threading.RLock()  # The garbage collector may end a loader while this is held.

    def locate(self, indices: Numbers) -> Stored:
        is_missing, tags = self._look(indices)
        self.release(indices[~is_missing])
        if not len(rows := is_missing.nonzero()[0]):
            return Parts([])
        return combined([(rows, self._read(indices[rows], tags[rows], ~self._claim(indices[rows])))])

    def locate_stale(self, indices: Numbers, tags: Numbers) -> Stored:
        """For samples that seemed to be held, and have these tags now."""
        self._is_held[indices] = False
        return self._read(indices, tags, np.ones(len(indices), bool))

    def noted_tags(self, indices: Numbers) -> Numbers:
        """Once for each located sample: its tag from before it was read, or 0."""
        with self._lock:
            np.subtract.at(self._reads, indices, 1)
            return self._noted[indices]

    def backing(self, indices: Numbers) -> Backing:
        rows = (~self._is_held[indices]).nonzero()[0]
        return [(rows[at], ranges) for at, ranges in self.whole.backing(indices[rows])] if len(rows) else []

    def prefetch(self, indices: Numbers) -> None:
        if not self._tags.needs_requests and len(missing := indices[self._look(indices)[0]]):
            self.whole.prefetch(missing)
            with self._lock:
                self._announced.update(missing.tolist())

    def release(self, indices: Numbers) -> None:
        if len(announced := indices[self._claim(indices)]):
            self.whole.release(announced)

    def _look(self, indices: Numbers) -> tuple[NDArray[np.bool_], Numbers]:
        """Which are missing, and the tags of those."""
        is_missing, tags = ~self._is_held[indices], np.zeros(len(indices), np.int64)
        if len(unknown := indices[is_missing]):
            tags[is_missing] = now = self._tags.of(unknown)
            is_found = self._store.find(unknown, now, is_due=False)["tag"] != 0
            self._is_held[unknown], is_missing[is_missing.copy()] = is_found, ~is_found
        return is_missing, tags

    def _read(self, indices: Numbers, tags: Numbers, is_unannounced: NDArray[np.bool_]) -> Stored:
        with self._lock:  # If reads of two versions are under way, there is no telling which is which.
            self._noted[indices] = tags * ((self._reads[indices] == 0) | (self._noted[indices] == tags))
            np.add.at(self._reads, indices, 1)
        if self.lookahead and is_unannounced.any():
            self.whole.prefetch(indices[is_unannounced])
        return self.whole.locate(indices)

    def _claim(self, indices: Numbers) -> NDArray[np.bool_]:
        """Take over one announcement of each sample that has one."""
        is_claimed = np.zeros(len(indices), bool)
        with self._lock:
            for row, index in enumerate(indices.tolist() if self._announced else ()):
                if count := self._announced.pop(index, 0):
                    is_claimed[row] = True
                    if count > 1:
                        self._announced[index] = count - 1
        return is_claimed
