import json
import pickle

import numpy as np
import pytest
from detection_sets import found, painted, turned_file, write_coco, write_painted, write_random
from support import SAMPLES, encode, needs_shared

import pixfeed as pf
from pixfeed.loader.sweep import sweep
from pixfeed.recipe.step import Step
from pixfeed.rendering.sinks import IntoOwnArrays

IMAGES = [
    (40, 80, {0: [0, 0, 10, 10], 1: [30, 10, 50, 20], 2: [50, 20, 80, 40]}),
    (60, 30, {}),
    (20, 20, {2: [5, 5, 15, 10]}),
]


@pytest.fixture
def data(tmp_path):
    return pf.open(write_painted(tmp_path, IMAGES, crowd=[2]), crowd=True)


def only_batch(data, *steps, pad=False, **options):
    (batch,) = pf.Loader(data, pf.Recipe(*steps, **options), len(data), pad=pad)
    return batch


def lists(arrays):
    return [array.tolist() for array in arrays]


def test_boxes_are_dropped_with_all_that_belongs_to_them(data):
    batch = only_batch(data, pf.CenterCrop(40))
    assert lists(batch.boxes) == [[[10, 10, 30, 20], [30, 20, 40, 40]], [], [[15, 15, 25, 20]]]
    assert [(boxes.dtype, boxes.shape[1]) for boxes in batch.boxes] == [(np.float32, 4)] * 3
    assert lists(batch.labels) == lists(tuple(batch)[1]) == [[1, 2], [], [2]]
    assert lists(batch.category_ids) == lists(batch.extras["category_ids"]) == [[7, 90], [], [90]]
    assert lists(batch.crowd) == [[False, True], [], [True]]
    assert lists(batch.difficult) == [[False, False], [], [False]]
    assert batch.image_ids.tolist() == [10, 20, 30]
    assert batch.source_sizes.tolist() == [[40, 80], [60, 30], [20, 20]]
    assert batch.content.tolist() == [[0, 0, 40, 40], [5, 0, 35, 40], [10, 10, 30, 30]]
    assert lists(pickle.loads(pickle.dumps(batch)).crowd) == lists(batch.crowd)


def test_the_formats(data):
    batch = only_batch(data, pad=32)
    assert batch.boxes_as("xywh")[2].tolist() == [[5, 5, 10, 5]]
    assert batch.boxes_as("cxcywh", normalized=True)[2].tolist() == [[0.5, 0.375, 0.5, 0.25]]
    assert batch.flat_boxes("cxcywh")[2:].tolist() == [[0, 2, 65, 30, 30, 20], [2, 2, 10, 7.5, 10, 5]]
    boxes, labels = batch.padded_boxes(normalized=True)
    assert labels.tolist() == [[0, 1, 2], [-1, -1, -1], [2, -1, -1]]
    assert boxes[2].tolist() == [[0.25, 0.25, 0.75, 0.5], [0] * 4, [0] * 4]
    assert batch.padded_boxes(count=5)[0].shape == (3, 5, 4)
    with pytest.raises(ValueError, match="has 3 boxes, and count is 2"):
        batch.padded_boxes(count=2)
    with pytest.raises(ValueError, match="format must be one of"):
        batch.boxes_as("yolo")
    empty = only_batch(data[[1]])
    assert (empty.flat_boxes().shape, empty.padded_boxes()[0].shape) == ((0, 6), (1, 0, 4))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("format", ["xyxy", "xywh", "cxcywh"])
def test_boxes_go_back_to_the_source(data, format, normalized):
    batch = only_batch(
        data, pf.RandomZoomOut(p=1), pf.RandomShortestSize([33, 71]), pf.RandomHorizontalFlip(1), pad=True
    )
    back = batch.to_source(batch.boxes_as(format, normalized=normalized), format, normalized=normalized)
    for boxes, (_, _, expected) in zip(back, IMAGES, strict=True):
        np.testing.assert_allclose(boxes, np.reshape(list(expected.values()), (-1, 4)), atol=1e-4)
    with pytest.raises(ValueError, match="3 images, got 2"):
        batch.to_source(batch.boxes[:2])


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize(("pad", "size"), [(True, (60, 80)), (32, (64, 96))])
def test_mixed_sizes_are_padded_with_0_after_normalising(data, layout, pad, size):
    batch = only_batch(data, pf.Normalize(0.5, 0.25), pad=pad, layout=layout)
    images = batch.images if layout == "HWC" else batch.images.transpose(0, 2, 3, 1)
    assert images.shape == (3, *size, 3)
    assert batch.sizes.tolist() == [[40, 80], [60, 30], [20, 20]]
    np.testing.assert_array_equal(batch.pixel_mask, images.any(axis=3))
    for image, (height, width, boxes) in zip(images, IMAGES, strict=True):
        np.testing.assert_allclose(image[:height, :width], painted(height, width, boxes) / 255 * 4 - 2, atol=1e-6)


def test_padding_is_asked_for_and_serves_any_source(data):
    with pytest.raises(pf.DataError, match="pad=True"):
        only_batch(data)
    arrays = pf.open(np.ones((2, 5, 9, 3), np.uint8), labels=[4, 5])
    batch = only_batch(arrays, pad=8)
    assert (batch.images.shape, batch.images.sum(), batch.pixel_mask.sum()) == ((2, 3, 8, 16), 270, 90)
    assert batch.boxes is None and batch.labels.tolist() == [4, 5]
    assert only_batch(arrays).pixel_mask.all() and not hasattr(batch, "image_ids")
    for bad in (0, -1, "yes", 1.5):
        with pytest.raises((TypeError, ValueError), match="pad must be"):
            only_batch(arrays, pad=bad)


