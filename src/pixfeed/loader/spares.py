"""More threads than cores, beside a loop that keeps the GIL busy.

A thread then waits some 5 ms each time it needs the GIL back, a few times a chunk. A spare uses its core meanwhile.
"""

from time import perf_counter, thread_time

BUSY_SHARE = 0.15  # of the time that the loop's own thread computes
WATCH_SECONDS = 0.2


def spares_for(threads: int) -> int:
    return -(-threads // 3)


class LoopWatch:
    """Ask it on the loop's thread."""

    def __init__(self) -> None:
        self._wall, self._cpu, self._is_busy = perf_counter(), thread_time(), False

    def is_busy(self) -> bool:
        if (passed := perf_counter() - self._wall) >= WATCH_SECONDS:
            cpu = thread_time()
            self._is_busy = cpu - self._cpu > BUSY_SHARE * passed
            self._wall, self._cpu = self._wall + passed, cpu
        return self._is_busy
