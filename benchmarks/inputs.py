"""The files that the contenders read: the user's photos, and others made from them."""

import bisect
import functools
import io
import itertools
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .contenders.job import derived
from .contenders.workloads import SIDES

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
MOST_PHOTOS = 2000  # keeps a warm-up epoch short and the files in the page cache
CAMERA_SIZE, CAMERA_BYTES, CAMERA_COUNT = (4000, 3000), 3_500_000, 32
CAMERA_TILES, CAMERA_NOISE = 4, 4.0
SMALL_COUNT, CLASSES = 4096, 10


def _is_photo(path: Path) -> bool:
    try:
        Image.open(path, formats=FORMATS).close()
    except UnidentifiedImageError:
        return False
    return True


@functools.cache
def find_photos(folder: Path, most: int = MOST_PHOTOS) -> list[str]:
    """The images at any depth, told by their bytes. A large folder gives an even spread of them."""
    visible = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    photos = sorted(str(path.absolute()) for path in visible if path.is_file() and _is_photo(path))
    if not photos:
        raise FileNotFoundError(f"{folder} holds no photos ({', '.join(FORMATS)})")
    count = min(most, len(photos))
    return [photos[index * len(photos) // count] for index in range(count)]


def _rgb(path: str) -> Image.Image:
    with Image.open(path, formats=FORMATS) as image:
        return image.convert("RGB")


def _jpeg_420(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, subsampling="4:2:0")
    return buffer.getvalue()


def camera_jpeg(photos: list[str], seed: int, size: tuple[int, int] = CAMERA_SIZE, target: int = CAMERA_BYTES) -> bytes:
    """A mosaic of photos under sensor-like noise, at the highest quality that stays within `target` bytes."""
    rng, mosaic = np.random.default_rng(seed), Image.new("RGB", size)
    width, height = size[0] // CAMERA_TILES, size[1] // CAMERA_TILES
    for row, column in np.ndindex(CAMERA_TILES, CAMERA_TILES):
        tile = ImageOps.fit(_rgb(photos[rng.integers(len(photos))]), (width, height))
        mosaic.paste(tile, (column * width, row * height))
    noise = (CAMERA_NOISE * rng.standard_normal((size[1], size[0], 1), np.float32)).round().astype(np.int16)
    image = Image.fromarray((np.asarray(mosaic) + noise).clip(0, 255).astype(np.uint8))
    qualities = range(40, 99)
    fitting = bisect.bisect(qualities, target, key=lambda quality: len(_jpeg_420(image, quality)))
    return _jpeg_420(image, qualities[max(fitting - 1, 0)])


@dataclass(frozen=True)
class Inputs:
    folder: Path
    detection: Path | None
    work: Path

    def photos(self) -> list[str]:
        return find_photos(self.folder)

    def detection_photos(self) -> list[str]:
        return find_photos(self.detection or self.folder)

    def nothing(self) -> list[str]:
        return []

    def _classes(self, name: str, count: int, write: Callable[[str, Path], object]) -> list[str]:
        """`count` files in class folders, each made from a photo by `write`."""

        def write_all(folder: Path) -> None:
            for index, photo in zip(range(count), itertools.cycle(self.photos())):
                (path := folder / str(index % CLASSES) / f"{index:04}.jpg").parent.mkdir(parents=True, exist_ok=True)
                write(photo, path)

        return sorted(map(str, derived(self.work, name, self.photos(), write_all).glob("*/*")))

    def few(self) -> list[str]:
        return self._classes("copies-20", 20, shutil.copyfile)

    def some(self) -> list[str]:
        return self._classes("copies-1000", 1000, shutil.copyfile)

    def many(self) -> list[str]:
        return self._classes("copies-4000", 4000, shutil.copyfile)

    def _squares(self, workload: str, quality: int) -> list[str]:
        """Each photo gives several, as turned, mirrored and shifted crops."""
        side, rng = SIDES[workload], random.Random(0)
        reduced = functools.cache(lambda photo: ImageOps.fit(_rgb(photo), (side * 5 // 4,) * 2))

        def write(photo: str, path: Path) -> None:
            x, y = rng.randrange(side // 4), rng.randrange(side // 4)
            image = reduced(photo).crop((x, y, x + side, y + side)).transpose(rng.choice(list(Image.Transpose)))
            path.write_bytes(_jpeg_420(image, quality))

        return self._classes(workload, SMALL_COUNT, write)

    def thumbnails(self) -> list[str]:
        return self._squares("thumbnails", 75)

    def faces(self) -> list[str]:
        return self._squares("faces", 95)

    def quality_75(self) -> list[str]:
        def write(folder: Path) -> None:
            folder.mkdir()
            for index, photo in enumerate(self.photos()):
                (folder / f"{index:04}.jpg").write_bytes(_jpeg_420(_rgb(photo), 75))

        return find_photos(derived(self.work, "q75", self.photos(), write))

    def camera(self) -> list[str]:
        def write(folder: Path) -> None:
            folder.mkdir()
            for index in range(CAMERA_COUNT):
                (folder / f"{index:04}.jpg").write_bytes(camera_jpeg(self.photos(), index))

        return find_photos(derived(self.work, "camera", self.photos(), write))
