import pickle
from pathlib import Path

import numpy as np
import pytest
from detection_sets import turned_file, write_painted
from PIL import Image, ImageOps
from support import encode, texture

import pixfeed as pf

SIZES = [(48, 64), (64, 41), (37, 90), (55, 55)]
NEAREST = {"interpolation": "nearest"}
# With nearest sampling and 255 as every fill, an image that is its own mask must stay so.
MOVES = [
    pf.Resize(45, **NEAREST),
    pf.RandomResizedCrop((30, 44), **NEAREST),
    pf.RandomCrop(40, 5, True, 255),
    pf.Pad((3, 7), padding_mode="reflect"),
    pf.Pad(4, padding_mode="edge"),
    pf.RandomHorizontalFlip(),
    pf.RandomVerticalFlip(),
    pf.Letterbox(52, 255, "nearest", True),
    pf.RandomRotation(50, expand=True, fill=255),
    pf.RandomApply([pf.RandomAffine(20, (0.2, 0.2), (0.7, 1.3), 10, fill=255)]),
    pf.RandomChoice([pf.RandomZoomOut(255, (1, 1.5)), pf.RandomRotation(90, fill=255)]),
]


def classes(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 21, (height, width), np.uint8)


def blocks(height, width, seed=0):
    return classes(height, width, seed)[np.arange(height) // 16][:, np.arange(width) // 16]


def save_with_palette(mask, path):
    image = Image.fromarray(mask).convert("P")
    image.putpalette(np.random.default_rng(0).bytes(768))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write(path, pixels, format="PNG"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(pixels, format))


@pytest.fixture
def data(tmp_path):
    for number, size in enumerate(SIZES * 2):
        write(tmp_path / f"images/{number}.png", mask := classes(*size, number))
        save_with_palette(mask, tmp_path / f"masks/{number}.png")
    return pf.open(tmp_path / "images", masks=tmp_path / "masks")


def masks_of(data, *steps, **options):
    return [batch.masks[0] for batch in pf.Loader(data, pf.Recipe(*steps), 1, **options)]


@pytest.mark.parametrize("seed", range(24))
def test_an_image_that_is_its_own_mask_stays_so(data, seed):
    rng = np.random.default_rng(seed)
    steps = [MOVES[seed % len(MOVES)], *(MOVES[i] for i in rng.integers(len(MOVES), size=seed % 4))]
    first = [pf.Mosaic(60, 0.8, fill=255, antialias=True, **NEAREST)] * (seed % 3 == 0)
    recipe = pf.Recipe(*first, *steps, dtype="uint8", layout=("CHW", "HWC")[seed % 2])
    for batch in pf.Loader(data, recipe, 3, seed=seed, pad=8):
        planes = batch.images[..., 0] if seed % 2 else batch.images[:, 0]
        assert batch.masks.dtype == np.int64
        assert np.array_equal(batch.masks, np.where(batch.pixel_mask, planes, 255))


def test_filters_fills_and_colours_leave_masks_alone(data):
    def steps(filter, fill, *colours):
        crop = pf.RandomResizedCrop((20, 50), interpolation=filter)
        return crop, *colours[:2], pf.RandomRotation(30, filter, fill=fill), *colours[2:], pf.Pad(2, fill)

    colours = pf.ColorJitter(1), pf.RandomHSV(), pf.RandomLighting(9), pf.Normalize(), pf.RandomErasing(1)
    wanted = [batch.images[0, 0] for batch in pf.Loader(data, pf.Recipe(*steps("nearest", 255, *[pf.Pad(0)] * 5)), 1)]
    assert np.array_equal(masks_of(data, *steps("bicubic", 0, *colours)), wanted)


@pytest.mark.parametrize(
    "step", [pf.RandAugment(1, 20), pf.TrivialAugmentWide(), pf.RandomWarp(angles=(-20, 30), shear=0.2)], ids=repr
)
def test_masks_go_where_boxes_go(step):
    mask = np.zeros((120, 140), np.uint8)
    mask[50:70, 55:85] = 1
    for seed in range(20):
        result = pf.Recipe(step).prepare(texture(120, 140), [[55, 50, 85, 70]], seed, mask=mask)
        rows, columns = (result.mask == 1).nonzero()
        assert result.mask.shape == result.size
        assert np.abs(result.boxes[0] - (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)).max() < 2


def test_against_pillow_and_torchvision():
    torch = pytest.importorskip("torch")
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    image, mask = texture(47, 61), classes(47, 61)
    for size in ((20, 30), (100, 77), (47, 200)):
        ours = pf.Recipe(pf.Resize(size, "bicubic")).prepare(image, mask=mask).mask
        assert np.array_equal(ours, Image.fromarray(mask).resize(size[::-1], Image.Resampling.NEAREST))
    for make, share in (
        (lambda api, fill: api.Pad((1, 2, 3, 4), fill), 0),
        (lambda api, fill: api.Pad(5, padding_mode="symmetric"), 0),
        (lambda api, fill: api.CenterCrop((20, 33)), 0),
        (lambda api, fill: api.RandomHorizontalFlip(1), 0),
        (lambda api, fill: api.RandomRotation((25, 25), expand=True, fill=fill), 0.002),
        (lambda api, fill: api.RandomAffine((10, 10), None, (1.2, 1.2), (8, 8), fill=fill), 0.002),
    ):
        theirs = make(v2, 255)(tv_tensors.Mask(torch.from_numpy(mask))).numpy()
        assert (pf.Recipe(make(pf, 0)).prepare(image, mask=mask).mask != theirs).mean() <= share


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("cache", [None, "memory"])
def test_exif(tmp_path, orientation, cache):
    stored = classes(24, 40)
    (tmp_path / "a.jpg").write_bytes(turned_file(texture(24, 40), orientation, "JPEG")[0])
    file, upright = turned_file(stored, orientation, "PNG")
    (tmp_path / "a.png").write_bytes(file)

    def loaded(masks, exif=True):
        recipe = pf.Recipe(pf.RandomHorizontalFlip(1), exif=exif)
        loader = pf.Loader(pf.open([tmp_path / "a.jpg"], masks=masks), recipe, 1, cache=cache)
        return [batch.masks[0, :, ::-1] for _ in range(2) for batch in loader]

    for masks in ([upright], tmp_path, *[[stored]] * (orientation > 4)):
        assert np.array_equal(loaded(masks), [upright] * 2)
    assert np.array_equal(loaded(tmp_path, exif=False), [stored] * 2)


def test_a_cache_of_smaller_copies(tmp_path):
    write(tmp_path / "a.png", mask := blocks(128, 192))
    data, resize = pf.open([tmp_path / "a.png"], masks=[mask]), pf.Resize(32)
    assert np.array_equal(masks_of(data, resize, cache=pf.Cache("memory", shrink=64)), masks_of(data, resize))


def test_kinds_of_mask(tmp_path):
    image, small, recipe = texture(9, 12), classes(9, 12), pf.Recipe(pf.Pad((1, 0, 0, 0)))
    wide, path = small.astype(np.uint16) * 3000, tmp_path / "mask"
    for format, stored, wanted in (
        ("PNG", wide, wide),
        ("TIFF", wide.astype(np.int32) - 5, wide.astype(np.int32) - 5),
        ("TIFF", small > 9, small > 9),
        ("PNG", small > 9, small > 9),
        ("BMP", np.dstack([small] * 3), small),
    ):
        path.write_bytes(encode(stored, format))
        for mask in (path, wanted):
            result = recipe.prepare(image, mask=mask, ignore=-100).mask
            assert np.array_equal(result[:, 1:], wanted) and (result[:, 0] == -100).all()
    save_with_palette(small, tmp_path / "palette.png")
    with Image.open(tmp_path / "palette.png") as opened:
        assert np.array_equal(recipe.prepare(image, mask=opened).mask[:, 1:], small)
    for message, content in {
        "is in colour": encode(image, "PNG"),
        "is a JPEG file": encode(small),
        "is cut short": encode(small, "PNG")[:80],
        "is 9 high and 11 wide, while the image is 9 high and 12 wide": encode(small[:, 1:], "PNG"),
    }.items():
        path.write_bytes(content)
        with pytest.raises(pf.DecodeError, match=f"has the mask .*mask, which {message}"):
            recipe.prepare(image, mask=path)


def test_arrays_types_and_tensors():
    images, masks = np.zeros((5, 9, 12, 3), np.float32), np.random.default_rng(0).integers(0, 900, (5, 9, 12))
    data = pf.open(images, labels=range(5), masks=masks, ignore=-1, mask_dtype="int16")
    batch = next(iter(pf.Loader(data, pf.Recipe(pf.Pad(1)), 5)))
    assert batch.masks.dtype == np.int16 and batch.labels.tolist() == list(range(5)) and batch.boxes is None
    assert np.array_equal(batch.masks, np.pad(masks, ((0, 0), (1, 1), (1, 1)), constant_values=-1))
    mosaics = masks_of(data, pf.Mosaic(24, scale=(0.5, 0.5)))
    assert -1 in np.unique(mosaics) and set(np.unique(mosaics)) <= {-1, *masks.ravel()} and np.max(mosaics) > 255
    with pytest.raises(pf.DecodeError, match="beyond mask_dtype='uint8'"):
        masks_of(pf.open(images, masks=masks, mask_dtype="uint8"))
    torch = pytest.importorskip("torch")
    assert next(iter(pf.Loader(data, pf.Recipe(), 5, to="torch"))).masks.dtype == torch.int16


def test_subsets_joins_and_broken_masks(data):
    wanted = masks_of(data)
    joined = pickle.loads(pickle.dumps(pf.open([data[5:][::-1], data[[1]]])))
    assert all(map(np.array_equal, masks_of(joined), [wanted[i] for i in (7, 6, 5, 1)], strict=True))
    with pytest.raises(pf.DataError, match="open all of them with masks="):
        pf.open([data, pf.open([data.key(0)])])
    Path(data.masks[1]).unlink()
    loader = pf.Loader(data, pf.Recipe(pf.CenterCrop(30)), 4, on_error="skip")
    for batch in loader:
        assert np.array_equal(batch.masks, batch.images[:, 0])
    assert [one.index for one in loader.skipped] == [1] and "masks/1.png" in loader.skipped[0].reason
    assert pf.check(data).broken == loader.skipped


def test_boxes_and_masks_together(tmp_path):
    path = write_painted(tmp_path, [(40, 50, {0: (5, 8, 30, 20)})] * 4)
    mask = np.zeros((40, 50), bool)
    mask[8:20, 5:30] = True
    recipe = pf.Recipe(pf.RandomIoUCrop(), pf.RandomHorizontalFlip())
    for batch in pf.Loader(pf.open(path, masks=[mask] * 4), recipe, 1):
        left, top, right, bottom = batch.boxes[0][0].astype(int)
        assert batch.masks.sum() == batch.masks[0, top:bottom, left:right].sum() == (right - left) * (bottom - top)


@pytest.mark.parametrize("cache", [None, "memory"])
def test_windows_have_the_masks_of_their_images(data, cache):
    windows = pf.windows(data, [[(2, 3, 30, 25), (10, 0, 40, 36)][: 1 + number % 2] for number in range(len(data))])
    recipe = pf.Recipe(pf.CropWindow(20, flip=0.5, antialias=True, **NEAREST), dtype="uint8")
    for source in windows, windows[::-3], pf.open([windows[5:], windows[:2]]):
        for batch in pf.Loader(source, recipe, 4, cache=cache):
            assert np.array_equal(batch.masks, batch.images[:, 0])


def test_numpy_files_are_refused_with_a_remedy(data, tmp_path):
    np.save(tmp_path / "masks.npy", np.zeros((len(data), 4, 4), np.uint8))
    with pytest.raises(pf.DataError, match=r"np\.load"):
        pf.open(data, masks=tmp_path / "masks.npy")


def test_calibration_reads_no_masks(data):
    Path(data.masks[0]).unlink()
    recipe = pf.Recipe(pf.CenterCrop(8), pf.Apply(np.flipud))
    assert len(list(pf.Calibration(data, recipe, count=len(data)))) == len(data)
    assert data.masks


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("both/{}.jpg", "both/{}.png"),
        ("images/{}.jpg", "masks/{}_mask.gif"),
        ("images/ulm/{}_leftImg8bit.png", "masks/ulm/{}_gtFine_labelIds.png"),
        ("images/{}/frame.jpg", "masks/{}/frame.png"),
    ],
)
def test_masks_are_matched_by_name(tmp_path, image, mask):
    names = ["a_1", "a_10", "b_2"]
    images, masks = ([tmp_path / form.format(name) for name in names] for form in (image, mask))
    for path in images + masks:
        write(path, classes(4, 5))
    table = dict(zip(map(str, images), masks, strict=True))
    for given in (tmp_path / mask.split("/")[0], masks[::-1], str(tmp_path / mask.format("*")), table.get):
        assert list(pf.open(images, masks=given).masks) == list(map(str, masks))


