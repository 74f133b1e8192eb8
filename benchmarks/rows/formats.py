"""`train` on the same photos in other formats than baseline JPEG."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from .. import peers
from ..contenders.job import derived
from ..inputs import FORMATS, Inputs, find_photos
from ..table import Contest, Row
from .photos import FIRST

MOST_PHOTOS = 256  # Some of these formats are slow to write, and large.
CANNOT_READ = {"WEBP": ("mxnet",), "BMP": ("torchvision",), "TIFF": ("torchvision", "tfdata")}


def _row(name: str, title: str, format: str, mode: str = "RGB", side: int | None = None, **options: Any) -> Row:
    def converted(photo: Image.Image) -> Image.Image:
        image = ImageOps.fit(photo.convert("RGB"), (side, side)) if side else photo.convert("RGB")
        image.info.clear()
        if mode == "RGBA":
            image.putalpha(Image.radial_gradient("L").resize(image.size))
        return image.quantize(method=Image.Quantize.FASTOCTREE) if mode == "P" else image.convert(mode)

    def write(photos: list[str]) -> Callable[[Path], None]:
        def into(folder: Path) -> None:
            folder.mkdir()
            for index, path in enumerate(photos):
                with Image.open(path, formats=FORMATS) as photo:
                    converted(photo).save(folder / f"{index:04}.{format.lower()}", format, **options)

        return into

    def files(inputs: Inputs) -> list[str]:
        photos = find_photos(inputs.folder, MOST_PHOTOS)
        return find_photos(derived(inputs.work, name, photos, write(photos)))

    able = (peer for peer in peers.LEANEST if not peer.name.startswith(CANNOT_READ.get(format, ())))
    contest = Contest(name, "train", files, peers.CLASSIFICATION if format == "JPEG" else tuple(able))
    return Row(name, f"train, {title}", contest, FIRST, at_least=2)


ROWS = (
    _row("png-rgb", "PNG", "PNG"),
    _row("png-rgba", "PNG with alpha", "PNG", "RGBA"),
    _row("png-grey", "grey PNG", "PNG", "L"),
    _row("png-palette", "PNG with a palette", "PNG", "P"),
    _row("png-thumbnails", "PNG of 64×64", "PNG", side=64),
    _row("progressive", "progressive JPEG, 4:2:0 at quality 85", "JPEG", quality=85, progressive=True),
    _row("webp-lossy", "WebP at quality 80", "WEBP", quality=80),
    _row("webp-lossless", "lossless WebP", "WEBP", lossless=True),
    _row("cmyk", "CMYK JPEG at quality 85", "JPEG", "CMYK", quality=85),
    _row("bmp", "BMP", "BMP"),
    _row("tiff", "uncompressed TIFF", "TIFF"),
)
