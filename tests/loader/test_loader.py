import copy
import gc
import itertools
import os
import pickle
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loader.helpers import CORNER, TRAIN, epoch, eventually, numbered, open_paths, our_threads, write_photos
from PIL import Image
from support import PATIENCE, encode, texture

import pixfeed as pf
from pixfeed.kernels import reading
from pixfeed.loader import line
from pixfeed.sources import Source
from pixfeed.sources.stored import Encoded


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return open_paths(write_photos(tmp_path_factory.mktemp("photos"), 50))


@pytest.fixture(params=["libc", "python"])
def any_reader(request, monkeypatch):
    pf.decode(encode(texture(8, 8)))  # The kernels must not be compiled with the pretence.
    monkeypatch.setattr(reading, "HAS_LIBC", request.param == "libc")


def limit_blocks(monkeypatch, size):
    monkeypatch.setattr(line, "BLOCK_BYTES", size)
    monkeypatch.setattr(line, "BLOCK_SAMPLES", 1)


def pillow_corner(path):
    pixels = np.asarray(Image.open(path).convert("RGB"))
    top, left = (round((side - 16) / 2) for side in pixels.shape[:2])
    return pixels[top : top + 16, left : left + 16]


class Watched(Source):
    """Another source's samples, with a record of what was asked for."""

    def __init__(self, inner):
        self.inner, self.classes, self.labels = inner, inner.classes, inner.labels
        self.located, self.trouble = [], None

    def key(self, index):
        return self.inner.key(index)

    def digest(self, indices):
        return self.inner.digest(indices)

    def locate(self, indices):
        self.located += indices.tolist()
        if self.trouble:
            self.trouble(indices)
        return self.inner.locate(indices)


def test_images_are_pillows_and_labels_are_theirs(photos, any_reader):
    batches = list(pf.Loader(photos, CORNER, 8, shuffle=True))
    indices = epoch(batches, "indices")
    assert sorted(indices) == list(range(50)) != indices.tolist()
    np.testing.assert_array_equal(epoch(batches, "labels"), indices)
    np.testing.assert_array_equal(epoch(batches), [pillow_corner(photos[i].key) for i in indices])


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("batch_size", [1, 7, 50, 64])
@pytest.mark.parametrize("kind", ["files", "array"])
def test_bytes_depend_on_neither_threads_nor_batch_size(photos, kind, threads, batch_size, monkeypatch):
    data = photos if kind == "files" else numbered(50, 32)
    with pf.Loader(data, TRAIN, 5, shuffle=True, seed=3, threads=1, seek_memory=0) as plain:
        expected = [epoch(plain).tobytes() for _ in range(3)]
    limit_blocks(monkeypatch, 100_000)
    monkeypatch.setattr(line, "SEEK_PIXELS", 60 * 60)  # so that some of the files get seek points
    with pf.Loader(data, TRAIN, batch_size, shuffle=True, seed=3, threads=threads) as loader:
        assert [epoch(loader).tobytes() for _ in range(3)] == expected
    assert len(set(expected)) == 3


def test_draws_differ_by_sample_rank_epoch_and_seed():
    copies = pf.open(np.repeat(texture(200, 200)[None], 64, axis=0))
    loaders = [pf.Loader(copies, TRAIN, 8, seed=seed, rank=rank, world_size=2) for rank in (0, 1) for seed in (0, 1)]
    assert len({image.tobytes() for loader in loaders for _ in range(2) for image in epoch(loader)}) == 256


@pytest.mark.parametrize(
    ("keep", "read"),
    [
        (lambda images: images, np.asarray),
        (lambda images: images[1:2, :, ::2], np.asarray),
        (lambda images: images.view(np.uint8).T, np.asarray),
        (memoryview, np.asarray),
        (lambda images: np.frombuffer(images.data, np.uint8)[5:], np.asarray),
        (np.from_dlpack, np.asarray),
        (lambda images: np.lib.stride_tricks.as_strided(images[0]), np.asarray),
    ],
)
def test_whatever_is_kept_never_changes(keep, read, monkeypatch):
    limit_blocks(monkeypatch, 1)
    loader, kept = pf.Loader(numbered(200, 32), TRAIN, 4, shuffle=True, threads=2), []
    for _ in range(3):
        for step, batch in enumerate(loader):
            if step % 3 == 0:
                view = keep(batch.images)
                kept.append((view, read(view).copy(), batch.labels, batch.indices.copy()))
    loader.close()
    for view, then, labels, indices in kept:
        np.testing.assert_array_equal(read(view), then)
        np.testing.assert_array_equal(labels, indices)