def test_voc(tmp_path):
    for number in range(4):
        write(tmp_path / f"JPEGImages/2007_{number}.jpg", texture(8, 9), "JPEG")
        if number:
            save_with_palette(classes(8, 9, number), tmp_path / f"SegmentationClass/2007_{number}.png")
    (lists := tmp_path / "ImageSets/Segmentation").mkdir(parents=True)
    (lists / "train.txt").write_bytes(b"\xef\xbb\xbf2007_3\r\n\r\n2007_1 \r\n")
    (lists / "val.txt").write_text("2007_2\n")
    for options, numbers in (({}, (3, 1)), ({"split": "val"}, (2,)), ({"split": "all"}, (1, 2, 3))):
        assert np.array_equal(masks_of(pf.open(tmp_path, masks=True, **options)), [classes(8, 9, n) for n in numbers])


def test_previews_show_them():
    mask = np.zeros((1, 128, 128), np.uint8)
    mask[0, 64:] = 7
    (tile,) = pf.preview(pf.open(np.zeros((1, 128, 128, 3), np.uint8), masks=mask), pf.Recipe(pf.Pad(8))).tiles
    assert tile.label == "classes 0, 7"
    assert np.array_equal(np.asarray(ImageOps.crop(tile.image, 8)).any(axis=2), mask[0] == 7)


