"""A real Ray on loopback gives what one machine gives."""

import pickle

import numpy as np
import pytest
from detection_sets import write_random
from support import encode, texture

import pixfeed as pf
from pixfeed.loader.stretches import stretches

ray = pytest.importorskip("ray", reason="Ray is not installed")
on_ray = pytest.importorskip("pixfeed.integrations.ray")

TRAIN = pf.Recipe(pf.RandomResizedCrop(16), pf.RandomHorizontalFlip(), pf.Normalize(0.5, 0.25))
COUNT = 30


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for n in range(COUNT):
        (folder / f"class{n % 3}").mkdir(exist_ok=True)
        kind = "GIF" if n % 7 == 0 else "JPEG"
        (folder / f"class{n % 3}" / f"{n}.jpg").write_bytes(encode(texture(30 + n, 60 - n, seed=n), kind))
    return folder


@pytest.fixture
def broken(folder, tmp_path):
    (tmp_path / "empty.jpg").touch()
    return pf.open([*sorted(map(str, folder.glob("*/*"))), str(tmp_path / "empty.jpg")])


def loaded(loader):
    return {int(i): (image, label) for b in loader for i, image, label in zip(b.indices, *b, strict=True)}


def assert_rows(rows, expected):
    assert sorted(row["index"] for row in rows) == sorted(expected)
    for row in rows:
        image, label = expected[row["index"]]
        assert row["image"].dtype == image.dtype and np.array_equal(row["image"], image)
        assert np.array_equal(row["label"], label)


def test_stretches_add_up_to_the_epoch(folder):
    data = pf.open(folder)
    whole = pf.Loader(data, TRAIN, 4, shuffle=True, seed=5)
    parts = [pf.Loader(data, TRAIN, 4, sampler=part, seed=5) for part in stretches(whole.order, 0, 7)]
    assert len(parts) == 4
    for expected, batch in zip(whole, (batch for part in parts for batch in part), strict=True):
        assert np.array_equal(expected.images, batch.images) and np.array_equal(expected.indices, batch.indices)


