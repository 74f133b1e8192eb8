"""The work that test_compiling.py compares between processes. As a script, it saves the results to a given path."""

import gc
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from kernels.pretending import pretend
from support import encode, texture, write_photos

if __name__ == "__main__":
    pretend(os.environ["PRETENDED_SYSTEM"])

import pixfeed as pf


def from_files(folder):
    """A folder, and each kind of file that is written or read in a way of its own."""
    write_photos(folder)
    sources, recipe = {"folder": pf.open(folder / "photos/train")}, pf.Recipe(pf.CenterCrop(16), dtype="uint8")
    for name in ("a.tar", "a.rec"):
        pf.pack(sources["folder"], folder / name)
        sources[name] = pf.open(folder / name)
    np.save(folder / "a.npy", [texture(20, 20, seed=seed) for seed in range(8)])
    sources["array"] = pf.open(folder / "a.npy")
    recipe.save(folder / "recipe.json")
    recipe = pf.Recipe.load(folder / "recipe.json")
    return {f"exact {name}": next(iter(pf.Loader(data, recipe, 8))).images for name, data in sources.items()}


def results():
    with tempfile.TemporaryDirectory() as folder:
        found = from_files(Path(folder))
    for sampling in range(4):
        pixels = texture(93, 141, 1 if sampling == 3 else 3)
        for quality in (5, 100):
            data = encode(pixels, quality=quality, subsampling=sampling % 3, restart_marker_blocks=quality % 10)
            found[f"exact {sampling} {quality}"] = pf.decode(data)
            found[f"exact crop {sampling} {quality}"] = pf.Recipe(pf.CenterCrop(33), channels="gray")(data)
    data = encode(texture(93, 141))
    for interpolation in ("nearest", "area", "bilinear", "bicubic", "lanczos"):
        for antialias in (True, False):
            for size in ((40, 57), (150, 190)):
                steps = pf.Resize(size, interpolation, antialias=antialias), pf.RandomHorizontalFlip(1), pf.Pad(3)
                recipe = pf.Recipe(*steps, dtype="float16", layout="HWC")
                found[f"{'exact' if interpolation == 'nearest' else 'close'} {recipe}"] = recipe(data)
    steps = {
        "exact": [pf.RandomSolarize(99, 1), pf.RandomErasing(1, value=7)],
        "close": [pf.ColorJitter(brightness=(1.3, 1.3)), pf.ColorJitter(hue=(0.2, 0.2)), pf.GaussianBlur(7, 1.5)],
    }
    steps["close"] += [pf.RandomGrayscale(1), pf.RandomRotation((20, 20), "bicubic")]
    found |= {f"{kind} {step}": pf.Recipe(step)(data, seed=1) for kind in steps for step in steps[kind]}
    pixels = pf.open(np.stack([texture(21, 37, seed=seed) for seed in range(3)]), labels=np.eye(3))
    for step in (pf.MixUp(alpha=9), pf.CutMix(alpha=9)):
        found[f"exact {step}"] = next(iter(pf.Loader(pixels, pf.Recipe(step, dtype="float16"), 3))).images
    return found


if __name__ == "__main__":
    from pixfeed.kernels import simd

    simd.REGISTER_BYTES = int(os.environ.get("REGISTER_BYTES", simd.REGISTER_BYTES))
    found = results()
    from pixfeed.kernels.compiling import Entry

    dispatchers = [item.dispatcher for item in gc.get_objects() if type(item) is Entry]
    compiled = [dispatcher for dispatcher in dispatchers if dispatcher.stats.cache_misses]
    np.savez(
        sys.argv[1],
        package=pf.__file__,
        compiled=len(compiled),
        ir="".join(text for dispatcher in compiled for text in dispatcher.inspect_llvm().values()).encode(),
        assembly="".join(text for dispatcher in compiled for text in dispatcher.inspect_asm().values()).encode(),
        **found,
    )
