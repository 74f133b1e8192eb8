import json
from pathlib import Path

import numpy as np
import pytest
from kernels.driving import Crop
from recipe.random_steps import random_recipe

import pixfeed as pf

STORED = Path(__file__).parent / "stored" / "version_1.json"
EVERY_STEP = pf.Recipe(
    pf.Resize(40, "lanczos", max_size=90),
    pf.Letterbox((48, 64), fill=(1, 2, 3)),
    pf.Pad((1, 2, 3, 4), padding_mode="reflect"),
    pf.RandomCrop(44, padding=2, pad_if_needed=True, fill=9),
    pf.RandomResizedCrop(8, scale=(0.5, 1), interpolation="area", antialias=False),
    pf.RandomHorizontalFlip(0.25),
    pf.RandomVerticalFlip(),
    pf.CenterCrop((2, 3)),
    pf.Normalize(np.arange(18).reshape(3, 2, 3), (2, 3, 4), scale=1, order="RGB"),
    pf.Normalize(0.5),
    dtype="float16",
    layout="HWC",
    channels="BGR",
    exif=False,
    background=(4, 5, 6),
    value_range=(0, 4095),
)


def test_round_trip(tmp_path):
    for seed in range(100):
        recipe = random_recipe(np.random.default_rng(seed))
        recipe.save(tmp_path / "recipe.json")
        assert pf.Recipe.load(tmp_path / "recipe.json") == recipe


def test_version_1_opens():
    assert pf.Recipe.load(STORED) == EVERY_STEP


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again(tmp_path, encoding):
    text = json.dumps(json.loads(STORED.read_text()), indent="\t", sort_keys=True)
    (tmp_path / "recipe.json").write_text(f"\n{text}\n\n", encoding, newline="\r\n")
    assert pf.Recipe.load(tmp_path / "recipe.json") == EVERY_STEP


def with_steps(steps, more=""):
    return f'{{"format": "pixfeed recipe", "version": 1, {more}"steps": [{steps}]}}'


def test_a_file_may_leave_out_defaults_and_be_spelled_loosely(tmp_path):
    (tmp_path / "recipe.json").write_text(with_steps('{"step": "resize", "size": 256.0}'))
    assert pf.Recipe.load(tmp_path / "recipe.json") == pf.Recipe(pf.Resize(256))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        (with_steps("")[:-1], "line 1 column"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("[]", "not a recipe"),
        ('{"size": 224}', "not a recipe"),
        ('{"format": "pixfeed recipe", "version": 2}', "Upgrade pixfeed"),
        ('{"format": "pixfeed recipe", "version": 1}', '"steps": it must be a list'),
        (with_steps('{"step": "eval"}'), "step 1.*knows.*Resize"),
        (with_steps('{"step": "Pad", "padding": 1}, {"step": "Resize", "size": -1}'), "step 2: size must be"),
        (with_steps('{"step": "Resize", "size": 8, "filter": "area"}'), "step 1.*filter"),
        (with_steps('{"step": "Resize", "size": 8, "size": 9}'), "'size' is given twice"),
        (with_steps('{"step": "Normalize", "std": NaN}'), "finite"),
        (with_steps('{"step": "Normalize", "mean": {"shape": [3, 99999, 99999], "float32_base64": ""}}'), "step 1"),
        (with_steps("", '"colour": "BGR", '), "options.*colour"),
    ],
)
def test_a_bad_file_is_named_with_the_place(tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(pf.DataError, match=rf"bad\.json.*{words}"):
        pf.Recipe.load(tmp_path / "bad.json")


def test_a_missing_file(tmp_path):
    with pytest.raises(pf.DataError, match=r"absent\.json"):
        pf.Recipe.load(tmp_path / "absent.json")


def test_a_step_that_could_not_be_loaded_is_not_saved(tmp_path):
    (path := tmp_path / "recipe.json").write_text("before")
    with pytest.raises(TypeError, match="could not be loaded again"):
        pf.Recipe(Crop(0, 0, 1, 1)).save(path)
    assert path.read_text() == "before"
