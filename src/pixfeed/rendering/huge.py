"""Huge images take turns, so that their memory does not grow with the number of threads."""

import os
import threading
from collections.abc import Callable

from pixfeed.errors import DecodeError

HUGE_PIXELS = 16_000_000  # Any number of smaller ones may be decoded at once.
BUDGET_PIXELS = 500_000_000  # about 2 GB, for the whole process
_POLL_SECONDS = 0.05


class Cancelled(DecodeError):
    """The result is no longer wanted. Decoders let this kind of error through."""


class _Budget:
    def __init__(self) -> None:
        self.taken, self.changed = 0, threading.Condition()


_budget = _Budget()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Budget.__init__(_budget))


class Turn:
    """One image's claim on the budget, from `admit` to the end of the `with` block."""

    def __init__(self, is_cancelled: Callable[[], bool]) -> None:
        self._is_cancelled, self._pixels = is_cancelled, 0

    def admit(self, pixels: int) -> None:
        if pixels <= HUGE_PIXELS or self._pixels:
            return
        with _budget.changed:
            while _budget.taken and _budget.taken + pixels > BUDGET_PIXELS:
                _budget.changed.wait(_POLL_SECONDS)
                if self._is_cancelled():
                    raise Cancelled
            _budget.taken, self._pixels = _budget.taken + pixels, pixels

    def __enter__(self) -> Turn:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        if self._pixels:
            with _budget.changed:
                _budget.taken -= self._pixels
                _budget.changed.notify_all()
        return kind is Cancelled
