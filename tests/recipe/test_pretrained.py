"""Finding and reading configuration files. Nothing here needs transformers, timm or the network."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import texture

import pixfeed as pf

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 28, "image_mean": MEAN, "image_std": STD}
TIMM = {"architecture": "net", "pretrained_cfg": {"input_size": [3, 28, 28], "test_input_size": [3, 35, 35]}}
VIT = {"image_processor_type": "ViTImageProcessor"}


def folder_of(folder, **files):
    for name, settings in files.items():
        (folder / f"{name}.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize(("files", "left"), [({"preprocessor_config": CONVNEXT}, 7), ({"config": TIMM}, 8)])
def test_each_library_rounds_the_crop_its_own_way(tmp_path, files, left):
    pixels = texture(64, 94)
    resized = np.asarray(Image.fromarray(pixels).resize((47, 32), Image.BICUBIC))
    expected = (resized[2:30, left + 2 : left + 30] / 255 - MEAN) / STD
    recipe = pf.Recipe.from_pretrained(folder_of(tmp_path, **files), layout="HWC")
    np.testing.assert_allclose(recipe(pixels), expected, atol=1.01 / 255 / min(STD))
    recipe.save(tmp_path / "recipe.json")
    assert pf.Recipe.load(tmp_path / "recipe.json") == recipe


@pytest.mark.parametrize(
    ("stored", "resized"), [((48, 64), (80, 106)), ((30, 100), (40, 133)), ((134, 40), (134, 40)), ((9, 9), (80, 80))]
)
def test_detrs_sizes(stored, resized):
    assert pf.Recipe(pf.Resize(80, max_size=133, rounding="detr"))(texture(*stored)).shape[1:] == resized


@pytest.mark.parametrize("named", ["", "config.json", "preprocessor_config.json"])
def test_the_models_type_tells_an_unnamed_processor(tmp_path, named):
    folder_of(tmp_path, config={"model_type": "resnet"}, preprocessor_config={"size": 28})
    assert pf.Recipe.from_pretrained(tmp_path / named).steps[:2] == (
        pf.Resize(32, "bicubic"),
        pf.CenterCrop(28, "floor"),
    )


def test_a_joint_processors_part_comes_first(tmp_path):
    folder_of(tmp_path, processor_config={"image_processor": VIT | {"size": 8}}, preprocessor_config=VIT)
    assert pf.Recipe.from_pretrained(tmp_path).steps[0] == pf.Resize((8, 8))
    folder_of(tmp_path, processor_config={"processor_class": "TrOCRProcessor"})
    assert pf.Recipe.from_pretrained(tmp_path).steps[0] == pf.Resize((224, 224))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "mine.json").write_text(json.dumps(CONVNEXT, indent=2), encoding=encoding, newline="\r\n")
    assert pf.Recipe.from_pretrained(tmp_path / "mine.json").steps[1] == pf.CenterCrop(28, "floor")


def test_options(tmp_path):
    recipe = pf.Recipe.from_pretrained(folder_of(tmp_path, config=TIMM), use_test_size=True, dtype="float16")
    assert (recipe.dtype, recipe.steps[:2]) == ("float16", (pf.Resize(40, "bicubic"), pf.CenterCrop(35)))
    with pytest.raises(TypeError, match="decides the channels"):
        pf.Recipe.from_pretrained(tmp_path, channels="BGR")
    with pytest.raises(ValueError, match="for timm's models"):
        pf.Recipe.from_pretrained(folder_of(tmp_path, vit=VIT) / "vit.json", use_test_size=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (VIT | {"do_thumbnail": True}, 'reproduce "do_thumbnail": true'),
        (VIT | {"crop_pct": 0.9}, 'reproduce "crop_pct"'),
        (VIT | {"resample": 5}, 'reproduce "resample": 5'),
        (VIT | {"size": {"max_height": 8, "max_width": 8}}, 'reproduce "size"'),
        (VIT | {"do_pad": True, "pad_size": {"height": 256, "width": 256}}, 'reproduce "pad_size"'),
        (VIT | {"data_format": "channels_last"}, "data_format"),
        (VIT | {"auto_map": {"AutoImageProcessor": "mine.Processor"}}, "code of its own"),
        (VIT | {"do_resize": "false"}, "do_resize must be True or False"),
        (VIT | {"do_center_crop": True}, "crop_size must be"),
        (VIT | {"image_mean": [0.5, 0.5], "image_std": 1}, "is for 2 channels"),
        ({"image_processor_type": "DonutImageProcessor"}, "the processor 'Donut'"),
        ({"size": 224, "do_center_crop": True}, 'no "image_processor_type"'),
        (CONVNEXT | {"crop_pct": 0}, "crop_pct must be above 0"),
        ({"pretrained_cfg": {"crop_mode": "border"}}, 'reproduce "crop_mode": "border"'),
        ({"pretrained_cfg": {"input_size": [3, 256, 192]}}, 'reproduce "input_size"'),
        ({"pretrained_cfg": {"input_size": [12, 224, 224]}}, 'reproduce "input_size"'),
        ({"pretrained_cfg": {"interpolation": "random"}}, "interpolation must be"),
        ({"pretrained_cfg": {"crop_border_pixels": 4}}, 'reproduce "crop_border_pixels"'),
        ({"pretrained_cfg": []}, "must be objects"),
        ({"steps": []}, "Recipe.load"),
        ({"vocab": 3}, "no settings for images"),
        ([], "no JSON object"),
    ],
)
def test_what_cannot_be_reproduced_is_an_error(tmp_path, settings, message):
    with pytest.raises(pf.DataError, match=rf"mine\.json.*{message}"):
        pf.Recipe.from_pretrained(folder_of(tmp_path, mine=settings) / "mine.json")


def test_missing_and_broken_files(tmp_path):
    with pytest.raises(pf.DataError, match=r"neither a preprocessor_config\.json"):
        pf.Recipe.from_pretrained(tmp_path)
    for name in (tmp_path / "absent", "resnet18", "models/config.json", ""):
        with pytest.raises(FileNotFoundError, match="nor a name on the hub"):
            pf.Recipe.from_pretrained(name)
    (tmp_path / "preprocessor_config.json").write_text('{"size":')
    with pytest.raises(pf.DataError, match=r"preprocessor_config\.json is not valid JSON"):
        pf.Recipe.from_pretrained(tmp_path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """In place of the hub: the model `owner/model`, whose files are those of `tmp_path`."""

    class RemoteError(OSError): ...

    class LocalError(OSError): ...

    def download(repository, file, revision):
        state.revisions.add(revision)
        if repository != "owner/model":
            raise LocalError("No connection.") if state.is_offline else OSError("404 Client Error.\nMore")
        if not (tmp_path / file).exists():
            raise LocalError if state.is_offline else RemoteError
        return str(tmp_path / file)

    state = SimpleNamespace(revisions=set(), is_offline=False, hf_hub_download=download)
    state.RemoteEntryNotFoundError, state.LocalEntryNotFoundError = RemoteError, LocalError
    for name in ("huggingface_hub", "huggingface_hub.errors"):
        monkeypatch.setitem(sys.modules, name, state)
    return state


@pytest.mark.parametrize("is_offline", [False, True])
def test_hub_names(hub, tmp_path, is_offline):
    hub.is_offline = is_offline
    expected = pf.Recipe.from_pretrained(folder_of(tmp_path, config={}, preprocessor_config=CONVNEXT))
    assert pf.Recipe.from_pretrained("owner/model") == expected == pf.Recipe.from_pretrained("hf-hub:owner/model@v1")
    assert hub.revisions == {None, "v1"}
    with pytest.raises(pf.DataError, match=r"owner/other is no file or folder.*(404 Client Error|No connection)\)"):
        pf.Recipe.from_pretrained("owner/other")


def test_a_folder_comes_before_the_hub_and_needs_no_extra(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"pixfeed\[hub\]"):
        pf.Recipe.from_pretrained("owner/model")
    (tmp_path / "owner/model").mkdir(parents=True)
    folder_of(tmp_path / "owner/model", config=TIMM)
    assert pf.Recipe.from_pretrained("owner/model").steps[1] == pf.CenterCrop(28)
