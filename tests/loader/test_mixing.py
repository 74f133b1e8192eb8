import pickle
import threading

import numpy as np
import pytest
from support import encode, texture

import pixfeed as pf
from pixfeed.loader.mixing import Mixer

torch = pytest.importorskip("torch", reason="torch is not installed")
v2 = pytest.importorskip("torchvision.transforms.v2", reason="torchvision is not installed")

CLASSES = 23
PIXELS = np.stack([texture(21, 37, seed=seed) for seed in range(CLASSES)])
NORMALIZE = pf.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
EITHER = pf.RandomChoice([pf.MixUp(alpha=0.8), pf.CutMix()])


def arrays(pixels=PIXELS):
    return pf.open(pixels, labels=np.arange(len(pixels)), classes=[f"c{i}" for i in range(len(pixels))])


def pairs(data, steps, mixing, batch_size=5, form=None, **options):
    """Each mixed batch beside the same one unmixed."""
    recipes = pf.Recipe(*steps, *mixing, **form or {}), pf.Recipe(*steps, **form or {})
    return list(zip(*(pf.Loader(data, recipe, batch_size, **options) for recipe in recipes), strict=True))


@pytest.mark.parametrize("steps_taken", [1, 5])
def test_mixing_can_be_switched_off_for_later_passes(steps_taken):
    recipes = pf.Recipe(NORMALIZE, pf.MixUp()), pf.Recipe(NORMALIZE, pf.MixUp()), pf.Recipe(NORMALIZE)
    loader, mixed, plain = (pf.Loader(arrays(), recipe, 5) for recipe in recipes)
    for step, (batch, expected) in enumerate(zip(loader, mixed, strict=True), 1):
        if step == steps_taken:
            loader.mixup_enabled = False
        assert np.array_equal(batch.images, expected.images)
    assert mixed.mixup_enabled and not loader.mixup_enabled
    for batch, expected in zip(loader, plain, strict=True):
        assert np.array_equal(batch.images, expected.images)
        assert np.array_equal(batch.labels, np.eye(CLASSES)[expected.labels])
    loader.mixup_enabled = True
    mixed.set_epoch(2)
    assert np.array_equal(next(iter(loader)).images, next(iter(mixed)).images)
    with pytest.raises(ValueError, match="nothing to switch on"):
        plain.mixup_enabled = True


def planar(images, layout="CHW"):
    images = torch.from_numpy(images.astype(np.float32))
    return images if layout == "CHW" else images.permute(0, 3, 1, 2)


def by_torchvision(step, mixed, plain, layout="CHW"):
    """torchvision's batch, for the choices that the mixed one shows. Each sample is a class of its own."""
    images, classes = planar(plain.images, layout), mixed.labels.shape[1]
    own = float(mixed.labels[0, plain.labels[0]])
    theirs = getattr(v2, type(step).__name__)(num_classes=classes)
    box = 0, 0, 0, 0
    if len(places := (planar(mixed.images, layout) != images).any(dim=0).any(dim=0).nonzero()):
        box = (*places.amin(dim=0).flip(0).tolist(), *(places.amax(dim=0) + 1).flip(0).tolist())
    area = (box[2] - box[0]) * (box[3] - box[1]) / images[0, 0].numel()
    theirs.make_params = lambda _: {"lam": own, "box": box, "lam_adjusted": 1 - area}
    return [result.numpy() for result in theirs(images, torch.from_numpy(plain.labels))]


@pytest.mark.parametrize("step", [pf.MixUp(), pf.CutMix()], ids=repr)
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-6), ("float16", 1e-3), ("uint8", 0.501), ("int8", 0.501)]
)
def test_batches_equal_torchvisions_with_the_same_choices(step, layout, dtype, tolerance):
    steps = {"uint8": [], "int8": [pf.Normalize(128, scale=1)]}.get(dtype, [NORMALIZE])
    batches = pairs(arrays(), [pf.RandomHorizontalFlip(), *steps], [step], form={"dtype": dtype, "layout": layout})
    assert [len(mixed.images) for mixed, _ in batches] == [5, 5, 5, 5, 3]
    assert any((mixed.images != plain.images).any() for mixed, plain in batches)
    for mixed, plain in batches:
        images, labels = by_torchvision(step, mixed, plain, layout)
        assert (mixed.images.dtype, mixed.labels.dtype) == (dtype, np.float32)
        assert abs(planar(mixed.images, layout).numpy() - images).max() <= tolerance * isinstance(step, pf.MixUp)
        np.testing.assert_allclose(mixed.labels, labels, atol=1e-6)


def largest_gap(ours, theirs):
    """Kolmogorov and Smirnov's distance."""
    at = np.concatenate([ours, theirs])
    return abs(np.subtract(*(np.sort(one).searchsorted(at, "right") / len(one) for one in (ours, theirs)))).max()


