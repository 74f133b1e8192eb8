import pickle
import random

import numpy as np
import pytest

import pixfeed as pf
from pixfeed.recipe import draws
from pixfeed.recipe.boxes import Boxes

COUNT, HEIGHT, WIDTH = 3000, 300, 400
BOXES = [[20, 30, 200, 260], [250, 10, 330, 90], [300, 200, 310, 215]]
SSD = pf.Recipe(pf.RandomZoomOut((1, 2, 3)), pf.RandomIoUCrop(), pf.Resize((30, 30)), pf.SanitizeBoundingBoxes())


def planned(step, boxes=BOXES, count=COUNT):
    """For each of many images: where its result starts (x, y), its height and width, and which boxes are left."""
    corners = np.tile(np.reshape(boxes, (-1, 4)).astype(float), (count, 1))
    given = Boxes(corners, np.arange(count).repeat(len(boxes)), np.arange(len(corners)))
    plan = pf.Recipe(step).plan(np.tile((HEIGHT, WIDTH), (count, 1)), 3, draws.keys_of(0, np.arange(count)), given)
    kept = np.isin(given.origins, plan.boxes.origins).reshape(count, len(boxes))
    return np.hstack((-plan.matrices()[:, :2, 2], plan.size, kept))


def assert_alike(ours, theirs):
    """Kolmogorov and Smirnov's test of each column, at about one false alarm in 10,000."""
    for a, b in zip(np.sort(ours.T), np.sort(np.array(theirs).T), strict=True):
        points = np.union1d(a, b)
        assert np.abs(a.searchsorted(points) / len(a) - b.searchsorted(points) / len(b)).max() < 0.058


def one_crop(rng, options):
    while (least := rng.choice(options)) < 1:
        for _ in range(40):
            w, h = int(WIDTH * rng.uniform(0.3, 1)), int(HEIGHT * rng.uniform(0.3, 1))
            x, y = int((WIDTH - w) * rng.random()), int((HEIGHT - h) * rng.random())
            held = [x < (a + c) / 2 < x + w and y < (b + d) / 2 < y + h for a, b, c, d in BOXES]
            for (a, b, c, d), is_held in zip(BOXES, held, strict=True):
                shared = (min(c, x + w) - max(a, x)) * (min(d, y + h) - max(b, y))
                if is_held and 0.5 <= w / h <= 2 and shared >= least * (w * h + (c - a) * (d - b) - shared):
                    return [x, y, h, w, *held]
    return [0, 0, HEIGHT, WIDTH, True, True, True]


@pytest.mark.parametrize("options", [None, [0.6], [0, 0.95, 1]])
def test_iou_crops_are_distributed_as_a_plain_loop_makes_them(options):
    rng = random.Random(0)
    expected = [one_crop(rng, options or [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]) for _ in range(COUNT)]
    assert_alike(planned(pf.RandomIoUCrop(sampler_options=options)), expected)


@pytest.mark.parametrize("boxes", [[], [[5, 5, 6, 6]]])
def test_an_image_that_no_crop_suits_stays_whole(boxes):
    results = planned(pf.RandomIoUCrop(sampler_options=[0.9]), boxes, 20)
    assert results.tolist() == [[0, 0, HEIGHT, WIDTH] + [1] * len(boxes)] * 20


def test_zooming_out_is_uniform_in_factor_and_place():
    results = planned(pf.RandomZoomOut(side_range=(2, 4), p=0.75))
    x, y, heights, widths = results[results[:, 2] > HEIGHT, :4].T
    assert results[:, 4:].all() and abs(len(x) / COUNT - 0.75) < 0.03
    assert np.abs(heights / HEIGHT - widths / WIDTH).max() < 1 / HEIGHT
    shares = np.stack((heights / HEIGHT / 2 - 1, -x / (widths - WIDTH), -y / (heights - HEIGHT)), axis=1)
    assert_alike(shares, np.linspace([0] * 3, 1, COUNT))
    assert np.abs(np.corrcoef(shares.T) - np.eye(3)).max() < 0.08


def test_each_shortest_size_is_as_likely():
    sizes, counts = np.unique(
        planned(pf.RandomShortestSize(range(150, 601, 225), 600))[:, 2:4], axis=0, return_counts=True
    )
    assert sizes.tolist() == [[150, 200], [375, 500], [450, 600]]
    assert counts.min() > COUNT * 0.3


