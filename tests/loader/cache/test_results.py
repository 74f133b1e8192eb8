import os
import pickle
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from detection_sets import found, painted, turned_file, write_coco, write_random
from loader.helpers import CORNER, TRAIN, epoch, numbered, open_paths, write_photos
from loader.test_read_ahead import SlowDisk
from PIL import Image
from support import encode, texture

import pixfeed as pf
from pixfeed.loader.cache import tags
from pixfeed.loader.cache.pixels import KeepingRequest
from pixfeed.sources.joined import Joined

WHOLE = pf.Recipe(dtype="uint8", layout="HWC")


@pytest.fixture(params=["memory", "folder"])
def place(request, tmp_path):
    return "memory" if request.param == "memory" else tmp_path / "cache"


@pytest.fixture
def paths(tmp_path):
    return write_photos(tmp_path, 12)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    files = [
        turned_file(texture(41 + turn, 70, seed=turn), turn, format)[0]
        for turn in range(1, 9)
        for format in ("JPEG", "PNG")
    ]
    files += [encode(texture(50, 37, channels), "PNG") for channels in (1, 2, 4)]
    files += [encode(texture(50, 37, 1)), encode(texture(300, 200), subsampling=2), encode(texture(1, 1))]
    files += [encode(texture(60, 44, 1).astype(np.uint16) * 200, "PNG"), encode(texture(60, 60), progressive=True)]
    folder = tmp_path_factory.mktemp("varied")
    for i, file in enumerate(files):
        (folder / f"{i}.jpg").write_bytes(file)
    return open_paths(sorted(folder.iterdir()))


def compare(data, recipe, cache, epochs=3, **options):
    """Check every epoch against a loader without a cache. Return how many samples a new loader then finds held."""
    options = {"batch_size": 5, "shuffle": True, **options}
    plain, cached = pf.Loader(data, recipe, **options), pf.Loader(data, recipe, cache=cache, **options)
    for _ in range(epochs):
        for expected, batch in zip(plain, cached, strict=True):
            assert batch.indices.tolist() == expected.indices.tolist()
            assert batch.images.tobytes() == expected.images.tobytes()
            if batch.boxes is not None:
                assert np.array_equal(batch.flat_boxes(), expected.flat_boxes())
                assert np.array_equal(batch.source_sizes, expected.source_sizes)
    assert cached.skipped == plain.skipped
    return held(data, recipe, cache)


def held(data, recipe, cache):
    loader = pf.Loader(data, recipe, 1, sampler=range(len(data)), threads=1, cache=cache, on_error="skip")
    for _ in loader:  # With a sampler, nothing is done ahead for the next epoch.
        pass
    return loader.profile.cached_files


@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"channels": "gray"},
        {"channels": "RGBA", "layout": "HWC"},
        {"channels": "BGR", "dtype": "float16", "exif": False},
        {"background": (200, 10, 90)},
        {"value_range": (20, 200)},
    ],
)
def test_batches_are_the_same_bytes_as_without_a_cache(varied, filter, options):
    steps = pf.RandomResizedCrop(33, interpolation=filter), pf.RandomHorizontalFlip(), pf.Normalize(0.5, 0.25)
    assert compare(varied, pf.Recipe(*steps, **options), "memory") == len(varied)


@pytest.mark.parametrize(
    "steps",
    [
        (),
        (pf.Letterbox(48),),
        (pf.Resize(40), pf.CenterCrop(32), pf.RandAugment()),
        (pf.RandomCrop(30, padding=20, padding_mode="reflect"),),
    ],
)
@pytest.mark.parametrize("encoded", [False, True])
def test_other_recipes_and_both_forms(varied, steps, encoded, place):
    assert compare(varied, pf.Recipe(*steps), pf.Cache(place, encoded=encoded), pad=True) == len(varied)


@pytest.mark.parametrize("encoded", [False, True])
def test_what_does_not_fit_is_read_as_usual(paths, place, encoded):
    budget = 15_000 if encoded else 50_000
    assert 1 <= compare(open_paths(paths), TRAIN, pf.Cache(place, budget=budget, encoded=encoded)) < len(paths)
    if place != "memory":
        assert budget / 2 < sum(file.stat().st_size for file in place.iterdir()) <= budget


