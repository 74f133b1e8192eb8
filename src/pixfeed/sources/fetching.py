"""Fetches and holds blocks of samples, for storage in which random access is dear.

One set of threads and one budget serve the whole process, so a thousand joined sources cost no more than one.
"""

import atexit
import os
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.sources.base import Source
from pixfeed.sources.stored import Encoded, Stored

READS_IN_FLIGHT = 32
AHEAD_BYTES = 256 << 20  # of blocks that nobody has needed yet
RECENT_BYTES = 128 << 20  # of blocks that were read unannounced, whose other samples may be asked for next
_RECENT_BLOCKS = 256
_WIND_DOWN_SECONDS = 2.0

Items = Sequence[bytes | memoryview | Exception]


@dataclass(frozen=True, eq=False, repr=False)
class Blocks:
    """Runs of consecutive samples that are read together. This holds no bytes or threads, so it pickles."""

    firsts: NDArray[np.int64]  # each block's first sample, and then the number of samples
    sizes: NDArray[np.int64]  # in bytes, as far as known
    read: Callable[[int], Items]  # a block's samples; a `DecodeError` stands for all of them

    def numbers(self) -> NDArray[np.int64]:
        """The block of each sample."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int64), np.diff(self.firsts))

    @property
    def typical_bytes(self) -> int:
        return int(np.average(self.sizes, weights=np.diff(self.firsts))) if self.firsts[-1] else 0

    @property
    def lookahead(self) -> int:
        """Enough samples to keep every read in flight busy, within the budget, and at least a block's."""
        blocks = np.clip(AHEAD_BYTES // 2 // max(self.typical_bytes, 1), 1, 4 * READS_IN_FLIGHT)
        return max(int(blocks * self.firsts[-1]) // max(len(self.sizes), 1), 1)

    def prefetch(self, indices: NDArray[np.int64]) -> None:
        _fetcher.announce(self, Counter(self._place(indices).tolist()))

    def release(self, indices: NDArray[np.int64]) -> None:
        _fetcher.give_up(self, Counter(self._place(indices).tolist()))

    def locate(self, indices: NDArray[np.int64]) -> Encoded:
        numbers = self._place(indices)
        rows, positions = (indices - self.firsts[numbers]).tolist(), dict[int, list[int]]()
        for position, number in enumerate(numbers.tolist()):
            positions.setdefault(number, []).append(position)
        items: list[bytes | memoryview | Exception] = [b""] * len(indices)
        fetcher, counts = _fetcher, {number: len(places) for number, places in positions.items()}
        pending = fetcher.demand(self, counts)
        try:
            while pending:
                block = pending[0]
                content = fetcher.wait(block)
                for position in positions[block.number]:
                    item = content[rows[position]]
                    # Scattered samples must not keep all the blocks that they came from in memory.
                    items[position] = bytes(item) if block.unannounced and isinstance(item, memoryview) else item
                fetcher.finish(pending.popleft(), counts[block.number])
        finally:
            for block in pending:
                fetcher.finish(block, counts[block.number])
        return Encoded(items)

    def _place(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.firsts.searchsorted(indices, side="right") - 1


class Fetched(Source):
    """A source that reads through `Blocks` once it has been given some."""

    fetching: Blocks | None = None

    def fetch_in(self, blocks: Blocks) -> None:
        self.fetching, self.block_bytes, self.lookahead = blocks, blocks.typical_bytes, blocks.lookahead

    def blocks(self) -> NDArray[np.int64] | None:
        return self.fetching.numbers() if self.fetching else None

    def prefetch(self, indices: NDArray[np.int64]) -> None:
        if self.fetching:
            self.fetching.prefetch(indices)

    def release(self, indices: NDArray[np.int64]) -> None:
        if self.fetching:
            self.fetching.release(indices)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        if not self.fetching:
            raise NotImplementedError
        return self.fetching.locate(indices)


@dataclass(eq=False, slots=True)
class _Block:
    owner: Blocks
    number: int
    size: int
    unannounced: bool
    claims: int = 0  # samples that are announced or being located
    waiters: int = 0  # calls of `locate` that want it
    needed: bool = False
    started: bool = False
    ahead: bool = False  # whether it counts against `AHEAD_BYTES`
    content: Items | BaseException = ()
    done: threading.Event = field(default_factory=threading.Event)


class _Fetcher:
    """A block is held from its first announcement to the end of its last. Threads live only while there are reads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # The garbage collector may end a loader while this is held.
        self._held: dict[tuple[Blocks, int], _Block] = {}
        self._recent: OrderedDict[tuple[Blocks, int], _Block] = OrderedDict()
        self._urgent: deque[_Block] = deque()
        self._queue: deque[_Block] = deque()
        self._ahead_bytes = self._recent_bytes = self._busy = 0
        self._threads: list[threading.Thread] = []

    def announce(self, owner: Blocks, counts: Mapping[int, int]) -> None:
        with self._lock:
            for number, count in counts.items():
                self._claim(owner, number, count, unannounced=False)
            self._dispatch()

    def demand(self, owner: Blocks, counts: Mapping[int, int]) -> deque[_Block]:
        """The blocks of samples that are wanted now. Each needs a `finish`."""
        blocks: deque[_Block] = deque()
        with self._lock:
            for number, count in counts.items():
                block = self._held.get((owner, number))
                if block is None or block.unannounced:
                    block = self._claim(owner, number, count, unannounced=True)
                else:
                    self._need(block)
                block.waiters += 1
                blocks.append(block)
            self._dispatch()
        return blocks

    def wait(self, block: _Block) -> Items:
        if not block.needed:
            with self._lock:
                self._need(block)
                self._dispatch()
        block.done.wait()
        if isinstance(block.content, BaseException):
            raise block.content
        return block.content

    def finish(self, block: _Block, count: int) -> None:
        with self._lock:
            block.waiters -= 1
            self._unclaim(block, count)

    def give_up(self, owner: Blocks, counts: Mapping[int, int]) -> None:
        with self._lock:
            for number, count in counts.items():
                if block := self._held.get((owner, number)):  # A forked child has none of its parent's.
                    self._unclaim(block, count)
            self._dispatch()
        if not self._held:
            self._wind_down()

    def stop(self) -> None:
        with self._lock:
            self._queue.clear()
        self._wind_down()

    def _wind_down(self) -> None:
        """Let the reads in flight end, so that a closed loader leaves no thread. A hung store is not waited for."""
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        if threading.current_thread() not in self._threads:
            for thread in self._threads.copy():
                thread.join(max(deadline - time.monotonic(), 0))

    def _claim(self, owner: Blocks, number: int, count: int, *, unannounced: bool) -> _Block:
        key = owner, number
        block = self._held.get(key)
        if block is None and (block := self._recent.pop(key, None)):
            self._recent_bytes -= block.size
        if block is None:
            block = _Block(owner, number, int(owner.sizes[number]), unannounced)
            self._queue.append(block)
        block.claims += count
        block.unannounced &= unannounced
        self._held[key] = block
        return block

    def _unclaim(self, block: _Block, count: int) -> None:
        key = block.owner, block.number
        block.claims = max(block.claims - count, 0)
        if block.claims or block.waiters or self._held.get(key) is not block:
            return
        del self._held[key]
        self._stop_counting(block)
        content, block.started = block.content, True  # If it is still queued, it is passed over.
        sound = not isinstance(content, BaseException) and len(content) > 1 and not isinstance(content[0], Exception)
        if not (block.unannounced and sound):
            block.content = ()
            return
        self._recent[key] = block
        self._recent_bytes += block.size
        while len(self._recent) > (1 if self._recent_bytes > RECENT_BYTES else _RECENT_BLOCKS):
            self._recent_bytes -= self._recent.popitem(last=False)[1].size

    def _need(self, block: _Block) -> None:
        if not block.needed and not block.started:
            self._urgent.append(block)
        block.needed = True
        self._stop_counting(block)

    def _stop_counting(self, block: _Block) -> None:
        if block.ahead:
            block.ahead = False
            self._ahead_bytes -= block.size

    def _next(self) -> _Block | None:
        for queue in (self._urgent, self._queue):
            while queue and queue[0].started:
                queue.popleft()
            if queue and (queue[0].needed or not self._ahead_bytes or self._ahead_bytes + queue[0].size <= AHEAD_BYTES):
                block = queue.popleft()
                block.started, block.ahead = True, not block.needed
                self._ahead_bytes += block.size * block.ahead
                return block
        return None

    def _dispatch(self) -> None:
        while self._busy < READS_IN_FLIGHT and (block := self._next()):
            # In a list, so that the thread's own record of its arguments does not keep the block.
            thread = threading.Thread(target=self._serve, args=[[block]], name="pixfeed-fetch", daemon=True)
            try:
                thread.start()
            except RuntimeError as error:  # The system allows no more threads.
                block.content = error
                block.done.set()
                return
            self._busy += 1
            self._threads = [*(other for other in self._threads if other.is_alive()), thread]

    def _serve(self, first: list[_Block]) -> None:
        block: _Block | None = first.pop()
        while block:
            owner, number = block.owner, block.number
            try:
                block.content = owner.read(number)
            except DecodeError as error:
                block.content = [error.with_traceback(None)] * int(owner.firsts[number + 1] - owner.firsts[number])
            except BaseException as error:
                block.content = error
            block.done.set()
            with self._lock:
                block = self._next()
                self._busy -= block is None


_fetcher = _Fetcher()
atexit.register(lambda: _fetcher.stop())


def _start_afresh() -> None:
    global _fetcher
    _fetcher = _Fetcher()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