def test_memory_that_is_let_go_is_used_again(monkeypatch):
    limit_blocks(monkeypatch, 1)
    loader = pf.Loader(numbered(400, 32), TRAIN, 4, threads=2)
    owners = [batch.images.base.base.obj for batch in loader]
    assert len(set(map(id, owners))) < 15


def test_the_caller_may_overwrite_a_batch():
    data, images = numbered(40), []
    loader = pf.Loader(data, pf.Recipe(dtype="uint8", layout="HWC"), 4)
    for batch in (batch for _ in range(2) for batch in loader):
        images.append(batch.images.copy())
        batch.images[:], batch.labels[:], batch.indices[:] = 0, 0, 0
    np.testing.assert_array_equal(np.concatenate(images), np.tile(data.array, (2, 1, 1, 1)))
    np.testing.assert_array_equal(data.labels, np.arange(40))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])


def claim_jpeg_size(path):
    data = path.read_bytes()
    at = data.index(b"\xff\xc0") + 5
    path.write_bytes(data[:at] + struct.pack(">HH", 60_000, 60_000) + data[at + 4 :])


def claim_png_size(path):
    data = encode(texture(8, 8), "PNG")
    header = data[12:16] + struct.pack(">II", 60_000, 60_000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


FAULTS = {
    "is cut short": cut,
    "is empty": lambda path: path.write_bytes(b""),
    "is no image": lambda path: path.write_text("<html>404</html>"),
    "does not exist": os.remove,
    "is a folder": lambda path: (path.unlink(), path.mkdir()),
    "is not a regular file": lambda path: (path.unlink(), os.mkfifo(path)),
    "has 60,000 x 60,000 pixels": claim_jpeg_size,
    "has 60,000 x 60,000 pixels, above the limit": claim_png_size,
    "has 50,000,000,000 bytes, above the limit": lambda path: os.truncate(path, 50 * 10**9),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_bad_file_is_named_or_skipped(tmp_path, reason, any_reader):
    paths = write_photos(tmp_path, 12)
    data = open_paths(paths)
    FAULTS[reason](paths[5])
    batches = iter(pf.Loader(data, CORNER, 4))
    assert next(batches).indices.tolist() == [0, 1, 2, 3]
    with pytest.raises(pf.DataError, match=rf"Sample 5 \(.*005\.jpg\) {reason}.*on_error"):
        next(batches)

    loader, sound = pf.Loader(data, CORNER, 4, on_error="skip"), [i for i in range(12) if i != 5]
    for _ in range(2):
        batches = list(loader)
        assert epoch(batches, "labels").tolist() == epoch(batches, "indices").tolist() == sound
        np.testing.assert_array_equal(epoch(batches), [pillow_corner(paths[i]) for i in sound])
    assert [(s.index, s.key, s.reason[: len(reason)]) for s in loader.skipped] == [(5, str(paths[5]), reason)]


def test_a_sample_that_could_not_be_fetched_is_skipped(photos):
    data = Watched(photos[:4])
    data.locate = lambda indices: Encoded([KeyError("gone") if i == 2 else encode(texture(20, 20)) for i in indices])
    loader = pf.Loader(data, CORNER, 4, on_error="skip")
    assert epoch(loader, "labels").tolist() == [0, 1, 3]
    assert "gone" in loader.skipped[0].reason


def test_skipping_leaves_the_others_draws_alone(tmp_path):
    paths = write_photos(tmp_path, 12)
    whole = epoch(pf.Loader(open_paths(paths), TRAIN, 4))
    cut(paths[2])
    np.testing.assert_array_equal(
        epoch(pf.Loader(open_paths(paths), TRAIN, 4, on_error="skip")), np.delete(whole, 2, 0)
    )


@pytest.mark.parametrize("recipe", [CORNER, pf.Recipe(pf.Resize(20))])
@pytest.mark.parametrize("bad", [[0], [0, 1, 2, 7], [20]])
def test_ranks_keep_equal_steps_when_whole_batches_are_skipped(tmp_path, recipe, bad):
    paths = write_photos(tmp_path, 21)
    for index in bad:
        paths[index].write_bytes(b"")
    scored, skipped = [], set()
    for rank in range(2):
        loader = pf.Loader(open_paths(paths), recipe, 1, shuffle=True, rank=rank, world_size=2, on_error="skip")
        batches = list(loader)
        assert len(batches) == len(loader) == 11
        for batch in batches:
            np.testing.assert_array_equal(batch.images, [recipe(paths[batch.labels[0]])])
        scored += epoch(batches, "labels")[epoch(batches, "valid")].tolist()
        skipped |= {sample.index for sample in loader.skipped}
    assert skipped == set(bad)
    assert sorted(scored + bad) == list(range(21))


@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 2, "even": True}])
def test_skipping_everything_is_an_error(tmp_path, ranks):
    for path in (paths := write_photos(tmp_path, 4)):
        path.write_bytes(b"")
    with pytest.raises(pf.DataError, match=r"Every sample was skipped.*is empty"):
        list(pf.Loader(open_paths(paths), CORNER, 2, on_error="skip", **ranks))


