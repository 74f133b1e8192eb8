"""Pictures and paths that several test files use."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
SAMPLES = SHARED / "samples"
PATIENCE = 120  # seconds to wait for what is sure to happen. Only a test that fails takes that long.
needs_shared = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample files in ../shared are absent")


def texture(height, width, channels=3, seed=0):
    """A uint8 picture with waves, hard edges and noise, in which a shift of one pixel shows."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width][..., None]
    waves = 90 * np.sin(x * rng.uniform(0.02, 0.4, channels) + y * rng.uniform(0.02, 0.4, channels))
    squares = 90 * ((x // 11 + y // 7 + np.arange(channels)) % 3 - 1)
    return np.clip(128 + waves + squares + rng.normal(0, 12, waves.shape), 0, 255).astype(np.uint8)


def encode(pixels, format="JPEG", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels.squeeze(2) if pixels.shape[2:] == (1,) else pixels).save(buffer, format, **options)
    return buffer.getvalue()


def write_photos(folder):
    """`photos/{train,val}/{cat,dog}/0.jpg … 3.jpg` and `photo.jpg`, which the examples in the docs take for granted."""
    names = [
        f"photos/{split}/{kind}/{n}.jpg" for split in ("train", "val") for kind in ("cat", "dog") for n in range(4)
    ]
    for seed, name in enumerate([*names, "photo.jpg"]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_photo(seed))


@cache
def _photo(seed):
    return encode(texture(*((300, 400), (375, 280), (333, 500))[seed % 3], seed=seed), quality=90)