@pytest.mark.parametrize("encoded", [False, True])
def test_bad_files_are_treated_as_without_a_cache(paths, encoded):
    whole = encode(texture(200, 200))
    paths[0].write_bytes(b"")
    paths[1].write_bytes(whole[: len(whole) // 2])
    paths[2].write_bytes(whole[:-900] + b"\xff\x00" * 300 + whole[-300:])  # Most crops end above the damage.
    data = open_paths(paths)
    paths[4].unlink()
    assert compare(data, TRAIN, pf.Cache(encoded=encoded), epochs=6, on_error="skip") >= 8
    with pytest.raises(pf.DecodeError, match=r"000\.jpg.* is empty"):
        epoch(pf.Loader(data, TRAIN, 4, cache=pf.Cache(encoded=encoded)))


def write_container(kind, folder, files):
    path = folder / f"photos.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for i, file in enumerate(files):
                archive.write(file, f"{i:02}.jpg")
    elif kind == "tar":
        with tarfile.open(path, "w") as archive:
            for i, file in enumerate(files):
                archive.add(file, f"{i:02}.jpg")
    else:
        table = pa.table({"image": [file.read_bytes() for file in files]})
        pq.write_table(table, path, row_group_size=4, compression="zstd")
    return pf.open(path)


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("kind", ["tar", "zip", "parquet"])
def test_containers_and_their_replacements(kind, encoded, paths, tmp_path):
    cache, old = pf.Cache(tmp_path / "cache", encoded=encoded), write_container(kind, tmp_path, paths)
    assert compare(old, TRAIN, cache) == len(paths)
    loader = pf.Loader(old, TRAIN, 4, cache=cache)
    epoch(loader)
    assert compare(write_container(kind, tmp_path, paths[::-1]), TRAIN, cache) == len(paths)
    with pytest.raises(pf.DataError, match="has changed since"):
        epoch(loader)


def test_subsets_joined_sources_and_repeats(paths, place):
    data = Joined([open_paths(paths)[[3, 1, 1, 7]], numbered(3, 30), open_paths(paths)])
    assert compare(data, TRAIN, place, weights=np.ones(len(data)), epoch_size=200) == len(data) - 3


def test_a_data_set_of_bytes_is_told_by_its_content(paths):
    import torch

    class Items(torch.utils.data.Dataset):
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            return paths[index].read_bytes()

    loader = pf.Loader(Items(), CORNER, 4, cache="memory")
    before = epoch(loader)
    paths.reverse()
    assert np.array_equal(epoch(loader), before[::-1])
    assert compare(loader.data, CORNER, "memory") == len(paths)
    with pytest.raises(ValueError, match="keeping its bytes saves nothing"):
        pf.Loader(Items(), CORNER, 4, cache=pf.Cache(encoded=True))


@pytest.mark.parametrize("encoded", [False, True])
def test_an_edit_shows_in_the_next_epoch_even_with_its_size_and_time_kept(paths, place, encoded):
    versions = [encode(texture(20, 20, seed=seed), "BMP") for seed in range(4)]
    paths[5].write_bytes(versions[0])
    status, cache = paths[5].stat(), pf.Cache(place, encoded=encoded)
    loader = pf.Loader(open_paths(paths), CORNER, 4, cache=cache)
    for seed, version in enumerate(versions):
        if seed == 2:
            paths[5].unlink()
        paths[5].write_bytes(version)
        os.utime(paths[5], ns=(status.st_atime_ns, status.st_mtime_ns))
        assert np.array_equal(epoch(loader)[5], texture(20, 20, seed=seed)[2:18, 2:18])
    assert held(loader.data, CORNER, cache) == len(paths)


def test_a_file_that_changes_while_it_is_decoded_is_not_kept(paths, place, monkeypatch):
    draw, link = KeepingRequest._draw_whole, paths[0].with_name("link.jpg")
    first, second = paths[:2]

    def point_at(path):
        link.unlink(missing_ok=True)
        link.symlink_to(path)

    point_at(first)
    data = open_paths([link, paths[2]])
    with monkeypatch.context() as patch:
        patch.setattr(KeepingRequest, "_draw_whole", lambda *given: (point_at(second), draw(*given))[1])
        epoch(loader := pf.Loader(data, CORNER, 2, sampler=[0, 1], threads=1, cache=place))
    assert np.array_equal(epoch(loader)[0], CORNER(second))


def test_other_decode_options_have_their_own_entries(varied, place):
    options = [{}, {"exif": False}, {"background": 9}, {"value_range": (0, 99)}, {"channels": "gray"}]
    recipes = [pf.Recipe(pf.Resize((9, 9)), **one) for one in options]
    epoch(first := pf.Loader(varied, recipes[0], 8, cache=place))
    for recipe in recipes[1:]:
        assert held(varied, recipe, place) == 0
        compare(varied, recipe, place, epochs=1)
    assert held(first.data, TRAIN, place) == len(varied)


@pytest.mark.parametrize("encoded", [False, True])
def test_a_slow_disk_is_read_ahead_once(tmp_path, encoded, monkeypatch):
    data, cache = open_paths(write_photos(tmp_path, 60)), pf.Cache(encoded=encoded)
    expected, disk = epoch(pf.Loader(data, CORNER, 4)), SlowDisk(monkeypatch)
    monkeypatch.setattr(tags, "WAIT_NANOSECONDS", -1)
    loader = pf.Loader(data, CORNER, 4, sampler=range(60), cache=cache)
    assert np.array_equal(epoch(loader), expected)
    assert disk.reads["ahead"] > 20
    assert np.array_equal(epoch(loader), expected)
    assert loader.profile.cached_files == 60


@pytest.mark.parametrize("budget", [None, 12_000])
def test_shrinking_is_a_resize_whether_or_not_an_image_is_kept(varied, budget):
    loader = pf.Loader(varied, WHOLE, 1, cache=pf.Cache(shrink=40, budget=budget))
    first, second = ([batch.images[0] for batch in loader] for _ in range(2))
    for sample, image, again in zip(varied, first, second, strict=True):
        picture = Image.fromarray(pf.decode(sample.key))
        if (shorter := min(picture.size)) > 40:
            picture = picture.resize([int(40 * side / shorter) for side in picture.size], Image.BILINEAR)
        assert image.shape == (picture.height, picture.width, 3)
        assert np.abs(image - np.asarray(picture, int)).max() <= 1
        assert np.array_equal(image, again)


@pytest.mark.parametrize("exif", [True, False])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_boxes_and_source_sizes_stay_right(tmp_path, format, exif):
    images = []
    for turn in range(1, 9):
        file, upright = turned_file(painted(90, 130, {0: [20, 12, 60, 50]}), turn, format)
        images.append((file, upright.shape[:2], {0: found(upright[..., 0])}))
    data = pf.open(write_coco(tmp_path, images))
    recipe = pf.Recipe(pf.RandomHorizontalFlip(), pf.Letterbox(80), dtype="uint8", exif=exif)
    assert compare(data, recipe, "memory") == 8
    (plain,), loader = pf.Loader(data, recipe, 8), pf.Loader(data, recipe, 8, cache=pf.Cache(shrink=47))
    for (batch,) in (loader, loader):
        assert np.array_equal(batch.source_sizes, plain.source_sizes)
        assert np.allclose(batch.to_source(batch.boxes), plain.to_source(plain.boxes), atol=1e-3)
        for image, boxes in zip(batch.images, batch.boxes, strict=True):
            assert np.abs(boxes[0] - found(image[0], 150)).max() <= 1


@pytest.mark.parametrize("encoded", [False, True])
def test_the_windows_of_an_image_share_its_entry(tmp_path, encoded):
    images = pf.open(write_random(tmp_path, 8))
    data = pf.windows(images, [[[0, 0, 15, 15], [3, 2, 19, 18], [1, 1, 9, 17]]] * 8)
    recipe, folder = pf.Recipe(pf.CropWindow(16)), tmp_path / "cache"
    assert compare(data, recipe, pf.Cache(folder, encoded=encoded), batch_size=16) == len(data)
    assert next(folder.iterdir()).stat().st_size < 8 * 90 * 90 * 3
    shrunk = pf.Loader(data, recipe, 16, cache=pf.Cache(shrink=19))
    assert np.array_equal(first := epoch(shrunk), epoch(shrunk))
    assert np.abs(first - epoch(pf.Loader(data, recipe, 16))).mean() < 30


def test_a_loader_with_a_cache_pickles_and_resumes(paths, place):
    loader = pf.Loader(open_paths(paths), TRAIN, 4, shuffle=True, cache=place)
    epoch(loader)
    assert np.array_equal(epoch(pickle.loads(pickle.dumps(loader))), epoch(loader))
    plain = pf.Loader(loader.data, TRAIN, 4, shuffle=True)
    plain.load_state_dict(loader.state_dict())
    assert np.array_equal(epoch(plain), epoch(loader))


def test_bad_arguments(paths):
    data = open_paths(paths)
    for make, error, message in [
        (lambda: pf.Loader(data, TRAIN, 4, cache=True), TypeError, '"memory", a folder or a pf.Cache, got True'),
        (lambda: pf.Cache("ram"), ValueError, 'write "./ram"'),
        (lambda: pf.Cache("s3://bucket/cache"), ValueError, "on this machine"),
        (lambda: pf.Cache(budget="2G"), TypeError, "budget must be a whole number"),
        (lambda: pf.Cache(shrink=0), ValueError, "shrink must be at least 1"),
        (lambda: pf.Cache(shrink=9, encoded=True), ValueError, "Leave out shrink or encoded"),
        (lambda: pf.Loader(numbered(4), TRAIN, 4, cache="memory"), ValueError, "holds pixels already"),
        (lambda: epoch(pf.Loader(data, TRAIN, 4, cache=pf.Cache(budget=20))), ValueError, "budget is in bytes"),
        (lambda: epoch(pf.Loader(data, TRAIN, 4, cache=paths[0])), OSError, r"Cannot keep a cache in .*000\.jpg"),
    ]:
        with pytest.raises(error, match=message):
            make()


@pytest.mark.parametrize("encoded", [False, True])
def test_mosaics_and_views(tmp_path, encoded):
    data, cache = pf.open(write_random(tmp_path, 8)), pf.Cache(encoded=encoded)
    assert compare(data, pf.Recipe(pf.Mosaic(32)), cache) >= len(data)
    data = open_paths(write_photos(tmp_path, 8))
    recipe = pf.Recipe(pf.Views([pf.RandomResizedCrop(20), pf.RandomResizedCrop(9)]))
    plain, cached = pf.Loader(data, recipe, 8), pf.Loader(data, recipe, 8, cache=cache)
    for _ in range(3):
        (expected,), (batch,) = plain, cached
        assert all(map(np.array_equal, expected.images, batch.images, strict=True))
    assert cached.profile.cached_files >= len(data)