@settings(max_examples=60)
@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 5), st.booleans(), st.booleans(), st.booleans())
def test_ranks_share_an_epoch(count, batch_size, world_size, shuffle, drop_last, even):
    data = numbered(count)
    options = {"shuffle": shuffle, "drop_last": drop_last, "even": even, "world_size": world_size, "threads": 1}
    if drop_last and count < batch_size * world_size:
        with pytest.raises(ValueError, match="Every epoch would be empty"):
            pf.Loader(data, pf.Recipe(), batch_size, rank=0, **options)
        return
    scored, steps = [], set()
    for rank in range(world_size):
        loader = pf.Loader(data, pf.Recipe(layout="HWC"), batch_size, rank=rank, **options)
        batches = list(loader)
        assert len(batches) == len(loader)
        assert all(len(batch.images) == batch_size for batch in batches[: None if drop_last else -1])
        for batch in batches:
            np.testing.assert_array_equal(batch.images, data.array[batch.labels])
            assert even or batch.valid.all()
            scored += batch.indices[batch.valid].tolist()
        steps.add(len(batches))
    assert len(steps) == 1 or not even
    assert len(set(scored)) == len(scored) > (count - batch_size * world_size if drop_last else count - 1)


@pytest.mark.parametrize(("batch_size", "sizes"), [(1, [1, 1, 1]), (8, [3])])
def test_a_tiny_source_keeps_its_batch_axis(photos, batch_size, sizes):
    batches = list(pf.Loader(photos[:3], TRAIN, batch_size))
    assert [images.shape for images, _ in batches] == [(size, 3, 24, 24) for size in sizes]
    assert epoch(batches, "indices").tolist() == [0, 1, 2]


@pytest.mark.parametrize("chunk_bytes", [1, line.CHUNK_BYTES])
def test_results_of_varying_size(photos, chunk_bytes, monkeypatch):
    monkeypatch.setattr(line, "CHUNK_BYTES", chunk_bytes)
    recipe = pf.Recipe(dtype="uint8", layout="HWC")
    loader = pf.Loader(photos, recipe, 1)
    for _ in range(2):
        for sample, (images, _) in zip(photos, loader, strict=True):
            np.testing.assert_array_equal(images, [np.asarray(Image.open(sample.key))])
    assert next(iter(pf.Loader(photos[[0, 35]], recipe, 2))).images.shape == (2, 40, 48, 3)
    with pytest.raises(pf.DataError, match=r"000\.jpg gives the shape .*001\.jpg .*cannot share a batch"):
        next(iter(pf.Loader(photos, recipe, 2)))


def fresh_epoch(data, number, recipe=TRAIN):
    with pf.Loader(data, recipe, 8, shuffle=True) as loader:
        loader.set_epoch(number)
        return epoch(loader).tobytes()


def test_set_epoch_overrules_the_guess(photos):
    loader = pf.Loader(photos, TRAIN, 8, shuffle=True)
    for number in (0, 1, 1, 7, 8, 0):
        loader.set_epoch(number)
        assert epoch(loader).tobytes() == fresh_epoch(photos, number)
    assert loader.epoch == 1


