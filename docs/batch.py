"""Draws the README's batch, docs/images/batch.jpg, from scikit-image's free photos. It needs the `demo` extra."""

from pathlib import Path

from skimage.data import data_dir

import pixfeed as pf

LABELS = {"astronaut.png": "astronaut", "chelsea.png": "cat", "coffee.png": "coffee", "rocket.jpg": "rocket"}
SEED = 1

if __name__ == "__main__":
    data = pf.open([Path(data_dir, name) for name in LABELS], labels=[*LABELS.values()])
    recipe = pf.Recipe(pf.RandomResizedCrop(224, scale=(0.4, 1)), pf.RandomHorizontalFlip())
    preview = pf.preview(data[[0, 1, 2, 3, 2, 3, 0, 1]], recipe, seed=SEED)
    preview.image.save(Path(__file__).parent / "images" / "batch.jpg", quality=85, optimize=True)
