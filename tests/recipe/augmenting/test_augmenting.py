import json
import pickle

import numpy as np
import pytest
from kernels.driving import gap, plain
from support import encode, texture

import pixfeed as pf

PICTURE = texture(37, 50)
NORMALIZE = pf.Normalize((0.4, 0.5, 0.6), (0.2, 0.25, 0.3))
STEPS = [
    pf.ColorJitter(0.4, (0.5, 1), 2, 0.1),
    pf.RandomGrayscale(0.5),
    pf.RandomSolarize(128),
    pf.GaussianBlur((5, 3)),
    pf.RandomRotation(40, "bilinear", expand=True, fill=(1, 2, 3)),
    pf.RandomAffine(10, (0.1, 0.2), (0.8, 1.1), 8, "bicubic", center=(3, 4)),
    pf.RandAugment(3, 12),
    pf.TrivialAugmentWide(interpolation="bilinear", fill=128),
    pf.RandomErasing(value=(1, 2, 3)),
    pf.RandomHSV(),
    pf.RandomApply([pf.RandomHSV(), pf.RandomApply([pf.RandomRotation(30, expand=True)]), pf.RandomVerticalFlip()]),
    pf.RandomChoice([pf.Pad(2), [pf.Resize(20), pf.GaussianBlur(3)], pf.RandomErasing(1)], p=(1, 2, 3)),
]


def load(data, recipe, batch_size=64, **options):
    with pf.Loader(pf.open(data), recipe, batch_size, **options) as loader:
        return np.concatenate([batch.images for batch in loader])


def copies(count, pixels=PICTURE):
    return np.repeat(pixels[None], count, axis=0)


