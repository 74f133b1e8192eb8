import pickle

import numpy as np
import pytest
from detection_sets import write_random
from PIL import Image
from support import encode, texture

import pixfeed as pf
from pixfeed.rendering import views

torch = pytest.importorskip("torch", reason="torch is not installed")
v2 = pytest.importorskip("torchvision.transforms.v2", reason="torchvision is not installed")

NORMALIZE = pf.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SIMCLR = [
    pf.RandomResizedCrop(32),
    pf.RandomHorizontalFlip(),
    pf.RandomApply([pf.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
    pf.RandomGrayscale(0.2),
    pf.RandomApply([pf.GaussianBlur(5)]),
]
DINO = pf.Views([SIMCLR, [*SIMCLR, pf.RandomSolarize(128, 0.2)], *[pf.RandomResizedCrop(16, (0.05, 0.4))] * 3])
COUNT = 14


def turned(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """JPEGs of every sampling and orientation, and files of other kinds."""
    folder = tmp_path_factory.mktemp("views")
    files = [
        encode(texture(131 + 7 * i, 190 - 3 * i, seed=i), subsampling=i % 3, exif=turned(i % 8 + 1)) for i in range(10)
    ]
    files += [encode(texture(90, 70, 1)), encode(texture(80, 75), progressive=True), encode(texture(77, 99), "PNG")]
    files.append(files[0][:-600] + b"\xff\xd9")  # The fast path gives up near its end.
    for i, file in enumerate(files):
        (folder / f"{i:02}.jpg").write_bytes(file)
    return pf.open(sorted(folder.iterdir()), labels=np.arange(COUNT))


def whole(data, recipe, batch_size=4, **options):
    batches = [batch.images for batch in pf.Loader(data, recipe, batch_size, **options)]
    return [np.concatenate(view) for view in zip(*batches, strict=True)]


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("before", [[], [pf.Resize(61)]], ids=repr)
@pytest.mark.parametrize(
    ("name", "given"), [("FiveCrop", [40]), ("TenCrop", [(33, 48)]), ("TenCrop", [(48, 33), True])]
)
def test_five_and_ten_crops_equal_torchvisions(data, before, name, given):
    ours = whole(data, pf.Recipe(*before, getattr(pf, name)(*given), dtype="uint8"))
    for i in range(COUNT):
        image = torch.from_numpy(pf.Recipe(*before, dtype="uint8")(data.key(i)))
        assert_same([view[i] for view in ours], [crop.numpy() for crop in getattr(v2, name)(*given)(image)])


FIXED = [
    [pf.Resize(48), pf.CenterCrop(40)],
    [pf.CenterCrop((30, 50)), pf.RandomHorizontalFlip(1), pf.Resize((20, 24), "bicubic")],
    [pf.CenterCrop(21), pf.RandomVerticalFlip(1)],
    [pf.CenterCrop(20), pf.Pad(3, padding_mode="reflect"), pf.GaussianBlur(3, 1)],
    [pf.Letterbox(36)],
]


@pytest.mark.parametrize("ways", [FIXED, FIXED[1:3], FIXED[2:4]], ids=len)
@pytest.mark.parametrize("before", [[], [pf.Resize(64)]], ids=repr)
@pytest.mark.parametrize(
    "form", [{}, {"channels": "BGR", "layout": "HWC"}, {"channels": "gray", "dtype": "float16"}, {"channels": "RGBA"}]
)
def test_each_view_equals_its_steps_as_a_recipe(data, ways, before, form):
    recipe = pf.Recipe(*before, pf.Views(ways), pf.Normalize(0.4, 0.2), **form)
    alone = [pf.Recipe(*before, *way, pf.Normalize(0.4, 0.2), **form) for way in ways]
    expected = [np.stack([one(data.key(i)) for i in range(COUNT)]) for one in alone]
    assert_same(whole(data, recipe), expected)
    assert_same(recipe(data.key(3)), [view[3] for view in expected])


@pytest.mark.parametrize("before", [[], [pf.Resize(64)]], ids=repr)
def test_float_arrays_keep_their_values(before):
    pixels = np.random.default_rng(0).normal(size=(3, 70, 80, 5)).astype(np.float32)
    ours = whole(pf.open(pixels), pf.Recipe(*before, pf.Views(FIXED[:3])))
    for view, way in zip(ours, FIXED, strict=False):
        np.testing.assert_allclose(view, [pf.Recipe(*before, *way)(image) for image in pixels], atol=1e-5)


def test_a_shared_decode_gives_the_pixels_of_pillows(data, tmp_path):
    for i in range(COUNT):
        Image.fromarray(pf.decode(data.key(i))).save(tmp_path / f"{i:02}.png", compress_level=0)
    resizing = pf.RandomChoice([pf.RandomResizedCrop(20, (0.02, 0.3)), pf.RandomCrop(20)])
    for step in (DINO, pf.Views([pf.RandomCrop(50)] * 3), pf.Views([resizing] * 2)):
        loader = pf.Loader(data, recipe := pf.Recipe(step, NORMALIZE), COUNT)
        lossless = pf.Loader(pf.open(sorted(tmp_path.iterdir())), recipe, COUNT)
        for _ in range(3):  # Later epochs use seek points.
            assert_same(next(iter(loader)).images, next(iter(lossless)).images)


def test_a_file_is_decoded_once(data, monkeypatch):
    states, decode = [], views.decode_shared
    monkeypatch.setattr(views, "decode_shared", lambda *given: states.append(drawn := decode(*given)) or drawn)
    pf.Recipe(pf.TenCrop(100))(data.key(1))
    assert len(states[0]) == 10
    assert set(states[0][["state", "data"]].tolist()) == {(views.records.RASTER, states[0]["data"][0])}
    loader = pf.Loader(data[[11, 12]], pf.Recipe(DINO), 2, sampler=[0, 1])
    list(loader)
    assert loader.profile.fast_files == 2


def test_steps_before_are_shared_and_the_others_draw_for_each_view(data):
    shared = whole(data, pf.Recipe(*SIMCLR, pf.Views([[], []])))
    assert_same(shared, [np.concatenate([batch.images for batch in pf.Loader(data, pf.Recipe(*SIMCLR), 4)])] * 2)
    ramp = pf.open(np.arange(2, dtype=np.uint8).reshape(1, 1, 2, 1))[[0] * 2000]
    flip = pf.RandomHorizontalFlip()
    for steps in ([pf.Views([flip, flip, [flip, pf.Pad(0)]])], [pf.Views([[]] * 3), flip]):
        flips = np.array([view[:, 0, 0, 0] for view in whole(ramp, pf.Recipe(*steps, dtype="uint8"), 500)])
        np.testing.assert_allclose(np.bincount((4, 2, 1) @ flips) / 2000, 1 / 8, atol=0.03)


@pytest.mark.parametrize("before", [[], [pf.RandomResizedCrop(60, (0.5, 1))]], ids=len)
def test_threads_batch_size_tensors_caches_and_resuming_change_nothing(data, before):
    recipe, options = pf.Recipe(*before, DINO, NORMALIZE, pf.RandomErasing()), {"shuffle": True, "seed": 5}
    expected = whole(data, recipe, threads=1, **options)
    assert [view.shape[2] for view in expected] == [32, 32, 16, 16, 16]
    for more in ({"threads": 5, "batch_size": 1}, {"to": "torch", "batch_size": 9}, {"cache": "memory"}):
        assert_same(whole(data, recipe, **options, **more), expected)
    assert_same(recipe(data.key(0), seed=0), [view[0] for view in whole(data, recipe)])
    stopped, resumed = (pickle.loads(pickle.dumps(pf.Loader(data, recipe, 10, to="torch", **options))) for _ in "ab")
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    (batch,) = resumed
    assert_same([view.numpy() for view in batch.to("cpu").images], [view[10:] for view in expected])
    assert all(view.is_contiguous() for view in batch.images)
    assert batch.pixel_mask.shape == (4, 32, 32)


def test_a_sample_fails_with_any_of_its_views(data, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"broken")
    some = pf.open([data.key(1), tmp_path / "broken.jpg", data.key(10), data.key(2)], labels=np.arange(4))
    recipe = pf.Recipe(pf.Views([pf.CenterCrop(8), pf.CenterCrop(100, pad_if_needed=False)]))
    (batch,) = loader = pf.Loader(some, recipe, 4, on_error="skip")
    assert batch.labels.tolist() == [0, 3]
    assert_same(batch.images, whole(data[[1, 2]], recipe))
    assert [sample.index for sample in loader.skipped] == [1, 2]
    with pytest.raises(pf.DataError, match=r"10\.jpg.* is 90 high and 70 wide at its crops of \(80, 80\)"):
        list(pf.Loader(some[[0, 2]], pf.Recipe(pf.TenCrop(80)), 2))
    batches = list(pf.Loader(some[[1, 0]], recipe, 1, rank=0, world_size=2, even=True, on_error="skip"))
    assert [view.shape[2] for view in batches[0].images] == [8, 100]
    with pytest.raises(ZeroDivisionError):
        whole(some[[0]], pf.Recipe(pf.CenterCrop(8), pf.Views([[], pf.Apply(lambda image: 1 / 0)])), on_error="skip")


def test_windows_have_views_and_mix_but_boxes_and_masks_are_refused(tmp_path):
    write_random(tmp_path, 5)
    boxed, crop = pf.open(tmp_path), pf.CropWindow(24)
    windows = pf.windows(boxed, [[[2, 3, 15, 18], [0, 0, 9, 9]]] * 5)
    (plain,) = pf.Loader(windows, pf.Recipe(crop), 99)
    ours = whole(windows, pf.Recipe(crop, pf.FiveCrop(16)))
    assert_same(ours, [view.numpy() for view in v2.FiveCrop(16)(torch.from_numpy(plain.images))])
    (mixed,) = pf.Loader(windows, pf.Recipe(crop, pf.MixUp()), 99)
    np.testing.assert_allclose(
        mixed.labels.sum(axis=0), np.bincount(plain.labels, minlength=len(windows.classes)), 1e-5
    )
    masked = pf.open(np.zeros((1, 9, 9, 3), np.uint8), masks=[np.zeros((9, 9), np.uint8)])
    for source in (boxed, masked):
        for step in (pf.FiveCrop(8), pf.CutMix(num_classes=9)):
            with pytest.raises(ValueError, match=r"oxes (and|or) masks"):
                pf.Loader(source, pf.Recipe(pf.CenterCrop(8), step), 2)


def test_kept_batches_stay_as_they_were(data):
    loader, kept, copies = pf.Loader(data, pf.Recipe(DINO), 4), [], []
    for _ in range(8):
        for batch in loader:
            kept.append(batch.images[2])
            copies.append(kept[-1].copy())
    assert_same(kept, copies)


def test_saving_evaluation_statistics_and_preview(data, tmp_path):
    ten = pf.Recipe(pf.Resize(40), pf.TenCrop(32, vertical_flip=True), NORMALIZE)
    for recipe in (pf.Recipe(DINO, NORMALIZE), ten, pf.Recipe(pf.FiveCrop(9)), pf.Recipe(pf.Views([[], *FIXED]))):
        recipe.save(tmp_path / "recipe.json")
        assert pf.Recipe.load(tmp_path / "recipe.json") == recipe
    assert ten.for_eval() == ten
    assert pf.Recipe(pf.Views([[], []]), *SIMCLR).for_eval() == pf.Recipe(*SIMCLR).for_eval()
    assert pf.Recipe(DINO, NORMALIZE).for_eval() == (fixed := pf.Recipe(*SIMCLR, NORMALIZE).for_eval())
    assert (pf.fit_stats(data, pf.Recipe(DINO), cache=False).mean == pf.fit_stats(data, fixed, cache=False).mean).all()
    tiles, plain = (pf.preview(data, one, count=2).tiles for one in (ten, pf.Recipe(*ten.steps[:2])))
    assert [tile.index for tile in tiles] == [tiles[0].index] * 10 + [tiles[-1].index] * 10
    assert len({tile.image.tobytes() for tile in tiles}) == 20
    assert_same([np.asarray(tile.image) for tile in tiles], [np.asarray(tile.image) for tile in plain])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda data: pf.Views([]), "from 1 to 256 views"),
        (lambda data: pf.Views(2), "a list with a step or a list of steps"),
        (lambda data: pf.Views([v2.CenterCrop(8)]), r"Write pf.CenterCrop"),
        (lambda data: pf.Views([np.flipud]), "wrap it in pf.Apply"),
        (lambda data: pf.Views([pf.Recipe(*SIMCLR)]), r"Pass its \.steps"),
        (lambda data: pf.Views([[NORMALIZE]]), "Put Normalize after it"),
        (lambda data: pf.RandomApply([DINO]), "cannot stand inside RandomApply"),
        (lambda data: pf.Recipe(DINO, pf.FiveCrop(8)), "only once"),
        (lambda data: pf.Recipe(NORMALIZE, pf.FiveCrop(8)), "Put Normalize.* after FiveCrop"),
        (lambda data: pf.Recipe(pf.RandomApply([pf.RandomGain(0.1)]), DINO), "8-bit pixels"),
        (lambda data: pf.Recipe(pf.Views([pf.RandomIoUCrop()])), "Boxes do not follow"),
        (lambda data: pf.Recipe(pf.Views([pf.Pad(1, (1, 2))]), channels="BGR"), "2 fill values for 3 channels"),
        (lambda data: pf.Recipe(DINO).prepare(data.key(0), [[0, 0, 5, 5]]), "do not follow into views"),
        (lambda data: pf.Loader(data, pf.Recipe(pf.Views([SIMCLR, pf.Resize(9)])), 2), "View 2 has no fixed size"),
        (lambda data: pf.Loader(data, pf.Recipe(DINO), 2, pad=32), "leave out pad"),
        (lambda data: pf.fit_stats(data, pf.Recipe(pf.TenCrop(8)), cache=False), "only one can be used here"),
        (lambda data: pf.Calibration(data, pf.Recipe(pf.TenCrop(8))), "only one can be used here"),
    ],
)
def test_refusals(data, make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(data)
