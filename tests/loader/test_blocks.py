import gc
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loader.helpers import CORNER, epoch, eventually, our_threads
from support import encode, texture

import pixfeed as pf
from pixfeed.loader.blocks import Blocks
from pixfeed.loader.order import Order
from pixfeed.sources import Source
from pixfeed.sources.joined import Joined
from pixfeed.sources.stored import Encoded

FILE = encode(texture(16, 16))


def order_of(numbers, window, rank=0, world_size=1, seed=0, even=False):
    return Order(len(numbers), 1, True, seed, False, rank, world_size, even, Blocks.of(numbers, window))


def most_open(blocks):
    """The most blocks that have had their first sample and not yet their last."""
    change = np.zeros(len(blocks) + 1, np.int64)
    change[np.unique(blocks, return_index=True)[1]] += 1
    change[len(blocks) - np.unique(blocks[::-1], return_index=True)[1]] -= 1
    return change.cumsum().max()


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=40),
    st.integers(1, 50),
    st.integers(1, 6),
    st.integers(0, 2**64 - 1),
    st.booleans(),
)
def test_every_sample_comes_once(sizes, window, world_size, seed, even):
    numbers, scored = np.repeat(np.arange(len(sizes)) * 3, sizes), []
    for rank in range(world_size):
        order = order_of(numbers, window, rank, world_size, seed, even)
        indices, reach = order.share(1)
        assert len(indices) == len(order)
        np.testing.assert_array_equal(indices, order_of(numbers, window, rank, world_size, seed, even).share(1)[0])
        own = indices[order.positions(0, len(order)) < len(numbers)]
        assert all((np.diff(np.flatnonzero(numbers[own] == block)) <= reach).all() for block in set(numbers))
        scored += own.tolist()
    assert sorted(scored) == list(range(len(numbers)))


@pytest.mark.parametrize("world_size", [1, 4])
def test_the_window_is_bounded_and_ranks_read_their_own_blocks(world_size):
    numbers = np.arange(100_000) // 100
    shares = [numbers[order_of(numbers, 50, rank, world_size).share(0)[0]] for rank in range(world_size)]
    assert all(45 <= most_open(share) <= 53 for share in shares)
    assert sum(len(set(share)) for share in shares) < 1000 + world_size