@pytest.mark.usefixtures("ray_cluster")
class TestOnACluster:
    def test_each_run_is_the_loaders_next_epoch(self, folder):
        rows = on_ray.dataset(folder, TRAIN, shuffle=True, seed=3, epoch=2)
        loader = pf.Loader(pf.open(folder), TRAIN, 7, shuffle=True, seed=3)
        loader.set_epoch(2)
        assert rows.count() == COUNT
        for _ in range(2):
            assert_rows(list(rows.iter_rows()), loaded(loader))

    def test_a_run_that_is_left_unfinished_counts(self, folder):
        rows, loader = on_ray.dataset(folder, TRAIN), pf.Loader(pf.open(folder), TRAIN, 7)
        first, second = loaded(loader), loaded(loader)
        row = next(unfinished := iter(rows.iter_rows()))
        assert_rows(list(rows.iter_rows()), second)
        assert_rows([row, *unfinished], first)

    def test_data_sets_derived_in_each_epoch_go_on_too(self, folder):
        rows, loader = on_ray.dataset(folder, TRAIN), pf.Loader(pf.open(folder), TRAIN, 7)
        for _ in range(2):
            assert_rows(rows.map_batches(lambda batch: batch).take_all(), loaded(loader))
        twice, expected = rows.union(rows).take_all(), loaded(loader)
        assert len(twice) == 2 * COUNT and all(np.array_equal(r["image"], expected[r["index"]][0]) for r in twice)

    def test_a_split_for_training_workers_goes_on_to_the_next_epoch_too(self, folder):
        (share,), loader = on_ray.dataset(folder, TRAIN).streaming_split(1), pf.Loader(pf.open(folder), TRAIN, 7)
        for _ in range(2):
            assert_rows(list(share.iter_rows()), loaded(loader))

    def test_images_of_their_own_sizes_from_a_container(self, folder, tmp_path):
        pf.pack(pf.open(folder), tmp_path / "photos.rec")
        recipe = pf.Recipe(dtype="uint8", layout="HWC")
        expected = loaded(pf.Loader(pf.open(folder), recipe, 1))
        assert_rows(on_ray.dataset(tmp_path / "photos.rec", recipe).take_all(), expected)

    def test_arrays(self):
        data = pf.open(np.stack([texture(20, 20, seed=n) for n in range(9)]), labels=np.arange(9))
        assert_rows(on_ray.dataset(data, TRAIN).take_all(), loaded(pf.Loader(data, TRAIN, 2)))

    def test_boxes(self, tmp_path):
        data, recipe = pf.open(write_random(tmp_path, 12)), pf.Recipe(pf.Letterbox(32), pf.RandomHorizontalFlip())
        rows = sorted(on_ray.dataset(data, recipe).take_all(), key=lambda row: row["index"])
        (batch,) = pf.Loader(data, recipe, 12)
        assert {len(boxes) for boxes in batch.boxes} == {0, 1, 2, 3}
        for row, boxes, labels in zip(rows, batch.boxes, batch.labels, strict=True):
            assert np.array_equal(row["boxes"], boxes) and np.array_equal(row["label"], labels)

    def test_mosaics_with_masks(self):
        images = np.stack([texture(20, 24, seed=n) for n in range(6)])
        data, recipe = pf.open(images, masks=images[..., 0]), pf.Recipe(pf.Mosaic(16))
        rows = sorted(on_ray.dataset(data, recipe).take_all(), key=lambda row: row["index"])
        (batch,) = pf.Loader(data, recipe, 6)
        assert np.array_equal([row["image"] for row in rows], batch.images)
        assert np.array_equal([row["mask"] for row in rows], batch.masks)

    def test_a_broken_file_is_named_or_skipped(self, broken):
        with pytest.raises(pf.DataError, match=r"empty\.jpg"):
            on_ray.dataset(broken, TRAIN).take_all()
        rows = on_ray.dataset(broken, TRAIN, on_error="skip")
        assert_rows(list(rows.iter_rows()), loaded(pf.Loader(broken, TRAIN, 4, on_error="skip")))
        assert rows.count() == COUNT

    def test_bad_arguments_are_refused_at_once(self, folder):
        with pytest.raises(ValueError, match="on_error"):
            on_ray.dataset(folder, TRAIN, on_error="ignore")
        for step, message in ((pf.FiveCrop(8), "several images"), (pf.MixUp(num_classes=99), "Loader's batch")):
            with pytest.raises(ValueError, match=message):
                on_ray.dataset(folder, pf.Recipe(pf.CenterCrop(8), step))

    def test_map_batches(self, folder):
        recipe = TRAIN.for_eval()
        files = ray.data.from_items([{"bytes": path.read_bytes(), "path": str(path)} for path in folder.glob("*/*")])
        rows = files.map_batches(on_ray.Transform(recipe), batch_size=8).take_all()
        assert len(rows) == COUNT and set(rows[0]) == {"path", "image"}
        assert all(np.array_equal(row["image"], recipe(row["path"])) for row in rows)

    @pytest.mark.parametrize("floats", [False, True])
    def test_statistics_are_the_same_to_the_bit(self, folder, floats):
        data = np.random.default_rng(0).normal(3, 2, (9000, 8, 8, 2)).astype(np.float32) if floats else folder
        recipe = None if floats else pf.Recipe(pf.Resize((12, 12)))
        calls, options = [], {"mean_image": True, "cache": False}
        there = on_ray.fit_stats(data, recipe, progress=lambda *call: calls.append(call), **options)
        here = pf.fit_stats(data, recipe, **options)
        assert all(np.array_equal(getattr(there, name), getattr(here, name)) for name in ("mean", "std", "mean_image"))
        assert calls[-1] == (here.count, here.count) and len(calls) > 2

    def test_statistics_of_broken_data(self, broken):
        with pytest.raises(pf.DecodeError, match=r"^Sample 30 \(.*empty\.jpg\) is empty"):
            on_ray.fit_stats(broken, cache=False)
        assert on_ray.fit_stats(broken, cache=False, on_error="skip").count == COUNT

    def test_check(self, broken):
        report = on_ray.check(broken)
        assert report == pf.check(broken) and len(report.broken) == 1 and report.slow.count == 5


def test_transform_takes_what_ray_reads(folder):
    path, transform = folder / "class1" / "1.jpg", on_ray.Transform(TRAIN.for_eval(), "x")
    items = [str(path), path.read_bytes(), pf.decode(path), {"bytes": path.read_bytes(), "path": None}]
    result = pickle.loads(pickle.dumps(transform))({"x": items, "label": np.arange(4)})
    assert result.keys() == {"label", "image"} and (result["image"] == TRAIN.for_eval()(path)).all()


def test_a_seeded_transform_does_not_depend_on_the_batches(folder):
    path, transform = folder / "class1" / "1.jpg", on_ray.Transform(TRAIN, "path", seed=1, id_column="id")
    both, last = (transform({"path": [path] * len(ids), "id": np.array(ids)})["image"] for ids in ([4, 9], [9]))
    assert np.array_equal(both[1], last[0]) and not np.array_equal(both[0], both[1])


def test_transform_errors():
    with pytest.raises(ValueError, match="seed and id_column"):
        on_ray.Transform(TRAIN, seed=1)
    with pytest.raises(ValueError, match="several views"):
        on_ray.Transform(pf.Recipe(pf.FiveCrop(8)))
    with pytest.raises(ValueError, match="needs other images"):
        on_ray.Transform(pf.Recipe(pf.Mosaic(8)))
    with pytest.raises(ValueError, match="Loader's batch"):
        on_ray.Transform(pf.Recipe(pf.MixUp()))
    with pytest.raises(ValueError, match="Name one of 'jpg'"):
        on_ray.Transform(TRAIN)({"jpg": [b""]})
    with pytest.raises(pf.DecodeError, match=r"a\.jpg"):
        on_ray.Transform(TRAIN)({"bytes": [b"no image"], "path": ["a.jpg"]})
