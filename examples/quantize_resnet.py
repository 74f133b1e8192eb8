"""Exports a pretrained ResNet, calibrates it on half of a folder of photos, and scores it on the other half.

    pip install "pixfeed[hub,onnx]" torch torchvision timm onnxscript
    python examples/quantize_resnet.py PHOTOS

It then calibrates the same images with torchvision's preprocessing, for comparison. The models stay in --work, and
those that are there already are not made again.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms

import pixfeed as pf
from pixfeed.calibration import compare, quantize


def export(name: str, recipe: pf.Recipe, path: Path) -> None:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    example = torch.from_numpy(recipe(np.zeros((256, 256, 3), np.uint8)))[None]
    torch.onnx.export(model, (example,), path, output_names=["logits"], external_data=False, verbose=False)


def through_torchvision(name: str, calibration: pf.Calibration) -> pf.Calibration:
    """The same images, already preprocessed, with a recipe that leaves them as they are."""
    config = timm.get_pretrained_cfg(name.removeprefix("timm/"))
    side = config.input_size[-1]
    steps = transforms.Compose(
        [
            transforms.Resize(int(side / config.crop_pct), transforms.InterpolationMode(config.interpolation)),
            transforms.CenterCrop(side),
            transforms.ToTensor(),
            transforms.Normalize(config.mean, config.std),
        ]
    )
    images = np.empty((calibration.count, side, side, 3), np.float32)
    for row, sample in zip(images, calibration.data[calibration.indices], strict=True):
        with Image.open(sample.key) as image:
            row[:] = steps(ImageOps.exif_transpose(image).convert("RGB")).permute(1, 2, 0).numpy()
    return pf.Calibration(images, pf.Recipe(), count=len(images))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", help="a folder of photos, such as part of ImageNet")
    parser.add_argument("--model", default="timm/resnet50.a1_in1k", help="a timm model on the Hugging Face hub")
    parser.add_argument("--work", type=Path, default=Path("build/resnet"), help="where the models go")
    arguments = parser.parse_args()
    name, data = arguments.model, pf.open(arguments.photos)

    recipe = pf.Recipe.from_pretrained(name)
    calibration = pf.Calibration(data, recipe, count=len(data) // 2)
    others = calibration.held_out()
    print(f"{name}: {recipe}\n{calibration.count} images calibrate, {others.count} others score")

    work = arguments.work / f"{name.replace('/', '-')}-{data.fingerprint()[:8]}"
    work.mkdir(parents=True, exist_ok=True)
    if not (model := work / "float.onnx").exists():
        export(name, recipe, model)
    for source in ("pixfeed", "torchvision"):
        if not (quantized := work / f"int8-{source}.onnx").exists():
            quantize(model, calibration if source == "pixfeed" else through_torchvision(name, calibration), quantized)
        found = compare(model, quantized, others)
        (logits,), before, after = found.outputs, found.float, found.quantized
        print(
            f"Calibrated by {source}: {logits.top1:.1%} top-1 agreement, cosine {logits.cosine:.4f}, "
            f"{before.bytes / 1e6:.1f} to {after.bytes / 1e6:.1f} MB, "
            f"{before.ms_per_image:.1f} to {after.ms_per_image:.1f} ms an image",
            flush=True,
        )


if __name__ == "__main__":
    main()
