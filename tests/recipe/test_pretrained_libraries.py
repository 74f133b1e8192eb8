"""Recipes beside the real preprocessing of transformers and timm."""

import json
import sys

import numpy as np
import pytest
from PIL import Image
from support import SAMPLES, encode, needs_shared, texture

import pixfeed as pf
from pixfeed.recipe.pretrained.processors import MODEL_TYPES, PROCESSORS

pytestmark = pytest.mark.filterwarnings("ignore:::(transformers|timm|torch|huggingface_hub)")

MODELS = [
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "facebook/detr-resnet-50",
    "timm/resnet18.a1_in1k",
]
SIZES = (150, 203), (301, 226), (97, 311), (120, 120)


@pytest.fixture(scope="module")
def transformers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "kernels", None)  # It would take tests/kernels for a package of its own.
        library = pytest.importorskip("transformers", reason="needs transformers")
        library.utils.is_kernels_available.cache_clear()
        yield library


@pytest.fixture(scope="module")
def timm():
    return pytest.importorskip("timm", reason="needs timm")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, size in enumerate(SIZES):
        (folder / f"{number}.jpg").write_bytes(encode(texture(*size, seed=number)))
    return sorted(folder.iterdir())


def assert_equals(recipe, process, files):
    """Within one level, which the filters with negative lobes may pass in one value of 10,000."""
    last = recipe.steps[-1]
    level = last.scale / min(last.std) if isinstance(last, pf.Normalize) else 1
    for file in files:
        with Image.open(file) as image:
            expected, found = np.asarray(process(image)), recipe(file)
        assert found.shape == expected.shape
        assert (np.abs(found - expected) > 1.01 * level).mean() <= 1e-4


def processing(processor):
    return lambda image: processor(image, return_tensors="np")["pixel_values"][0]


def timms(timm, settings, **options):
    return timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=settings, **options))


@pytest.mark.parametrize("name", MODELS)
def test_models_on_the_hub(transformers, timm, photos, name):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")
    except OSError as error:
        pytest.skip(f"the Hugging Face hub does not give {name}: {error}")
    if name.startswith("timm/"):
        process = timms(timm, timm.models.load_model_config_from_hf(name)[0])
    else:
        process = processing(transformers.AutoImageProcessor.from_pretrained(name, backend="pil"))
    real = sorted(SAMPLES.glob("imagenet/**/*.[jJ]*"))[::60]
    assert_equals(pf.Recipe.from_pretrained(name), lambda image: process(image.convert("RGB")), [*photos, *real])


@needs_shared
@pytest.mark.parametrize(
    ("folder", "kind"),
    [("resnet-50", "ConvNext"), ("vit-base-patch16-224", "ViT"), ("detr-resnet-50", "Detr"), ("resnet18.a1_in1k", "")],
)
def test_sample_files(transformers, timm, photos, folder, kind):
    (file,) = (SAMPLES / "configs/huggingface" / folder).iterdir()
    recipe = pf.Recipe.from_pretrained(file)
    assert recipe == pf.Recipe.from_pretrained(file.parent)
    if kind:
        process = processing(getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(file))
    else:
        process = timms(timm, json.loads(file.read_text())["pretrained_cfg"])
    assert_equals(recipe, process, photos)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in PROCESSORS if kind != "MobileViT"),
        *((kind, {"size": 300}) for kind in PROCESSORS if kind != "RTDetr"),
        ("ConvNext", {"size": {"shortest_edge": 100}, "crop_pct": 0.9, "resample": 2}),
        ("Detr", {"size": 100, "max_size": 150}),
        ("ViT", {"size": [50, 70], "resample": 0, "do_rescale": False, "do_normalize": False}),
        ("ViT", {"do_resize": False, "do_center_crop": True, "crop_size": {"height": 61, "width": 40}}),
        ("ViT", {"resample": 1, "rescale_factor": 0.01, "image_mean": 1.5, "image_std": 2}),
        ("CLIP", {"size": {"shortest_edge": 224, "longest_edge": 224}, "do_center_crop": False, "resample": 4}),
    ],
)
def test_each_processor_as_written_and_as_saved(transformers, photos, tmp_path, kind, settings):
    (file := tmp_path / "mine.json").write_text(
        json.dumps({"image_processor_type": f"{kind}ImageProcessor"} | settings)
    )
    processor = getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(file)
    assert_equals(recipe := pf.Recipe.from_pretrained(file), processing(processor), photos[1:3])
    processor.save_pretrained(tmp_path)
    assert pf.Recipe.from_pretrained(tmp_path) == recipe


def test_transparency_lies_on_white_where_the_processor_converts(transformers, tmp_path):
    (tmp_path / "a.png").write_bytes(encode(texture(230, 260, 4), "PNG"))
    (processor := transformers.BitImageProcessorPil()).save_pretrained(tmp_path)
    assert_equals(pf.Recipe.from_pretrained(tmp_path), processing(processor), [tmp_path / "a.png"])


def test_model_types(transformers):
    names = transformers.models.auto.image_processing_auto.IMAGE_PROCESSOR_MAPPING_NAMES
    for kind, types in MODEL_TYPES.items():
        assert {names[model_type]["pil"] for model_type in types} == {f"{kind}ImageProcessorPil"}


@pytest.mark.parametrize(("size", "limit"), [(800, 1333), (480, 640), (224, 224)])
def test_detrs_rounding_at_any_size(transformers, size, limit):
    from transformers.image_transforms import get_size_with_aspect_ratio

    stored = np.random.default_rng(size).integers(20, 1500, (20_000, 2))
    plan = pf.Recipe(pf.Resize(size, max_size=limit, rounding="detr")).plan(stored, 3, np.zeros(len(stored), np.uint64))
    assert plan.size.tolist() == [list(get_size_with_aspect_ratio(pair, size, limit)) for pair in stored.tolist()]


@pytest.mark.parametrize("use_test_size", [False, True])
@pytest.mark.parametrize(
    ("settings", "model_args"),
    [
        ({}, {}),
        ({"input_size": [3, 64, 96], "crop_mode": "squash", "crop_pct": 0.9, "interpolation": "bilinear"}, {}),
        ({"input_size": [3, 64, 64], "test_input_size": [3, 80, 80], "test_crop_pct": 1.15}, {}),
        ({"fixed_input_size": True, "mean": [0.5], "std": [0.2]}, {"img_size": 96, "in_chans": 1}),
        ({"fixed_input_size": True}, {"img_size": 96, "dynamic_img_size": True}),
    ],
)
def test_timms_settings(timm, photos, tmp_path, settings, model_args, use_test_size):
    config = {"architecture": "net", "pretrained_cfg": settings, "model_args": model_args}
    (tmp_path / "config.json").write_text(json.dumps(config))
    process = timms(timm, timm.models._hub.load_model_config_from_path(tmp_path)[0], use_test_size=use_test_size)
    mode = "L" if "in_chans" in model_args else "RGB"
    recipe = pf.Recipe.from_pretrained(tmp_path, use_test_size=use_test_size)
    assert_equals(recipe, lambda image: process(image.convert(mode)), photos)