@pytest.mark.parametrize("seed", range(12))
def test_no_result_depends_on_its_company(seed, tmp_path):
    rng = np.random.default_rng(seed)
    steps = [STEPS[seed], *(STEPS[i] for i in rng.integers(len(STEPS), size=3))]
    tail = [
        pf.CenterCrop((33, 41)),
        NORMALIZE,
        pf.RandomErasing(value="random"),
        pf.RandomApply([STEPS[3]], seed % 2 / 9),
    ]
    recipe = pf.Recipe(*steps, *tail, layout=("CHW", "HWC")[seed % 3 // 2], dtype=("float32", "float16")[seed // 8])
    for i in range(20):  # Some are progressive, and the fast path gives one up half way.
        data = encode(texture(*rng.integers(1, 70, 2), seed=i), progressive=i % 5 == 0)
        (tmp_path / f"{i}.jpg").write_bytes(data[:-2] + b"\0\0" * 9 + data[-2:] if i == 7 else data)
    together = load(tmp_path, recipe, 20, threads=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pixfeed.rendering.request.CALL_PIXELS", 0)  # Each image is then planned alone.
        assert np.array_equal(load(tmp_path, recipe, 3, threads=3), together)
    assert not np.array_equal(load(tmp_path, recipe, 20, seed=1), together)


@pytest.mark.parametrize("size", [(4, 12), (5, 7)])
@pytest.mark.parametrize("channels", ["RGB", "BGR", "gray", "RGBA"])
def test_colours_change_within_a_planar_result_if_they_stay_inside_it(size, channels):
    for steps in (STEPS[:3], [STEPS[0], pf.RandomErasing()], [pf.TrivialAugmentWide()]):
        recipe = pf.Recipe(pf.RandomCrop(size), *steps, dtype="uint8", channels=channels)
        wanted = load(copies(60), plain(*recipe.steps, channels=channels)).transpose(0, 3, 1, 2)
        assert np.array_equal(load(copies(60), recipe, threads=3), wanted)
    plan = pf.Recipe(STEPS[0], dtype="uint8").plan(np.array([size]), 3, np.zeros(1, np.uint64))
    assert len(plan.passes) == (1 if size == (4, 12) else 2)


def test_a_recipe_equals_its_steps_in_turn():
    steps = [
        pf.Resize((30, 44)),
        pf.ColorJitter(contrast=(1.5, 1.5)),
        pf.RandomRotation((25, 25), expand=True),
        pf.GaussianBlur(5, 1),
        pf.Apply(np.flipud),
        pf.RandomSolarize(99, p=1),
        pf.Pad(3, fill=5),
        pf.RandomGrayscale(1),
    ]
    pixels = PICTURE
    for step in steps:
        pixels = plain(step)(pixels)
    assert np.array_equal(pf.Recipe(*steps, NORMALIZE)(PICTURE), pf.Recipe(NORMALIZE)(pixels))


@pytest.mark.parametrize("step", [*STEPS[:4], pf.RandomHSV(), pf.RandAugment()], ids=repr)
def test_channel_order_and_alpha_play_no_part(step):
    pixels = np.dstack((PICTURE, texture(37, 50, 1, seed=1)))
    wanted, with_alpha = load(copies(16), plain(step)), load(copies(16, pixels), plain(step, channels="RGBA"))
    assert np.array_equal(load(copies(16), plain(step, channels="BGR"))[..., ::-1], wanted)
    assert np.array_equal(with_alpha[..., :3], wanted)
    if not isinstance(step, pf.GaussianBlur | pf.RandAugment):
        assert (with_alpha[..., 3] == pixels[..., 3]).all()


def test_the_source_stays_as_it_is():
    data = copies(8)
    load(data, pf.Recipe(pf.Apply(lambda image: np.subtract(255, image, out=image)), pf.RandomErasing(1, inplace=True)))
    assert (data == PICTURE).all()


def test_blur_wider_than_the_image():
    weights = np.exp(-0.5 * (np.arange(-7, 8) / 3) ** 2)
    for shape in [(1, 1), (2, 9), (5, 3)]:
        padded = np.pad(texture(*shape).astype(float), ((7, 7), (7, 7), (0, 0)), "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, (15, 15), axis=(0, 1))
        wanted = windows @ weights @ weights / weights.sum() ** 2
        assert gap(plain(pf.GaussianBlur(15, 3))(texture(*shape)), wanted).max() < 0.501


@pytest.mark.parametrize("options", [{}, {"layout": "HWC"}, {"dtype": "float16"}])
def test_erasing_sets_one_rectangle_of_the_result(options):
    def run(*steps):
        images = load(copies(200), pf.Recipe(NORMALIZE, *steps, **options)).astype(np.float32)
        return images if options.get("layout") else images.transpose(0, 2, 3, 1)

    before, erased, noisy = run(), run(pf.RandomErasing(1, value=(7, 8, 9))), run(pf.RandomErasing(1, value="random"))
    inside = (erased == (7, 8, 9)).all(axis=3)
    assert np.array_equal(inside, inside.any(axis=1)[:, None] & inside.any(axis=2)[..., None])
    assert inside.mean(axis=(1, 2)).min() > 0.015 and inside.mean(axis=(1, 2)).max() < 0.35
    assert np.array_equal(erased[~inside], before[~inside]) and np.array_equal(noisy[~inside], before[~inside])
    noise = noisy[inside]
    assert abs(noise.mean()) < 0.01 and abs(noise.std() - 1) < 0.01 and abs((noise**4).mean() - 3) < 0.1
    assert np.abs(np.corrcoef([*noise[1:].T, noise[:-1, 0]]) - np.eye(4)).max() < 0.02


def test_hsv_is_yolos():
    cv2 = pytest.importorskip("cv2", reason="OpenCV is not installed")
    hue, saturation, value = cv2.split(cv2.cvtColor(PICTURE, cv2.COLOR_RGB2HSV))
    turned = [cv2.merge((((hue + np.int64(by)) % 180).astype(np.uint8), saturation, value)) for by in range(-9, 9)]
    wanted = np.array([cv2.cvtColor(image, cv2.COLOR_HSV2RGB) for image in turned])
    found = load(copies(360), plain(pf.RandomHSV(0.05, 0, 0)))
    matches = (np.abs(found[:, None] - wanted.astype(np.int16)) <= 1).all(axis=(2, 3, 4))
    assert matches.any(axis=1).all() and matches.sum(axis=0).min() > 7
    for gains, channel, spread in [((0, 0.7, 0), 1, 0.7), ((0, 0, 0.4), 2, 0.4)]:
        pixels = cv2.cvtColor(np.array([[[40, 140, 170]]], np.uint8), cv2.COLOR_HSV2RGB)
        after = cv2.cvtColor(load(copies(999, pixels), plain(pf.RandomHSV(*gains)))[:, 0], cv2.COLOR_RGB2HSV)
        factors = np.sort(after[:, 0, channel]) / (140, 170)[channel - 1]
        assert np.abs(factors - np.linspace(1 - spread, 1 + spread, 999)).max() < 0.07


@pytest.mark.parametrize(
    "step",
    [
        pf.RandomRotation(180, expand=True),
        pf.RandomAffine(30, (0.1, 0.1), (0.7, 1.1), (-9, 9, -9, 9)),
        pf.RandomApply([pf.RandomRotation(40), pf.RandomHorizontalFlip()]),
        pf.RandomChoice([pf.RandomAffine(0, (0.2, 0.2)), pf.Pad(9)]),
        pf.RandAugment(magnitude=6),
    ],
    ids=repr,
)
def test_boxes_stay_around_their_pixels(step):
    pixels = np.zeros((90, 120, 3), np.uint8)
    pixels[30:55, 40:70] = 110
    for seed in range(25):
        found = plain(step).prepare(pixels, [[40, 30, 70, 55]], seed=seed)
        rows, columns = (found.image[..., 0] > 50).nonzero()
        if len(rows):  # Equalising makes so few levels black.
            around = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert np.abs(found.boxes[0] - around).max() < (5 if isinstance(step, pf.RandAugment) else 1.6)


def test_nested_steps_draw_independently():
    flip = pf.RandomApply([pf.RandomHorizontalFlip(), pf.RandomApply([pf.RandomVerticalFlip()], p=1)], p=1)
    corners = load(copies(2000, np.arange(4, dtype=np.uint8).reshape(2, 2, 1)), plain(flip))[:, 0, 0, 0]
    assert np.abs(np.bincount(corners, minlength=4) - 500).max() < 70


def test_choices_of_one_size_promise_it():
    crops = pf.RandomChoice([pf.RandomResizedCrop(8), [pf.Resize(9), pf.CenterCrop(8)]])
    assert pf.Recipe(crops).output_size(None, 3) == (8, 8)
    assert pf.Recipe(pf.RandomApply([pf.RandomCrop(32, 4)])).output_size((32, 32), 3) == (32, 32)
    assert pf.Recipe(pf.RandomApply([pf.Pad(1)])).output_size((32, 32), 3) is None
    assert pf.Recipe(pf.RandomRotation(9, expand=True)).output_size((32, 32), 3) is None
    assert pf.Recipe(pf.RandomRotation((90, 90), expand=True)).output_size((3, 8), 3) == (8, 3)


def test_saving_pickling_and_printing(tmp_path):
    recipe = pf.Recipe(*STEPS, NORMALIZE, pf.RandomErasing(value="random"))
    recipe.save(tmp_path / "recipe.json")
    for again in (pf.Recipe.load(tmp_path / "recipe.json"), pickle.loads(pickle.dumps(recipe))):
        assert again == recipe and np.array_equal(again(PICTURE, seed=3), recipe(PICTURE, seed=3))
    assert eval(repr(recipe), vars(pf)) == recipe


@pytest.mark.parametrize(
    ("inner", "words"),
    [
        ([{"step": "Apply", "function": "os.system"}], "Apply"),
        ([{"step": "GaussianBlur", "kernel_size": 4}], "odd"),
        (3, "list"),
    ],
)
def test_a_bad_nested_step_in_a_file(tmp_path, inner, words):
    steps = [{"step": "RandomApply", "transforms": inner}]
    (tmp_path / "recipe.json").write_text(json.dumps({"format": "pixfeed recipe", "version": 1, "steps": steps}))
    with pytest.raises(pf.DataError, match=rf"recipe\.json, step 1: .*{words}"):
        pf.Recipe.load(tmp_path / "recipe.json")


def test_for_eval():
    three = pf.RandomChoice([pf.RandomGrayscale(1), pf.RandomSolarize(128, 1), pf.GaussianBlur(9)])
    train = pf.Recipe(pf.RandomResizedCrop(224), *STEPS[:-1], three, NORMALIZE, pf.RandomErasing())
    assert train.for_eval() == pf.Recipe(pf.Resize(256), pf.CenterCrop(224), NORMALIZE)
    fixed = pf.Recipe(pf.RandomGrayscale(1), pf.GaussianBlur(3, 1), pf.RandomRotation((90, 90)), pf.Apply(np.flipud))
    assert fixed.for_eval() == fixed and not fixed.is_random
    assert pf.Recipe(pf.RandomChoice([pf.RandomCrop(8), pf.CenterCrop(8)])).for_eval() == pf.Recipe(pf.CenterCrop(8))
    for unclear in (STEPS[-1], pf.Apply(lambda image, rng: image)):
        with pytest.raises(ValueError, match="Write the evaluation recipe out"):
            pf.Recipe(unclear).for_eval()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pf.ColorJitter(-0.1), "brightness"),
        (lambda: pf.ColorJitter(contrast=(2, 1)), "contrast"),
        (lambda: pf.ColorJitter(hue=0.6), "hue.*0.5"),
        (lambda: pf.RandomGrayscale(2), "p must"),
        (lambda: pf.RandomSolarize(0.5), "128"),
        (lambda: pf.RandomSolarize(256), "255"),
        (lambda: pf.GaussianBlur(4), "odd"),
        (lambda: pf.GaussianBlur(3, 0), "sigma"),
        (lambda: pf.RandomRotation(-5), "degrees"),
        (lambda: pf.RandomRotation(5, "lanczos"), "bicubic"),
        (lambda: pf.RandomRotation(5, center=1), "center"),
        (lambda: pf.RandomAffine(0, translate=(10, 10)), "shares"),
        (lambda: pf.RandomAffine(0, scale=(0, 1)), "scale"),
        (lambda: pf.RandomAffine(0, shear=(1, 2, 3)), "shear"),
        (lambda: pf.RandAugment(magnitude=31), "magnitude"),
        (lambda: pf.TrivialAugmentWide(1), "num_magnitude_bins"),
        (lambda: pf.RandomErasing(value="pixel"), "random"),
        (lambda: pf.RandomErasing(scale=(0, 2)), "scale"),
        (lambda: pf.RandomHSV(hgain=5), "hgain"),
        (lambda: pf.RandomApply(pf.Pad(1)), "list"),
        (lambda: pf.RandomApply([NORMALIZE]), "only some"),
        (lambda: pf.RandomApply([np.flipud]), "takes steps"),
        (lambda: pf.RandomChoice([pf.Pad(1)], p=(1, 1)), "1 weights"),
        (lambda: pf.Recipe(NORMALIZE, pf.RandomApply([pf.ColorJitter(0.1)])), "before Normalize"),
        (lambda: pf.Recipe(pf.RandomGain(0.1), pf.RandAugment())(PICTURE), "8-bit"),
        (lambda: pf.Recipe(pf.RandAugment())(PICTURE.astype(np.float32)), "float arrays"),
        (lambda: pf.Recipe(pf.RandAugment())(texture(9, 9, 5)), "5 channels"),
        (lambda: pf.Recipe(pf.RandomErasing(value="random"))(PICTURE), "after Normalize"),
        (lambda: pf.Recipe(pf.RandomRotation(5, fill=(1, 2)))(PICTURE), "2 fill values"),
    ],
)
def test_refusals(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()