@pytest.mark.parametrize("exif", [True, False])
@pytest.mark.parametrize("format", ["JPEG", "progressive", "PNG", "TIFF"])
def test_size_pixels_and_boxes_share_one_frame(tmp_path, format, exif):
    box, images, expected = [8, 4, 24, 12], [], []
    stored = painted(32, 56, {0: box})
    for orientation in range(1, 9):
        file, upright = turned_file(stored, orientation, format)
        images.append((file, upright.shape[:2], {0: found(upright[..., 0])}))
        if orientation > 4:  # Labelled by a tool that did not turn it.
            images.append((file, stored.shape[:2], {0: box}))
        expected += [upright if exif else stored] * (len(images) - len(expected))
    batch = only_batch(pf.open(write_coco(tmp_path, images)), pad=True, exif=exif)
    for row, picture in enumerate(expected):
        assert batch.boxes[row].tolist() == [found(batch.images[row, 0])] == [found(picture[..., 0])]
        assert tuple(batch.sizes[row]) == tuple(batch.source_sizes[row]) == picture.shape[:2]
    result = pf.Recipe(pf.Pad(2), exif=exif).prepare(images[-1][0], batch.boxes[-1])
    assert result.boxes.tolist() == [found(result.image[0])]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_size_that_fits_neither_way_is_an_error_or_a_skip(tmp_path, format):
    file = encode(painted(32, 56, {}), format)
    sizes = [(32, 56), (56, 32), (32, 56), (64, 112), (32, 56)]
    images = [(file, size, {i % 3: [i, 0, 9, 9]}) for i, size in enumerate(sizes)]
    images[2] = (file[:-30], *images[2][1:])
    data, recipe = pf.open(write_coco(tmp_path, images)), pf.Recipe(pf.Resize((32, 56)))
    with pytest.raises(pf.DataError, match=r"2\.jpg\) is 32 high and 56 wide, but .*instances\.json says 56 high"):
        list(pf.Loader(data, recipe, 5))
    loader = pf.Loader(data, recipe, 5, on_error="skip")
    (batch,) = loader
    assert [one.index for one in loader.skipped] == [1, 2, 3]
    assert (lists(batch.boxes), lists(batch.labels)) == ([[[0, 0, 9, 9]], [[4, 0, 9, 9]]], [[0], [1]])


def test_shuffled_boxes_stay_with_their_images_and_belong_to_the_caller(tmp_path):
    data = pf.open(write_random(tmp_path, 70))
    recipe = pf.Recipe(pf.RandomCrop(32, pad_if_needed=True), pf.RandomHorizontalFlip(), dtype="uint8")
    loader = pf.Loader(data, recipe, 9, shuffle=True, threads=3, rank=1, world_size=3)
    for batch in (batch for _ in range(3) for batch in loader):
        assert batch.image_ids.tolist() == (10 * batch.indices + 10).tolist()
        for image, boxes, labels in zip(batch.images, batch.boxes, batch.labels, strict=True):
            paint = {label: box for label in range(3) if (box := found(image[label]))}
            assert dict(zip(labels.tolist(), boxes.tolist(), strict=True)) == paint
            boxes[:], labels[:] = -1, -1


class CropToBox(Step):
    needs_boxes = varies_size = True

    def plan(self, plan, draws):
        if boxes := plan.given_boxes:
            corners = boxes.corners.astype(np.int64)
            plan.crop(corners[:, 1::-1], corners[:, :1:-1] - corners[:, 1::-1])


def test_a_source_may_give_boxes_to_the_plan_alone(data):
    windows = data[[2, 2]]
    windows.has_boxes, windows.labels = False, np.array([5, 6])
    batch = only_batch(windows, CropToBox())
    assert batch.images.shape == (2, 3, 5, 10) and batch.images[:, 2].min() == 255
    assert batch.boxes is None and batch.labels.tolist() == [5, 6]
    recipe = pf.Recipe(CropToBox())
    chunks = sweep(windows, lambda chunk: chunk.render(recipe, IntoOwnArrays(recipe)).sink.images, chunk_size=2)
    assert [image.shape for images in chunks for image in images.values()] == [(3, 5, 10)] * 2


def test_a_preview_draws_the_boxes(data):
    tile, background = pf.preview(data[[2, 1]], pf.Recipe(pf.Resize((200, 200)), channels="gray")).tiles
    assert (tile.label, background.label) == ("1 box", "0 boxes")
    is_coloured = np.ptp(np.asarray(tile.image), axis=2) > 50
    left, top, right, bottom = found(is_coloured, 0)
    assert (left, right, bottom) == (50, 150, 100) and top < 50  # Its name is above it.
    assert not is_coloured[55:95, 55:145].any() and not np.asarray(background.image).any()


@needs_shared
def test_real_coco_boxes_come_back_as_they_were_written():
    (path,) = (SAMPLES / "detection/coco_json/annotations").glob("instances*.json")
    objects = json.loads(path.read_bytes())["annotations"]
    batch = only_batch(pf.open(path, crowd=True), pf.Letterbox(96), pf.RandomHorizontalFlip())
    back = batch.to_source(batch.boxes, to="xywh")
    assert sum(map(len, back)) > len(back)
    for id, boxes, categories in zip(batch.image_ids, back, batch.category_ids, strict=True):
        own = [one for one in objects if one["image_id"] == id]
        assert categories.tolist() == [one["category_id"] for one in own]
        np.testing.assert_allclose(boxes, np.reshape([one["bbox"] for one in own], (-1, 4)), atol=0.02)
