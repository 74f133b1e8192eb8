import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from recipe.random_steps import random_recipe
from support import texture

import pixfeed as pf

PIXELS = texture(40, 50)


@pytest.mark.parametrize(
    ("training", "fixed"),
    [
        ([pf.RandomResizedCrop(224), pf.RandomHorizontalFlip()], [pf.Resize(256), pf.CenterCrop(224)]),
        (
            [pf.RandomResizedCrop(299, interpolation="bicubic", antialias=False)],
            [pf.Resize(341, "bicubic", antialias=False), pf.CenterCrop(299)],
        ),
        ([pf.RandomCrop(32, padding=4), pf.RandomVerticalFlip(0.1)], [pf.CenterCrop(32)]),
        ([pf.Resize(256), pf.RandomCrop(227)], [pf.Resize(256), pf.CenterCrop(227)]),
        ([pf.RandomCrop(32, 4, padding_mode="reflect")], [pf.Pad(4, padding_mode="reflect"), pf.CenterCrop(32)]),
        ([pf.Letterbox(640), pf.RandomHorizontalFlip(1)], [pf.Letterbox(640), pf.RandomHorizontalFlip(1)]),
    ],
)
def test_for_eval(training, fixed):
    options = {"dtype": "float16", "layout": "HWC", "channels": "BGR", "exif": False, "background": 9}
    result = pf.Recipe(*training, pf.Normalize(0.5), **options).for_eval()
    assert result == pf.Recipe(*fixed, pf.Normalize(0.5), **options) == result.for_eval()
    assert not result.is_random


@pytest.mark.parametrize("step", [pf.RandomResizedCrop((224, 320)), pf.RandomCrop(32, pad_if_needed=True, fill=9)])
def test_for_eval_refuses_to_guess(step):
    with pytest.raises(ValueError, match="Write the evaluation recipe out"):
        pf.Recipe(step).for_eval()


@given(st.integers(0, 2**32))
def test_a_recipe_is_a_value(seed):
    recipe = random_recipe(np.random.default_rng(seed))
    result = recipe(PIXELS, seed=3)  # First, so that whatever it caches is there to be pickled.
    for twin in (pickle.loads(pickle.dumps(recipe)), copy.deepcopy(recipe), random_recipe(np.random.default_rng(seed))):
        assert twin == recipe
        assert hash(twin) == hash(recipe)
        assert twin(PIXELS, seed=3).tobytes() == result.tobytes()
    assert recipe != pf.Recipe(*recipe.steps, pf.Pad(1), **recipe.options())
    if "image>" not in repr(recipe):
        assert eval(repr(recipe), vars(pf).copy()) == recipe


def test_spellings_of_one_recipe_are_equal():
    assert pf.Recipe(
        pf.Resize([np.int64(8)], Image.Resampling.BOX), pf.CenterCrop(np.array([4, 4])), dtype=np.float16, layout="hwc"
    ) == pf.Recipe(pf.Resize(8, "area"), pf.CenterCrop(4), dtype="float16", layout="HWC")
    assert pf.RandomHorizontalFlip() != pf.RandomVerticalFlip()


def test_it_prints_without_its_defaults():
    recipe = pf.Recipe(pf.Resize(256), pf.Pad(2, 7), pf.RandomHorizontalFlip(), channels="BGR")
    assert repr(recipe) == "Recipe(Resize(256), Pad(2, fill=(7.0,)), RandomHorizontalFlip(), channels='BGR')"


