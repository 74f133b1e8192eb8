import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from kernels.driving import plain
from PIL import Image, ImageOps
from recipe.augmenting.test_augmenting import PICTURE, copies, load
from support import encode

import pixfeed as pf


def noisy(image, rng):
    return image ^ rng.integers(0, 16, image.shape, np.uint8)


def test_a_function_needs_no_hash():
    @dataclass
    class Halve:
        def __call__(self, image):
            return image // 2

    assert pf.Recipe(pf.RandomChoice([pf.Apply(Halve()), pf.ColorJitter(0.3)])).for_eval() == pf.Recipe()


def test_a_function_gets_the_pixels_at_its_place():
    recipe = pf.Recipe(pf.CenterCrop((9, 50)), pf.Apply(lambda image: image[::-1] // 2), pf.Normalize(), channels="BGR")
    assert np.allclose(recipe(PICTURE), (PICTURE[22:13:-1, :, ::-1] // 2).transpose(2, 0, 1) / 255)
    mirrored = plain(pf.Apply(lambda image: ImageOps.mirror(Image.fromarray(image))))
    assert np.array_equal(mirrored(PICTURE), PICTURE[:, ::-1])


@pytest.mark.parametrize("function", [noisy, lambda image, *, rng=None: noisy(image, rng)])
def test_the_generator_belongs_to_the_sample(function):
    recipe = plain(pf.Apply(function))
    images = load(copies(40), recipe, 40, threads=1)
    assert np.array_equal(load(copies(40), recipe, 3, threads=4), images)
    assert len(np.unique(images, axis=0)) == 40
    assert np.array_equal(recipe(PICTURE, seed=0), images[0])


def test_a_new_size_and_an_array_that_the_function_keeps():
    kept = np.full((4, 6, 3), 200, np.uint8)
    recipe = plain(pf.Apply(lambda image: kept, size=(4, 6)), pf.Apply(lambda image: np.invert(image, out=image)))
    assert (load(copies(5), recipe) == 55).all() and (kept == 200).all()


def fails_on_white(image):
    if image.min() > 250:
        raise KeyError("too bright")
    return image


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_an_exception_reaches_the_caller_with_the_samples_name(tmp_path, on_error):
    for i in range(9):
        (tmp_path / f"{i}.jpg").write_bytes(encode(PICTURE | np.uint8(255 * (i == 6))))
    recipe, seen = pf.Recipe(pf.Apply(fails_on_white), pf.RandomHSV()), []
    with pytest.raises(KeyError, match=r"Sample 6 \(.*6\.jpg\) was in Apply\(fails_on_white\)") as caught:
        for batch in pf.Loader(pf.open(tmp_path), recipe, 2, on_error=on_error):
            seen.extend(batch.indices)
    assert seen == [0, 1, 2, 3, 4, 5] and caught.traceback[-1].name == "fails_on_white"
    with pytest.raises(KeyError, match=r"6\.jpg"):
        recipe(tmp_path / "6.jpg")
    with pytest.raises(KeyError, match=r"6\.jpg"):
        pf.fit_stats(pf.open(tmp_path), pf.Recipe(pf.Apply(fails_on_white)))


@pytest.mark.parametrize(
    ("function", "words"),
    [(lambda image: None, "NoneType"), (lambda image: image / 255, "float64"), (lambda image: image[:5], "the size")],
)
def test_a_wrong_result(function, words):
    with pytest.raises((TypeError, ValueError), match=words):
        pf.Recipe(pf.Apply(function))(PICTURE)


def test_refusals(tmp_path):
    with pytest.raises(TypeError, match=r"Apply\(noisy\) cannot be saved"):
        pf.Recipe(pf.RandomApply([pf.Apply(noisy)])).save(tmp_path / "recipe.json")
    assert not list(tmp_path.iterdir())
    for bad in ("blur", np.ndarray, lambda a, b, c: a):
        with pytest.raises(TypeError):
            pf.Apply(bad)
    with pytest.raises(ValueError, match="Boxes cannot follow"):
        pf.Recipe(pf.RandomApply([pf.Apply(noisy)])).prepare(PICTURE, [[1, 2, 3, 4]])
    kept = pf.Recipe(pf.Apply(noisy, moves_pixels=False)).prepare(PICTURE, [[1, 2, 3, 4]])
    assert kept.boxes.tolist() == [[1, 2, 3, 4]]


def test_albumentations(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # It would ask PyPI for a newer version.
    a = pytest.importorskip("albumentations", reason="Albumentations is not installed")
    flips = plain(pf.Apply(a.Compose([a.HorizontalFlip(p=0.5), a.InvertImg(p=0.5)])))
    images = load(copies(400), flips, 400, threads=1)
    assert np.array_equal(load(copies(400), pickle.loads(pickle.dumps(flips)), 7, threads=4), images)
    wanted = np.array([PICTURE, PICTURE[:, ::-1], ~PICTURE, ~PICTURE[:, ::-1]])
    counts = (images[:, None] == wanted).all(axis=(2, 3, 4)).sum(axis=0)
    assert counts.sum() == 400 and counts.min() > 70
    assert plain(pf.Apply(a.RandomCrop(8, 9), size=(8, 9)))(PICTURE).shape == (8, 9, 3)
    colours = plain(pf.Apply(a.Compose([a.OneOf([a.CLAHE(), a.ToGray()])])))
    assert len(colours.prepare(PICTURE, [[1, 2, 3, 4]]).boxes) == 1
    with pytest.raises(ValueError, match="Boxes cannot follow"):
        flips.prepare(PICTURE, [[1, 2, 3, 4]])
