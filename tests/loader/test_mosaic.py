import json
import math
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from detection_sets import found, painted, random_boxes, turned_file, write_coco, write_painted
from support import encode, texture

import pixfeed as pf
from pixfeed.recipe import draws

SIZES = [(48, 64), (64, 40), (30, 90), (64, 64), (100, 75), (21, 33)]
WHOLE = {"scale": (1, 1), "translate": 0, "crop": 128, "keep_slivers": True}  # Ultralytics' canvas, before its warp
TRAINING = (pf.RandomAffine(10, interpolation="bilinear", fill=114), pf.RandomHSV(), pf.RandomHorizontalFlip())


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    files = [
        (encode(texture(h, w, seed=i), "PNG" if i == 2 else "JPEG"), (h, w), random_boxes(rng, h, w))
        for i, (h, w) in enumerate(SIZES * 2)
    ]
    return pf.open(write_coco(tmp_path, files, crowd=(1,)))


def samples(data, recipe, batch_size=5, **options):
    return everything(pf.Loader(data, recipe, batch_size, **options))


def everything(loader):
    return [row for batch in loader for row in zip(batch.images, batch.boxes, batch.labels, batch.crowd, strict=True)]


def assert_same(ones, others):
    assert len(ones) == len(others) > 0
    for one, other in zip(ones, others, strict=True):
        assert all(map(np.array_equal, one, other, strict=True))


def choices(mosaic, count, length):
    """The first epoch's tiles, and the four photos of each sample."""
    keys = draws.keys_of(draws.stream(0, 0, draws.AUGMENT), np.arange(count))
    partners = [mosaic.partners(keys, np.full(count, corner), 0, length) for corner in (1, 2, 3)]
    return mosaic.tiles(keys), np.stack([np.arange(count), *partners], axis=1)


def canvas_of(data, photos, centre, size=64):
    """With OpenCV, on a sheet so large that nothing is cut off before the end."""
    sheet, boxes, labels = np.full((4 * size, 4 * size, 3), 114, np.uint8), [], []
    for index, (above, left) in zip(photos, ((1, 1), (1, 0), (0, 1), (0, 0)), strict=True):
        image = pf.decode(data.key(index))
        h, w = (min(math.ceil(side * (size / max(image.shape[:2]))), size) for side in image.shape[:2])
        y, x = centre[0] - h * above, centre[1] - w * left
        sheet[size + y : size + y + h, size + x : size + x + w] = cv2.resize(image, (w, h))
        boxes.append(data[index].boxes * np.tile((w / image.shape[1], h / image.shape[0]), 2) + (x, y, x, y))
        labels.append(data[index].label)
    boxes = np.concatenate(boxes).clip(0, 2 * size)
    is_left = (boxes[:, 2:] - boxes[:, :2] > 0.01).all(axis=1)
    return sheet[size:-size, size:-size], boxes[is_left], np.concatenate(labels)[is_left]


@pytest.mark.parametrize("channels", ["RGB", "BGR"])
def test_the_canvas_is_that_of_opencv(data, channels):
    mosaic = pf.Mosaic(64, **WHOLE)
    tiles, photos = choices(mosaic, len(data), len(data))
    results = samples(data, pf.Recipe(mosaic, dtype="uint8", layout="HWC", channels=channels))
    for own, centre, (image, boxes, labels, crowd) in zip(photos, tiles.meeting[::4].astype(int), results, strict=True):
        pixels, wanted_boxes, wanted_labels = canvas_of(data, own.tolist(), centre)
        assert np.abs(image[..., :: 1 if channels == "RGB" else -1].astype(int) - pixels).max() <= 1
        np.testing.assert_allclose(boxes, wanted_boxes, atol=1e-3)
        assert labels.tolist() == wanted_labels.tolist()
        assert crowd.tolist() == (labels == 1).tolist()


