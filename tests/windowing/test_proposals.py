import json
import tracemalloc

import numpy as np
import pytest
from support import encode, texture
from windowing.making import expected_window

import pixfeed as pf

PICTURES = [texture(60, 80, seed=seed) for seed in range(2)]


@pytest.fixture
def data(tmp_path):
    """A cat, a dog and a crowd in the first image, and nothing in the second."""
    for number, pixels in enumerate(PICTURES):
        (tmp_path / f"{number}.png").write_bytes(encode(pixels, "PNG"))
    boxes = [(3, [0, 0, 20, 20], 0), (7, [30, 10, 20, 30], 0), (7, [60, 0, 20, 60], 1)]
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "height": 60, "width": 80} for n in range(2)],
        "categories": [{"id": 3, "name": "cat"}, {"id": 7, "name": "dog"}],
        "annotations": [
            {"id": n, "image_id": 0, "category_id": category, "bbox": box, "iscrowd": crowd}
            for n, (category, box, crowd) in enumerate(boxes)
        ],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(document))
    return pf.open(tmp_path / "boxes.json")


PROPOSALS = [[[0, 0, 20, 10], [30, 10, 50, 20], [0, 40, 20, 60], [62, 5, 90, 30]], [[-5, 3, 12, 9]]]


def test_labels_follow_the_best_overlap(data):
    windows = pf.windows(data, PROPOSALS, bg_threshold=0.3)
    assert windows.classes == ["background", "cat", "dog"]
    assert windows.labels.tolist() == [1, 2, 1, -1, 0, -1, 0]
    np.testing.assert_allclose(windows.overlaps, [1, 1, 0.5, 1 / 3, 0, 0, 0])
    assert windows.corners[-2:].tolist() == [[62, 5, 80, 30], [0, 3, 12, 9]]
    assert pf.windows(data).labels.tolist() == [1, 2]
    batch = next(iter(pf.Loader(windows, pf.Recipe(pf.CropWindow(16)), 7)))
    assert (batch.labels.tolist(), batch.boxes) == (windows.labels.tolist(), None)
    for ours, image, corners in zip(batch.images, windows.indices, windows.corners.astype(int), strict=True):
        np.testing.assert_allclose(ours, expected_window(PICTURES[image], corners - (0, 0, 1, 1), 16)[0], atol=1)


def test_a_crowded_image_takes_little_memory(tmp_path):
    """Its boxes are the pixels of a grid, so each is its own best match."""
    (tmp_path / "a.png").write_bytes(encode(PICTURES[0], "PNG"))
    cells = [(n % 7, n % 80, n // 80) for n in range(2000)]
    (tmp_path / "a.txt").write_text(
        "".join(f"{c} {(x + 0.5) / 80} {(y + 0.5) / 60} {1 / 80} {1 / 60}\n" for c, x, y in cells)
    )
    pf.windows((data := pf.open(tmp_path, format="yolo")), [[]], ground_truth=False)
    tracemalloc.start()
    windows, peak = pf.windows(data), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert windows.labels.tolist() == [label + 1 for label, _, _ in cells] and peak < 10 << 20


def test_overlaps_equal_torchvision(data):
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    starts, sizes = np.random.default_rng(0).uniform(1, 30, (2, 200, 2))
    windows = pf.windows(data[:1], lambda sample: np.hstack([starts, sizes]), format="xywh", ground_truth=False)
    expected = ops.box_iou(torch.tensor(np.hstack([starts, starts + sizes])), torch.tensor(data[0].boxes[:2]).double())
    np.testing.assert_allclose(windows.overlaps, expected.max(dim=1).values, atol=1e-6)


def test_arrays_without_boxes_give_windows_without_labels():
    windows = pf.windows(pf.open(np.stack(PICTURES)), [[], [[10, 5, 30, 25]] * 2])
    images, labels = next(iter(pf.Loader(windows, pf.Recipe(pf.CropWindow(20)), 2)))
    assert labels.tolist() == [-1, -1]
    np.testing.assert_array_equal(images[1], PICTURES[1][5:25, 10:30].transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("proposals", "message"),
    [([[]], "each of the 2 images"), ([[], [[9, 0, 3, 5]]], r"Proposal 0 for .*1\.png"), ([[[1, 2]], []], r"0\.png")],
)
def test_bad_proposals(data, proposals, message):
    with pytest.raises(ValueError, match=message):
        pf.windows(data, proposals)


def test_the_sampler_draws_background_and_then_foreground_evenly(data):
    windows = pf.windows(data, PROPOSALS, bg_threshold=0.3)
    drawn = np.asarray(pf.WindowSampler(windows, 8, batches=3000)).reshape(-1, 8)
    np.testing.assert_allclose(np.bincount(drawn[:, :6].ravel()) / 18000, [0, 0, 0, 0, 0.5, 0, 0.5], atol=0.02)
    np.testing.assert_allclose(np.bincount(drawn[:, 6:].ravel()) / 6000, [1 / 3] * 3, atol=0.02)
    assert pf.WindowSampler(windows, 100, 0.29).foreground_per_batch == 29


def test_draws_depend_on_seed_epoch_and_rank_alone(data, monkeypatch):
    windows = pf.windows(data, PROPOSALS)

    def epochs(**options):
        sampler = pf.WindowSampler(windows, 32, batches=1, **options)
        loader = pf.Loader(windows, pf.Recipe(pf.CropWindow(4)), 32, sampler=sampler)
        return [tuple(batch.indices) for _ in range(2) for batch in loader]

    assert epochs() == epochs()
    assert len({*epochs(), *epochs(seed=1), *(second := epochs(rank=1))}) == 6
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert epochs() == second