def test_the_distributions_are_torchvision_s():
    torch = pytest.importorskip("torch", reason="torch is not installed")
    v2 = pytest.importorskip("torchvision.transforms.v2", reason="torchvision is not installed")
    from torchvision.tv_tensors import BoundingBoxes

    torch.manual_seed(0)
    inputs = [torch.zeros(3, HEIGHT, WIDTH), BoundingBoxes(BOXES, format="XYXY", canvas_size=(HEIGHT, WIDTH))]

    def drawn(step):
        return [step.make_params(inputs) for _ in range(COUNT)]

    whole = {"left": 0, "top": 0, "height": HEIGHT, "width": WIDTH, "is_within_crop_area": torch.ones(3)}
    crops = [
        [*map(p.get, list(whole)[:4]), *p["is_within_crop_area"].tolist()]
        for p in (q or whole for q in drawn(v2.RandomIoUCrop()))
    ]
    assert_alike(planned(pf.RandomIoUCrop()), crops)
    left, top, right, bottom = np.array([p["padding"] for p in drawn(v2.RandomZoomOut())]).T
    zooms = np.stack((-left, -top, HEIGHT + top + bottom, WIDTH + left + right), axis=1)
    assert_alike(planned(pf.RandomZoomOut(p=1))[:, :4], zooms)
    sizes = {p["size"] for p in drawn(v2.RandomShortestSize(range(480, 801, 7), 1000))}
    assert set(map(tuple, planned(pf.RandomShortestSize(range(480, 801, 7), 1000))[:, 2:4].tolist())) == sizes


@pytest.mark.parametrize(
    ("arguments", "kept"), [({}, [1, 1, 1]), ({"min_size": 11}, [1, 1, 0]), ({"min_area": 6401}, [1, 0, 0])]
)
def test_small_boxes_are_dropped(arguments, kept):
    assert planned(pf.SanitizeBoundingBoxes(**arguments), count=1)[0, 4:].tolist() == kept


def test_the_forms_for_evaluation():
    assert SSD.for_eval() == pf.Recipe(pf.Resize((30, 30)))
    assert pf.RandomShortestSize([480, 800, 640], 1333).for_eval() == (pf.Resize(800, max_size=1333),)
    assert pf.RandomShortestSize([480, 800], 700).for_eval() == (pf.Resize(None, max_size=700),)
    assert pf.RandomShortestSize(50).for_eval() == (pf.Resize(50),)


def test_the_steps_save_and_pickle(tmp_path):
    recipe = pf.Recipe(
        *SSD.steps, pf.RandomIoUCrop(0.5, sampler_options=[0.2, 1]), pf.RandomShortestSize(np.arange(8, 12), 20)
    )
    recipe.save(tmp_path / "recipe.json")
    assert len({recipe, pf.Recipe.load(tmp_path / "recipe.json"), pickle.loads(pickle.dumps(recipe))}) == 1


def test_a_fixed_size_before_a_random_one_promises_nothing():
    data = pf.open(np.zeros((16, 8, 8, 3), np.uint8))
    for step in (pf.RandomZoomOut(), pf.RandomShortestSize([4, 9])):
        assert len({batch.images.shape for batch in pf.Loader(data, pf.Recipe(pf.Resize((6, 6)), step), 1)}) > 1


def test_a_step_that_needs_boxes_says_so():
    pixels = np.zeros((2, 8, 8, 3), np.uint8)
    for attempt in (lambda: pf.Loader(pf.open(pixels), SSD, 1), lambda: SSD(pixels[0]), lambda: SSD.prepare(pixels[0])):
        with pytest.raises(ValueError, match=r"RandomIoUCrop\(\) needs boxes"):
            attempt()


@pytest.mark.parametrize(
    ("step", "arguments"),
    [
        (pf.RandomZoomOut, {"side_range": (0.5, 2)}),
        (pf.RandomZoomOut, {"p": 2}),
        (pf.RandomIoUCrop, {"min_scale": 0.9, "max_scale": 0.5}),
        (pf.RandomIoUCrop, {"max_scale": 2}),
        (pf.RandomIoUCrop, {"min_aspect_ratio": 3}),
        (pf.RandomIoUCrop, {"trials": 0}),
        (pf.RandomShortestSize, {"min_size": []}),
        (pf.RandomShortestSize, {"min_size": [5, 0]}),
        (pf.SanitizeBoundingBoxes, {"min_area": -1}),
    ],
)
def test_bad_arguments_are_named(step, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        step(**arguments)