def test_it_cannot_be_changed():
    recipe = pf.Recipe(pf.Resize(8), pf.RandomHorizontalFlip())
    for target, name in ((recipe, "dtype"), (recipe.steps[0], "size"), (recipe.steps[1], "p")):
        with pytest.raises(AttributeError):
            setattr(target, name, 1)


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: pf.Resize(0), ValueError, "size must be from 1 to 65,536, got 0"),
        (lambda: pf.Resize(10**9), ValueError, "65,536"),
        (lambda: pf.Resize(2.5), TypeError, "whole number"),
        (lambda: pf.Resize("256"), TypeError, "whole number"),
        (lambda: pf.Resize((1, 2, 3)), ValueError, "1 or 2 whole numbers"),
        (lambda: pf.Resize(None), ValueError, "a size or a max_size"),
        (lambda: pf.Resize(224, 224), ValueError, r"interpolation.*\(224, 224\)"),
        (lambda: pf.Resize(224, 3), ValueError, "interpolation must be one of"),
        (lambda: pf.Resize(8, "cubic"), ValueError, "'bicubic'"),
        (lambda: pf.Resize(8, max_size=8), ValueError, "max_size"),
        (lambda: pf.Resize((8, 8), max_size=20), ValueError, "max_size"),
        (lambda: pf.Resize(8, antialias=None), TypeError, "True or False"),
        (lambda: pf.CenterCrop(True), TypeError, "whole number"),
        (lambda: pf.Pad(-1), ValueError, "padding"),
        (lambda: pf.Pad((1, 2, 3)), ValueError, "padding"),
        (lambda: pf.Pad(1, padding_mode="wrap"), ValueError, "'symmetric'"),
        (lambda: pf.Pad(1, 5, "edge"), ValueError, "fill is only used"),
        (lambda: pf.RandomCrop(8, fill=5), ValueError, "do nothing without padding"),
        (lambda: pf.RandomHorizontalFlip(50), ValueError, "between 0 and 1"),
        (lambda: pf.RandomResizedCrop(8, scale=(1, 0.5)), ValueError, "scale"),
        (lambda: pf.RandomResizedCrop(8, ratio=(0, 1)), ValueError, "ratio"),
        (lambda: pf.Letterbox(8, fill="grey"), TypeError, "fill"),
        (lambda: pf.Recipe([pf.Resize(8)]), TypeError, "one by one"),
        (lambda: pf.Recipe(pf.RandomHorizontalFlip), TypeError, "Call it"),
        (lambda: pf.Recipe("resize"), TypeError, "takes steps"),
        (lambda: pf.Recipe(dtype="float64"), ValueError, "'float16'"),
        (lambda: pf.Recipe(layout="NCHW"), ValueError, "'CHW'"),
        (lambda: pf.Recipe(channels="L"), ValueError, "'gray'"),
        (lambda: pf.Recipe(dtype="int8")(PIXELS), ValueError, "cannot hold"),
        (lambda: pf.Recipe(pf.Normalize(0.5, 0.25), dtype="uint8")(PIXELS), ValueError, "only 5 different values"),
        (lambda: pf.Recipe(pf.Pad(1, (1, 2)))(PIXELS), ValueError, "2 fill values for 3 channels"),
        (lambda: pf.Recipe(pf.Pad(1, 0.5))(PIXELS), ValueError, "whole numbers from 0 to 255"),
        (lambda: pf.Recipe(pf.RandomCrop(41))(PIXELS), pf.DataError, "40 high and 50 wide.*pad_if_needed"),
        (lambda: pf.Recipe(pf.Resize(60_000))(PIXELS), pf.DataError, "limit of 250,000,000 pixels"),
        (lambda: pf.Recipe(pf.Resize(60_000))(texture(1, 60_000)), pf.DataError, "too thin"),
    ],
)
def test_mistakes(make, kind, words):
    with pytest.raises(kind, match=words):
        make()


def test_a_width_in_the_place_of_a_crops_padding_is_refused():
    with pytest.raises(ValueError, match=r"RandomCrop\(\(224, 320\)\)"):
        pf.RandomCrop(224, 320)
    with pytest.raises(ValueError, match="second number is the padding"):
        pf.RandomCrop(224, 224)
    assert pf.RandomCrop(8, [8]) == pf.RandomCrop((8, 8), 8)
    assert pf.RandomCrop(8, 8, padding_mode="edge").size == pf.RandomCrop(8, 7).size == (8, 8)
