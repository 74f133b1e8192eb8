import multiprocessing
import threading
import weakref
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PATIENCE

from pixfeed.errors import DecodeError
from pixfeed.sources import fetching
from pixfeed.sources.fetching import Blocks


class Content(list):
    __hash__ = object.__hash__


class Storage:
    """Blocks of four samples, each holding its own number."""

    def __init__(self, count, size=100, before=lambda number: None):
        self.reads, self.alive, self.before = Counter(), weakref.WeakSet(), before
        self.blocks = Blocks(np.arange(count + 1) * 4, np.full(count, size), self.read)

    def read(self, number):
        self.before(number)
        self.reads[number] += 1
        self.alive.add(content := Content(b"%d" % (4 * number + row) for row in range(4)))
        return content

    def locate(self, indices):
        return [int(item) for item in self.blocks.locate(np.array(indices, np.int64)).items]


def settle():
    for thread in threading.enumerate():
        if thread.name == "pixfeed-fetch":
            thread.join(PATIENCE)


@settings(max_examples=30)
@given(order=st.permutations(range(40)), step=st.integers(1, 9), stop=st.integers(0, 40))
def test_announced_blocks_are_read_once_and_then_let_go(order, step, stop):
    storage = Storage(10)
    storage.blocks.prefetch(np.array(order))
    for start in range(0, stop, step):
        wanted = order[start : min(start + step, stop)]
        assert storage.locate(wanted) == wanted
    storage.blocks.release(np.array(order[stop:], np.int64))
    settle()
    assert set(storage.reads.values()) <= {1}
    assert not storage.alive


def test_reads_are_in_flight_together():
    settle()
    barrier = threading.Barrier(fetching.READS_IN_FLIGHT, timeout=PATIENCE)
    storage = Storage(fetching.READS_IN_FLIGHT, before=lambda number: barrier.wait())
    everything = list(range(4 * fetching.READS_IN_FLIGHT))
    storage.blocks.prefetch(np.array(everything))
    assert storage.locate(everything) == everything


def test_reading_ahead_stops_at_the_budget():
    storage = Storage(50, size=fetching.AHEAD_BYTES // 3)
    storage.blocks.prefetch(np.arange(200))
    settle()
    assert sorted(storage.reads) == [0, 1, 2]
    assert storage.locate([199]) == [199]
    storage.blocks.release(np.arange(199))
    assert not storage.alive


def test_unannounced_reads_share_a_block_and_hold_few():
    storage = Storage(50, size=fetching.RECENT_BYTES // 2)
    assert [storage.locate([index]) for index in range(200)] == [[index] for index in range(200)]
    assert set(storage.reads.values()) == {1}
    settle()
    assert len(storage.alive) <= 2


def test_release_leaves_no_thread(monkeypatch):
    settle()
    gate, wind_down = threading.Event(), fetching._Fetcher._wind_down
    monkeypatch.setattr(fetching._Fetcher, "_wind_down", lambda fetcher: gate.set() or wind_down(fetcher))
    storage = Storage(200, before=lambda number: gate.wait(PATIENCE))
    storage.blocks.prefetch(np.arange(800))
    storage.blocks.release(np.arange(800))
    assert not [thread for thread in threading.enumerate() if thread.name == "pixfeed-fetch"]
    assert len(storage.reads) == fetching.READS_IN_FLIGHT


def test_a_failure_reaches_the_caller_and_is_not_remembered():
    errors = [ConnectionError("down"), DecodeError("is damaged")]

    def fail(number):
        if errors:
            raise errors.pop(0)

    storage = Storage(1, before=fail)
    with pytest.raises(ConnectionError):
        storage.locate([0])
    assert [str(item) for item in storage.blocks.locate(np.arange(2)).items] == ["is damaged"] * 2
    assert storage.locate([3]) == [3]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_reads():
    gate = threading.Event()
    storage = Storage(2, before=lambda number: multiprocessing.parent_process() or gate.wait(2 * PATIENCE))
    storage.blocks.prefetch(np.arange(8))

    def work():
        assert storage.locate([5]) == [5]

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(PATIENCE)
    gate.set()
    storage.blocks.release(np.arange(8))
    assert child.exitcode == 0
