"""Draws docs/images/augmentations.jpg with `pixfeed preview`. It needs the `demo` extra."""

import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont
from skimage.data import data_dir

import pixfeed as pf
from pixfeed.cli import main

PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png")
SIDE, HEADING = 128, 24
MASKED = pf.RandomRotation(25, "bilinear")
STEPS = (
    pf.Pad(0),
    pf.ColorJitter(0.4, 0.4, 0.4, 0.1),
    pf.RandomHSV(),
    pf.RandomGrayscale(1),
    pf.RandomSolarize(128, 1),
    pf.GaussianBlur(13, (1, 3)),
    pf.RandomRotation(30, "bilinear"),
    pf.RandomAffine(15, (0.1, 0.1), (0.7, 1.2), 15, "bilinear", fill=114),
    pf.RandAugment(magnitude=15),
    pf.TrivialAugmentWide(),
    pf.RandomErasing(1),
    pf.RandomChoice([pf.RandomGrayscale(1), pf.RandomSolarize(128, 1), pf.GaussianBlur(13, 2)]),
    pf.Mosaic(SIDE, scale=(0.5, 0.8)),
    MASKED,
)
COLUMNS = 2


def strips(folder: Path) -> list[Image.Image]:
    (folder / "photos").mkdir()
    (folder / "masks").mkdir()
    for name in PHOTOS:
        shutil.copy(Path(data_dir, name), folder / "photos")
        with Image.open(folder / "photos" / name) as photo:  # Bands of brightness stand in for classes.
            photo.convert("L").filter(ImageFilter.BoxBlur(9)).point(lambda level: level // 96).save(
                folder / "masks" / name
            )
    sheets = []
    for number, step in enumerate(STEPS):
        recipe, sheet = folder / f"{number}.json", folder / f"{number}.png"
        before = () if isinstance(step, pf.Mosaic) else (pf.Resize(SIDE), pf.CenterCrop(SIDE))
        pf.Recipe(*before, step).save(recipe)
        data = [f"{folder}/photos", *(["--option", f"masks={folder}/masks"] if step is MASKED else [])]
        if main(["preview", *data, "--recipe", str(recipe), "--seed", str(number), "-o", str(sheet)]):
            sys.exit(1)
        with Image.open(sheet) as image:
            sheets.append(image.convert("RGB"))
    return sheets


def draw(path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sheets = strips(Path(folder))
    width, height = sheets[0].width, max(sheet.height for sheet in sheets) + HEADING
    page = Image.new("RGB", (COLUMNS * width, -(-len(sheets) // COLUMNS) * height), sheets[0].getpixel((0, 0)))
    for number, (step, sheet) in enumerate(zip(STEPS, sheets, strict=True)):
        left, top = number % COLUMNS * width, number // COLUMNS * height
        page.paste(sheet, (left, top + HEADING))
        title = type(step).__name__ + " with masks" * (step is MASKED) if number else "Unchanged"
        ImageDraw.Draw(page).text((left + 8, top + 8), title, "white", ImageFont.load_default(16))
    page.save(path, quality=75, optimize=True)


if __name__ == "__main__":
    draw(Path(__file__).parent / "images" / "augmentations.jpg")