def test_the_next_epoch_is_begun_ahead_and_that_work_is_used(photos):
    data = Watched(photos[np.arange(400) % 50])
    loader = pf.Loader(data, pf.Recipe(pf.Resize((224, 224))), 8, threads=1, readers=0)
    batches = iter(loader)
    for _ in range(len(loader)):  # as a loop does that counts its steps
        next(batches)
    assert eventually(lambda: all(data.located.count(i) == 2 for i in range(8)))
    next(batches := iter(loader))
    assert data.located.count(0) == 2


def test_the_guess_is_dropped_when_files_change(tmp_path):
    paths = write_photos(tmp_path, 12)
    loader = pf.Loader(open_paths(paths), CORNER, 4)
    for seed in range(2):
        list(loader)
        assert eventually(lambda: not our_threads())
        paths[0].write_bytes(encode(texture(40, 48, seed=100 + seed)))
        np.testing.assert_array_equal(epoch(loader), [pillow_corner(path) for path in paths])


def test_an_array_may_change_between_epochs():
    data = numbered(20)
    loader = pf.Loader(data, pf.Recipe(layout="HWC"), 4)
    list(loader)
    data.array[:] = 9
    assert (epoch(loader) == 9).all()


@pytest.mark.parametrize("failing", ["locate", "digest"])
def test_errors_of_the_guess_count_only_on_delivery(photos, failing):
    def trouble(indices):
        if failing == "digest" or data.located.count(indices[0]) > 1:
            raise ConnectionError("for now")

    data = Watched(photos)
    setattr(data, "trouble" if failing == "locate" else "digest", trouble)
    loader = pf.Loader(data, CORNER, 8, threads=1, readers=0)
    first = epoch(loader)
    assert eventually(lambda: not our_threads())
    data.trouble = None
    np.testing.assert_array_equal(epoch(loader), first)


def test_a_file_that_only_the_guess_found_broken_is_not_listed(tmp_path):
    paths = write_photos(tmp_path, 60)
    sound, loader = paths[0].read_bytes(), pf.Loader(open_paths(paths), CORNER, 1, on_error="skip", threads=1)
    for batch in loader:
        if batch.indices[0] == 0:
            paths[0].write_bytes(b"")
    assert eventually(lambda: not our_threads())
    paths[0].write_bytes(sound)
    assert len(epoch(loader)) == 60
    assert not loader.skipped


def test_a_sources_own_error_reaches_the_caller(photos):
    data = Watched(photos)
    data.trouble = lambda indices: 1 / 0
    with pytest.raises(ZeroDivisionError):
        list(pf.Loader(data, CORNER, 8, on_error="skip"))
    assert eventually(lambda: not our_threads())


def test_an_epoch_starts_at_its_first_batch_and_counts_if_abandoned(photos):
    loader = pf.Loader(photos, TRAIN, 8, shuffle=True)
    iter(loader)
    assert loader.epoch == 0
    next(iter(loader))
    assert epoch(loader).tobytes() == fresh_epoch(photos, 1)


def test_simultaneous_passes(photos):
    expected, loader = [fresh_epoch(photos, n) for n in range(7)], pf.Loader(photos, TRAIN, 8, shuffle=True)
    assert [epoch(one).tobytes() for one in zip(*zip(loader, loader, strict=True), strict=True)] == expected[:2]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: epoch(loader).tobytes(), range(4))) == set(expected[2:6])
    assert epoch(loader).tobytes() == expected[6]


def test_closing_ends_a_pass_but_not_the_loader(photos):
    loader = pf.Loader(photos, TRAIN, 8, shuffle=True)
    next(batches := iter(loader))
    loader.close()
    with pytest.raises(RuntimeError, match="closed during this pass"):
        next(batches)
    assert epoch(loader).tobytes() == fresh_epoch(photos, 1)


def test_closing_from_another_thread_delivers_nothing_unfinished(photos):
    expected = epoch(pf.Loader(photos, CORNER, 8))
    for delay in range(12):
        loader = pf.Loader(photos[np.arange(5000) % 50], CORNER, 8)
        next(batches := iter(loader))
        (closer := threading.Timer(delay / 2000, loader.close)).start()
        with pytest.raises(RuntimeError, match="closed"):
            for number, batch in enumerate(batches):
                assert (batch.images == expected[batch.labels]).all()
                if number == 500:  # However late it is, the pass does not end first.
                    closer.join()
        closer.join()