def test_refusals(data, tmp_path):
    images, masks = tmp_path / "images", tmp_path / "masks"
    for message, attempt in {
        "Masks cannot follow Apply": lambda: masks_of(data, pf.Apply(np.flipud)),
        r"images/1.png has no mask of its name": lambda: pf.open(images, masks=[masks / "0.png"]),
        "There are 1 masks for 8 images": lambda: pf.open(images, masks=[classes(4, 4)]),
        "Mask 0 holds float64": lambda: pf.open(images, masks=np.zeros((8, 4, 4))),
        "There are no masks at": lambda: pf.open(images, masks=tmp_path / "none"),
        "Pass masks= too": lambda: pf.open(images, ignore=0),
        "ignore must be a whole number from 0": lambda: pf.open(images, masks=masks, ignore=-1, mask_dtype="uint8"),
        "needs VOC's folder": lambda: pf.open(images, masks=True),
        "masks must be a folder": lambda: pf.open(images, masks=3),
        "packing would lose": lambda: pf.pack(data, tmp_path / "packed.tar"),
    }.items():
        with pytest.raises((ValueError, TypeError, FileNotFoundError, pf.DataError), match=message):
            attempt()
    write(masks / "0.bmp", classes(4, 4), "BMP")
    with pytest.raises(pf.DataError, match="both fit"):
        pf.open(images, masks=masks)


@pytest.mark.parametrize("in_files", [True, False])
def test_black_and_white_masks_need_a_choice_of_ignore(tmp_path, in_files):
    masks = [np.zeros((8, 8), np.uint8), 255 * np.eye(8, dtype=np.uint8)]
    for name, mask in zip("ab", masks, strict=True):
        write(tmp_path / f"images/{name}.png", texture(8, 8))
        write(tmp_path / f"masks/{name}.png", mask)
    given = tmp_path / "masks" if in_files else masks
    with pytest.raises(pf.DataError, match=r"only 0 and 255.*ignore=-1"):
        pf.open(tmp_path / "images", masks=given)
    for ignore, values in (-1, [-1, 0, 255]), (255, [0, 255]):
        (batch,) = pf.Loader(pf.open(tmp_path / "images", masks=given, ignore=ignore), pf.Recipe(pf.Pad(1)), 2)
        assert np.unique(batch.masks).tolist() == values