def test_choices_have_the_distribution_of_ultralytics():
    tiles, photos = choices(pf.Mosaic(64, **WHOLE), 20_000, 10)
    counts = np.bincount(tiles.meeting[::4].astype(int).ravel())
    assert not counts[:32].any() and len(counts) == 96
    assert np.abs(counts[32:] / counts[32:].mean() - 1).max() < 0.2
    pairs = np.bincount(10 * photos[:, 1] + photos[:, 3])
    assert np.abs(pairs / 200 - 1).max() < 0.3

    tiles, _ = choices(pf.Mosaic(640, p=0.75), 20_000, 10)
    own = tiles.corners == 0
    rng, meeting = np.random.default_rng(0), tiles.meeting[own & (tiles.anchors[:, 0] == 1)]
    wanted = (rng.integers(320, 960, 99_999) - 640) * rng.uniform(0.5, 1.5, 99_999) + rng.uniform(256, 384, 99_999)
    shares = np.linspace(0.02, 0.98, 25)
    assert np.abs(np.quantile(meeting, shares) - np.quantile(wanted, shares)).max() < 10
    assert len(meeting) / own.sum() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("later", [(), (pf.RandomHorizontalFlip(), pf.RandomCrop(70), pf.RandomVerticalFlip())])
def test_boxes_hold_their_paint(tmp_path, later):
    rng, files = np.random.default_rng(1), []
    for h, w in SIZES * 4:
        file, upright = turned_file(painted(h, w, {0: (w // 4, h // 5, w // 2, h - 3)}), rng.integers(1, 9), "JPEG")
        files.append((file, upright.shape[:2], {0: found(upright[..., 0])}))
    recipe = pf.Recipe(pf.Mosaic(96, p=0.8, fill=0, keep_slivers=True), *later, dtype="uint8")
    count = 0
    for image, boxes, _, _ in samples(pf.open(write_coco(tmp_path, files)), recipe):
        outside = image[0] > 160
        for left, top, right, bottom in boxes.round().astype(int):
            assert (image[0, top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0)] > 160).all()
            outside[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
        assert not outside.any()
        count += len(boxes)
    assert count > 24


def test_slivers_are_dropped(tmp_path):
    data = pf.open(write_painted(tmp_path, [(64, 64, {0: (4, 4, 60, 60), 1: (10, 10, 11, 50)})] * 40))
    every, kept = (samples(data, pf.Recipe(pf.Mosaic(64, scale=(1, 1), keep_slivers=flag))) for flag in (True, False))
    for (_, boxes, _, _), (_, left, labels, _) in zip(every, kept, strict=True):
        sides = boxes[:, 2:] - boxes[:, :2]
        # The canvas may have cut a box to a side of 28 already, so a tenth of it is between these.
        assert {*map(tuple, boxes[(sides.prod(axis=1) > 314)])} <= {*map(tuple, left)}
        assert {*map(tuple, left)} <= {*map(tuple, boxes[(sides.prod(axis=1) > 78) & (sides.min(axis=1) > 2)])}
        assert not labels.any()


def test_without_a_mosaic_it_is_a_letterbox(data):
    plain = pf.Recipe(pf.Mosaic(64, p=0, scale=(1, 1), translate=0, keep_slivers=True), pf.Normalize())
    assert plain.for_eval() == pf.Recipe(pf.Letterbox(64), pf.Normalize())
    some = data[[0, 1, 3, 4]]  # Ultralytics rounds up in training, and to the nearest in a letterbox.
    assert_same(samples(some, plain), samples(some, plain.for_eval()))
    batch = next(iter(pf.Loader(some, plain, 4)))
    for sample, boxes in zip(some, batch.to_source(batch.boxes), strict=True):
        np.testing.assert_allclose(boxes, sample.boxes, atol=1e-3)
    assert batch.image_ids.tolist() == [10, 20, 40, 50]


def test_threads_batches_caches_and_resuming_change_nothing(data, tmp_path):
    recipe = pf.Recipe(pf.Mosaic(64, p=0.9), *TRAINING, pf.SanitizeBoundingBoxes(4), pf.Normalize())
    first = pf.Loader(data, recipe, 4, shuffle=True, threads=1)
    wanted = everything(first) + everything(first)
    assert not np.array_equal(wanted[0][0], wanted[len(data)][0])
    for options in ({"threads": 3}, {"cache": "memory"}, {"cache": pf.Cache(tmp_path / "cache", encoded=True)}):
        other = pickle.loads(pickle.dumps(pf.Loader(data, recipe, 7, shuffle=True, **options)))
        assert_same(everything(other) + everything(other), wanted)
    stopped, resumed = (pf.Loader(data, recipe, 4, shuffle=True) for _ in range(2))
    next(iter(stopped))
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert_same(everything(resumed) + everything(resumed), wanted[4:])


def test_a_broken_partner_is_replaced_and_reported_on_its_own_turn(data):
    for index in range(3, len(data)):
        Path(data.key(index)).write_bytes(b"rubbish")
    recipe = pf.Recipe(pf.Mosaic(64, fill=(1, 2, 3), **WHOLE), dtype="uint8")
    loader = pf.Loader(data, recipe, 5, on_error="skip")
    results = everything(loader)
    assert [one.index for one in loader.skipped] == list(range(3, len(data)))
    assert_same(results, samples(data, recipe, 1, on_error="skip", threads=2))
    for (image, *_), (y, x) in zip(results, choices(recipe.steps[0], 3, 1)[0].meeting[::4].astype(int), strict=True):
        assert (image[:, y - 1 : y + 1, x - 1 : x + 1].T != (1, 2, 3)).any(axis=2).all()
    with pytest.raises(pf.DecodeError, match=r"Sample 3 .*4\.jpg"):
        samples(data, recipe)


def test_remote_files_give_the_same(data):
    fsspec = pytest.importorskip("fsspec")
    paths, store = [sample.key for sample in data], fsspec.filesystem("memory")
    for number, path in enumerate(paths):
        store.pipe(f"/mosaic/{number}.jpg", Path(path).read_bytes())
    sources = pf.open(paths), pf.open([f"memory://mosaic/{number}.jpg" for number in range(len(paths))])
    local, remote = ([batch.images for batch in pf.Loader(one, pf.Recipe(pf.Mosaic(64)), 4)] for one in sources)
    store.rm("/mosaic", recursive=True)
    assert np.array_equal(local, remote)


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, "gray"), (np.uint8, "RGBA"), (np.float32, "RGB")])
def test_arrays(dtype, channels):
    data = pf.open(np.full((6, 20, 30, 3), 9, dtype))
    recipe = pf.Recipe(pf.Mosaic(32, fill=3), channels=channels)
    images = next(iter(pf.Loader(data, recipe, 6))).images
    assert np.unique(images[:, 0].round(3)).tolist() == [3, 9]


def test_statistics_and_previews(data):
    recipe = pf.Recipe(pf.Mosaic(64), dtype="uint8")
    shown = pf.preview(data, recipe, count=len(data))
    assert [tile.label.split()[0] for tile in shown.tiles] == [str(len(row[1])) for row in samples(data, recipe)]
    assert pf.fit_stats(data, recipe, cache=False).count == len(data)


def test_it_is_saved(tmp_path):
    recipe = pf.Recipe(pf.Mosaic(320, 0.5, (0.1, 2), 0.2, 400, (1, 2, 3), "area", True, True), *TRAINING)
    recipe.save(tmp_path / "recipe.json")
    assert pf.Recipe.load(tmp_path / "recipe.json") == recipe


def test_refusals():
    mosaic, labelled = pf.Mosaic(32), pf.open(np.zeros((2, 8, 8, 3), np.uint8), labels=[0, 1])
    for message, attempt in {
        "must be the first step": lambda: pf.Recipe(pf.Resize(8), mosaic),
        "in no other step": lambda: pf.RandomApply([mosaic]),
        "a mosaic has none": lambda: pf.Recipe(mosaic, pf.RandomApply([pf.MixUp()])),
        "needs other images": lambda: pf.Recipe(mosaic)(texture(8, 8)),
        "a label would describe only one": lambda: pf.Loader(labelled, pf.Recipe(mosaic), 1),
        r"0.5 is \(0.5, 1.5\)": lambda: pf.Mosaic(32, scale=0.5),
        "scale must be above 0": lambda: pf.Mosaic(32, scale=(0, 1)),
        "translate must be": lambda: pf.Mosaic(32, translate=2),
        "2 fill values": lambda: pf.Recipe(pf.Mosaic(32, fill=(1, 2)), channels="BGR"),
    }.items():
        with pytest.raises(ValueError, match=message):
            attempt()
    blocks = pf.open(np.zeros((2, 8, 8, 3), np.uint8))
    blocks.blocks = lambda: np.zeros(2, np.int64)
    with pytest.raises(ValueError, match="read in large blocks"):
        pf.Loader(blocks, pf.Recipe(mosaic), 1)