@pytest.mark.parametrize(("name", "alpha"), [("MixUp", 0.2), ("MixUp", 4.0), ("CutMix", 1.0), ("CutMix", 0.3)])
def test_choices_have_torchvisions_distribution(name, alpha):
    count, pixels = 1500, np.zeros((2, 12, 20, 1), np.float32)
    pixels[1] = 1
    recipe = pf.Recipe(getattr(pf, name)(alpha=alpha))
    ours = [(batch.images, batch.labels) for batch in pf.Loader(arrays(pixels)[[0, 1] * count], recipe, 2)]
    torch.manual_seed(0)
    step = getattr(v2, name)(alpha=alpha, num_classes=2)
    theirs = [[part.numpy() for part in step(planar(pixels, "HWC"), torch.arange(2))] for _ in range(count)]
    for measure in (
        lambda images, labels: labels[0, 0],
        lambda images, labels: images[0, 0, :3].mean(),
        lambda images, labels: images[0, 0, :, -5:].mean(),
    ):
        assert largest_gap(*(np.round([measure(*pair) for pair in side], 4) for side in (ours, theirs))) < 0.07


def test_choosers_choose_for_each_batch():
    pixels = np.arange(2, dtype=np.float32).repeat(32 * 32).reshape(2, 32, 32, 1)
    step = pf.RandomApply([pf.RandomChoice([pf.MixUp(alpha=9), pf.CutMix(alpha=9)], p=[3, 1])], p=0.8)
    kinds = []
    for images, labels in pf.Loader(arrays(pixels)[[0, 1, 0, 1] * 600], pf.Recipe(step), 4):
        assert (images[:2] == images[2:]).all()
        np.testing.assert_allclose(labels[:, 1], images.mean(axis=(1, 2, 3)), atol=1e-6)
        kinds.append(0 if labels[0, 0] == 1 else 1 if (images % 1).any() else 2)
    np.testing.assert_allclose(np.bincount(kinds) / len(kinds), [0.2, 0.6, 0.2], atol=0.06)


def test_two_steps_in_turn_mix_labels_as_they_mix_pixels():
    pixels = np.eye(7, dtype=np.float32)[:, None, None] * np.ones((1, 9, 11, 1), np.float32)
    for images, labels in pf.Loader(arrays(pixels), pf.Recipe(pf.CutMix(alpha=9), pf.MixUp(alpha=9)), 4):
        assert np.count_nonzero(labels[0]) == 3
        np.testing.assert_allclose(images.mean(axis=(2, 3)), labels, atol=1e-6)


def test_rows_of_values_are_mixed_and_the_source_keeps_its_own():
    values = np.random.default_rng(0).random((CLASSES, 4)).astype(np.float32)
    data, recipe = pf.open(PIXELS, labels=values.copy()), pf.Recipe(pf.MixUp())
    shares = next(iter(pf.Loader(arrays(), recipe, CLASSES))).labels
    np.testing.assert_allclose(next(iter(pf.Loader(data, recipe, CLASSES))).labels, shares @ values, atol=1e-6)
    assert (data.labels == values).all()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("mixing"), []
    for i in range(CLASSES):
        paths.append(folder / f"{i}.jpg")
        is_broken = i in (0, 4, 7, 10, 11, 12, 13, 14, 15, 16, 17, 18)
        paths[-1].write_bytes(b"broken" if is_broken else encode(texture(40 + i, 60, seed=i), progressive=i == 2))
    return pf.open(paths, labels=np.arange(CLASSES))


@pytest.mark.parametrize("step", [pf.MixUp(num_classes=CLASSES), pf.CutMix(num_classes=CLASSES)], ids=repr)
def test_skipped_files_are_mixed_into_nothing(files, step):
    batches = pairs(files, [pf.RandomResizedCrop(24), NORMALIZE], [step], on_error="skip", threads=3)
    assert [len(mixed.labels) for mixed, _ in batches] == [3, 4, 1, 3]
    for mixed, plain in batches:
        images, labels = by_torchvision(step, mixed, plain)
        np.testing.assert_allclose(mixed.images, images, atol=1e-6)
        np.testing.assert_allclose(mixed.labels, labels, atol=1e-6)


def test_a_stand_in_has_soft_labels_too(files):
    recipe = pf.Recipe(pf.CenterCrop(8), pf.MixUp(num_classes=CLASSES))
    batches = list(pf.Loader(files, recipe, 2, rank=0, world_size=2, even=True, on_error="skip"))
    assert not batches[3].valid.any()
    assert (batches[3].labels == np.eye(CLASSES)[batches[3].indices]).all()


def contents(batches):
    return [(np.asarray(batch.images).tobytes(), np.asarray(batch.labels).tobytes()) for batch in batches]


