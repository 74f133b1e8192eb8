"""The pixels, boxes and distributions of torchvision itself, where it is installed."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pytest
from kernels.driving import gap, plain
from PIL import Image
from support import texture

import pixfeed as pf

torch = pytest.importorskip("torch", reason="torch is not installed")
torchvision = pytest.importorskip("torchvision", reason="torchvision is not installed")
v2 = pytest.importorskip("torchvision.transforms.v2")
PICTURE = texture(45, 67) // 4 * 3 + np.array([9, 30, 50], np.uint8)
SHAPES = [(45, 67, 3), (33, 16, 1), (2, 5, 3), (1, 1, 3), (70, 3, 3)]


def on_tensor(transform, pixels):
    return transform(torch.from_numpy(pixels).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def on_pillow(transform, pixels):
    return np.asarray(transform(Image.fromarray(pixels)))


def ours(step, pixels):
    return plain(step, channels="gray" if pixels.shape[2] == 1 else "RGB")(pixels)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(
            ("ColorJitter", {kind: (factor, factor)})
            for kind in ("brightness", "contrast", "saturation")
            for factor in (0, 0.37, 1.4, 3)
        ),
        *(("ColorJitter", {"hue": (turn, turn)}) for turn in (-0.5, -0.21, 0.003, 1 / 3, 0.5)),
        ("RandomGrayscale", {"p": 1}),
        *(("RandomSolarize", {"threshold": level, "p": 1}) for level in (0, 99.5, 128, 255)),
    ],
)
def test_colours(name, arguments):
    for shape in SHAPES:
        pixels = texture(*shape)
        errors = gap(ours(getattr(pf, name)(**arguments), pixels), on_tensor(getattr(v2, name)(**arguments), pixels))
        assert errors.max() <= (name == "ColorJitter")
        assert errors.size < 1000 or errors.mean() < 0.05


def test_jitter_takes_every_order_equally_often():
    amounts = {"brightness": (1.8, 1.8), "contrast": (0.4, 0.4), "saturation": (2.5, 2.5)}
    steps = [v2.ColorJitter(**{name: pair}) for name, pair in amounts.items()]
    wanted = np.array([on_tensor(v2.Compose(order), PICTURE[:12, :12].copy()) for order in permutations(steps)])
    errors = np.abs(many(pf.ColorJitter(**amounts), PICTURE[:12, :12], 1200)[:, None] - wanted).max(axis=(2, 3, 4))
    assert errors.min(axis=1).max() <= 3
    assert np.abs(np.bincount(errors.argmin(axis=1), minlength=6) - 200).max() < 45


@pytest.mark.parametrize(("size", "sigma"), [(1, 1), (3, 0.1), (5, 0.8), ((9, 3), 1.5), (23, 2), (23, 0.6), (31, 20)])
def test_blur(size, sigma):
    for pixels in (PICTURE, texture(16, 130, 1)):
        errors = gap(ours(pf.GaussianBlur(size, sigma), pixels), on_tensor(v2.GaussianBlur(size, sigma), pixels))
        assert errors.max() <= 1 and errors.mean() < 0.01
    floats = texture(20, 33, 5) / np.float32(7)
    found = pf.Recipe(pf.GaussianBlur(size, sigma), layout="HWC")(floats)
    assert np.allclose(found, on_tensor(v2.GaussianBlur(size, sigma), floats), atol=1e-3)


WARPS = [
    *(("RandomRotation", {"degrees": (a, a)}) for a in (0, 17.3, -101, 180)),
    *(("RandomRotation", {"degrees": (a, a), "expand": True}) for a in (33, 90, -90, 200)),
    ("RandomRotation", {"degrees": (21, 21), "center": (10, 30), "fill": (1, 200, 3)}),
    ("RandomRotation", {"degrees": (21, 21), "center": (10, 30), "expand": True}),
    ("RandomAffine", {"degrees": (12, 12), "scale": (0.71, 0.71), "fill": 99}),
    ("RandomAffine", {"degrees": (-40, -40), "shear": (13, 13, -22, -22), "center": (50, 9)}),
    ("RandomAffine", {"degrees": 0, "scale": (1.93, 1.93), "shear": (31, 31)}),
]


@pytest.mark.parametrize(("name", "arguments"), WARPS)
def test_warps(name, arguments):
    for pixels in (PICTURE, PICTURE[:44]):
        for interpolation in ("nearest", "bilinear", "bicubic"):
            found = ours(getattr(pf, name)(**arguments, interpolation=interpolation), pixels)
            theirs = getattr(v2, name)(**arguments, interpolation=v2.InterpolationMode(interpolation))
            if interpolation == "nearest":
                assert gap(found, on_tensor(theirs, pixels)).any(axis=2).mean() < 0.002
            else:
                assert (gap(found, on_pillow(theirs, pixels)) > 1).any(axis=2).mean() < 0.001


def test_warps_of_floats_with_many_channels():
    floats, arguments = texture(31, 40, 6) / np.float32(-3), {"degrees": (17, 17), "expand": True, "fill": 0.5}
    found = pf.Recipe(pf.RandomRotation(**arguments), layout="HWC")(floats)
    assert (found == on_tensor(v2.RandomRotation(**arguments), floats)).mean() > 0.998
    levels, arguments = texture(31, 40, 6), {"degrees": (17, 17), "fill": (1, 2, 3, 4, 5, 6)}
    assert (
        ours(pf.RandomRotation(**arguments), levels) == on_tensor(v2.RandomRotation(**arguments), levels)
    ).mean() > 0.998


@pytest.mark.parametrize(("name", "arguments"), WARPS)
def test_boxes(name, arguments):
    boxes = np.array([[20, 12, 40, 30], [25, 5, 33, 41]], np.float32)
    given = torchvision.tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=PICTURE.shape[:2])
    _, wanted = getattr(v2, name)(**arguments)(Image.fromarray(PICTURE), given)
    found = pf.Recipe(getattr(pf, name)(**arguments)).prepare(PICTURE, boxes).boxes
    if not (arguments.get("expand") and arguments.get("center")):  # There, its boxes leave its own pixels.
        assert np.abs(found - wanted.numpy()).max() < (1 if arguments.get("expand") else 1e-3)


def with_choice(policy, kind, place, sign):
    @dataclass(frozen=True, repr=False)
    class Fixed(policy):
        def plan(self, plan, draws):
            self._operate(plan, np.array([kind]), place, np.array([sign]))

    return Fixed


@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide"])
@pytest.mark.parametrize("kind", range(14))
def test_every_operation_of_a_policy(name, kind):
    theirs = getattr(v2, name)()
    operation, (magnitudes, signed) = list(theirs._AUGMENTATION_SPACE.items())[kind]
    amounts = magnitudes(31, *PICTURE.shape[:2])
    pixels = texture(45, 67) if operation == "Solarize" else PICTURE
    for place in range(31) if operation in ("Solarize", "Posterize", "TranslateX") else (0, 7, 9, 23, 29):
        for sign in range(1 + signed):
            amount = 0 if amounts is None else float(amounts[place]) * (1 - 2 * sign)
            step = with_choice(getattr(pf, name), kind, place, sign)

            def apply(image, interpolation="nearest"):
                mode, fill = v2.InterpolationMode(interpolation), {"others": (9, 8, 7)}
                return theirs._apply_image_or_video_transform(image, operation, amount, mode, fill)  # noqa: B023

            errors = gap(ours(step(fill=(9, 8, 7)), pixels), on_tensor(apply, pixels))
            if operation.startswith(("Shear", "Rotate")):
                assert errors.any(axis=2).mean() < 0.002
                found = ours(step(fill=(9, 8, 7), interpolation="bilinear"), pixels)
                assert (gap(found, on_pillow(lambda image: apply(image, "bilinear"), pixels)) > 1).mean() < 0.002
            else:
                assert errors.max() <= (operation in ("Brightness", "Color", "Contrast", "Sharpness", "AutoContrast"))


def test_a_torchvision_transform_is_answered_with_code():
    def make(m):
        nested = m.RandomApply([m.ColorJitter(0.4, hue=0.1), m.GaussianBlur(5)], 0.8)
        return nested, m.RandAugment(), m.RandomAffine(5, shear=3), m.RandomErasing(value="random")

    with pytest.raises(TypeError, match="Write pf") as caught:
        pf.Recipe(v2.Compose(make(v2)))
    assert eval(str(caught.value).partition("Write ")[2]) == pf.Recipe(*make(pf))
    with pytest.raises(TypeError, match="same names"):
        pf.Apply(v2.RandAugment())


def many(step, pixels, count):
    data = pf.open(np.broadcast_to(pixels, (count, *pixels.shape)).copy())
    with pf.Loader(data, pf.Recipe(step, layout="HWC"), count, threads=1) as loader:
        return next(iter(loader)).images


@pytest.mark.parametrize(
    "make",
    [
        lambda m: m.ColorJitter(0.4, 0.4, 0.4, 0.1),
        lambda m: m.ColorJitter(1.5, hue=(0.1, 0.4)),
        lambda m: m.RandomGrayscale(0.3),
        lambda m: m.RandomSolarize(100, 0.3),
        lambda m: m.GaussianBlur(7),
        lambda m: m.RandomRotation((-10, 70)),
        lambda m: m.RandomAffine(20, (0.1, 0.4), (0.6, 1.2), (-5, 25, -30, 0)),
        lambda m: m.RandAugment(),
        lambda m: m.TrivialAugmentWide(),
        lambda m: m.RandomErasing(0.8, (0.1, 0.7), (0.2, 1.5), 7),
        lambda m: m.RandomApply([m.RandomSolarize(128), m.RandomHorizontalFlip()], 0.7),
        lambda m: m.RandomChoice([m.RandomGrayscale(1), m.RandomCrop((20, 28), 5), m.RandomVerticalFlip(1)], [1, 3, 2]),
    ],
    ids=lambda make: repr(make(pf)),
)
def test_results_have_the_same_distribution(make):
    """As seen through the mean, the contrast, and random mixtures of the pixels."""
    torch.manual_seed(0)
    pixels, transform = PICTURE[:20, :28].copy(), make(v2)
    theirs = np.array([on_tensor(transform, pixels) for _ in range(1000)]).reshape(1000, -1)
    found = many(make(pf), pixels, 10_000).reshape(10_000, -1)
    mixtures, shares = (
        np.random.default_rng(0).normal(size=(pixels.size, 6)).astype(np.float32),
        np.arange(0.005, 1, 0.01),
    )
    a, b = (np.column_stack((rows @ mixtures, rows.mean(axis=1), rows.std(axis=1))) for rows in (found, theirs))
    distances = np.abs(np.quantile(a, shares, axis=0) - np.quantile(b, shares, axis=0)).mean(axis=0)
    assert (distances <= 0.12 * b.std(axis=0) + 0.01).all(), distances / b.std(axis=0)
