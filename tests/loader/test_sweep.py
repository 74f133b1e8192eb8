import threading
from collections import Counter

import numpy as np
import pytest
from support import encode, texture

import pixfeed as pf
from pixfeed.loader.sweep import sweep
from pixfeed.rendering.preparing import load_kernels
from pixfeed.rendering.sinks import IntoOwnArrays
from pixfeed.sources.arrays import Array


def numbers(count):
    return pf.open(np.zeros((count, 2, 2, 3), np.uint8))


def indices_of(chunk):
    return chunk.indices.tolist()


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("pixfeed")}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("indices", [None, np.array([7, 7, 999, 0]), np.zeros(0, np.int64)])
def test_every_sample_comes_once_and_in_order(threads, indices):
    seen, wanted = [], list(range(1000)) if indices is None else indices.tolist()
    chunks = sweep(numbers(1000), indices_of, indices=indices, threads=threads, progress=lambda *at: seen.append(at))
    assert [index for chunk in chunks for index in chunk] == wanted
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, len(wanted)), (len(wanted), len(wanted)))


def test_fixed_chunks():
    assert list(sweep(numbers(5), indices_of, threads=4, chunk_size=2)) == [[0, 1], [2, 3], [4]]


def test_failures_raise_or_are_handed_over(tmp_path):
    for i in range(20):
        (tmp_path / f"{i:02}.png").write_bytes(b"" if i in (4, 17) else encode(texture(5, 6, seed=i), "PNG"))
    data, recipe = pf.open(tmp_path), pf.Recipe(dtype="uint8", layout="HWC")

    load_kernels(recipe, data)

    def decode(chunk):
        chunk.render(recipe, sink := IntoOwnArrays(recipe))
        return {int(chunk.indices[row]): image for row, image in sink.images.items() if row not in chunk.failures}

    with pytest.raises(pf.DecodeError, match=r"Sample 4 \(.*04\.png\) is empty"):
        list(sweep(data, decode))
    skipped = []
    images = {i: image for chunk in sweep(data, decode, on_failure=skipped.append) for i, image in chunk.items()}
    assert [sample.index for sample in skipped] == [4, 17]
    assert len(images) == 18
    assert all(np.array_equal(image, texture(5, 6, seed=i)) for i, image in images.items())


def test_an_error_in_the_work_reaches_the_caller_and_stops_the_threads():
    before = our_threads()
    with pytest.raises(ZeroDivisionError):
        list(sweep(numbers(100), lambda chunk: 1 / 0, threads=3))
    assert our_threads() <= before


class Remote(Array):
    lookahead = 50

    def __init__(self):
        super().__init__(np.zeros((1000, 2, 2, 3), np.uint8), None, None)
        self.announced, self.ended = [], []

    def prefetch(self, indices):
        self.announced += indices.tolist()

    def release(self, indices):
        self.ended.extend(indices.tolist())

    def locate(self, indices):
        assert set(indices.tolist()) <= set(self.announced)
        self.release(indices)
        return super().locate(indices)


@pytest.mark.parametrize("taken", [1, 3, 100])
def test_every_announcement_ends_once(taken):
    data = Remote()
    chunks = sweep(data, indices_of, threads=2, chunk_size=10)
    for _ in range(taken):
        next(chunks)
    chunks.close()
    assert data.announced == list(range(min(10 * (taken + 4) + 50, 1000)))
    assert Counter(data.ended) == Counter(data.announced)
