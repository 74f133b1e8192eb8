"""Against torchvision itself, where it is installed."""

import numpy as np
import pytest
from kernels.driving import gap, plain
from PIL import Image
from recipe.test_geometry import largest_gap_between_distributions, resized_crop_boxes
from support import SAMPLES, needs_shared, texture

import pixfeed as pf

torch = pytest.importorskip("torch", reason="torch is not installed")
torchvision = pytest.importorskip("torchvision", reason="torchvision is not installed")
transforms = pytest.importorskip("torchvision.transforms.v2")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def test_the_same_arguments_give_the_same_sizes_and_pixels():
    rng, whole = np.random.default_rng(0), texture(90, 90)
    for height, width, a, b in rng.integers(8, 91, (150, 4)).tolist():
        pixels = whole[:height, :width]
        for name, arguments, levels in [
            ("Resize", {"size": a}, 1),
            ("Resize", {"size": (a, b), "interpolation": transforms.InterpolationMode.BICUBIC}, 2),
            ("Resize", {"size": (a, b), "interpolation": transforms.InterpolationMode.NEAREST}, 0),
            ("Resize", {"size": a, "max_size": a + b}, 1),
            ("Resize", {"size": None, "max_size": a + b}, 1),
            ("CenterCrop", {"size": (a, b)}, 0),
            ("Pad", {"padding": (a, b), "fill": (1, 2, 3)}, 0),
            *(("Pad", {"padding": (a, 1, 2, b), "padding_mode": mode}, 0) for mode in ("edge", "reflect", "symmetric")),
        ]:
            expected = np.asarray(getattr(transforms, name)(**arguments)(Image.fromarray(pixels)))
            assert gap(plain(getattr(pf, name)(**arguments))(pixels), expected).max() <= levels, (name, arguments)


@pytest.mark.parametrize("size", [(75, 100), (120, 20)])
def test_random_resized_crops_have_the_same_distribution(size):
    torch.manual_seed(0)
    image = torch.zeros(3, *size)
    expected = [transforms.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(5000)]
    for ours, theirs in zip(resized_crop_boxes(*size, 5000).T, np.array(expected).T, strict=True):
        assert largest_gap_between_distributions(ours, theirs) < 0.04


@needs_shared
def test_a_pretrained_resnet_gives_the_same_classes():
    hub = pytest.importorskip("huggingface_hub", reason="huggingface_hub is not installed")
    safetensors = pytest.importorskip("safetensors.torch", reason="safetensors is not installed")
    try:
        weights = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except Exception as error:  # Its kind depends on the hub's HTTP client.
        pytest.skip(f"the model hub cannot be reached: {error}")
    model = torchvision.models.resnet18().eval()
    model.load_state_dict(safetensors.load_file(weights))
    ours = pf.Recipe(pf.Resize(256), pf.CenterCrop(224), pf.Normalize(MEAN, STD))
    to_floats = [transforms.ToImage(), transforms.ToDtype(torch.float32, scale=True), transforms.Normalize(MEAN, STD)]
    theirs = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), *to_floats])
    names = [line.split()[0] for line in (SAMPLES / "configs/lists/synset_words.txt").read_text().splitlines()]
    rows = []
    for path in sorted((SAMPLES / "imagenet").rglob("*.JPEG")):
        with Image.open(path) as image, torch.inference_mode():
            pair = torch.stack([torch.from_numpy(ours(path)), theirs(image.convert("RGB"))])
            rows.append([*model(pair).argmax(1).tolist(), names.index(path.name[:9])])
    with_ours, with_theirs, truth = np.array(rows).T
    print(f"same {(with_ours == with_theirs).sum()}, right {(with_ours == truth).sum()}", (with_theirs == truth).sum())
    assert len(rows) == 500
    assert (with_ours == truth).mean() > 0.6, "agreement means nothing unless the model works"
    assert (with_ours == with_theirs).mean() >= 0.99


def test_a_solarising_threshold_for_floats_is_written_as_a_level():
    with pytest.raises(TypeError, match=r"Write pf.RandomSolarize\(127.5\)"):
        pf.Recipe(transforms.RandomSolarize(0.5))
