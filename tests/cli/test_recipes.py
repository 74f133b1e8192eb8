import json
from pathlib import Path

import numpy as np
import pytest

import pixfeed as pf


@pytest.fixture(autouse=True)
def _model(run):
    Path("model").mkdir()
    Path("model/preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": "ViTImageProcessor", "size": 16})
    )


@pytest.mark.parametrize("name", ["model", "model/preprocessor_config.json", "recipe.json"])
def test_a_models_folder_its_config_and_its_saved_recipe_are_one(run, name):
    recipe = pf.Recipe(pf.Resize((16, 16)), pf.Normalize((0.5,) * 3, (0.5,) * 3))
    recipe.save("recipe.json")
    assert run("calibrate", "photo.jpg", "--recipe", name, "--count", 1, "--out", "a.npy").status == 0
    np.testing.assert_array_equal(np.load("a.npy")[0], recipe("photo.jpg"))


@pytest.mark.parametrize("command", [["preview"], ["bench", "--seconds", 0.1], ["stats"]])
def test_the_other_commands_take_a_model(run, command):
    result = run(*command, "photos/train", "--recipe", "model")
    assert result.status == 0, result.err


def test_a_hub_name_goes_to_from_pretrained(run, monkeypatch):
    monkeypatch.setattr(pf.Recipe, "from_pretrained", {"owner/net": pf.Recipe(pf.Resize((4, 5)))}.__getitem__)
    arguments = "photo.jpg", "--recipe", "owner/net", "--count", 1, "--out", "a.npy", "--json"
    assert run("calibrate", *arguments).json["shape"] == [1, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet", "nor one of imagenet-train"),
        ("model/absent.json", "is no file"),
        ("photos", "neither a preprocessor"),
    ],
)
def test_other_names(run, name, message):
    assert message in run("preview", "photos/train", "--recipe", name).error
