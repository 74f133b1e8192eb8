"""Starts and stops a loader's feeds, and keeps one running from each epoch into the next."""

import weakref
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pixfeed.loader.order import Order

if TYPE_CHECKING:
    from pixfeed.loader.feed import Feed
    from pixfeed.loader.line import Line

NewLine = Callable[[Order], "Line"]
"""Passed to each call, since a reference back to the loader would keep its threads until a garbage collection."""


class FeedKeeper:
    def __init__(self, tally: Counter[str] | None = None) -> None:
        self.tally = Counter(tally)  # of all but the running feeds
        self.guess: Feed | None = None  # It has finished an epoch, and works on what is likely to be the next.
        self._line: Line | None = None
        self._running: weakref.WeakSet[Feed] = weakref.WeakSet()

    def total(self) -> Counter[str]:
        return sum((feed.crew.tally for feed in self._running), self.tally)

    def begin(self, new_line: NewLine, order: Order, epoch: int, first: int) -> Feed:
        """The guess if it was right, and otherwise a new feed."""
        guess, self.guess = self.guess, None
        is_current = guess and guess.line is self._line and _serves(guess.line, order)
        if guess and is_current and not first and guess.continues_with(order, epoch):
            return guess
        return self.replace(guess, new_line, order, epoch, first)

    def replace(self, old: Feed | None, new_line: NewLine, order: Order, epoch: int, start: int) -> Feed:
        from pixfeed.loader.feed import Feed

        self.retire(old)
        if not (self._line and _serves(self._line, order)):
            self._line = new_line(order)
        self._running.add(feed := Feed(self._line, order, epoch, start))
        return feed

    def hand_on(self, feed: Feed) -> None:
        self.retire(self.guess)
        self.guess = feed

    def retire(self, feed: Feed | None) -> None:
        if feed and feed in self._running:
            self._running.discard(feed)
            feed.stop()
            self.tally += feed.crew.tally

    def forget_settings(self) -> None:
        """The next pass takes no work that was done ahead, nor the settings of an earlier one."""
        self.retire(self.guess)
        self.guess = self._line = None

    def close(self) -> None:
        for feed in list(self._running):
            self.retire(feed)
        self.guess = self._line = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FeedKeeper, (self.tally,)


def _serves(line: Line, order: Order) -> bool:
    """The ranks can change between passes, as when Lightning starts its processes."""
    return (line.settings.order.rank, line.settings.order.world_size) == (order.rank, order.world_size)