@pytest.mark.parametrize("duplicate", [lambda loader: pickle.loads(pickle.dumps(loader)), copy.copy, copy.deepcopy])
def test_a_copy_made_in_mid_pass_starts_at_the_next_epoch(photos, duplicate):
    loader = pf.Loader(photos, TRAIN, 8, shuffle=True)
    first = next(batches := iter(loader))
    assert epoch(duplicate(loader)).tobytes() == fresh_epoch(photos, 1)
    assert epoch([first, *batches]).tobytes() == fresh_epoch(photos, 0)


@pytest.mark.parametrize("ending", ["break", "close", "drop", "cycle", "idle"])
def test_no_thread_or_descriptor_is_left(photos, ending, monkeypatch):
    gc.collect()
    assert eventually(lambda: not our_threads())
    if ending != "idle":
        monkeypatch.setattr("pixfeed.loader.crew.IDLE_SECONDS", PATIENCE)
    descriptors, loader = len(os.listdir("/dev/fd")), pf.Loader(photos, TRAIN, 4, threads=4)
    if ending == "break":
        for _ in loader:
            assert our_threads()
            break
    else:
        list(loader)
        next(batches := iter(loader))
    if ending == "close":
        loader.close()
    elif ending == "idle":
        eventually(lambda: not our_threads())
    elif ending in ("drop", "cycle"):
        loader.cycle = batches if ending == "cycle" else None
        del loader, batches
        if ending == "cycle":
            gc.collect()
    assert not our_threads()
    assert len(os.listdir("/dev/fd")) <= descriptors
    if ending == "idle":
        assert len(epoch(batches)) == 46


def test_work_ahead_is_bounded(photos):
    data = Watched(photos[np.arange(100_000) % 50])
    next(batches := iter(pf.Loader(data, pf.Recipe(pf.Resize((224, 224))), 16, threads=8, readers=0)))
    assert eventually(lambda: not our_threads())
    assert 3 * 16 <= len(data.located) <= 15 * 64  # Thirteen chunks of at most a block are ahead.
    batches.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"threads": 0}, "threads"),
        ({"readers": -1}, "readers"),
        ({"shuffle_memory": 0}, "shuffle_memory"),
        ({"seed": -1}, "seed"),
        ({"shuffle": "no"}, "shuffle"),
        ({"on_error": "ignore"}, "on_error"),
        ({"rank": 0}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"data": "photos"}, "pf.open"),
        ({"recipe": [pf.Resize(8)]}, "pf.Recipe"),
    ],
)
def test_bad_arguments_are_named(photos, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pf.Loader(**{"data": photos, "recipe": TRAIN, "batch_size": 4, **options})


@pytest.mark.parametrize("name", ["data", "recipe", "batch_size", "threads"])
def test_what_would_have_no_effect_cannot_be_set(photos, name):
    with pytest.raises(AttributeError):
        setattr(pf.Loader(photos, TRAIN, 4), name, None)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_files_that_keep_their_size_give_their_pixels_when_that_size_changes(tmp_path, monkeypatch, batch_size):
    limit_blocks(monkeypatch, 8 * 20 * 30 * 3)
    paths = [tmp_path / f"{i}.jpg" for i in range(240)]
    for i, path in enumerate(paths):
        size = (30, 20) if 160 <= i < 164 or i >= 200 else (20, 30)
        path.write_bytes(encode(texture(*size, seed=i), "PNG" if i % 11 == 0 else "JPEG"))
    paths[130].write_bytes(b"")
    recipe = pf.Recipe(dtype="uint8", layout="HWC")
    with pf.Loader(open_paths(paths), recipe, batch_size, threads=1, on_error="skip") as loader:
        batches = [*loader, *loader]
    assert epoch(batches, "labels").tolist() == [i for i in range(240) if i != 130] * 2
    for batch in batches:
        np.testing.assert_array_equal(batch.images, [np.asarray(Image.open(paths[i])) for i in batch.indices])
        assert batch.sizes.tolist() == [list(batch.images.shape[1:3])] * len(batch.images)
    assert any(a.images.base is b.images.base is not None for a, b in itertools.pairwise(batches))