@pytest.mark.parametrize(("blocks", "world_size"), [(1000, 1), (1000, 8), (20, 1), (20, 8)])
def test_classes_are_mixed_as_well_as_by_a_full_shuffle(blocks, world_size):
    numbers = np.arange(blocks * 200) // 200
    labels = numbers * 10 // blocks
    order = order_of(numbers, 64, world_size - 1, world_size)

    def imbalance(indices):
        batches = labels[indices[: len(indices) // 100 * 100]].reshape(-1, 100)
        return np.mean([np.abs(np.bincount(batch, minlength=10) - 10).sum() for batch in batches])

    full = np.random.default_rng(0).permutation(len(labels))
    assert imbalance(order.share(0)[0]) < 1.1 * imbalance(full)


def test_epochs_and_seeds_give_other_orders_and_other_shares():
    numbers = np.arange(20_000) // 20
    shares = [order_of(numbers, 16, 0, 2, seed).share(number)[0] for seed in (0, 1) for number in (0, 1)]
    for other in shares[1:]:
        assert 0.4 < np.isin(shares[0], other).mean() < 0.6
    assert abs(np.corrcoef(np.arange(10_000), shares[0])[0, 1]) < 0.1
    assert 0.45 < np.mean(np.diff(shares[0][np.argsort(numbers[shares[0]], kind="stable")]) > 0) < 0.58


class Remote(Source):
    """Holds a block while any of its samples is announced, and counts how often each is fetched."""

    block_bytes, lookahead = 1000, 10

    def __init__(self, count=3000):
        self.classes, self.labels, self.lock = [], np.arange(count), threading.Lock()
        self.announced, self.wanted, self.fetches = Counter(), Counter(), Counter()
        self.order, self.unannounced, self.most_held = [], [], 0

    def key(self, index):
        return str(index)

    def blocks(self):
        return np.arange(len(self)) // 30

    def prefetch(self, indices):
        with self.lock:
            for index in indices.tolist():
                self.fetches[index // 30] += not self.wanted[index // 30]
                self.wanted[index // 30] += 1
                self.announced[index] += 1
                self.order.append(index)
            self.most_held = max(self.most_held, len(+self.wanted))

    def release(self, indices):
        with self.lock:
            for index in indices.tolist():
                self.unannounced += [index] * (self.announced[index] < 1)
                self.wanted[index // 30] -= 1
                self.announced[index] -= 1

    def locate(self, indices):
        self.release(indices)
        return Encoded([FILE] * len(indices))

    def is_settled(self):
        return not self.unannounced and not any(self.announced.values())


def test_the_default_window_grows_only_for_many_sorted_classes():
    class RowGroups(Remote):
        block_bytes = 100 * 110_000

        def blocks(self):
            return np.arange(len(self)) // 100

    def classes_in_a_batch(indices):
        return np.mean([len(set(batch)) for batch in data.labels[indices].reshape(-1, 256)])

    data = RowGroups()
    data.labels = np.arange(512_000) // 512
    order = Order(len(data), 256, True, 0, False, 0, 1, False, Blocks.of_source(data))
    full = np.random.default_rng(0).permutation(len(data))
    assert classes_in_a_batch(order.share(0)[0]) > 0.85 * classes_in_a_batch(full)
    assert Blocks.of_source(data, 1 << 30).window == 97
    for data.labels in (data.labels[full], data.labels // 100, data.labels.astype(np.float32)):  # noqa: B020
        assert Blocks.of_source(data).window == 97


def test_samples_are_announced_in_order_and_each_block_is_fetched_once():
    data = Remote()
    with pf.Loader(
        data, pf.Recipe(pf.Resize((224, 224))), 16, shuffle=True, shuffle_memory=20_000, threads=2
    ) as loader:
        delivered = np.concatenate([batch.indices for batch in loader]).tolist()
    assert data.order[:3000] == delivered
    assert len(data.order) == 3000 + data.lookahead  # The next epoch's start is on its way.
    assert sum(data.fetches.values()) <= 100 + data.lookahead
    assert data.most_held < 20 + 15
    assert data.is_settled()


@pytest.mark.parametrize("ending", ["break", "set_epoch", "drop", "error"])
@pytest.mark.parametrize("count", [4, 600])
@pytest.mark.parametrize("recipe", [CORNER, pf.Recipe()])
def test_every_announcement_is_ended_once(ending, count, recipe):
    data = Remote(count)
    loader = pf.Loader(data, recipe, 3, shuffle=True, shuffle_memory=4000, threads=3)
    for _ in range(2):
        assert sorted(epoch(loader, "indices")) == list(range(count))
    if ending == "set_epoch":
        loader.set_epoch(9)
        list(loader)
        loader.close()
    elif ending == "error":
        data.locate = lambda indices: (data.release(indices), 1 / 0)
        with pytest.raises(ZeroDivisionError):
            list(loader)
    elif ending == "break":
        next(iter(loader))
    else:
        del loader
        gc.collect()
    assert eventually(lambda: not our_threads())
    assert data.is_settled()


def test_subsets_and_joined_sources_pass_it_on(tmp_path):
    (tmp_path / "a.jpg").write_bytes(FILE)
    first, second = Remote(300), Remote(300)
    data = Joined([first[::2], pf.open([str(tmp_path / "a.jpg")] * 3, labels=[0, 1, 2]), second])
    assert data.blocks().tolist() == [*np.arange(10).repeat(15), 10, 11, 12, *np.arange(13, 23).repeat(30)]
    with pf.Loader(data, CORNER, 8, shuffle=True, shuffle_memory=4000) as loader:
        assert sorted(epoch(loader, "indices")) == list(range(453))
    assert (set(first.order), set(second.order)) == (set(range(0, 300, 2)), set(range(300)))
    assert first.is_settled() and second.is_settled()