@pytest.mark.parametrize("batch_size", [3, 50])
def test_threads_tensors_caches_and_resuming_change_nothing(files, batch_size):
    data = pf.open([files.key(i % CLASSES) for i in range(140)], labels=np.arange(140) % 9, classes=list("abcdefghi"))
    recipe = pf.Recipe(pf.RandomResizedCrop(24), pf.TrivialAugmentWide(), NORMALIZE, pf.RandomErasing(), EITHER)

    def loader(**options):
        return pf.Loader(data, recipe, batch_size, shuffle=True, seed=3, on_error="skip", **options)

    one = loader(threads=1)
    expected = contents(one) + contents(one)
    assert len({labels for _, labels in expected}) > len(expected) / 2
    for other in (loader(threads=7), loader(to="torch"), loader(cache="memory")):
        assert contents(other) + contents(other) == expected
    stopped = loader()
    next(iter(stopped))
    resumed = pickle.loads(pickle.dumps(loader()))
    resumed.load_state_dict(stopped.state_dict())
    assert contents(resumed) + contents(resumed) == expected[1:]


def test_ranks_and_epochs_draw_their_own_shares():
    loaders = [pf.Loader(arrays(), pf.Recipe(pf.MixUp()), 4, rank=rank, world_size=2) for rank in (0, 1)]
    shares = [batch.labels[0, batch.indices[0]] for loader in loaders * 2 for batch in loader]
    assert len(set(shares)) == len(shares) == 12


def test_the_callers_thread_mixes_nothing(monkeypatch):
    threads, mix = set(), Mixer.mix
    monkeypatch.setattr(Mixer, "mix", lambda *given: threads.add(threading.current_thread()) or mix(*given))
    images, labels = next(iter(pf.Loader(arrays(), pf.Recipe(EITHER), 8, to="torch")))
    assert threads
    assert threading.current_thread() not in threads
    assert torch.nn.functional.cross_entropy(images.flatten(1)[:, :CLASSES], labels).isfinite()


def test_saving_evaluation_statistics_and_preview(tmp_path):
    recipe = pf.Recipe(pf.RandomCrop(16), NORMALIZE, pf.RandomApply([EITHER], 1), pf.MixUp(num_classes=CLASSES))
    recipe.save(tmp_path / "recipe.json")
    assert pf.Recipe.load(tmp_path / "recipe.json") == recipe
    assert recipe.for_eval() == pf.Recipe(pf.CenterCrop(16), NORMALIZE)
    stats = pf.fit_stats(arrays(), pf.Recipe(EITHER), cache=False)
    np.testing.assert_allclose(stats.mean, PIXELS.mean(axis=(0, 1, 2)) / 255, rtol=1e-6)
    tile = pf.preview(arrays(), pf.Recipe(NORMALIZE, pf.MixUp(alpha=9)), count=CLASSES).tiles[1]
    (first, share), (second, _) = (part.split() for part in tile.label.split(", "))
    assert (first, second) == ("c0", "c1")
    assert (
        abs(
            np.asarray(tile.image).mean()
            - np.average(PIXELS[:2].mean(axis=(1, 2, 3)), weights=[float(share), 1 - float(share)])
        )
        < 1
    )


def load(*steps, data=None):
    return pf.Loader(arrays() if data is None else data, pf.Recipe(*steps), 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pf.MixUp(alpha=0), "alpha must be above 0"),
        (lambda: pf.CutMix(num_classes=0), "num_classes must be from 1"),
        (lambda: pf.Recipe(EITHER, NORMALIZE), "finished batch. Put Normalize.* before it"),
        (lambda: pf.RandomChoice([pf.MixUp(), pf.RandomErasing()]), "either for each image or"),
        (lambda: pf.Recipe(EITHER)(PIXELS[0]), r"Loader's batch.*for_eval\(\)"),
        (lambda: pf.Recipe(EITHER).prepare(PIXELS[0]), "Loader's batch"),
        (lambda: pf.Calibration(arrays(), pf.Recipe(EITHER)), "is random"),
        (lambda: load(pf.MixUp(num_classes=30), pf.CutMix(num_classes=40)), "30 and 40"),
        (lambda: load(pf.MixUp(num_classes=22)), "Sample 22 .* has the label 22, and MixUp has 22 classes"),
        (lambda: load(EITHER, data=pf.open(PIXELS)), "Sample 0 .* has no label"),
        (lambda: load(EITHER, data=pf.open(PIXELS, labels=np.arange(CLASSES))), "Give it num_classes"),
        (lambda: load(EITHER, data=pf.open(PIXELS, labels=np.linspace(0, 1, CLASSES))), "class numbers or a row"),
        (lambda: load(pf.MixUp(num_classes=3), data=pf.open(PIXELS, labels=np.eye(CLASSES))), "has 23 labels"),
        (lambda: load(pf.RandomRotation(9, expand=True), EITHER), "images of one size"),
        (lambda: pf.Recipe(pf.FiveCrop(8), EITHER), "cannot mix the views"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((ValueError, pf.DataError), match=message):
        make()
